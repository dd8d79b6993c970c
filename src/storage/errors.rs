//! Turns failures of storage into messages that name their cause.

use crate::error::Error;
use rusqlite::ErrorCode;
use std::fmt::Display;
use std::path::Path;

const DISK_HINT: &str = "check that the disk has room and that the directory is writable";

/// Returns the error for a `part` of a run that cannot be decoded.
pub(super) fn create_corruption_error(part: &str, cause: impl Display) -> Error {
    Error::invalid_input(format!(
        "the run's {part} is damaged ({cause}); restore the run from a copy, or start a new one"
    ))
}

pub(super) fn create_write_error(path: &Path, cause: impl Display) -> Error {
    Error::Failure(format!(
        "cannot write {}: {cause}; {DISK_HINT}",
        path.display()
    ))
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Error {
        let hint = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                return create_corruption_error("database", error);
            }
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                "another program holds a lock on run.sqlite, so end its transaction or close it"
            }
            Some(
                ErrorCode::DiskFull
                | ErrorCode::SystemIoFailure
                | ErrorCode::CannotOpen
                | ErrorCode::ReadOnly
                | ErrorCode::PermissionDenied,
            ) => DISK_HINT,
            _ => "if another program has modified run.sqlite, restore it from a copy",
        };
        Error::Failure(format!("cannot use the run's database: {error}; {hint}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rusqlite::Connection;

    #[test]
    fn lock_conflict_is_not_reported_as_a_disk_problem() {
        let directory = tempfile::tempdir().unwrap();
        let [holder, waiter] =
            [(); 2].map(|()| Connection::open(directory.path().join("a")).unwrap());
        holder.execute_batch("BEGIN IMMEDIATE").unwrap();
        waiter.busy_timeout(std::time::Duration::ZERO).unwrap();
        let message = Error::from(waiter.execute_batch("BEGIN IMMEDIATE").unwrap_err()).to_string();
        assert!(
            message.contains("holds a lock") && !message.contains("disk"),
            "{message}"
        );
    }
}
