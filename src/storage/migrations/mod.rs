//! Upgrades older formats.
//!
//! A reader upgrades each document in memory, and leaves the file as it is. A writer first migrates
//! the whole file, in one transaction.

mod from_v1;
mod genomes;

pub(super) use from_v1::list_earlier_keys;

use super::formats::{CURRENT_VERSION, v1};
use crate::error::Result;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

pub(super) fn read_format_version(connection: &Connection) -> rusqlite::Result<i32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// Reads the body of the document `name`, in the current format.
pub(super) fn read_current_body(
    connection: &mut Connection,
    name: &str,
) -> Result<Option<Vec<u8>>> {
    // Another process may migrate the file between two separate reads.
    let transaction = connection.transaction()?;
    read_upgraded_body(&transaction, name)
}

fn read_upgraded_body(connection: &Connection, name: &str) -> Result<Option<Vec<u8>>> {
    let query = "SELECT CAST(body AS BLOB) FROM documents WHERE name = ?";
    let Some(body) = connection
        .query_row(query, [name], |row| row.get(0))
        .optional()?
    else {
        return Ok(None);
    };
    let upgrades = [
        from_v1::upgrade_document,
        genomes::upgrade_from_v2,
        genomes::upgrade_from_v3,
    ];
    let version = read_format_version(connection)?;
    let mut remaining_upgrades = (1..)
        .zip(upgrades)
        .filter(|&(source_version, _)| source_version >= version);
    remaining_upgrades
        .try_fold(body, |body, (_, upgrade)| upgrade(name, body))
        .map(Some)
}

/// Rewrites the file in the current format.
pub(super) fn migrate_database(connection: &mut Connection) -> Result<()> {
    if read_format_version(connection)? == CURRENT_VERSION {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have migrated the file before this one got the lock.
    let version = read_format_version(&transaction)?;
    if (1..CURRENT_VERSION).contains(&version) {
        let names: Vec<String> = transaction
            .prepare("SELECT name FROM documents")?
            .query_map([], |row| row.get(0))?
            .collect::<rusqlite::Result<_>>()?;
        for name in names {
            let statement = if name == v1::CHECKPOINT_DOCUMENT {
                "UPDATE documents SET body = ? WHERE name = ?"
            } else {
                "UPDATE documents SET body = CAST(? AS TEXT) WHERE name = ?"
            };
            transaction.execute(
                statement,
                params![read_upgraded_body(&transaction, &name)?, name],
            )?;
        }
        if version == 1 {
            from_v1::upgrade_jobs(&transaction)?;
        }
        transaction.pragma_update(None, "user_version", CURRENT_VERSION)?;
    }
    Ok(transaction.commit()?)
}
