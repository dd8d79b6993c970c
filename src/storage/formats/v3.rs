//! Format 3. Outcomes have the layout of format 2.

use super::v1;
use serde::{Deserialize, Serialize};

/// By `PendingRecord::mutation_index`, the names of the mutations.
pub fn list_mutation_names() -> impl Iterator<Item = &'static str> {
    v1::MUTATION_NAMES.into_iter().chain([
        "precondition",
        "rotate",
        "average_weights",
        "graft",
        "crossover",
    ])
}

/// A genome with any number of states. One result after the states is the evaluation weights.
#[derive(Serialize, Deserialize)]
pub struct ProgramRecord {
    pub statements: Vec<v1::StatementRecord>,
    pub results: Vec<u16>,
    pub state_count: usize,
    pub names: Vec<String>,
}
