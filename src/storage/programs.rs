//! Writes and restores a search's record: the trained programs, and the checkpoint.

use super::database::{Database, write_body};
use super::errors::create_corruption_error;
use super::formats::{conversion, v1};
use super::migrations;
use crate::error::Result;
use crate::evolution::{EvolutionState, TrainedProgram};
use crate::execution::JobKey;
use dsl::ProgramHash;
use rusqlite::{Connection, params};
use std::ops::Range;

impl Database {
    /// In one transaction: saves `state` and the `programs` that led to it, and deletes the jobs
    /// with `obsolete_job_keys`. Millions of jobs, in random order, would slow a long search.
    pub fn save_checkpoint(
        &self,
        state: &EvolutionState,
        programs: &[TrainedProgram],
        obsolete_job_keys: &[JobKey],
    ) -> Result<()> {
        let body = conversion::encode_checkpoint(state);
        self.save_programs_with(programs, |transaction| {
            let mut delete = transaction.prepare_cached("DELETE FROM jobs WHERE key = ?")?;
            for key in obsolete_job_keys {
                delete.execute([key.0])?;
            }
            write_body(transaction, v1::CHECKPOINT_DOCUMENT, &body)
        })
    }

    /// Saves `programs` without a checkpoint.
    pub fn save_programs(&self, programs: &[TrainedProgram]) -> Result<()> {
        self.save_programs_with(programs, |_| Ok(()))
    }

    fn save_programs_with(
        &self,
        programs: &[TrainedProgram],
        finish_transaction: impl FnOnce(&Connection) -> Result<()>,
    ) -> Result<()> {
        // Workers wait for the connection, so the text is rendered before it is locked.
        let render_row = |row: &TrainedProgram| {
            // The other programs inherit the comments of their start when they are shown.
            let is_start = row.proposal_index == 0;
            (
                if is_start {
                    row.program.to_string()
                } else {
                    dsl::syntax::format_code(&row.program)
                },
                serde_json::json!(row.losses).to_string(),
            )
        };
        let rendered_rows: Vec<_> = programs.iter().map(render_row).collect();
        let mut connection = self.lock_connection();
        let transaction = connection.transaction()?;
        for (row, (source, losses)) in programs.iter().zip(rendered_rows) {
            transaction
                .prepare_cached("INSERT OR REPLACE INTO programs VALUES (?,?,?,?,?,?,?,?,?,?,?)")?
                .execute(params![
                    row.id as i64,
                    row.hash.to_string(),
                    row.parent.map(|parent| parent.to_string()),
                    row.mutation.name(),
                    row.island_index as i64,
                    row.proposal_index as i64,
                    source,
                    row.program.call_count() as i64,
                    row.cost,
                    losses,
                    row.fitness
                ])?;
        }
        finish_transaction(&transaction)?;
        Ok(transaction.commit()?)
    }

    /// Copies all programs of `other`, onto islands after the existing ones.
    ///
    /// This database must be new. The copy bypasses the log, which would double its time and disk
    /// space, so a failure leaves the file broken.
    pub fn copy_programs_from(&self, other: &Database) -> Result<()> {
        let connection = self.lock_connection();
        connection.pragma_update(None, "journal_mode", "OFF")?;
        connection.execute("ATTACH ? AS other", [other.get_path().to_string_lossy()])?;
        let offsets: (i64, i64) = connection.query_row(
            "SELECT coalesce(max(id) + 1, 0), coalesce(max(island) + 1, 0) FROM main.programs",
            [],
            |row| row.try_into(),
        )?;
        connection.execute(
            "INSERT INTO main.programs
             SELECT id + ?1, hash, parent, mutation, island + ?2, born, source, statements, cost, losses,
                    fitness
             FROM other.programs",
            offsets,
        )?;
        Ok(connection.execute_batch("DETACH other; PRAGMA journal_mode = WAL")?)
    }

    /// Reads the checkpoint, if the search has made one.
    pub fn read_checkpoint(&self) -> Result<Option<EvolutionState>> {
        let body =
            migrations::read_current_body(&mut self.lock_connection(), v1::CHECKPOINT_DOCUMENT)?;
        body.map(|body| conversion::decode_checkpoint(&body))
            .transpose()
    }

    /// Calls `visit` with the hash and the losses of each program with an identifier in `ids`.
    pub fn visit_losses(
        &self,
        ids: Range<u64>,
        mut visit: impl FnMut(ProgramHash, &[Option<f64>]),
    ) -> Result<()> {
        let connection = self.lock_connection();
        let mut query = connection.prepare(
            "SELECT unhex(hash), losses FROM programs WHERE id >= ? AND id < ? ORDER BY id",
        )?;
        let mut rows = query.query([ids.start as i64, ids.end as i64])?;
        while let Some(row) = rows.next()? {
            let losses: Vec<Option<f64>> = serde_json::from_str(&row.get::<_, String>(1)?)
                .map_err(|error| create_corruption_error("record of a program", error))?;
            visit(ProgramHash(row.get(0)?), &losses);
        }
        Ok(())
    }
}
