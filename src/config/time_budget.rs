//! Fits each stage after the search to the time that is left when it starts. Only then is it known
//! how long the earlier stages took, and what the program costs.

use super::budget_planner::{
    EffortLevel, LaterStage, SEARCH_FRACTION, estimate_funnel_flops, find_level, measure_throughput,
};
use super::pipeline::PipelineConfig;
use super::tiers::Tiers;
use crate::error::Result;
use crate::program_text::get_builtin;
use crate::stages::funnel::FunnelConfig;
use crate::stages::simplify::SimplifyConfig;
use crate::stages::validate::ValidationConfig;
use dsl::Program;
use proxy_tasks::data::DatasetCache;
use proxy_tasks::training::{Task, prepare_optional_suite, prepare_suite};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A simplification is skipped if its smallest size takes this many times its share of the time.
const MAX_SIMPLIFICATION_EXCESS: f64 = 2.0;
/// A validation is reduced until its first tunings take at most this fraction of its time.
const MAX_INITIAL_FRACTION: f64 = 0.8;
/// It omits baselines before it has fewer trials than this.
const MIN_TRIAL_COUNT_WITH_ALL_BASELINES: usize = 6;
/// The baselines that it omits, in order.
const OPTIONAL_BASELINES: [&str; 4] = ["momentum", "lion", "kl_shampoo", "soap"];

/// The time budget of `discover`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimeBudget {
    /// The time of all stages together.
    pub seconds: f64,
    /// The stages that have not started, and whose sizes the user has not given.
    pub unfitted_stages: Vec<LaterStage>,
    /// The run's configuration with the counts of the other stages, once there are any.
    pub fitted_config: Option<PipelineConfig>,
}

/// What a stage is fitted to.
pub struct StageWorkload<'a> {
    /// The stage.
    pub stage: LaterStage,
    /// The best program so far.
    pub program: &'a Program,
    /// The search's start, which a validation also trains.
    pub start: &'a Program,
    /// The time that is left for this stage and the later ones, times the number of cores.
    pub remaining_core_seconds: f64,
}

impl TimeBudget {
    /// Returns the planned time from `stage` on. For the search, which is `None`, that excludes the
    /// `search_seconds` that it has used.
    pub fn compute_remaining_seconds(&self, stage: Option<LaterStage>, search_seconds: f64) -> f64 {
        match stage {
            Some(stage) => self.seconds * stage.sum_remaining_fractions(),
            None => self.seconds - search_seconds.min(SEARCH_FRACTION * self.seconds),
        }
    }

    /// Gives `config` the fitted counts. It keeps its suites, whose data may have moved since.
    pub fn apply_to(&self, config: &mut PipelineConfig) {
        if let Some(mut fitted) = self.fitted_config.clone() {
            for (suite, current) in
                std::iter::zip(fitted.list_suites_mut(), config.list_suites_mut())
            {
                *suite = current.clone();
            }
            *config = fitted;
        }
    }
}

impl StageWorkload<'_> {
    /// Sets the counts of the stage in `config`, so that it takes its share of the remaining time.
    pub fn fit_config(&self, config: &mut PipelineConfig, datasets: &DatasetCache) -> Result<()> {
        let proxy_tasks = prepare_suite(&config.search.suite, datasets)?;
        match self.stage {
            LaterStage::Funnel if let Some(funnel) = &mut config.funnel => {
                let trial_count = config.search.tuning_trial_count;
                self.fit_funnel(funnel, &proxy_tasks, trial_count, datasets)
            }
            LaterStage::Simplification if let Some(simplify) = &mut config.simplify => {
                self.fit_simplification(simplify, &proxy_tasks, datasets)
            }
            LaterStage::Validation if let Some(validation) = &mut config.validation => {
                self.fit_validation(validation, datasets)
            }
            _ => Ok(()),
        }
    }

    fn compute_core_seconds(&self) -> f64 {
        self.remaining_core_seconds * self.stage.get_fraction()
            / self.stage.sum_remaining_fractions()
    }

    fn fit_funnel(
        &self,
        funnel: &mut FunnelConfig,
        proxy_tasks: &[Arc<Task>],
        proxy_trial_count: usize,
        datasets: &DatasetCache,
    ) -> Result<()> {
        let program = self.program;
        let mut stage_tasks = Vec::new();
        for stage in &funnel.stages {
            stage_tasks.push(prepare_suite(&stage.suite, datasets)?);
        }
        let max_flops = self.compute_core_seconds() * measure_throughput(program, &stage_tasks[0])?;
        let flops = estimate_funnel_flops(
            funnel,
            program,
            proxy_tasks,
            proxy_trial_count,
            &stage_tasks,
        );
        scale_funnel(funnel, max_flops / flops);
        Ok(())
    }

    fn fit_simplification(
        &self,
        simplify: &mut SimplifyConfig,
        proxy_tasks: &[Arc<Task>],
        datasets: &DatasetCache,
    ) -> Result<()> {
        let tasks = prepare_suite(&simplify.confirmation_suite, datasets)?;
        let max_flops =
            self.compute_core_seconds() * measure_throughput(self.program, proxy_tasks)?;
        let tiers = Tiers::from_single_suite(&simplify.confirmation_suite);
        let estimate_flops = |level: EffortLevel| {
            level
                .plan_simplification(&tiers)
                .estimate_flops(self.program, proxy_tasks, &tasks)
        };
        let level = find_level(max_flops, estimate_flops);
        *simplify = level.plan_simplification(&tiers);
        if estimate_flops(level) > MAX_SIMPLIFICATION_EXCESS * max_flops {
            simplify.seed_count = 0;
        }
        Ok(())
    }

    fn fit_validation(
        &self,
        validation: &mut ValidationConfig,
        datasets: &DatasetCache,
    ) -> Result<()> {
        let StageWorkload { program, start, .. } = *self;
        let proxy_tasks = prepare_optional_suite(validation.proxy_suite.as_ref(), datasets)?;
        let tasks = prepare_suite(&validation.suite, datasets)?;
        // The further tunings are mostly those of these two programs.
        let own_throughput = measure_throughput(program, &tasks)?;
        let max_flops = self.compute_core_seconds()
            * own_throughput.midpoint(measure_throughput(&get_builtin("muon"), &tasks)?);
        let omitted_names =
            validation.list_baselines_over_cost_limit(&[&proxy_tasks[..], &tasks].concat());
        fit_validation_counts(validation, max_flops, |config| {
            let mut config = config.clone();
            config
                .baselines
                .retain(|name| !omitted_names.contains(&name.as_str()));
            let is_start_counted = config
                .list_builtin_baselines()
                .any(|name| get_builtin(name) == *start);
            config.estimate_flops(program, &proxy_tasks, &tasks)
                + f64::from(!is_start_counted)
                    * config.estimate_initial_flops(start, &proxy_tasks, &tasks)
        });
        Ok(())
    }
}

