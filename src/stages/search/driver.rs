//! Runs an evolution until its budget is reached, with checkpoints.

use super::config::{Budget, SearchConfig};
use super::final_selection::{FinalSelection, SearchOrigin, estimate_final_run_count};
use super::proposals::ProposalSchedule;
use super::proposer::Proposer;
use super::result::SearchResult;
use super::start::tune_adamw_and_starts;
use crate::error::Result;
use crate::evolution::{Evolution, EvolutionCounts, EvolutionState};
use crate::execution::Runner;
use crate::progress::Progress;
use crate::storage::Database;
use proxy_tasks::error::format_option;
use proxy_tasks::require;
use proxy_tasks::training::Task;
use std::sync::Arc;
use std::time::{Duration, Instant};

const BUDGET_DOCUMENT: &str = "search budget";
/// The time between checkpoints, for each `MEMBERS_PER_CHECKPOINT_INTERVAL` members. Workers wait
/// for a checkpoint, whose size grows with the population.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(4);
const MEMBERS_PER_CHECKPOINT_INTERVAL: usize = 12_000;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
/// The limit on the fraction of the remaining time that is reserved for the final selection.
const MAX_RESERVED_FRACTION: f64 = 0.6;

/// Returns the budget that applies now. Once it has been reached, it is a number of programs.
pub fn read_budget(database: &Database, config: &SearchConfig) -> Result<Budget> {
    Ok(database
        .read_document(BUDGET_DOCUMENT)?
        .unwrap_or(config.budget))
}

/// Replaces the budget of a stored search by `total_program_count`, or by `added_seconds` more.
pub fn extend_budget(
    database: &Database,
    total_program_count: Option<u64>,
    added_seconds: Option<f64>,
) -> Result<()> {
    let state = database.read_checkpoint()?.unwrap_or_default();
    let proposal_count = state.counts.proposal_count;
    require!(
        total_program_count.is_none_or(|total| total >= proposal_count),
        "the run already has {proposal_count} programs, and {} is the new total; give a larger one",
        format_option("programs")
    );
    let budget = Budget {
        program_count: total_program_count,
        teraflop_count: None,
        seconds: added_seconds.map(|seconds| seconds + state.elapsed_seconds),
    };
    database.write_document(BUDGET_DOCUMENT, &budget)
}

/// Runs the search in `database` to its end, from its checkpoint if it has one.
pub fn run_search(
    config: &SearchConfig,
    tasks: &[Arc<Task>],
    database: &Database,
    runner: &Runner,
    proposer: Option<&dyn Proposer>,
) -> Result<SearchResult> {
    config.check_proposer(proposer.is_some())?;
    let start_time = Instant::now();
    let (tuned_adamw, mut starts) = tune_adamw_and_starts(config, tasks, runner)?;
    let state = database.read_checkpoint()?.unwrap_or_default();
    let comparable_ids = state.first_comparable_id..state.counts.applied_job_count;
    let mut evolution = Evolution::new(&config.evolution, &starts, tasks, runner, state)?;
    if evolution.state.islands.is_empty() {
        evolution.initialize_islands(&starts)?;
    } else {
        database.visit_losses(comparable_ids, |hash, losses| {
            evolution.restore_losses(hash, losses)
        })?;
        evolution.rescore_if_needed()?;
        // With another engine or instruction set, tuning gives another program than it gave then.
        for (start, stored) in starts.iter_mut().zip(database.list_start_programs()?) {
            if stored.hash != dsl::Graph::new(start).hash().to_string() {
                *start = stored.program;
            }
        }
    }
    let limits = EvolutionLimits {
        budget: read_budget(database, config)?,
        final_step_count: estimate_final_run_count(config) as f64
            * tasks
                .iter()
                .map(|task| f64::from(task.spec.step_count))
                .sum::<f64>(),
        tuning_seconds: start_time.elapsed().as_secs_f64(),
        earlier_seconds: evolution.state.elapsed_seconds,
    };
    let functions = config.evolution.build_space()?.functions;
    let schedule = proposer
        .zip(config.proposer_interval)
        .map(|(proposer, interval)| ProposalSchedule {
            proposer,
            interval,
            starts: &starts,
            functions: functions.iter().map(|function| function.name).collect(),
            database,
        });
    evolve_until_budget(
        &mut evolution,
        schedule,
        limits,
        start_time,
        database,
        &runner.progress,
    )?;

    // The last checkpoint precedes the pending results, so extending the run equals a longer run.
    let reached_budget = Budget::from_program_count(evolution.state.counts.proposal_count);
    database.write_document(BUDGET_DOCUMENT, &reached_budget)?;
    evolution.apply_all_results()?;
    database.save_programs(&evolution.trained_programs)?;

    let counts = evolution.state.counts;
    let selection = FinalSelection {
        config,
        tasks,
        database,
        runner,
    };
    let origin = SearchOrigin {
        starts,
        first_island_index: 0,
        best_programs: evolution.list_best_programs(),
    };
    let scores = selection.select_and_score(&[origin], counts.applied_job_count, &tuned_adamw)?;
    SearchResult::new(counts, database, scores)
}

