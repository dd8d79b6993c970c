//! Format 4. Outcomes have the layout of format 2.

use super::{v2, v3};
use serde::{Deserialize, Serialize};

/// By `PendingRecord::mutation_index`, the names of the mutations.
pub fn list_mutation_names() -> impl Iterator<Item = &'static str> {
    v3::list_mutation_names().chain(["proposal"])
}

/// A genome, and the indices of its frozen statements.
#[derive(Serialize, Deserialize)]
pub struct ProgramRecord {
    pub base: v3::ProgramRecord,
    pub frozen_indices: Vec<usize>,
}

pub type CheckpointRecord = v2::CheckpointRecord<ProgramRecord>;
