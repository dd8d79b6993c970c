//! The result of a search.

use super::proposals::count_proposals;
use super::proposer::ProposerTotals;
use crate::error::Result;
use crate::evolution::EvolutionCounts;
use crate::statistics::{Interval, ScoredProgram};
use crate::storage::Database;
use dsl::analysis::CostClass;
use serde::{Deserialize, Serialize};

/// The best program and its references, on seeds that nothing was selected on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinalScores {
    /// The result of the search.
    pub best: ScoredProgram,
    /// AdamW, tuned to the tasks.
    pub tuned_adamw: ScoredProgram,
    /// The fitness of `best` minus that of `tuned_adamw`, paired by seed.
    pub difference: Option<Interval>,
    /// The strongest start of the search that found `best`, as the search began with it.
    pub start: ScoredProgram,
    /// Its index among that search's starts.
    #[serde(default)]
    pub start_index: usize,
    /// The fitness of `best` minus that of `start`, paired by seed.
    pub difference_from_start: Option<Interval>,
    /// The same three programs after one further tuning, which is equal for all.
    #[serde(default)]
    pub retuned: Option<RetunedScores>,
    /// The best program of each cost class that has one, in ascending order.
    #[serde(default)]
    pub frontier: Vec<FrontierEntry>,
    /// The seeds of these scores.
    pub fresh_seeds: Vec<u64>,
    /// Whether the start program is at the loss floor of the tasks, which then cannot rank programs.
    #[serde(
        default,
        rename = "saturated",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub is_saturated: bool,
}

/// The best program and its references after equal tuning, so that neither better constants nor
/// a step size for each role count as a discovery.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RetunedScores {
    /// The result of the search.
    pub best: ScoredProgram,
    /// AdamW.
    pub adamw: ScoredProgram,
    /// The start program.
    pub start: ScoredProgram,
    /// The fitness of `best` minus that of `adamw`, paired by seed.
    pub difference: Option<Interval>,
    /// The fitness of `best` minus that of `start`, paired by seed.
    pub difference_from_start: Option<Interval>,
}

/// The best program of one cost class, against a built-in of that class after equal tuning.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FrontierEntry {
    /// The class.
    pub cost_class: CostClass,
    /// The program as the search found it.
    pub best: ScoredProgram,
    /// The cost of its update, relative to AdamW's.
    pub cost: f64,
    /// Its state on the reference model.
    pub state_bytes_per_parameter: f64,
    /// The program after the tuning.
    pub retuned: ScoredProgram,
    /// The built-in's name.
    pub baseline_name: String,
    /// The built-in after the tuning.
    pub baseline: ScoredProgram,
    /// The fitness of `retuned` minus that of `baseline`, paired by seed.
    pub difference: Option<Interval>,
}

/// What a search found, and what it did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SearchResult {
    /// The children that were proposed.
    #[serde(rename = "programs")]
    pub program_count: u64,
    /// The different children that were trained.
    #[serde(rename = "unique")]
    pub distinct_program_count: u64,
    /// The fraction of children whose score was already known.
    pub cache_hit_rate: f64,
    /// The fraction of all children's statements that were dead.
    #[serde(rename = "redundant_fraction")]
    pub dead_fraction: f64,
    /// The training steps of all children.
    #[serde(rename = "training_steps")]
    pub training_step_count: u64,
    /// The children that screening rejected.
    #[serde(rename = "screened_out")]
    pub rejected_count: u64,
    /// The rounds that ended.
    #[serde(rename = "rounds")]
    pub round_count: u64,
    /// What the proposer contributed, if there was one.
    #[serde(default, rename = "proposer", skip_serializing_if = "Option::is_none")]
    pub proposer_totals: Option<ProposerTotals>,
    /// The best program and its scores.
    #[serde(flatten)]
    pub scores: FinalScores,
}

impl SearchResult {
    pub(super) fn new(
        counts: EvolutionCounts,
        database: &Database,
        scores: FinalScores,
    ) -> Result<SearchResult> {
        Ok(SearchResult {
            program_count: counts.proposal_count,
            // The start program is not a child.
            distinct_program_count: database.count_distinct_programs()?.saturating_sub(1),
            cache_hit_rate: counts.compute_cache_hit_rate(),
            dead_fraction: counts.compute_dead_fraction(),
            training_step_count: counts.training_step_count,
            rejected_count: counts.rejected_count,
            round_count: counts.round_count,
            proposer_totals: count_proposals(database)?,
            scores,
        })
    }
}