/// When an evolution ends.
struct EvolutionLimits {
    budget: Budget,
    /// About how many training steps follow the evolution, apart from its pending jobs.
    final_step_count: f64,
    /// The time that this process used before the evolution.
    tuning_seconds: f64,
    /// The time that the search had used before this process.
    earlier_seconds: f64,
}

impl EvolutionLimits {
    /// Of a time budget, it reserves what the remaining jobs will take at the speed so far.
    fn compute_completed_fraction(&self, state: &EvolutionState) -> f64 {
        let counts = &state.counts;
        let remaining_ratio = self.final_step_count / counts.training_step_count as f64
            + state.pending.len() as f64 / counts.applied_job_count as f64;
        let reserved_seconds =
            (state.elapsed_seconds - self.tuning_seconds).max(0.0) * remaining_ratio;
        let fractions = [
            (self.budget.program_count).map(|limit| counts.proposal_count as f64 / limit as f64),
            (self.budget.teraflop_count).map(|limit| counts.flop_count / (limit * 1e12)),
            (self.budget.seconds).map(|limit| {
                let max_reserved_seconds =
                    MAX_RESERVED_FRACTION * (limit - self.earlier_seconds).max(0.0);
                state.elapsed_seconds / (limit - reserved_seconds.min(max_reserved_seconds))
            }),
        ];
        fractions.into_iter().flatten().fold(0.0, f64::max)
    }
}

fn save_checkpoint(evolution: &mut Evolution, database: &Database) -> Result<()> {
    database.save_checkpoint(
        &evolution.state,
        &evolution.trained_programs,
        &evolution.obsolete_job_keys,
    )?;
    evolution.trained_programs.clear();
    evolution.obsolete_job_keys.clear();
    Ok(())
}

/// Saves a checkpoint at the start, at intervals and at the end, also if that is an error.
fn evolve_until_budget(
    evolution: &mut Evolution,
    schedule: Option<ProposalSchedule>,
    limits: EvolutionLimits,
    start_time: Instant,
    database: &Database,
    progress: &Progress,
) -> Result<()> {
    // The interval must not follow a checkpoint's measured time: that includes the new programs,
    // whose number grows with the interval.
    let member_count: usize = evolution
        .state
        .islands
        .iter()
        .map(|island| island.members.len())
        .sum();
    let checkpoint_interval =
        CHECKPOINT_INTERVAL * member_count.div_ceil(MEMBERS_PER_CHECKPOINT_INTERVAL) as u32;
    progress.start_stage("Searching", 1.0);
    progress.add_cached(limits.compute_completed_fraction(&evolution.state));
    save_checkpoint(evolution, database)?;
    let mut last_checkpoint_time = Instant::now();
    let mut last_progress_time = Instant::now();
    let mut previous_round_fitness = None;
    while limits.compute_completed_fraction(&evolution.state) < 1.0
        || evolution.state.counts.proposal_count == 0
    {
        let earlier_counts = evolution.state.counts;
        let step_result = match &schedule {
            Some(schedule) => schedule.run_step(evolution),
            None => evolution.run_step(),
        };
        if evolution.state.counts.round_count > earlier_counts.round_count {
            previous_round_fitness = earlier_counts.best_fitness;
        }
        evolution.state.elapsed_seconds =
            limits.earlier_seconds + start_time.elapsed().as_secs_f64();
        if step_result.is_err() || last_checkpoint_time.elapsed() >= checkpoint_interval {
            save_checkpoint(evolution, database)?;
            last_checkpoint_time = Instant::now();
        }
        step_result?;
        if last_progress_time.elapsed() >= PROGRESS_INTERVAL {
            let detail = describe_progress(&evolution.state.counts, previous_round_fitness);
            progress.set_completed(limits.compute_completed_fraction(&evolution.state), detail);
            last_progress_time = Instant::now();
        }
    }
    save_checkpoint(evolution, database)
}

/// Each round trains on a new seed, so its best fitness can be worse than the previous round's.
fn describe_progress(counts: &EvolutionCounts, previous_round_fitness: Option<f64>) -> String {
    let best = match (counts.best_fitness, previous_round_fitness) {
        (Some(best), Some(previous)) if best > previous => {
            format!("{best:.3} on a new seed ({previous:.3} was partly luck on the last)")
        }
        (Some(best), _) => format!("{best:.3}"),
        (None, _) => "none".into(),
    };
    format!(
        "{} programs, {} trained, best {best}",
        counts.proposal_count, counts.applied_job_count
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_explains_only_a_best_fitness_that_got_worse() {
        let counts = EvolutionCounts {
            best_fitness: Some(-0.2),
            ..EvolutionCounts::default()
        };
        assert!(describe_progress(&counts, Some(-0.25)).contains("-0.200 on a new seed (-0.250"));
        for previous in [None, Some(-0.1)] {
            assert!(describe_progress(&counts, previous).ends_with("best -0.200"));
        }
    }
}
