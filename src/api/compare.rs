//! The command `compare`.

use super::context::ExecutionContext;
use super::options::{SEED_COUNT_RANGE, check_option};
use super::program_input::ProgramInput;
use super::run_reports::write_blocks;
use super::session::Session;
use super::task_options::TaskOptions;
use crate::error::Result;
use crate::execution::{EvaluatorFailure, estimate_flops};
use crate::pipeline::{Plan, Run};
use crate::report::comparison::{ComparedProgram, ComparedRun, describe_comparison};
use crate::similarity::{ScaleProfile, recognize_builtin};
use crate::stages::changes::StartDifference;
use crate::statistics::{SeedPurpose, derive_seeds};
use crate::tuning::TuningDriver;
use dsl::Graph;
use dsl::analysis::estimate_cost;
use dsl::transform::prune;
use proxy_tasks::require;
use proxy_tasks::spec::Suite;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

const DEFAULT_SEED_COUNT: usize = 8;
const MAX_PROGRAM_COUNT: usize = 100;

/// The request of [`compare`].
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CompareRequest {
    /// At least two programs. The others are compared with the first.
    pub programs: Vec<ProgramInput>,
    /// The number of fresh seeds that each is scored on. By default 8.
    #[serde(rename = "seeds")]
    pub seed_count: Option<usize>,
    /// Determines the seeds of tuning and of scoring.
    pub seed: u64,
    /// The tasks. By default those of the first search on built-in models, or else the suite `default`.
    pub tasks: TaskOptions,
}

/// The report of [`compare`].
#[derive(Clone, Debug, Serialize)]
pub struct CompareReport {
    /// The name of the suite that all programs were scored on.
    #[serde(rename = "suite")]
    pub suite_name: String,
    /// The number of shared seeds.
    #[serde(rename = "seeds")]
    pub seed_count: usize,
    /// The programs, in the order of the request.
    pub programs: Vec<ComparedProgram>,
    /// The failures of the user's evaluators.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<EvaluatorFailure>,
}

/// Puts programs or runs side by side, with their fitness after equal tuning on the same tasks.
pub fn compare(request: CompareRequest, context: &ExecutionContext) -> Result<CompareReport> {
    let mut session = Session::new(context)?;
    let inputs = &request.programs;
    require!(
        (2..=MAX_PROGRAM_COUNT).contains(&inputs.len()),
        "a comparison takes 2 to {MAX_PROGRAM_COUNT} programs or runs, got {}",
        inputs.len()
    );
    let seed_count =
        check_option("seeds", request.seed_count, SEED_COUNT_RANGE)?.unwrap_or(DEFAULT_SEED_COUNT);
    let runs: Vec<Option<Run>> = inputs
        .iter()
        .map(ProgramInput::open_run)
        .collect::<Result<_>>()?;
    let search =
        (runs.iter().flatten()).find_map(|run| Some((run, run.plan.get_native_search_suite()?)));
    let mut suite = match (session.load_suite(&request.tasks)?, search) {
        (Some(suite), _) => suite,
        (None, Some((run, suite))) => session.locate_suite(run, suite)?,
        (None, None) => Suite::get_builtin("default"),
    };
    session.apply_backend(&mut suite, request.tasks.backend)?;
    suite.check_selectable()?;
    let tasks = session.prepare_tasks(&suite)?;
    for input in inputs {
        session.check_program(input, &tasks)?;
    }
    session.announce_tasks(&suite)?;

    let runner = session.create_runner()?;
    let tuning_seeds = derive_seeds(request.seed, SeedPurpose::Tuning, 0..1);
    let fresh_seeds = derive_seeds(request.seed, SeedPurpose::Reporting, 0..seed_count);
    let driver = TuningDriver::for_rates(&runner, &tasks, &tuning_seeds);
    let flop_counts = inputs
        .iter()
        .map(|input| estimate_flops(&input.program, &tasks));
    session.progress.start_stage(
        format!("Tuning and scoring {} programs", inputs.len()),
        flop_counts.sum::<f64>() * (driver.trial_count + seed_count) as f64,
    );
    let untuned = Vec::from_iter(inputs.iter().map(|input| input.program.clone()));
    let evaluations = driver.tune_and_evaluate(&untuned, &fresh_seeds)?;
    let mut programs = Vec::new();
    for (index, ProgramInput { name, program, .. }) in inputs.iter().enumerate() {
        let graph = Graph::new(program);
        programs.push(ComparedProgram {
            name: name.clone(),
            hash: graph.hash().to_string(),
            source: program.to_string(),
            statement_count: prune(program).call_count(),
            state_count: graph.state_count(),
            cost: estimate_cost(&graph),
            scale: ScaleProfile::new(program),
            recognition: recognize_builtin(program),
            fitness: evaluations[index].compute_fitness(),
            difference: match index {
                0 => None,
                _ => evaluations[index].compute_difference(&evaluations[0]),
            },
            changes: StartDifference::new(&inputs[0].program, program).changes,
            run: runs[index]
                .as_ref()
                .map(|run| describe_run(run, &graph))
                .transpose()?,
        });
    }
    Ok(CompareReport {
        suite_name: suite.name,
        seed_count,
        programs,
        failures: session.list_failures(),
    })
}

/// A run's verdicts are about its best program, and so not about any other `graph`.
fn describe_run(run: &Run, graph: &Graph) -> Result<ComparedRun> {
    let results = run.read_results()?;
    let is_best = Graph::new(&run.read_best_program()?).hash() == graph.hash();
    let validation = if is_best { results.validation } else { None };
    Ok(ComparedRun {
        command: run.plan.get_command_name(),
        suite_name: run.plan.get_first_suite().name.clone(),
        seed: run.plan.get_seed(),
        program_count: results.search.map(|search| search.program_count),
        start_name: match run.plan {
            Plan::Validate { .. } => None,
            _ => run.find_start_name()?,
        },
        validation_suite_name: validation
            .as_ref()
            .map(|validation| validation.suite_name.clone()),
        comparisons: validation.map_or_default(|mut validation| {
            let name = validation.task_results[0].program_name.clone();
            validation
                .comparisons
                .retain(|comparison| comparison.program_name == name);
            validation.comparisons
        }),
    })
}

impl Display for CompareReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let blocks = describe_comparison(&self.programs, &self.suite_name, self.seed_count);
        write_blocks(formatter, blocks, &self.failures)
    }
}
