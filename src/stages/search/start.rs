//! The programs that a search starts from, and its baselines.

use super::config::{SearchConfig, StartPrograms};
use crate::error::{Error, Result};
use crate::evolution::Method;
use crate::execution::{Runner, map_concurrently};
use crate::program_text::{check_frozen_lines, get_builtin, parse_name_or_source};
use crate::statistics::{SeedPurpose, derive_seeds};
use crate::tuning::{TuningDriver, TuningScope};
use dsl::analysis::{
    REFERENCE_MODEL, estimate_cost, estimate_resources, find_oversized_reference_tensor,
};
use dsl::{Graph, Program, SearchSpace};
use proxy_tasks::error::format_option;
use proxy_tasks::require;
use proxy_tasks::training::Task;
use std::sync::Arc;

/// In order of preference.
const DEFAULT_STARTS: [&str; 6] = ["muon", "adamw", "adamw_start", "lion", "momentum", "sgd"];

/// The lines that all options and a weight decay add to a program, with their constants.
const MAX_OPTION_LINE_COUNT: usize = 28;

/// Returns the untuned start programs, after checking that they are in the search space.
pub fn select_start_programs(config: &SearchConfig) -> Result<Vec<Program>> {
    let Some(start) = &config.start else {
        return Ok(vec![select_default_start(config)?]);
    };
    let space = config.evolution.build_space()?;
    let parse_numbered = |(source, number): (&String, usize)| {
        parse_start(source, &space).map_err(|error| match start {
            StartPrograms::One(_) => error,
            StartPrograms::Several(_) => error.with_location(format!("start {number}")),
        })
    };
    let programs: Vec<Program> = start
        .as_slice()
        .iter()
        .zip(1..)
        .map(parse_numbered)
        .collect::<Result<_>>()?;
    require!(
        config.evolution.method != Method::Random
            || !programs.iter().any(Program::has_frozen_lines),
        "a random search cannot keep the frozen lines of its start; use another method, or remove each `# frozen`"
    );
    Ok(programs)
}

fn parse_start(source: &str, space: &SearchSpace) -> Result<Program> {
    let program = parse_name_or_source(source, "start")?;
    check_frozen_lines(dsl::builtin::get_source(source).unwrap_or(source), "start")?;
    let graph = Graph::new(&program);
    require!(
        graph.state_count() <= space.max_state_count,
        "the start program has {} state tensors; raise {}, or start from another",
        graph.state_count(),
        format_option("max_state")
    );
    require!(
        estimate_cost(&graph) <= space.max_cost,
        "the start program has a cost of {:.2}; raise {}, or start from another",
        estimate_cost(&graph),
        format_option("max_cost")
    );
    if let Some(tensor) = find_oversized_reference_tensor(&graph) {
        return Err(Error::invalid_input(format!(
            "the start program needs a square matrix over the vocabulary for {}, which a real language model \
             cannot hold; keep it to hidden matrices with `if_matrix(x, y)`",
            tensor.role.description()
        )));
    }
    let state_bytes = estimate_resources(&graph, &REFERENCE_MODEL).state_bytes_per_parameter;
    require!(
        space
            .max_state_bytes
            .is_none_or(|limit| state_bytes <= limit),
        "the start program has {state_bytes:.3} bytes of state for each parameter; raise {}, or start from another",
        format_option("max_memory")
    );
    require!(
        SearchSpace::count_lines(&program) <= space.max_statement_count,
        "the start program has {} statements and constants; raise the setting max_lines, or shorten it",
        SearchSpace::count_lines(&program)
    );
    Ok(program)
}

fn select_default_start(config: &SearchConfig) -> Result<Program> {
    let space = config.evolution.build_space()?;
    let excluded_functions = config.evolution.list_excluded_functions()?;
    let mut candidates = Vec::from(DEFAULT_STARTS.map(get_builtin));
    candidates.retain(|program| space.is_within_limits(&Graph::new(program)));
    let avoids_excluded = |program: &&Program| {
        program
            .functions()
            .all(|function| !excluded_functions.contains(&function))
    };
    let start = candidates
        .iter()
        .find(|program| space.contains_functions_of(program))
        .or_else(|| candidates.iter().find(avoids_excluded));
    start.cloned().ok_or_else(|| {
        Error::invalid_input(format!(
            "no built-in start fits a cost of {} and these functions; allow more, or give {}",
            space.max_cost,
            format_option("start")
        ))
    })
}

/// Tunes `programs` concurrently. The options are included where the search allows them, so that
/// no mutation gains by imitating one.
pub(super) fn tune_programs(
    config: &SearchConfig,
    programs: &[Program],
    label: &str,
    tasks: &[Arc<Task>],
    runner: &Runner,
) -> Result<Vec<Program>> {
    let driver = TuningDriver {
        runner: &runner.with_baseline_cache(),
        tasks,
        // All runs use the same seeds, so that they share one tuning through the baseline cache.
        seeds: &derive_seeds(0, SeedPurpose::Tuning, 0..config.tuning_seed_count),
        trial_count: config.tuning_trial_count,
        scope: match config.get_native_suite() {
            Some(_) => config.select_tuning_scope()?,
            None => TuningScope::Constants,
        },
    };
    let flop_counts = programs
        .iter()
        .map(|program| driver.estimate_flops(program));
    runner.progress.start_stage(label, flop_counts.sum());
    // Every tuning starts with these jobs, and an evaluator must not be asked twice.
    driver.evaluate_untrained()?;
    let space = config.evolution.build_space()?;
    map_concurrently(programs, |program| {
        let has_capacity =
            SearchSpace::count_lines(program) + MAX_OPTION_LINE_COUNT <= space.max_statement_count;
        let scope = if has_capacity {
            driver.scope
        } else {
            TuningScope::Constants
        };
        Ok(TuningDriver { scope, ..driver }.tune(program)?.best.program)
    })
}

pub(super) fn tune_adamw(
    config: &SearchConfig,
    tasks: &[Arc<Task>],
    runner: &Runner,
) -> Result<Program> {
    Ok(tune_programs(
        config,
        &[get_builtin("adamw")],
        "Tuning AdamW",
        tasks,
        runner,
    )?
    .remove(0))
}

/// Returns tuned AdamW and the start programs, which are tuned to `tasks` if `config` says so.
pub fn tune_adamw_and_starts(
    config: &SearchConfig,
    tasks: &[Arc<Task>],
    runner: &Runner,
) -> Result<(Program, Vec<Program>)> {
    let mut starts = select_start_programs(config)?;
    if !config.tunes_start {
        return Ok((tune_adamw(config, tasks, runner)?, starts));
    }
    let mut programs = vec![get_builtin("adamw")];
    for start in &starts {
        if !programs.contains(start) {
            programs.push(start.clone());
        }
    }
    let label = "Tuning AdamW and the start program";
    let tuned_programs = tune_programs(config, &programs, label, tasks, runner)?;
    let space = config.evolution.build_space()?;
    for start in &mut starts {
        let index = programs.iter().position(|program| program == start);
        let mut tuned = tuned_programs[index.expect("every start was tuned")].clone();
        // A start that equals AdamW shares its tuning, but not its comments.
        if index == Some(0) {
            tuned = tuned.with_comments_of(start);
        }
        // The weight decay that tuning adds may exceed the limit on cost.
        if space.is_within_limits(&Graph::new(&tuned)) {
            *start = tuned;
        }
    }
    Ok((tuned_programs[0].clone(), starts))
}
