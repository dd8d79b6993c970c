//! Whole validations of programs whose losses follow a formula, so that the truth is known.

use super::*;
use crate::execution::testing::{FormulaExecutor, count_calls, create_tasks};
use crate::program_text::get_builtin;
use crate::statistics::{SeedPurpose, derive_seeds};
use dsl::{Graph, Program, STEP_SIZE};
use proxy_tasks::data::Split;
use proxy_tasks::rng::create_rng;
use proxy_tasks::spec::TaskSpec;
use rand::RngExt;
use rand_distr::StandardNormal;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// The log loss falls by this for each unit of the log of the steps.
const SLOPE: f64 = 0.2;

/// Returns AdamW with `step_size`, and with `function` applied to its gradient as a marker.
fn create_variant(function: &str, step_size: f32) -> ValidationProgram {
    let mut program = get_builtin("adamw");
    program.set_constant(&program.find_constant(STEP_SIZE).unwrap(), step_size);
    ValidationProgram {
        name: function.into(),
        source: program
            .to_string()
            .replace("square(g)", &format!("square({function}(g))")),
        start_source: None,
    }
}

/// A program that calls `tanh` gains 3%, one that calls `sign` loses 30%, and one that calls
/// `orthogonalize` gains 10%. The best step size is 0.01, and each run has its own noise.
fn compute_loss(program: &Program, task: &TaskSpec, seed: u64) -> Option<f64> {
    let Some(step_size) = program.find_constant(STEP_SIZE) else {
        return Some(10.0);
    };
    let effects = [("tanh", -0.03), ("sign", 0.3), ("orthogonalize", -0.1)];
    let effect: f64 = (effects.iter())
        .map(|(name, effect)| effect * count_calls(program, name) as f64)
        .sum();
    let mut rng = create_rng(&Graph::new(program).hash().to_string(), &[seed]);
    let log_loss = effect - SLOPE * f64::from(task.step_count).ln()
        + 0.02 * f64::from(step_size.value / 0.01).ln().powi(2)
        + 0.005 * rng.sample::<f64, _>(StandardNormal);
    Some(log_loss.exp())
}

fn create_config(baselines: &[&str]) -> ValidationConfig {
    ValidationConfig {
        baselines: baselines.iter().map(|name| name.to_string()).collect(),
        ..ValidationConfig::default()
    }
}

fn validate_candidates(
    config: &ValidationConfig,
    candidates: &[ValidationProgram],
    executor: Arc<FormulaExecutor>,
    seed: u64,
) -> ValidationResult {
    run_validation(
        config,
        candidates,
        &[],
        &create_tasks(2),
        seed,
        &executor.create_runner(),
    )
    .unwrap()
}

#[test]
fn mistuned_copy_is_equivalent_and_gain_of_three_percent_is_better() {
    let candidates = [
        create_variant("negative", 1e-5),
        create_variant("tanh", 1e-3),
    ];
    for seed in 0..3 {
        let result = validate_candidates(
            &create_config(&[]),
            &candidates,
            FormulaExecutor::new(compute_loss),
            seed,
        );
        let [copy, peers, gainer] = &result.comparisons[..] else {
            panic!("{:?}", result.comparisons);
        };
        assert!(
            peers.difference.low > 0.0 && (peers.difference.mean - 0.03).abs() < 0.007,
            "{peers:?}"
        );
        for (comparison, verdict, gain) in [
            (copy, Verdict::Equivalent, 0.0),
            (gainer, Verdict::Better, 0.03),
        ] {
            assert_eq!(comparison.verdict, verdict, "{comparison:?}");
            assert!(
                (comparison.difference.mean + gain).abs() < 0.007,
                "{comparison:?}"
            );
            assert!(
                (comparison.speedup.unwrap().mean.ln() - gain / SLOPE).abs() < 0.04,
                "{comparison:?}"
            );
        }
    }
}

