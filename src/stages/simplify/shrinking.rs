//! A short evolution without insertion, which looks for shorter programs.

use crate::error::Result;
use crate::evolution::{Evolution, EvolutionConfig, EvolutionState, Method};
use crate::execution::{Runner, estimate_flops};
use dsl::analysis::estimate_cost;
use dsl::transform::prune;
use dsl::{Graph, Program};
use proxy_tasks::training::Task;
use std::sync::Arc;

const LENGTH_PENALTY: f64 = 0.004;
const MAX_RESULT_COUNT: usize = 4;

/// Evolves `child_count` children of `program`, and returns the best few that are shorter.
pub(super) fn evolve_shorter_programs(
    program: &Program,
    tasks: &[Arc<Task>],
    seed: u64,
    child_count: usize,
    runner: &Runner,
) -> Result<Vec<Program>> {
    let config = EvolutionConfig {
        seed,
        method: Method::Shrink,
        length_penalty: LENGTH_PENALTY,
        max_cost: estimate_cost(&Graph::new(program)),
        // Nothing is inserted, and without matrix products a state keeps its type.
        functions: vec!["paper".into()],
        population_size: 25,
        max_pending_job_count: 16,
        first_round_size: None,
        screens_children: false,
        race_margin: Some(0.01),
        ..EvolutionConfig::default()
    };
    let starts = std::slice::from_ref(program);
    let mut evolution = Evolution::new(&config, starts, tasks, runner, EvolutionState::default())?;
    evolution.initialize_islands(starts)?;
    for _ in 0..child_count {
        evolution.run_step()?;
        runner
            .progress
            .add_completed(estimate_child_flops(program, tasks));
    }
    evolution.apply_all_results()?;

    let original_length = prune(program).call_count();
    let mut ranking = Vec::new();
    for trained in evolution.trained_programs {
        let length = trained.program.call_count();
        if length < original_length
            && let Some(fitness) = trained.fitness
        {
            ranking.push((fitness + LENGTH_PENALTY * length as f64, trained.program));
        }
    }
    ranking.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    Ok(ranking
        .into_iter()
        .take(MAX_RESULT_COUNT)
        .map(|(_, program)| program)
        .collect())
}

/// Estimates the mean operations of a child. Most are cache hits, or are eliminated early.
pub(super) fn estimate_child_flops(program: &Program, tasks: &[Arc<Task>]) -> f64 {
    0.3 * estimate_flops(program, tasks)
}
