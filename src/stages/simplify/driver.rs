//! The sequence of a simplification: retune, simplify, confirm, and fall back to fewer changes.

use super::acceptance::AcceptanceTest;
use super::config::{CONFIRMATION_TOLERANCE, PROXY_TOLERANCE, SimplifyConfig};
use super::confirmation::Confirmer;
use super::result::{Change, ChangeKind, MeasurementLimit, SimplifyResult};
use super::simplifier::Simplifier;
use crate::error::Result;
use crate::execution::{Runner, run_concurrently};
use crate::statistics::{Evaluation, Interval, SeedPurpose, derive_seeds, is_within_noise};
use crate::tuning::TuningDriver;
use dsl::transform::{get_weight_decay, prune};
use dsl::{Graph, Program, WEIGHT_DECAY};
use proxy_tasks::training::Task;
use std::sync::Arc;

/// After this many failed confirmations, only algebra is applied.
const MAX_ATTEMPT_COUNT: usize = 4;
/// The program is retuned first unless the gain from that is within noise at this tolerance.
const RETUNING_TOLERANCE: f64 = 4.0 * CONFIRMATION_TOLERANCE;

/// Simplifies `program`. Returns `None` if it diverges at every step size that is tried.
pub fn run_simplification(
    config: &SimplifyConfig,
    program: &Program,
    tasks: &[Arc<Task>],
    confirmation_tasks: &[Arc<Task>],
    seed: u64,
    runner: &Runner,
) -> Result<Option<SimplifyResult>> {
    let pruned = prune(program);
    let flops = config.estimate_flops(program, tasks, confirmation_tasks);
    runner.progress.start_stage(
        format!("Simplifying {} statements", pruned.call_count()),
        flops,
    );
    let test_seeds = derive_seeds(seed, SeedPurpose::Simplification, 0..config.seed_count);
    let mut proxy_test = AcceptanceTest::new(runner, tasks, test_seeds, PROXY_TOLERANCE);

    // With a step size far from its optimum, any change that corrects it would seem harmless.
    let tuned = tune_rates(&pruned, tasks, seed, runner)?;
    let tuned_evaluation = proxy_test.evaluate_program(&tuned)?;
    let tuning_gain = proxy_test
        .evaluate_program(&pruned)?
        .compute_difference(&tuned_evaluation);
    let is_retuned = tuned_evaluation.compute_fitness().is_some()
        && !is_within_noise(tuning_gain, RETUNING_TOLERANCE)
        // The best step size of a program that does not learn is zero.
        && !matches!(find_measurement_limit(&tuned_evaluation, &proxy_test)?, Some(MeasurementLimit::NotLearning));
    let original = if is_retuned { &tuned } else { &pruned };
    let original_evaluation = proxy_test.evaluate_program(original)?;
    if original_evaluation.compute_fitness().is_none() {
        return Ok(None);
    }

    let measurement_limit = find_measurement_limit(&original_evaluation, &proxy_test)?;
    let mut confirmations = Vec::new();
    let mut simplifier = Simplifier::new(original, proxy_test);
    if measurement_limit.is_none() {
        let (confirmer, ()) = run_concurrently(
            || Confirmer::new(config, original, confirmation_tasks, seed, runner),
            || simplifier.simplify_fully(config.child_count, seed),
        )?;
        loop {
            let (confirmation, regression) =
                confirmer.confirm_program(&simplifier.get_result(), confirmations.len())?;
            let is_final = confirmation.has_passed || simplifier.list_changes().is_empty();
            confirmations.push(confirmation);
            if is_final {
                break;
            }
            if confirmations.len() == MAX_ATTEMPT_COUNT {
                simplifier.undo_all_edits();
                break;
            }
            runner.progress.start_stage(
                "Simplifying again, without a change that fails on the larger tasks",
                flops,
            );
            simplifier
                .remove_regression(|program| confirmer.has_regression(program, &regression))?;
        }
    }
    simplifier.apply_identities()?;
    let simplified = simplifier.get_result();

    let mut changes = Vec::new();
    let dead_count = program.call_count() - pruned.call_count();
    if dead_count > 0 {
        changes.push(Change {
            kind: ChangeKind::Dead,
            description: format!("statements that never reach the update: {dead_count}"),
            fitness_delta: Interval::from_radius(0.0, 0.0),
            is_grouped_with_previous: false,
        });
    }
    changes.extend(simplifier.list_changes());
    Ok(Some(SimplifyResult {
        source: simplified.to_string(),
        hash: Graph::new(&simplified).hash().to_string(),
        statement_count: simplified.call_count(),
        original_statement_count: pruned.call_count(),
        is_retuned,
        changes,
        confirmations,
        measurement_limit,
    }))
}