#[test]
fn every_tuning_has_equal_trials_at_every_horizon_and_a_distant_baseline_has_one_tuning() {
    let trial_counts = Arc::new(Mutex::new(BTreeMap::new()));
    let recorded_counts = trial_counts.clone();
    let executor = FormulaExecutor::new(move |program, task, seed| {
        if task.scored_split == Split::Validation && program.find_constant(STEP_SIZE).is_some() {
            let markers = ["tanh", "sign"].map(|name| count_calls(program, name));
            *recorded_counts
                .lock()
                .unwrap()
                .entry(((markers, task.name.clone()), task.step_count, seed))
                .or_insert(0) += 1;
        }
        compute_loss(program, task, seed)
    });
    let result = validate_candidates(
        &create_config(&["lion"]),
        &[create_variant("tanh", 1e-3)],
        executor,
        0,
    );
    let trial_counts = trial_counts.lock().unwrap();
    let first_seeds = derive_seeds(0, SeedPurpose::Retuning, 0..100);
    assert!(
        (trial_counts.iter()).all(|(&(_, _, seed), &count)| count
            == result.trial_count * if first_seeds.contains(&seed) { 4 } else { 1 }),
        "{trial_counts:?}"
    );
    let lion_horizons: Vec<u32> = trial_counts
        .keys()
        .filter(|key| key.0.0 == [0, 1] && !first_seeds.contains(&key.2))
        .map(|key| key.1)
        .collect();
    assert_eq!(lion_horizons, [25, 50, 100, 25, 50, 100]);
    let [adamw, lion] = &result.comparisons[..] else {
        panic!("{:?}", result.comparisons)
    };
    assert!(
        adamw.tuning_counts.iter().all(|&count| count > 1),
        "{adamw:?}"
    );
    assert_eq!(
        (&lion.tuning_counts[..], lion.verdict),
        (&[1, 1][..], Verdict::Better)
    );
}

#[test]
fn headline_names_the_strongest_baseline_and_the_strongest_within_the_cost() {
    let create_builtin = |name: &str| ValidationProgram {
        name: name.into(),
        source: name.into(),
        start_source: None,
    };
    let config = ValidationConfig {
        extra_tuning_count: 0,
        trial_count: 6,
        ..create_config(&["lion", "muon"])
    };
    let candidates = ["nadamw", "muon", "sgd"].map(create_builtin);
    let result = validate_candidates(&config, &candidates, FormulaExecutor::new(compute_loss), 0);
    let headlines: Vec<(&str, Option<&str>)> = (result.headlines.iter())
        .map(|headline| {
            (
                &*headline.strongest_name,
                headline.strongest_within_cost_name.as_deref(),
            )
        })
        .collect();
    assert_eq!(
        headlines,
        [
            ("muon", Some("adamw")),
            ("adamw", Some("adamw")),
            ("muon", None)
        ]
    );
}

#[test]
fn precision_continues_beyond_the_default_budget() {
    let config = ValidationConfig {
        precision: Some(0.002),
        extra_tuning_count: 0,
        ..create_config(&[])
    };
    let result = validate_candidates(
        &config,
        &[create_variant("tanh", 1e-3)],
        FormulaExecutor::new(compute_loss),
        0,
    );
    assert!(
        result.comparisons[0].difference.compute_radius() <= 0.002,
        "{:?}",
        result.comparisons
    );
}

#[test]
fn third_program_does_not_change_a_comparison_of_fixed_size() {
    let config = ValidationConfig {
        trial_count: 2,
        extra_tuning_count: 0,
        ..create_config(&[])
    };
    let compare_first = |candidates: &[ValidationProgram]| {
        let executor = FormulaExecutor::new(|program, task, seed| {
            if count_calls(program, "cube") > 0 {
                return Some(1e20);
            }
            let diverges = count_calls(program, "sign") > 0
                && task.scored_split == Split::Test
                && seed.is_multiple_of(6);
            (!diverges).then_some(1.0)
        });
        let result = validate_candidates(&config, candidates, executor, 0);
        assert_eq!(result.task_results[0].divergence_count, 1);
        serde_json::json!([result.comparisons[0], result.task_results[0]])
    };
    let candidates = ["sign", "cube"].map(|function| create_variant(function, 1e-3));
    assert_eq!(compare_first(&candidates[..1]), compare_first(&candidates));
}
