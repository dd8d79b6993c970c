//! Promotes a search's best programs through larger tasks. At each stage every program is retuned,
//! and continues only if it beats a threshold program that has had the same tuning throughout.

use crate::error::{Result, check_range};
use crate::execution::{Runner, estimate_flops, map_concurrently};
use crate::program_text::parse_name_or_source;
use crate::statistics::{Evaluation, Interval, ScoredProgram, SeedPurpose, derive_seeds};
use crate::storage::{Database, StoredProgram};
use crate::tuning::{Hyperparameters, TuningDriver, TuningScope};
use dsl::Program;
use dsl::analysis::compute_structure_hash;
use proxy_tasks::require;
use proxy_tasks::spec::Suite;
use proxy_tasks::training::Task;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::sync::Arc;

/// The configuration of a funnel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FunnelConfig {
    /// The program to beat, as its source or a built-in's name. By default the search's start.
    #[serde(default)]
    pub threshold: Option<String>,
    /// The stages, in order.
    pub stages: Vec<FunnelStageConfig>,
}

/// The configuration of one stage of a funnel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FunnelStageConfig {
    /// The stage's tasks.
    pub suite: Suite,
    /// The maximum number of programs that enter.
    #[serde(rename = "entrants")]
    pub max_candidate_count: usize,
    /// The number of tuning trials for each program.
    #[serde(rename = "trials")]
    pub trial_count: usize,
    /// The number of seeds that the tuned programs are compared on.
    #[serde(rename = "seeds")]
    pub seed_count: usize,
}

impl FunnelConfig {
    /// The limit on the programs that enter a stage.
    pub const MAX_CANDIDATE_COUNT: usize = 100_000;

    /// Checks that every value is in its range, and that no suite is held out.
    pub fn check(&self) -> Result<()> {
        require!(
            !self.stages.is_empty(),
            "the funnel has no stages; give it at least one"
        );
        for stage in &self.stages {
            stage.suite.check_selectable()?;
            check_range(
                "entrants",
                stage.max_candidate_count,
                1..=Self::MAX_CANDIDATE_COUNT,
            )?;
            check_range("trials", stage.trial_count, 1..=10_000)?;
            check_range("seeds", stage.seed_count, 2..=10_000)?;
        }
        self.parse_threshold().map(drop)
    }

    /// Returns the threshold program, or `None` for the default.
    pub fn parse_threshold(&self) -> Result<Option<Program>> {
        let source = self.threshold.as_deref();
        source
            .map(|source| parse_name_or_source(source, "threshold"))
            .transpose()
    }
}

impl FunnelStageConfig {
    /// Estimates the operations of tuning and scoring `program` in this stage.
    pub fn estimate_flops(&self, program: &Program, tasks: &[Arc<Task>]) -> f64 {
        estimate_flops(program, tasks) * (self.trial_count + self.seed_count) as f64
    }
}

/// What a funnel found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FunnelResult {
    /// The stages that any program entered.
    pub stages: Vec<FunnelStageResult>,
    /// The best program that passed every stage, with the constants of the last stage.
    pub best: Option<ScoredProgram>,
    /// If none passed: the best program of the last stage.
    pub nearest_miss: Option<ScoredProgram>,
    /// What the threshold program is, if the run has recorded it.
    #[serde(default)]
    pub threshold_name: Option<String>,
}

/// What one stage of a funnel found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FunnelStageResult {
    /// The name of the stage's suite.
    #[serde(rename = "suite")]
    pub suite_name: String,
    /// The number of programs that entered.
    #[serde(rename = "entered")]
    pub candidate_count: usize,
    /// The number of programs that beat the threshold.
    #[serde(rename = "survived")]
    pub survivor_count: usize,
    /// The tuned threshold program.
    pub threshold: ScoredProgram,
    /// The programs, best first.
    #[serde(rename = "programs")]
    pub entries: Vec<FunnelEntry>,
}

/// One program in one stage of a funnel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FunnelEntry {
    /// The hash of the program as the search found it.
    #[serde(rename = "origin")]
    pub origin_hash: String,
    /// The island that it was proposed on.
    #[serde(rename = "island")]
    pub island_index: u32,
    /// The number of children that had been proposed by then.
    #[serde(rename = "born")]
    pub proposal_index: u64,
    /// Its fitness in the search.
    pub proxy_fitness: Option<f64>,
    /// The program as this stage tuned it, with its fitness here.
    #[serde(flatten)]
    pub tuned: ScoredProgram,
    /// Its fitness minus the threshold's.
    pub difference: Option<Interval>,
    /// Whether it beat the threshold.
    #[serde(rename = "survived")]
    pub has_survived: bool,
}

/// Returns `search_best`, then the best programs of each island and period. Programs that differ
/// only in their constants would be tuned to the same one, so only the first of them is kept.
pub fn select_funnel_candidates(
    database: &Database,
    search_best: Option<StoredProgram>,
    count: usize,
    length_penalty: f64,
) -> Result<Vec<StoredProgram>> {
    let diverse_programs =
        database.find_best_by_island_and_period(8 * count.min(250), length_penalty)?;
    let mut seen_shapes = HashSet::new();
    let candidates = search_best
        .into_iter()
        .chain(diverse_programs)
        .filter(|candidate| seen_shapes.insert(compute_structure_hash(&candidate.program)));
    Ok(candidates.take(count).collect())
}

