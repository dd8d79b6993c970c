//! Writes a run's files for people to read, and never replaces one that has been edited.
//!
//! A manifest in the run directory lists a digest of every version of every file that was written.
//! A file whose digest is not listed has been edited, or is of unknown origin.

use super::errors::create_write_error;
use crate::error::Result;
use atomic_write_file::AtomicWriteFile;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

const MANIFEST_NAME: &str = ".written";

/// Writes `contents` to the file `name` in `directory`. If that file has been edited, writes
/// `STEM.new.EXTENSION` instead, and so on. Returns the path that has `contents`.
pub(super) fn write_unless_edited(directory: &Path, name: &str, contents: &str) -> Result<PathBuf> {
    let mut path = directory.join(name);
    while is_edited(directory, &path, contents) {
        let extension = path
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        path.set_extension(format!("new.{extension}"));
    }
    let write_file = || {
        // The digest goes first, so that a crash cannot leave a file that seems edited.
        record_contents(directory, contents)?;
        if fs::read(&path).is_ok_and(|existing| existing == contents.as_bytes()) {
            return Ok(());
        }
        fs::create_dir_all(path.parent().unwrap_or(directory))?;
        write_atomically(&path, contents.as_bytes())
    };
    write_file().map_err(|error| create_write_error(&path, error))?;
    Ok(path)
}

/// Replaces the file at `path` by all of `source`, durably, or else leaves it unchanged.
pub(super) fn write_atomically(path: &Path, mut source: impl Read) -> io::Result<()> {
    let mut file = AtomicWriteFile::open(path)?;
    io::copy(&mut source, &mut file)?;
    file.commit()
}

/// Lists `contents` as unedited.
pub(super) fn record_contents(directory: &Path, contents: &str) -> io::Result<()> {
    let mut manifest = File::options()
        .create(true)
        .append(true)
        .open(directory.join(MANIFEST_NAME))?;
    if !is_recorded(directory, contents.as_bytes()) {
        manifest.write_all(format!("{}\n", blake3::hash(contents.as_bytes())).as_bytes())?;
    }
    Ok(())
}

fn is_recorded(directory: &Path, contents: &[u8]) -> bool {
    let manifest = fs::read_to_string(directory.join(MANIFEST_NAME)).unwrap_or_default();
    manifest.contains(blake3::hash(contents).to_hex().as_str())
}

fn is_edited(directory: &Path, path: &Path, new_contents: &str) -> bool {
    match fs::read(path) {
        Ok(existing) => existing != new_contents.as_bytes() && !is_recorded(directory, &existing),
        Err(_) => path.exists(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edited_files_are_kept_and_unedited_files_are_replaced() {
        let directory = tempfile::tempdir().unwrap();
        let write = |contents| {
            let path = write_unless_edited(directory.path(), "best.opt", contents).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), contents);
            path.file_name().unwrap().to_owned()
        };
        let edit = |name| fs::write(directory.path().join(name), "edited").unwrap();
        assert_eq!([write("1"), write("2")], ["best.opt"; 2]);
        edit("best.opt");
        assert_eq!([write("2"), write("3")], ["best.new.opt"; 2]);
        edit("best.new.opt");
        assert_eq!(write("3"), "best.new.new.opt");
        for name in ["best.opt", "best.new.opt"] {
            assert_eq!(
                fs::read_to_string(directory.path().join(name)).unwrap(),
                "edited"
            );
        }
    }
}