/// Multiplies the number of programs of each stage, including the threshold, by `factor`.
fn scale_funnel(funnel: &mut FunnelConfig, factor: f64) {
    for stage in &mut funnel.stages {
        let program_count = ((stage.max_candidate_count + 1) as f64 * factor).round() as usize;
        stage.max_candidate_count = program_count
            .saturating_sub(1)
            .clamp(1, FunnelConfig::MAX_CANDIDATE_COUNT);
    }
}

/// Reduces `config` until it fits in `max_flops`, and gives the rest to further tunings.
fn fit_validation_counts(
    config: &mut ValidationConfig,
    max_flops: f64,
    estimate_flops: impl Fn(&ValidationConfig) -> f64,
) {
    config.extra_tuning_count = 0;
    let mut optional_baselines = OPTIONAL_BASELINES.into_iter();
    while estimate_flops(config) > MAX_INITIAL_FRACTION * max_flops {
        if config.trial_count > MIN_TRIAL_COUNT_WITH_ALL_BASELINES {
            config.trial_count -= 1;
        } else if let Some(name) = optional_baselines.next() {
            config.baselines.retain(|baseline| baseline != name);
        } else if config.seed_count > config.trial_count.max(2) {
            config.set_seed_count(config.seed_count - 1);
        } else if config.trial_count > 2 {
            config.trial_count -= 1;
        } else {
            break;
        }
    }
    let initial_flops = estimate_flops(config);
    config.extra_tuning_count = 1;
    let tuning_flops = estimate_flops(config) - initial_flops;
    config.extra_tuning_count = ((max_flops - initial_flops) / tuning_flops).round() as usize;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn validation_fills_its_budget_and_omits_baselines_before_trials() {
        let estimate_flops = |config: &ValidationConfig| {
            let tuning_count = config.baselines.len() + config.extra_tuning_count;
            (tuning_count * (2 * config.trial_count + config.seed_count)) as f64
        };
        let fit_budget = |max_flops: f64| {
            let mut config = ValidationConfig::default();
            fit_validation_counts(&mut config, max_flops, estimate_flops);
            config.check().unwrap();
            let has_soap = config.baselines.contains(&"soap".into());
            (config.trial_count, has_soap, estimate_flops(&config))
        };
        assert_eq!(fit_budget(2600.0), (10, true, 2600.0));
        assert_eq!(fit_budget(90.0), (6, true, 90.0));
        assert_eq!(fit_budget(48.0), (4, false, 48.0));
        assert_eq!(fit_budget(-1.0), (2, false, 18.0));
    }

    #[test]
    fn resumed_run_has_the_planned_time_of_its_unfinished_stages() {
        let budget = TimeBudget {
            seconds: 100.0,
            fitted_config: None,
            unfitted_stages: Vec::new(),
        };
        let compute_seconds = |stage, search_seconds| {
            budget
                .compute_remaining_seconds(stage, search_seconds)
                .round()
        };
        assert_eq!(
            [0.0, 10.0, 99.0].map(|used| compute_seconds(None, used)),
            [100.0, 90.0, 60.0]
        );
        assert_eq!(
            LaterStage::ALL.map(|stage| compute_seconds(Some(stage), 0.0)),
            [60.0, 40.0, 33.0]
        );
    }
}