/// A program after the tuning and scoring of one stage.
struct TunedProgram {
    hyperparameters: Hyperparameters,
    evaluation: Evaluation,
}

/// What a funnel trains on, and how it tunes.
pub struct FunnelContext<'a> {
    /// The tasks of each stage.
    pub stage_tasks: &'a [Vec<Arc<Task>>],
    /// The search's tasks, on which every program is tuned first. Empty for an evaluator's.
    pub proxy_tasks: &'a [Arc<Task>],
    /// The number of trials of that tuning.
    pub proxy_trial_count: usize,
    /// What every tuning may change.
    pub scope: TuningScope,
    /// The run's seed.
    pub seed: u64,
    /// Trains the programs.
    pub runner: &'a Runner,
}

impl FunnelContext<'_> {
    /// Calls `function` on all `points` concurrently. The last is the threshold, whose results are
    /// shared with other runs.
    fn map_points<T: Send>(
        &self,
        points: &[Hyperparameters],
        function: impl Fn(&Hyperparameters, TuningDriver) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let threshold_runner = self.runner.with_baseline_cache();
        let seeds = derive_seeds(self.seed, SeedPurpose::Tuning, 0..1);
        map_concurrently(&Vec::from_iter(0..points.len()), |&index| {
            let driver = TuningDriver {
                runner: if index + 1 == points.len() {
                    &threshold_runner
                } else {
                    self.runner
                },
                tasks: self.proxy_tasks,
                seeds: &seeds,
                trial_count: self.proxy_trial_count,
                scope: self.scope,
            };
            function(&points[index], driver)
        })
    }

    fn tune_on_proxy_tasks(&self, points: Vec<Hyperparameters>) -> Result<Vec<Hyperparameters>> {
        if self.proxy_tasks.is_empty() {
            return Ok(points);
        }
        let flops = points
            .iter()
            .map(|point| estimate_flops(&point.program, self.proxy_tasks));
        self.runner.progress.start_stage(
            format!(
                "Tuning {} programs and the threshold on the proxy tasks",
                points.len() - 1
            ),
            flops.sum::<f64>() * self.proxy_trial_count as f64,
        );
        self.map_points(&points, |point, driver| {
            Ok(driver.tune(point.clone())?.best)
        })
    }
}

/// Runs the funnel. `threshold` is where the tuning of the threshold program starts.
pub fn run_funnel(
    config: &FunnelConfig,
    context: &FunnelContext,
    mut candidates: Vec<StoredProgram>,
    threshold: &Program,
) -> Result<FunnelResult> {
    candidates.truncate(config.stages[0].max_candidate_count);
    let programs = candidates
        .iter()
        .map(|candidate| &candidate.program)
        .chain([threshold]);
    let mut starts = context.tune_on_proxy_tasks(programs.map(Hyperparameters::from).collect())?;
    let mut threshold = starts.pop().expect("the threshold is last");
    let mut stages = Vec::new();
    for (index, (stage, tasks)) in config.stages.iter().zip(context.stage_tasks).enumerate() {
        candidates.truncate(stage.max_candidate_count);
        if candidates.is_empty() {
            break;
        }
        starts.truncate(candidates.len());
        starts.push(threshold);
        context.runner.progress.start_stage(
            format!(
                "Funnel stage {} of {}: {} programs on {}",
                index + 1,
                config.stages.len(),
                candidates.len(),
                stage.suite.name
            ),
            starts
                .iter()
                .map(|start| stage.estimate_flops(&start.program, tasks))
                .sum(),
        );
        let seeds = derive_seeds(context.seed, SeedPurpose::Funnel, 0..stage.seed_count);
        let mut tuned_programs = context.map_points(&starts, |start, driver| {
            let driver = TuningDriver {
                tasks,
                trial_count: stage.trial_count,
                ..driver
            };
            let hyperparameters = driver.tune_per_task(start.clone())?.best;
            Ok(TunedProgram {
                evaluation: hyperparameters
                    .start_evaluation(driver.runner, tasks, &seeds)?
                    .wait()?,
                hyperparameters,
            })
        })?;
        starts.clear();
        let tuned_threshold = tuned_programs.pop().expect("the threshold is last");

        let mut ranking: Vec<(StoredProgram, TunedProgram)> =
            candidates.drain(..).zip(tuned_programs).collect();
        ranking.sort_by(|(_, a), (_, b)| {
            a.evaluation
                .compute_rank()
                .total_cmp(&b.evaluation.compute_rank())
        });
        let mut entries = Vec::new();
        for (candidate, tuned) in ranking {
            let entry = create_entry(&candidate, &tuned, &tuned_threshold.evaluation);
            if entry.has_survived {
                candidates.push(candidate);
                starts.push(tuned.hyperparameters);
            }
            entries.push(entry);
        }
        threshold = tuned_threshold.hyperparameters;
        stages.push(FunnelStageResult {
            suite_name: stage.suite.name.clone(),
            candidate_count: entries.len(),
            survivor_count: candidates.len(),
            threshold: ScoredProgram::new(&threshold.program, &tuned_threshold.evaluation),
            entries,
        });
    }
    let last_best = stages.last().map(|stage| stage.entries[0].tuned.clone());
    let (best, nearest_miss) = if candidates.is_empty() {
        (None, last_best)
    } else {
        (last_best, None)
    };
    Ok(FunnelResult {
        threshold_name: None,
        stages,
        best,
        nearest_miss,
    })
}

