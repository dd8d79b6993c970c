//! Sizes the stages after the search. A time budget selects their suites here, and their counts
//! are fitted again when each starts.

use super::pipeline::PipelineConfig;
use super::tiers::Tiers;
use crate::error::Result;
use crate::execution::backends::check_memory;
use crate::execution::estimate_flops;
use crate::stages::funnel::{FunnelConfig, FunnelStageConfig};
use crate::stages::search::{SearchConfig, is_standard_suite, select_start_programs};
use crate::stages::simplify::SimplifyConfig;
use crate::stages::validate::ValidationConfig;
use dsl::analysis::estimate_cost;
use dsl::{Graph, Program};
use proxy_tasks::data::DatasetCache;
use proxy_tasks::spec::{Backend, Suite};
use proxy_tasks::training::{Task, measure_footprint, prepare_suite};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The search's fraction of a time budget.
pub(super) const SEARCH_FRACTION: f64 = 0.4;
/// Stages take about this much longer than timed steps predict: models are also scored, and the
/// timing is a minimum on an idle machine.
const OVERHEAD_FACTOR: f64 = 1.3;
/// With less time, the tunings and scores around the evolution would exceed the search's share.
const MIN_FULL_SCORING_SECONDS: f64 = 120.0;
const MAX_LEVEL: usize = 2000;
/// From this level on, the larger suite of each tier is used.
const FULL_SIZE_LEVEL: usize = 8;

/// A stage after the search.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LaterStage {
    /// The funnel.
    Funnel,
    /// The simplification.
    Simplification,
    /// The validation.
    Validation,
}

impl LaterStage {
    pub(super) const ALL: [LaterStage; 3] = [
        LaterStage::Funnel,
        LaterStage::Simplification,
        LaterStage::Validation,
    ];

    /// Returns its fraction of a time budget.
    pub(super) fn get_fraction(self) -> f64 {
        match self {
            LaterStage::Funnel => 0.2,
            LaterStage::Simplification => 0.07,
            LaterStage::Validation => 0.33,
        }
    }

    /// Returns the sum of its fraction and those of the later stages.
    pub(super) fn sum_remaining_fractions(self) -> f64 {
        let stages = LaterStage::ALL.into_iter().filter(|&stage| stage >= self);
        stages.map(LaterStage::get_fraction).sum()
    }
}

/// How thorough a stage is. Level 0 is the smallest that gives a meaningful result.
#[derive(Clone, Copy)]
pub struct EffortLevel(usize);

impl EffortLevel {
    /// Returns the level of a stage of `discover` without a time budget. It is lower for
    /// PyTorch and evaluators, because each of their trials may take minutes.
    pub fn for_backend(backend: Backend) -> EffortLevel {
        match backend {
            Backend::Native => EffortLevel(1),
            Backend::Torch | Backend::Evaluator => EffortLevel(0),
        }
    }

    /// Returns twice this level.
    pub fn double(self) -> EffortLevel {
        EffortLevel(2 * self.0)
    }

    /// Returns the funnel of this level.
    pub fn plan_funnel(self, tiers: &Tiers) -> FunnelConfig {
        let EffortLevel(level) = self;
        let create_stage = |suite: &Suite, max_candidate_count| FunnelStageConfig {
            suite: suite.clone(),
            max_candidate_count,
            trial_count: (10 + 4 * level).min(48),
            seed_count: (3 + level).min(16),
        };
        let mut stages = vec![create_stage(&tiers.first_funnel, 3 + 6 * level)];
        if level > 1 && tiers.second_funnel != tiers.first_funnel {
            stages.push(create_stage(&tiers.second_funnel, level + 1));
        }
        FunnelConfig {
            threshold: None,
            stages,
        }
    }

    /// Returns the simplification of this level.
    pub fn plan_simplification(self, tiers: &Tiers) -> SimplifyConfig {
        let EffortLevel(level) = self;
        let suite = if level >= FULL_SIZE_LEVEL {
            &tiers.second_funnel
        } else {
            &tiers.first_funnel
        };
        SimplifyConfig {
            seed_count: (4 + 4 * level).min(64),
            child_count: 400 * level,
            confirmation_suite: suite.clone(),
            confirmation_seed_count: (4 + 2 * level).min(24),
        }
    }

