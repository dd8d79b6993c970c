//! Opens SQLite files.

use crate::error::{Error, Result};
use rusqlite::{Connection, OpenFlags};
use std::io;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// An open SQLite file.
pub(super) struct OpenFile {
    pub connection: Connection,
    /// The absolute path of the file that `connection` reads.
    pub path: PathBuf,
    /// Holds `path` if that is a copy. It is dropped after the connection.
    _snapshot_directory: Option<TempDir>,
}

impl OpenFile {
    /// Opens `path`. With `creates`, a missing file is created.
    pub fn open(path: &Path, creates: bool) -> Result<OpenFile> {
        // SQLite takes a relative path that starts with `file:` for a URI.
        let path = std::path::absolute(path).map_err(|error| create_read_error(path, error))?;
        let mut flags = OpenFlags::default();
        flags.set(OpenFlags::SQLITE_OPEN_CREATE, creates);
        Ok(OpenFile {
            connection: Connection::open_with_flags(&path, flags)?,
            path,
            _snapshot_directory: None,
        })
    }

    /// Opens `path` for reading, also in a directory that cannot be written.
    ///
    /// Even a reader must create the write-ahead log's files, unless a writer has them open. Where
    /// that fails, this reads a private copy. SQLite's `immutable` mode would take no locks, and so
    /// could return wrong rows if the run's owner resumed it meanwhile.
    pub fn open_for_reading(path: &Path) -> Result<OpenFile> {
        let file = OpenFile::open(path, false)?;
        let probe = file
            .connection
            .execute_batch("SELECT 1 FROM sqlite_schema WHERE 0");
        let is_unwritable = probe.is_err_and(|error| {
            use rusqlite::ErrorCode::{CannotOpen, DiskFull, ReadOnly, SystemIoFailure};
            matches!(
                error.sqlite_error_code(),
                Some(CannotOpen | DiskFull | ReadOnly | SystemIoFailure)
            )
        });
        if !is_unwritable {
            return Ok(file);
        }
        drop(file);
        let directory = copy_snapshot(path).map_err(|error| create_read_error(path, error))?;
        let copy = OpenFile::open(&directory.path().join(SNAPSHOT_NAME), false)?;
        Ok(OpenFile {
            _snapshot_directory: Some(directory),
            ..copy
        })
    }
}

const SNAPSHOT_NAME: &str = "snapshot.sqlite";

/// Copies the database and its log into a temporary directory, and checks that neither changed.
fn copy_snapshot(path: &Path) -> io::Result<TempDir> {
    let directory = tempfile::tempdir()?;
    let get_log_path = |path: &Path| path.with_extension("sqlite-wal");
    let read_versions = || {
        [path, &get_log_path(path)].map(|path| {
            let metadata = path.metadata().ok()?;
            Some((metadata.len(), metadata.modified().ok()?))
        })
    };
    // `fs::copy` would keep the permissions, and a read-only copy cannot recover its log.
    let copy_contents = |from: &Path, to: &Path| {
        io::copy(
            &mut std::fs::File::open(from)?,
            &mut std::fs::File::create(to)?,
        )
    };
    let versions = read_versions();
    let snapshot_path = directory.path().join(SNAPSHOT_NAME);
    copy_contents(path, &snapshot_path)?;
    if get_log_path(path).exists() {
        copy_contents(&get_log_path(path), &get_log_path(&snapshot_path))?;
    }
    if read_versions() != versions {
        return Err(io::Error::other("it changed while it was being copied"));
    }
    Ok(directory)
}

fn create_read_error(path: &Path, error: io::Error) -> Error {
    Error::Failure(format!(
        "cannot read {}: {error}; make its directory writable, or free some disk space, and try again",
        path.display()
    ))
}