fn create_entry(
    candidate: &StoredProgram,
    tuned: &TunedProgram,
    threshold: &Evaluation,
) -> FunnelEntry {
    let rank = tuned.evaluation.compute_rank();
    FunnelEntry {
        origin_hash: candidate.hash.clone(),
        island_index: candidate.island_index,
        proposal_index: candidate.proposal_index,
        proxy_fitness: candidate.fitness,
        tuned: ScoredProgram::new(&tuned.hyperparameters.program, &tuned.evaluation),
        difference: tuned.evaluation.compute_difference(threshold),
        has_survived: rank.divergence_count == 0
            && rank.total_cmp(&threshold.compute_rank()).is_lt(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::execution::testing::{FormulaExecutor, count_calls, create_tasks};
    use dsl::STEP_SIZE;

    /// Runs two stages on candidates with these numbers of `tanh` calls, against a threshold with
    /// two. Each call lowers the loss, and six diverge. The best step size is 0.1.
    fn run_two_stages(tanh_counts: &[usize], second_stage_size: usize) -> FunnelResult {
        let create_program = |tanh_count: usize| {
            let lines = "g = tanh(g)\n".repeat(tanh_count);
            dsl::parse(&format!(
                "def train(w, g, v, lr):\nstep_size = 0.01\n{lines}return g * step_size, v"
            ))
            .unwrap()
        };
        let executor = FormulaExecutor::new(|program, _, seed| {
            let tanh_count = count_calls(program, "tanh");
            let step_size = program
                .find_constant(STEP_SIZE)
                .map_or(1e-9, |constant| constant.value);
            let log_loss =
                f64::from(step_size / 0.1).ln().powi(2) - tanh_count as f64 + (seed % 2) as f64;
            (tanh_count != 6).then(|| log_loss.exp())
        });
        let create_stage = |max_candidate_count| FunnelStageConfig {
            suite: Suite::default(),
            max_candidate_count,
            trial_count: 12,
            seed_count: 2,
        };
        let config = FunnelConfig {
            threshold: None,
            stages: vec![create_stage(10), create_stage(second_stage_size)],
        };
        let create_candidate = |&tanh_count: &usize| StoredProgram {
            hash: tanh_count.to_string(),
            program: create_program(tanh_count),
            fitness: Some(0.0),
            cost: 1.0,
            island_index: 0,
            proposal_index: 0,
        };
        let candidates = tanh_counts.iter().map(create_candidate).collect();
        let stage_tasks = [create_tasks(1), create_tasks(1)];
        let context = FunnelContext {
            stage_tasks: &stage_tasks,
            proxy_tasks: &create_tasks(1),
            proxy_trial_count: 12,
            scope: TuningScope::Constants,
            seed: 0,
            runner: &executor.create_runner(),
        };
        run_funnel(&config, &context, candidates, &create_program(2)).unwrap()
    }

    fn list_entries(stage: &FunnelStageResult) -> Vec<(&str, bool)> {
        stage
            .entries
            .iter()
            .map(|entry| (&*entry.origin_hash, entry.has_survived))
            .collect()
    }

    #[test]
    fn only_the_best_programs_that_beat_the_tuned_threshold_continue() {
        let result = run_two_stages(&[1, 3, 6, 5, 2, 4], 2);
        assert_eq!(
            list_entries(&result.stages[0]),
            [
                ("5", true),
                ("4", true),
                ("3", true),
                ("2", false),
                ("1", false),
                ("6", false)
            ]
        );
        assert_eq!(list_entries(&result.stages[1]), [("5", true), ("4", true)]);
        assert!((result.stages[1].entries[0].difference.unwrap().mean + 3.0).abs() < 1e-3);
        let best = dsl::parse(&result.best.unwrap().source).unwrap();
        assert_eq!(best.find_constant(STEP_SIZE).unwrap().value, 0.1);
        assert!(result.nearest_miss.is_none());
    }

    #[test]
    fn funnel_without_survivors_stops_and_reports_the_nearest_miss() {
        let result = run_two_stages(&[0, 1], 2);
        assert_eq!(result.stages.len(), 1);
        assert!(result.best.is_none());
        assert_eq!(
            result.nearest_miss.unwrap().hash,
            result.stages[0].entries[0].tuned.hash
        );
        assert_eq!(
            list_entries(&result.stages[0]),
            [("1", false), ("0", false)]
        );
    }
}
