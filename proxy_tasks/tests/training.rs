//! Tests the training loop, the schedules and the built-in suites.

use dsl::{Graph, Program, STEP_SIZE, WEIGHT_DECAY, builtin};
use optforge_proxy_tasks::data::DatasetCache;
use optforge_proxy_tasks::spec::{Decay, Schedule, Suite, Tier};
use optforge_proxy_tasks::training::{Outcome, Task, prepare_suite, train_task};
use std::sync::Arc;

/// The cross-entropy of a uniform prediction over the ten digits.
const UNIFORM_LOSS: f64 = std::f64::consts::LN_10;

fn prepare_builtin_suite(name: &str, datasets: &DatasetCache) -> Vec<Arc<Task>> {
    prepare_suite(&Suite::get_builtin(name), datasets).unwrap()
}

fn train_program(task: &Task, program: &Program, seed: u64) -> Outcome {
    train_task(task, &Graph::new(program), seed, &|| false).unwrap()
}

/// Trains on the digits task of the suite `tiny`, with the expression `update` as the optimizer.
fn train_on_digits(update: &str, seed: u64) -> Outcome {
    let tasks = prepare_builtin_suite("tiny", &DatasetCache::default());
    let program = dsl::parse(&format!("def train(w, g, v, lr):\n return {update}, v")).unwrap();
    train_program(&tasks[0], &program, seed)
}

#[test]
fn zero_update_scores_at_chance_and_sgd_learns() {
    let untrained = train_on_digits("g * 0", 1);
    assert!(
        (untrained.loss.unwrap() - UNIFORM_LOSS).abs() < 0.2,
        "{untrained:?}"
    );
    assert!(untrained.accuracy.unwrap() < 0.3, "{untrained:?}");
    let trained = train_on_digits("g * 0.5 * lr", 1);
    assert!(trained.loss.unwrap() < 0.7, "{trained:?}");
    assert!(trained.accuracy.unwrap() > 0.8, "{trained:?}");
}

#[test]
fn outcome_is_determined_by_seed() {
    let [first, repeated, other] = [1, 1, 2].map(|seed| train_on_digits("g * 0.5 * lr", seed));
    assert_eq!(first, repeated);
    assert_ne!(first, other);
}

#[test]
fn non_finite_weights_or_loss_end_training_as_divergence() {
    assert_eq!(
        train_on_digits("arccosh(g)", 1),
        Outcome::from_divergence(2)
    );
    // The weights are still finite at step 2, but the logits overflow.
    assert_eq!(
        train_on_digits("sign(w) * -1e30", 1),
        Outcome::from_divergence(2)
    );
}

#[test]
fn large_tied_logits_give_uniform_loss_and_zero_accuracy() {
    let outcome = train_on_digits("w - 1e9", 1);
    assert!(
        (outcome.loss.unwrap() - UNIFORM_LOSS).abs() < 1e-5,
        "{outcome:?}"
    );
    assert_eq!(outcome.accuracy, Some(0.0));
}

#[test]
fn schedules_match_reference_values() {
    for (decay, expected_values) in [
        (Decay::Linear, [0.5, 1.0, 1.0, 0.75, 0.5, 0.25]),
        (Decay::Cosine, [0.5, 1.0, 1.0, 0.853_553, 0.5, 0.146_447]),
        (Decay::Constant, [0.5, 1.0, 1.0, 1.0, 1.0, 1.0]),
    ] {
        let schedule = Schedule {
            warmup: 0.33,
            decay,
        };
        for (step_index, expected) in (0..).zip(expected_values) {
            let actual = schedule.compute_value(step_index, 6);
            assert!(
                (actual - expected).abs() < 1e-5,
                "{decay:?}, step {step_index}: {actual}"
            );
        }
    }
    let warmup_only = Schedule {
        warmup: 1.0,
        decay: Decay::Linear,
    };
    assert_eq!(warmup_only.compute_value(0, 1), 1.0);
}

/// Returns AdamW's lowest mean log loss on `task` over a grid of step sizes.
fn find_best_adamw_log_loss(task: &Task, weight_decay: f32) -> f64 {
    const SEED_COUNT: u64 = 8;
    let log_losses = [1e-3, 2e-3, 4e-3, 8e-3, 16e-3, 32e-3].map(|step_size| {
        let mut program = builtin::get_program("adamw").unwrap();
        for (name, value) in [(STEP_SIZE, step_size), (WEIGHT_DECAY, weight_decay)] {
            program.set_constant(&program.find_constant(name).unwrap(), value);
        }
        let losses = (0..SEED_COUNT).map(|seed| train_program(task, &program, seed).loss.unwrap());
        losses.map(|loss| task.compute_log_loss(loss)).sum::<f64>() / SEED_COUNT as f64
    });
    log_losses.into_iter().fold(f64::INFINITY, f64::min)
}

#[test]
fn default_suite_has_task_that_rewards_weight_decay() {
    let tasks = prepare_builtin_suite("default", &DatasetCache::default());
    let task = tasks
        .iter()
        .find(|task| task.spec.train_example_count.is_some())
        .unwrap();
    assert!(find_best_adamw_log_loss(task, 0.3) < find_best_adamw_log_loss(task, 0.0) - 0.02);
}

#[test]
fn funnel_suites_cost_ten_and_hundred_times_default_suite() {
    let datasets = DatasetCache::default();
    let compute_mean_flops = |name| {
        let tasks = prepare_builtin_suite(name, &datasets);
        tasks
            .iter()
            .map(|task| task.estimate_flops(1.0))
            .sum::<f64>()
            / tasks.len() as f64
    };
    for (name, expected_factor) in [("funnel-10x", 10.0), ("funnel-100x", 100.0)] {
        let factor = compute_mean_flops(name) / compute_mean_flops("default");
        assert!(
            (0.7..1.5).contains(&(factor / expected_factor)),
            "{name}: {factor}"
        );
    }
}

#[test]
fn held_out_suites_share_no_data_with_selection_suites() {
    let list_tasks = |is_held_out| {
        let suites =
            Suite::list_builtins().filter(|suite| (suite.tier == Tier::HeldOut) == is_held_out);
        Vec::from_iter(suites.flat_map(|suite| suite.tasks))
    };
    let selection_tasks = list_tasks(false);
    for task in list_tasks(true) {
        assert!(
            selection_tasks.iter().all(|other| other.data != task.data),
            "{}",
            task.data
        );
    }
}

#[test]
fn full_suite_has_model_with_million_parameters() {
    let tasks = prepare_builtin_suite("full", &DatasetCache::default());
    assert!(
        tasks
            .iter()
            .any(|task| task.count_parameters() >= 1_000_000)
    );
}

#[test]
fn every_builtin_suite_is_valid() {
    let datasets = DatasetCache::default();
    // The tests of the PyTorch back end give data to the other suites.
    for suite in Suite::list_builtins().filter(|suite| !suite.needs_data()) {
        assert_eq!(
            prepare_suite(&suite, &datasets).unwrap().len(),
            suite.tasks.len()
        );
    }
}