    fn plan_validation(self, tiers: &Tiers) -> ValidationConfig {
        // The counts start small again at the full size.
        let (suite, size) = match self.0.checked_sub(FULL_SIZE_LEVEL) {
            Some(excess) => (&tiers.full_held_out, excess + 1),
            None => (&tiers.quick_held_out, self.0),
        };
        let default = ValidationConfig::for_suite(suite.clone());
        if suite.is_ladder {
            return default;
        }
        // Size 1 is the default.
        ValidationConfig {
            trial_count: default.trial_count * (2 + size.min(16)) / 3,
            seed_count: if size == 0 { 4 } else { default.seed_count },
            extra_tuning_count: (default.extra_tuning_count * size).max(6),
            ..default
        }
    }
}

struct StageLevels {
    funnel: EffortLevel,
    simplify: EffortLevel,
    validation: EffortLevel,
}

/// Fills in the stages that `config` omits, so that all fit its time budget on `core_count` cores.
///
/// Only the native back end's speed is known, so with another the time budget applies to the search alone.
/// Otherwise this returns the stages that share it.
pub fn plan_later_stages(
    config: &mut PipelineConfig,
    tiers: &Tiers,
    core_count: usize,
    datasets: &DatasetCache,
) -> Result<Vec<LaterStage>> {
    let default_level = EffortLevel::for_backend(tiers.first_funnel.get_backend());
    let mut levels = StageLevels {
        funnel: default_level,
        simplify: default_level,
        validation: default_level,
    };
    let mut timed_stages = Vec::new();
    if let Some(seconds) = config.search.budget.seconds
        && config.search.suite.get_backend() == Backend::Native
        && tiers.first_funnel.get_backend() == Backend::Native
    {
        config.search.budget.seconds = Some(SEARCH_FRACTION * seconds);
        if seconds < MIN_FULL_SCORING_SECONDS {
            reduce_scoring(&mut config.search);
        }
        levels = fit_levels(seconds * core_count as f64, &config.search, tiers, datasets)?;
        let is_omitted = [
            config.funnel.is_none(),
            config.simplify.is_none(),
            config.validation.is_none(),
        ];
        timed_stages.extend(
            LaterStage::ALL
                .into_iter()
                .filter(|&stage| is_omitted[stage as usize]),
        );
    }
    let mut funnel = levels.funnel.plan_funnel(tiers);
    let mut simplify = levels.simplify.plan_simplification(tiers);
    let mut validation = levels.validation.plan_validation(tiers);
    if !timed_stages.is_empty() {
        validation.overrun_factor = 1.0;
    }
    if is_standard_suite(&config.search.suite)
        && config.search.budget == SearchConfig::for_standard_suite().budget
        && tiers.first_funnel.get_backend() == Backend::Native
    {
        reduce_default_stages(&mut funnel, &mut simplify, &mut validation);
    }
    config.funnel.get_or_insert(funnel);
    config.simplify.get_or_insert(simplify);
    let validation = config.validation.get_or_insert(validation);
    if validation.proxy_suite.is_none() {
        validation.proxy_suite = if is_standard_suite(&config.search.suite) {
            // As in `validate`, whose cached baselines then apply.
            Some(Suite::get_builtin("default"))
        } else {
            config.search.get_native_suite().cloned()
        };
    }
    Ok(timed_stages)
}

/// Shortens the stages of the default `discover`. It keeps every baseline, and every tuning's trials.
fn reduce_default_stages(
    funnel: &mut FunnelConfig,
    simplify: &mut SimplifyConfig,
    validation: &mut ValidationConfig,
) {
    funnel.stages[0].max_candidate_count = 4;
    simplify.seed_count = 6;
    simplify.child_count = 0;
    validation.extra_tuning_count = validation.extra_tuning_count.min(3);
}

/// Halves the counts of trials and of fresh seeds that have their default values.
fn reduce_scoring(search: &mut SearchConfig) {
    let default = SearchConfig::default();
    if search.tuning_trial_count == default.tuning_trial_count {
        search.tuning_trial_count /= 2;
    }
    if search.fresh_seed_count == default.fresh_seed_count {
        search.fresh_seed_count /= 2;
    }
}

