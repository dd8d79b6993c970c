//! Selects the best program of several searches whose programs are in one database.

use super::config::SearchConfig;
use super::final_selection::{FinalSelection, SearchOrigin};
use super::result::SearchResult;
use super::start::tune_adamw;
use crate::error::Result;
use crate::evolution::EvolutionCounts;
use crate::execution::Runner;
use crate::program_text::parse_source;
use crate::storage::Database;
use proxy_tasks::training::Task;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// One of the searches of a merged run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MergedSearch {
    /// The path of its run.
    #[serde(rename = "run")]
    pub path: String,
    /// The source of that run's best program.
    #[serde(rename = "best")]
    pub best_source: String,
    /// Its totals.
    pub counts: EvolutionCounts,
    /// The number of its start programs after the first.
    #[serde(default, rename = "extra_starts")]
    pub extra_start_count: usize,
    /// The text of a configuration file that repeats it, if the merge has recorded one.
    #[serde(default)]
    pub settings: Option<String>,
}

/// Selects among the best programs of `searches`, whose programs `database` has in the same order.
pub fn select_merged_best(
    config: &SearchConfig,
    searches: &[MergedSearch],
    tasks: &[Arc<Task>],
    database: &Database,
    runner: &Runner,
) -> Result<SearchResult> {
    let tuned_adamw = tune_adamw(config, tasks, runner)?;
    let mut counts = EvolutionCounts::default();
    let mut origins = Vec::new();
    let mut stored_starts = database.list_start_programs()?.into_iter();
    for search in searches {
        let starts: Vec<_> = stored_starts
            .by_ref()
            .take(1 + search.extra_start_count)
            .collect();
        counts = counts + search.counts;
        origins.push(SearchOrigin {
            first_island_index: starts[0].island_index,
            starts: starts.into_iter().map(|start| start.program).collect(),
            best_programs: vec![parse_source(&search.best_source, &search.path)?],
        });
    }
    let selection = FinalSelection {
        config,
        tasks,
        database,
        runner,
    };
    let scores = selection.select_and_score(&origins, counts.applied_job_count, &tuned_adamw)?;
    SearchResult::new(counts, database, scores)
}
