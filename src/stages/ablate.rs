//! Measures the fitness that a program loses without each of its live lines, after retuning.

use crate::error::Result;
use crate::execution::{Runner, estimate_flops, map_concurrently};
use crate::statistics::{Evaluation, Interval, SeedPurpose, derive_seeds};
use crate::tuning::TuningDriver;
use dsl::Program;
use dsl::analysis::find_live_calls;
use dsl::transform::{Bypass, convert_to_ssa, list_bypasses};
use proxy_tasks::require;
use proxy_tasks::training::Task;
use serde::Serialize;
use std::sync::Arc;

/// What an ablation found.
#[derive(Debug, Serialize)]
pub struct AblationResult {
    /// The fitness of the whole program, retuned like its variants. `None` if it diverges.
    pub fitness: Option<f64>,
    /// One entry for each live statement.
    pub lines: Vec<LineAblation>,
}

/// The effect of bypassing one statement.
#[derive(Debug, Serialize)]
pub struct LineAblation {
    /// The statement.
    pub line: String,
    /// The best replacement for its value, or `None` if no argument can replace it.
    #[serde(rename = "replaced_by")]
    pub replacement: Option<String>,
    /// The fitness without the statement, or `None` if that diverges.
    pub fitness: Option<f64>,
    /// That fitness minus the whole program's, on fresh seeds.
    #[serde(rename = "worth")]
    pub fitness_delta: Option<Interval>,
}

struct BestVariant {
    replacement: String,
    evaluation: Evaluation,
}

/// Ablates `program`, and scores each variant on `seed_count` fresh seeds.
pub fn run_ablation(
    program: &Program,
    tasks: &[Arc<Task>],
    seed: u64,
    seed_count: usize,
    runner: &Runner,
) -> Result<AblationResult> {
    let program = convert_to_ssa(&program.without_frozen_marks());
    let tuning_seeds = derive_seeds(seed, SeedPurpose::Tuning, 0..1);
    let fresh_seeds = derive_seeds(seed, SeedPurpose::Reporting, 0..seed_count);
    // This scope adds no weight decay, which would hide the effect of the line that applies it.
    let driver = TuningDriver::for_rates(runner, tasks, &tuning_seeds);
    let statement_indices = find_live_calls(&program);
    let mut variant_lists: Vec<Vec<Bypass>> = statement_indices
        .iter()
        .map(|&index| list_bypasses(&program, index))
        .collect();
    variant_lists.push(vec![Bypass {
        program: program.clone(),
        replacement: String::new(),
    }]);
    let tuning_flops: f64 = variant_lists
        .iter()
        .flatten()
        .map(|variant| driver.estimate_flops(&variant.program))
        .sum();
    runner.progress.start_stage(
        format!("Ablating {} statements", statement_indices.len()),
        tuning_flops + estimate_flops(&program, tasks) * (variant_lists.len() * seed_count) as f64,
    );

    let mut best_variants = map_concurrently(&variant_lists, |variants| {
        let mut results = Vec::new();
        for variant in variants {
            results.push((driver.tune(&variant.program)?, &variant.replacement));
        }
        let Some((result, replacement)) = results
            .iter()
            .min_by(|(a, _), (b, _)| a.rank.total_cmp(&b.rank))
        else {
            return Ok(None);
        };
        Ok(Some(BestVariant {
            replacement: replacement.to_string(),
            evaluation: runner.evaluate_program(&result.best.program, tasks, &fresh_seeds)?,
        }))
    })?;
    let whole = best_variants
        .pop()
        .flatten()
        .expect("the whole program is last")
        .evaluation;
    require!(
        !whole.is_saturated(),
        "the program reaches the lowest loss that the validation examples can resolve, so the \
         effect of a line cannot be measured; use more data or a harder task"
    );
    let create_line = |(index, best): (usize, Option<BestVariant>)| LineAblation {
        line: dsl::syntax::format_statement(&program, index),
        fitness: best
            .as_ref()
            .and_then(|best| best.evaluation.compute_fitness()),
        fitness_delta: best
            .as_ref()
            .and_then(|best| best.evaluation.compute_difference(&whole)),
        replacement: best.map(|best| best.replacement),
    };
    Ok(AblationResult {
        fitness: whole.compute_fitness(),
        lines: statement_indices
            .into_iter()
            .zip(best_variants)
            .map(create_line)
            .collect(),
    })
}
