//! The directory of a run: its database, its lock and its files.

use super::database::Database;
use super::errors::create_write_error;
use super::output_files;
use crate::error::{Error, Result};
use proxy_tasks::error::{format_command, format_option, format_run_command};
use proxy_tasks::require;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const DATABASE_NAME: &str = "run.sqlite";
/// A database is created under this name and then renamed, so a directory holds a whole run or none.
const DRAFT_DATABASE_NAME: &str = ".new.sqlite";
const LOCK_NAME: &str = ".lock";
/// A reader holds the lock for a moment, to see whether the run is in progress.
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(50);
const DEFAULT_PARENT: &str = "runs";

/// An open run directory.
pub struct RunDirectory {
    /// The path, as the user gave it.
    pub path: PathBuf,
    /// The run's database.
    pub database: Arc<Database>,
    /// Held by the one process that may train.
    _lock: Option<File>,
}

impl RunDirectory {
    /// Creates a run in `path`, or else in the first unused `runs/DEFAULT_STEM-N`. The run exists
    /// only once `initialize` has succeeded.
    pub fn create(
        path: Option<&Path>,
        default_stem: &str,
        initialize: impl FnOnce(&RunDirectory) -> Result<()>,
    ) -> Result<RunDirectory> {
        let path = match path {
            Some(path) => path.to_owned(),
            None => create_numbered_directory(default_stem)
                .map_err(|error| create_unusable_error(Path::new(DEFAULT_PARENT), error))?,
        };
        let convert_error = |error| create_unusable_error(&path, error);
        fs::create_dir_all(&path).map_err(convert_error)?;
        // The first check avoids leaving a lock file in a directory that is in use.
        list_draft_files(&path)?;
        let lock = acquire_lock(&path)?;
        for draft_file in list_draft_files(&path)? {
            fs::remove_file(draft_file).map_err(convert_error)?;
        }
        let draft_path = path.join(DRAFT_DATABASE_NAME);
        initialize(&RunDirectory {
            path: path.clone(),
            database: Arc::new(Database::open_or_create(&draft_path)?),
            _lock: None,
        })?;
        fs::rename(draft_path, path.join(DATABASE_NAME)).map_err(convert_error)?;
        Ok(RunDirectory {
            database: Arc::new(Database::open_for_writing(&path.join(DATABASE_NAME))?),
            path,
            _lock: Some(lock),
        })
    }

    /// Opens a run for reading, which is safe while another process trains it.
    pub fn open_for_reading(path: &Path) -> Result<RunDirectory> {
        Ok(RunDirectory {
            path: path.to_owned(),
            database: Arc::new(Database::open_for_reading(&find_database(path)?)?),
            _lock: None,
        })
    }

    /// Locks a run for training, and migrates it to the current format.
    pub fn open_for_writing(path: &Path) -> Result<RunDirectory> {
        let database_path = find_database(path)?;
        let lock = acquire_lock(path)?;
        Ok(RunDirectory {
            path: path.to_owned(),
            database: Arc::new(Database::open_for_writing(&database_path)?),
            _lock: Some(lock),
        })
    }

    /// Whether any process, including this one, has locked the run for training.
    pub fn is_locked(&self) -> bool {
        File::open(self.path.join(LOCK_NAME))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Writes the file `name`, atomically. If the user has edited that file, it is kept, and the
    /// contents go into `STEM.new.EXTENSION`. Returns the path that has `contents`.
    pub fn write_file(&self, name: &str, contents: &str) -> Result<PathBuf> {
        output_files::write_unless_edited(&self.path, name, contents)
    }

    /// Declares that a file with `contents` is unedited, so that it may be replaced.
    pub fn mark_as_generated(&self, contents: &str) -> Result<()> {
        output_files::record_contents(&self.path, contents)
            .map_err(|error| create_write_error(&self.path, error))
    }

    /// Copies the file `source` into the directory, and returns the copy's absolute path.
    pub fn copy_file(&self, source: &Path) -> Result<PathBuf> {
        let copy_path = self.path.join(source.file_name().unwrap_or_default());
        File::open(source)
            .and_then(|file| output_files::write_atomically(&copy_path, file))
            .and_then(|()| copy_path.canonicalize())
            .map_err(|error| create_write_error(&copy_path, error))
    }
}

fn find_database(directory: &Path) -> Result<PathBuf> {
    let path = directory.join(DATABASE_NAME);
    require!(
        path.is_file(),
        "{} is not a run: {}; give a directory that {} created",
        directory.display(),
        if directory.exists() {
            "it has no run.sqlite"
        } else {
            "there is no such directory"
        },
        format_command("search")
    );
    Ok(path)
}

fn create_unusable_error(path: &Path, error: io::Error) -> Error {
    Error::invalid_input(format!(
        "cannot create a run in {}: {error}; choose another directory with {}",
        path.display(),
        format_option("out")
    ))
}

/// Returns the files that an interrupted creation left. Fails if the directory has any others.
fn list_draft_files(directory: &Path) -> Result<Vec<PathBuf>> {
    let displayed_path = directory.display();
    require!(
        !directory.join(DATABASE_NAME).exists(),
        "{displayed_path} already holds a run; continue it with {}, or choose another {}",
        format_run_command("resume", &displayed_path),
        format_option("out")
    );
    let convert_error = |error| create_unusable_error(directory, error);
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory).map_err(convert_error)? {
        let name = entry.map_err(convert_error)?.file_name();
        if name == LOCK_NAME {
            continue;
        }
        require!(
            name.to_string_lossy().starts_with(DRAFT_DATABASE_NAME),
            "{displayed_path} is not empty; choose a new or empty directory with {}",
            format_option("out")
        );
        paths.push(directory.join(name));
    }
    Ok(paths)
}

fn create_numbered_directory(stem: &str) -> io::Result<PathBuf> {
    fs::create_dir_all(DEFAULT_PARENT)?;
    let mut number = 1;
    loop {
        let path = Path::new(DEFAULT_PARENT).join(format!("{stem}-{number}"));
        match fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            result => return result.map(|()| path),
        }
    }
}

fn acquire_lock(directory: &Path) -> Result<File> {
    let displayed_path = directory.display();
    let convert_error = |error| {
        Error::invalid_input(format!(
            "cannot write to {displayed_path}: {error}; check its permissions"
        ))
    };
    let file = File::create(directory.join(LOCK_NAME)).map_err(convert_error)?;
    let retry_lock = |_| {
        std::thread::sleep(LOCK_RETRY_DELAY);
        file.try_lock()
    };
    match file.try_lock().or_else(retry_lock) {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::invalid_input(format!(
            "another optforge process is running {displayed_path}; wait for it, or stop it"
        ))),
        Err(TryLockError::Error(error)) => Err(convert_error(error)),
    }
}
