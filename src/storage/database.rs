//! The versioned SQLite database of a run: its documents and its job results.

use super::connection::OpenFile;
use super::errors::create_corruption_error;
use super::formats::{CURRENT_VERSION, v2};
use super::migrations;
use crate::error::{Error, Result};
use crate::execution::{Job, JobKey, ResultCache};
use proxy_tasks::require;
use proxy_tasks::training::Outcome;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

/// "OPTF", which distinguishes these files from other SQLite databases.
const APPLICATION_ID: i32 = 0x4f50_5446;
/// Enough for the newest segment of every index.
const PAGE_CACHE_KILOBYTES: i32 = 32_000;
/// How long a run waits for a lock that another program holds, such as a database browser.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

/// The database of a run, or of the baseline cache.
pub struct Database {
    file: Mutex<OpenFile>,
}

/// Exclusive access to a database's connection.
pub(super) struct ConnectionGuard<'a>(MutexGuard<'a, OpenFile>);

impl Deref for ConnectionGuard<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0.connection
    }
}

impl DerefMut for ConnectionGuard<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.0.connection
    }
}

impl Database {
    /// Opens the file for writing, and creates it if it does not exist.
    pub(super) fn open_or_create(path: &Path) -> Result<Database> {
        let mut file = OpenFile::open(path, true)?;
        file.connection.pragma_update(None, "journal_mode", "WAL")?;
        let transaction = file
            .connection
            .transaction_with_behavior(TransactionBehavior::Immediate)?;
        if transaction.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| {
            row.get(0)
        })? {
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", CURRENT_VERSION)?;
        }
        transaction.commit()?;
        let database = Database::from_file(file, path)?;
        database.migrate()?;
        Ok(database)
    }

    /// Opens the file without changing it. An older format is upgraded as it is read.
    pub(super) fn open_for_reading(path: &Path) -> Result<Database> {
        Database::from_file(OpenFile::open_for_reading(path)?, path)
    }

    /// Opens the file, and migrates it to the current format.
    pub(super) fn open_for_writing(path: &Path) -> Result<Database> {
        let database = Database::from_file(OpenFile::open(path, false)?, path)?;
        database.migrate()?;
        Ok(database)
    }

    fn from_file(file: OpenFile, path: &Path) -> Result<Database> {
        let path = path.display();
        let connection = &file.connection;
        let add_location = |error| Error::from(error).with_location(format!("cannot read {path}"));
        connection.busy_timeout(LOCK_TIMEOUT)?;
        let application_id: i32 = connection
            .pragma_query_value(None, "application_id", |row| row.get(0))
            .map_err(add_location)?;
        require!(
            application_id == APPLICATION_ID,
            "{path} is not an optforge database; give the directory of a run"
        );
        let version = migrations::read_format_version(connection).map_err(add_location)?;
        require!(
            version <= CURRENT_VERSION,
            "{path} has format {version}, from a newer optforge; upgrade optforge to open it"
        );
        // With a write-ahead log, this survives the death of the process without a sync per commit.
        connection
            .pragma_update(None, "synchronous", "NORMAL")
            .map_err(add_location)?;
        connection
            .pragma_update(None, "cache_size", -PAGE_CACHE_KILOBYTES)
            .map_err(add_location)?;
        Ok(Database {
            file: Mutex::new(file),
        })
    }

    fn migrate(&self) -> Result<()> {
        migrations::migrate_database(&mut self.lock_connection())
    }

    pub(super) fn lock_connection(&self) -> ConnectionGuard<'_> {
        ConnectionGuard(self.file.lock().expect("the lock is not poisoned"))
    }

    pub(super) fn get_path(&self) -> PathBuf {
        self.lock_connection().0.path.clone()
    }

    /// Reads the JSON document `name`, if it exists.
    pub fn read_document<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let body = migrations::read_current_body(&mut self.lock_connection(), name)?;
        body.map(|body| {
            serde_json::from_slice(&body).map_err(|error| create_corruption_error(name, error))
        })
        .transpose()
    }

    /// Writes or replaces the JSON document `name`.
    pub fn write_document(&self, name: &str, document: &impl Serialize) -> Result<()> {
        let text = serde_json::to_string(document).expect("documents serialize");
        write_body(&self.lock_connection(), name, &text)
    }

    /// Writes or replaces several named JSON documents, all or none.
    pub fn write_in_transaction(&self, documents: &[(&str, serde_json::Value)]) -> Result<()> {
        let mut connection = self.lock_connection();
        let transaction = connection.transaction()?;
        for (name, document) in documents {
            write_body(&transaction, name, &document.to_string())?;
        }
        Ok(transaction.commit()?)
    }

    /// Deletes the document `name`.
    pub fn delete_document(&self, name: &str) -> Result<()> {
        self.lock_connection()
            .execute("DELETE FROM documents WHERE name = ?", [name])?;
        Ok(())
    }

    fn read_outcomes(&self, key: JobKey) -> Result<Option<Vec<Outcome>>> {
        let bytes: Option<Vec<u8>> = self
            .lock_connection()
            .prepare_cached("SELECT outcomes FROM jobs WHERE key = ?")?
            .query_row([key.0], |row| row.get(0))
            .optional()?;
        bytes.map(|bytes| v2::decode_outcomes(&bytes)).transpose()
    }
}

pub(super) fn write_body(
    connection: &Connection,
    name: &str,
    body: &dyn rusqlite::ToSql,
) -> Result<()> {
    connection.execute(
        "INSERT OR REPLACE INTO documents VALUES (?, ?)",
        params![name, body],
    )?;
    Ok(())
}

impl ResultCache for Database {
    fn get_outcomes(&self, job: &Job, key: JobKey) -> Result<Option<Vec<Outcome>>> {
        for key in std::iter::once(key).chain(migrations::list_earlier_keys(job)) {
            if let Some(outcomes) = self.read_outcomes(key)? {
                return Ok(Some(outcomes));
            }
        }
        Ok(None)
    }

    fn put_outcomes(&self, key: JobKey, outcomes: &[Outcome]) -> Result<()> {
        let bytes = v2::encode_outcomes(outcomes);
        self.lock_connection()
            .prepare_cached("INSERT OR IGNORE INTO jobs VALUES (?, ?)")?
            .execute(params![key.0, bytes])?;
        Ok(())
    }
}