/// Times the most expensive start program, and returns the highest level of each stage that fits its fraction.
fn fit_levels(
    core_seconds: f64,
    search: &SearchConfig,
    tiers: &Tiers,
    datasets: &DatasetCache,
) -> Result<StageLevels> {
    let mut prepared_suites = Vec::new();
    for suite in [
        &search.suite,
        &tiers.first_funnel,
        &tiers.second_funnel,
        &tiers.quick_held_out,
        &tiers.full_held_out,
    ] {
        prepared_suites.push((suite, prepare_suite(suite, datasets)?));
    }
    let get_tasks = |suite: &Suite| {
        let prepared = prepared_suites.iter().find(|(known, _)| *known == suite);
        &prepared.expect("every tier was prepared").1
    };
    let compute_cost = |program: &Program| estimate_cost(&Graph::new(program));
    let starts = select_start_programs(search)?.into_iter();
    let program = starts
        .max_by(|a, b| compute_cost(a).total_cmp(&compute_cost(b)))
        .expect("there is a start");
    let proxy_tasks = get_tasks(&search.suite);
    let total_flops = core_seconds * measure_throughput(&program, get_tasks(&tiers.first_funnel))?;
    let get_max_flops = |stage: LaterStage| stage.get_fraction() * total_flops;
    Ok(StageLevels {
        funnel: find_level(get_max_flops(LaterStage::Funnel), |level| {
            let funnel = level.plan_funnel(tiers);
            let tasks = Vec::from_iter(
                funnel
                    .stages
                    .iter()
                    .map(|stage| get_tasks(&stage.suite).clone()),
            );
            estimate_funnel_flops(
                &funnel,
                &program,
                proxy_tasks,
                search.tuning_trial_count,
                &tasks,
            )
        }),
        simplify: find_level(get_max_flops(LaterStage::Simplification), |level| {
            let stage = level.plan_simplification(tiers);
            stage.estimate_flops(&program, proxy_tasks, get_tasks(&stage.confirmation_suite))
        }),
        validation: find_level(get_max_flops(LaterStage::Validation), |level| {
            let stage = level.plan_validation(tiers);
            stage.estimate_flops(&program, proxy_tasks, get_tasks(&stage.suite))
        }),
    })
}

/// Returns the highest level whose estimated operations are at most `max_flops`, or level 0.
pub(super) fn find_level(
    max_flops: f64,
    estimate_flops: impl Fn(EffortLevel) -> f64,
) -> EffortLevel {
    let levels =
        (1..=MAX_LEVEL).take_while(|&level| estimate_flops(EffortLevel(level)) <= max_flops);
    EffortLevel(levels.count())
}

/// Times `program` on `tasks`, and returns the estimated operations that one core does in a second.
pub(super) fn measure_throughput(program: &Program, tasks: &[Arc<Task>]) -> Result<f64> {
    let graph = Graph::new(program);
    check_memory(tasks, &graph)?;
    let measure_seconds = |task: &Arc<Task>| {
        Some(measure_footprint(task, &graph)?.seconds_per_step * f64::from(task.spec.step_count))
    };
    let seconds: f64 = tasks.iter().filter_map(measure_seconds).sum();
    Ok(estimate_flops(program, tasks) / (OVERHEAD_FACTOR * seconds))
}

/// Estimates the operations of a funnel whose programs all have the cost of `program`.
pub(super) fn estimate_funnel_flops(
    funnel: &FunnelConfig,
    program: &Program,
    proxy_tasks: &[Arc<Task>],
    proxy_trial_count: usize,
    stage_tasks: &[Vec<Arc<Task>>],
) -> f64 {
    let count_programs = |stage: &FunnelStageConfig| (stage.max_candidate_count + 1) as f64;
    let proxy_flops = estimate_flops(program, proxy_tasks) * proxy_trial_count as f64;
    let stage_flops = std::iter::zip(&funnel.stages, stage_tasks)
        .map(|(stage, tasks)| stage.estimate_flops(program, tasks) * count_programs(stage));
    proxy_flops * count_programs(&funnel.stages[0]) + stage_flops.sum::<f64>()
}
