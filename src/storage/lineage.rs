//! The chain of mutations from the start program to a stored program.

use super::database::Database;
use super::queries::parse_stored_source;
use crate::error::Result;
use dsl::{Mutation, Program};
use serde::Serialize;

/// One program of a lineage.
#[derive(Clone, Debug, Serialize)]
pub struct Ancestor {
    /// Its hash, in hexadecimal.
    pub hash: String,
    /// The name of the mutation that made it.
    pub mutation: String,
    /// Its fitness on the seed of its round.
    pub fitness: Option<f64>,
    /// Its parent's fitness minus its own, on that seed.
    pub gain: Option<f64>,
    /// The program.
    #[serde(skip)]
    pub program: Program,
}

impl Database {
    /// Returns the programs from the start to the one with `hash`. Empty if that was never trained.
    pub fn trace_lineage(&self, hash: &str) -> Result<Vec<Ancestor>> {
        let segment_condition = self.format_segment_condition()?;
        let connection = self.lock_connection();
        // The parent's last row before the child's is from the same round, so it has the same seed.
        let mut query = connection.prepare(&format!(
            "SELECT parent, mutation, source, fitness, (
                 SELECT fitness FROM programs
                 WHERE {segment_condition} AND hash = child.parent AND id < child.id
                 ORDER BY id DESC LIMIT 1
             ) - fitness AS gain
             FROM programs AS child WHERE {segment_condition} AND hash = ?
             ORDER BY fitness IS NULL, id LIMIT 1"
        ))?;
        let mut ancestors: Vec<Ancestor> = Vec::new();
        let mut next_hash = Some(hash.to_owned());
        while let Some(hash) = next_hash
            && ancestors.iter().all(|ancestor| ancestor.hash != hash)
        {
            let mut rows = query.query([&hash])?;
            let Some(row) = rows.next()? else {
                break;
            };
            let mutation: String = row.get("mutation")?;
            // An initial member is its parent, normalized and scored on another seed.
            let is_initial_member = mutation == Mutation::None.name();
            next_hash = row.get("parent")?;
            ancestors.push(Ancestor {
                hash,
                mutation,
                fitness: row.get("fitness")?,
                gain: if is_initial_member {
                    None
                } else {
                    row.get("gain")?
                },
                program: parse_stored_source(&row.get::<_, String>("source")?)?,
            });
        }
        ancestors.reverse();
        Ok(ancestors)
    }
}
