//! Measures what each change from a start program is worth, by undoing it alone.

use crate::error::Result;
use crate::execution::{Runner, estimate_flops};
use crate::similarity::match_update_norms;
use crate::statistics::{Interval, SeedPurpose, derive_seeds};
use crate::tuning::{TuningDriver, TuningScope};
use dsl::difference::{ProgramChange, list_changes};
use dsl::{Graph, Program, TensorRole};
use proxy_tasks::training::Task;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A variant starts from the program's size of update, so its step size needs few trials.
const TRIAL_COUNT: usize = 4;

/// Why a change has no worth.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MissingWorth {
    /// Nothing was trained.
    NotMeasured,
    /// The program without it is not valid.
    Inseparable,
    /// The program diverges without it, or with it.
    Diverged,
}

/// One change from the start program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MeasuredChange {
    /// The name of the changed value.
    #[serde(rename = "value")]
    pub name: String,
    /// The roles that it applies to.
    pub roles: Vec<TensorRole>,
    /// The start's equations that it removes.
    pub removed: Vec<String>,
    /// The equations that it adds.
    pub added: Vec<String>,
    /// The fitness without it minus the whole program's, on fresh seeds.
    #[serde(rename = "worth")]
    pub fitness_delta: Option<Interval>,
    /// Set if there is no `fitness_delta`.
    #[serde(rename = "no_worth")]
    pub missing_worth: Option<MissingWorth>,
}

/// A program as a difference from its start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StartDifference {
    /// The program's hash, in hexadecimal.
    pub hash: String,
    /// The source of the start.
    #[serde(rename = "start")]
    pub start_source: String,
    /// The changes of the equations in order, then that of the constants.
    pub changes: Vec<MeasuredChange>,
}

impl StartDifference {
    /// Lists the changes from `start` to `program`, without measuring them.
    pub fn new(start: &Program, program: &Program) -> StartDifference {
        StartDifference::from_changes(start, program, &list_changes(start, program))
    }

    fn from_changes(
        start: &Program,
        program: &Program,
        changes: &[ProgramChange],
    ) -> StartDifference {
        let convert_change = |change: &ProgramChange| MeasuredChange {
            name: change.name.clone(),
            roles: change.roles.clone(),
            removed: change.removed.clone(),
            added: change.added.clone(),
            fitness_delta: None,
            missing_worth: Some(match change.reverted {
                Some(_) => MissingWorth::NotMeasured,
                None => MissingWorth::Inseparable,
            }),
        };
        StartDifference {
            hash: Graph::new(program).hash().to_string(),
            start_source: dsl::transform::name_values(start).to_string(),
            changes: changes.iter().map(convert_change).collect(),
        }
    }
}

/// Scores `program`, and its variant without each change from `start`, on `seed_count` fresh seeds.
/// Also returns the fitness of `program`.
pub fn ablate_changes(
    start: &Program,
    program: &Program,
    tasks: &[Arc<Task>],
    seed: u64,
    seed_count: usize,
    runner: &Runner,
) -> Result<(StartDifference, Option<f64>)> {
    let changes = list_changes(start, program);
    let mut difference = StartDifference::from_changes(start, program, &changes);
    let program = program.without_frozen_marks();
    let reverted_programs = changes.iter().filter_map(|change| change.reverted.as_ref());
    let mut variants =
        Vec::from_iter(reverted_programs.map(|reverted| match_update_norms(reverted, &program)));
    runner.progress.start_stage(
        format!(
            "Measuring the worth of {} changes from the start",
            variants.len()
        ),
        estimate_flops(&program, tasks)
            * ((variants.len() + 1) * (TRIAL_COUNT + seed_count)) as f64,
    );
    variants.push(program);
    let driver = TuningDriver {
        runner,
        tasks,
        seeds: &derive_seeds(seed, SeedPurpose::Tuning, 0..1),
        trial_count: TRIAL_COUNT,
        scope: TuningScope::StepSize,
    };
    let fresh_seeds = derive_seeds(seed, SeedPurpose::Reporting, 0..seed_count);
    let mut evaluations = driver.tune_and_evaluate(&variants, &fresh_seeds)?;
    let whole = evaluations.pop().expect("the whole program is last");
    let measured = (difference.changes.iter_mut())
        .filter(|change| change.missing_worth == Some(MissingWorth::NotMeasured));
    for (change, evaluation) in measured.zip(evaluations) {
        change.fitness_delta = evaluation.compute_difference(&whole);
        change.missing_worth = change
            .fitness_delta
            .is_none()
            .then_some(MissingWorth::Diverged);
    }
    Ok((difference, whole.compute_fitness()))
}