/// Where the loss does not respond to the program, the test would accept any other optimizer.
fn find_measurement_limit(
    evaluation: &Evaluation,
    test: &AcceptanceTest,
) -> Result<Option<MeasurementLimit>> {
    if evaluation.is_saturated() {
        return Ok(Some(MeasurementLimit::Saturated));
    }
    let untrained = test.runner.evaluate_untrained(test.tasks, &test.seeds)?;
    let training_effect = evaluation.compute_difference(&untrained);
    let is_learning = training_effect.is_none_or(|effect| effect.mean < -PROXY_TOLERANCE);
    Ok((!is_learning).then_some(MeasurementLimit::NotLearning))
}

/// Tunes the step size and the weight decay. The decay is never lowered, because real runs are
/// longer than these tasks and need more of it.
fn tune_rates(
    program: &Program,
    tasks: &[Arc<Task>],
    seed: u64,
    runner: &Runner,
) -> Result<Program> {
    let seeds = derive_seeds(seed, SeedPurpose::Tuning, 0..2);
    let mut tuned = TuningDriver::for_rates(runner, tasks, &seeds)
        .tune(program)?
        .best
        .program;
    if let Some(original_decay) = get_weight_decay(program)
        && let Some(tuned_decay) = tuned.find_constant(WEIGHT_DECAY)
        && tuned_decay.value < original_decay
    {
        tuned.set_constant(&tuned_decay, original_decay);
    }
    Ok(tuned)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::execution::testing::{FormulaExecutor, count_calls, create_tasks};
    use std::collections::HashSet;
    use std::sync::Mutex;

    const TANH_COUNT: usize = 12;

    /// Simplifies a chain of `tanh` calls. `compute_log_loss` takes the number of removed calls,
    /// and whether the seed is one for confirmation. The untrained model has a log loss of 1.
    fn simplify_chain(
        compute_log_loss: impl Fn(f64, bool) -> f64 + Send + Sync + 'static,
    ) -> SimplifyResult {
        let source = format!(
            "def train(w, g, v, lr):\n{}return g, v",
            "g = tanh(g) * 1\n".repeat(TANH_COUNT)
        );
        let confirmation_seeds = derive_seeds(0, SeedPurpose::Confirmation, 0..999);
        let executor = FormulaExecutor::new(move |program, _, seed| {
            let removed_count = TANH_COUNT - count_calls(program, "tanh");
            let is_untrained = program.to_string().contains("0 * w");
            let log_loss =
                compute_log_loss(removed_count as f64, confirmation_seeds.contains(&seed));
            Some(if is_untrained { 1.0 } else { log_loss }.exp())
        });
        let config = SimplifyConfig {
            child_count: 0,
            ..SimplifyConfig::default()
        };
        let tasks = create_tasks(2);
        let program = dsl::parse(&source).unwrap();
        run_simplification(
            &config,
            &program,
            &tasks,
            &tasks,
            0,
            &executor.create_runner(),
        )
        .unwrap()
        .unwrap()
    }

    #[test]
    fn unconfirmed_result_falls_back_to_fewer_changes() {
        let simplify_with_hidden_cost = |cost: f64| {
            let result = simplify_chain(move |removed_count, is_confirmation| {
                if is_confirmation {
                    cost * removed_count
                } else {
                    0.0
                }
            });
            assert_eq!(
                result.statement_count + result.changes.len(),
                2 * TANH_COUNT
            );
            (result.statement_count, result.confirmations.len())
        };
        // Without noise, a loss of up to 0.005 passes.
        assert_eq!(
            [0.0, 0.0008, 0.0015, 0.01].map(simplify_with_hidden_cost),
            [(0, 1), (6, 2), (9, 3), (12, 4)]
        );
    }

    /// Simplifies a chain of `tanh` calls with one `sin` in its middle. `compute_log_loss` takes
    /// whether the `sin` was removed, and whether the task is a larger one. Also returns the number
    /// of different programs that trained on the proxy task's last seed, and on the larger task's.
    fn simplify_chain_with_sin(
        compute_log_loss: impl Fn(bool, bool) -> f64 + Send + Sync + 'static,
    ) -> (SimplifyResult, [usize; 2]) {
        let half = "g = tanh(g)\n".repeat(2 * TANH_COUNT);
        let source = format!("def train(w, g, v, lr):\n{half}g = sin(g)\n{half}return g, v");
        let config = SimplifyConfig {
            child_count: 0,
            ..SimplifyConfig::default()
        };
        let last_seeds = [
            (SeedPurpose::Simplification, config.seed_count),
            (SeedPurpose::Confirmation, config.confirmation_seed_count),
        ]
        .map(|(purpose, count)| derive_seeds(0, purpose, 0..count)[count - 1]);
        let tested_hashes = Arc::new(Mutex::new([HashSet::new(), HashSet::new()]));
        let recorded_hashes = tested_hashes.clone();
        let executor = FormulaExecutor::new(move |program, task, seed| {
            let task_index: usize = task.name.parse().unwrap();
            if seed == last_seeds[task_index] {
                recorded_hashes.lock().unwrap()[task_index].insert(Graph::new(program).hash());
            }
            let is_untrained = program.to_string().contains("0 * w");
            let log_loss = compute_log_loss(count_calls(program, "sin") == 0, task_index == 1);
            Some(if is_untrained { 1.0 } else { log_loss }.exp())
        });
        let tasks = create_tasks(2);
        let program = dsl::parse(&source).unwrap();
        let runner = executor.create_runner();
        let result = run_simplification(&config, &program, &tasks[..1], &tasks[1..], 0, &runner);
        let test_counts = tested_hashes.lock().unwrap().each_ref().map(HashSet::len);
        (result.unwrap().unwrap(), test_counts)
    }

    #[test]
    fn bypasses_without_effect_are_tested_in_groups() {
        let (result, [proxy_test_count, _]) = simplify_chain_with_sin(|_, _| 0.0);
        assert_eq!(result.statement_count, 0);
        assert!(proxy_test_count <= TANH_COUNT, "{proxy_test_count}");
        assert!(!result.changes[0].is_grouped_with_previous);
        assert!(result.changes[1].is_grouped_with_previous);
    }

    #[test]
    fn rejected_group_is_split_until_only_the_necessary_statement_remains() {
        // The loss is small enough for a group, and without noise it fails the test.
        let (result, _) = simplify_chain_with_sin(|is_removed, _| 0.005 * f64::from(is_removed));
        assert_eq!(result.statement_count, 1);
        assert!(result.source.contains("sin(g)"), "{}", result.source);
    }

    #[test]
    fn statement_that_only_larger_tasks_need_is_found_with_few_tests_there() {
        let (result, [_, larger_test_count]) = simplify_chain_with_sin(|is_removed, is_larger| {
            0.01 * f64::from(is_removed && is_larger)
        });
        assert_eq!(result.statement_count, 1);
        assert!(result.source.contains("sin(g)"), "{}", result.source);
        assert_eq!(result.confirmations.len(), 2);
        assert!(larger_test_count < TANH_COUNT, "{larger_test_count}");
    }

    #[test]
    fn changes_that_gain_much_fitness_are_rejected() {
        assert_eq!(
            simplify_chain(|removed_count, _| -0.1 * removed_count).statement_count,
            TANH_COUNT
        );
        assert_eq!(
            simplify_chain(|removed_count, _| -0.015 * removed_count).statement_count,
            TANH_COUNT - 2
        );
    }

    #[test]
    fn tasks_that_cannot_measure_a_change_allow_only_algebra() {
        for (log_loss, expected) in [
            (1.0, MeasurementLimit::NotLearning),
            (-99.0, MeasurementLimit::Saturated),
        ] {
            let result = simplify_chain(move |_, _| log_loss);
            assert_eq!(result.measurement_limit, Some(expected));
            assert_eq!(result.statement_count, TANH_COUNT);
            assert!(result.confirmations.is_empty());
        }
    }
}
