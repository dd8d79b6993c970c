//! The commands `eval` and `tune`, and the options that select tasks.

use crate::example_inputs::{write_adamw, write_regression_data};
use crate::result_checks::collect_numbers;
use crate::sandbox::{Sandbox, get_items, get_number, parse_program};

#[test]
fn eval_reports_every_training_run_and_mean_log_loss() {
    let result = Sandbox::new().run_json("eval adamw --suite tiny --seeds 3 --seed 5");
    let records = &result["runs"];
    assert_eq!(
        collect_numbers(records, "seed"),
        [5.0, 6.0, 7.0, 5.0, 6.0, 7.0]
    );
    let log_loss_sum: f64 = collect_numbers(records, "loss")
        .into_iter()
        .map(f64::ln)
        .sum();
    assert!(
        (get_number(&result["fitness"]) - log_loss_sum / 6.0).abs() < 1e-12,
        "{result}"
    );
    assert_eq!(records[0]["task"], "digits");
    assert_eq!(records[0]["steps"], 40);
    assert_eq!(records[0]["diverged"], false);
}

#[test]
fn eval_reports_null_loss_and_fitness_after_divergence() {
    let sandbox = Sandbox::new();
    sandbox.write_program("nan.opt", "update = arccosh(g)");
    let result = sandbox.run_json("eval nan.opt --suite tiny");
    assert!(result["fitness"].is_null());
    assert!(result["runs"][0]["loss"].is_null());
    assert_eq!(result["runs"][0]["diverged"], true);
}

#[test]
fn tune_recovers_from_step_size_off_by_orders_of_magnitude() {
    let sandbox = Sandbox::new();
    let expected_fitness = get_number(&sandbox.run_json("tune adamw --suite tiny")["fitness"]);
    for step_size in ["1e-9", "1e-5", "10", "30", "1e4", "1e12"] {
        write_adamw(&sandbox, "mistuned.opt", step_size);
        let result = sandbox.run_json("tune mistuned.opt --suite tiny");
        assert!(
            (get_number(&result["fitness"]) - expected_fitness).abs() < 0.05,
            "step size {step_size}: expected fitness {expected_fitness}, got {result}"
        );
        assert_eq!(result["trials"], 48);
    }
}

#[test]
fn tune_adds_step_size_and_weight_decay_and_prints_program() {
    let sandbox = Sandbox::new();
    sandbox.write_program("sign.opt", "update = sign(g) * lr");
    let result = sandbox.run_json("tune sign.opt --suite tiny");
    assert!(
        get_number(&result["fitness"]) < get_number(&result["untuned_fitness"]) - 0.5,
        "{result}"
    );
    let tuned = parse_program(&result["program"]);
    assert!(
        tuned.find_constant(dsl::STEP_SIZE).unwrap().value < 0.2,
        "{tuned}"
    );
    assert!(tuned.find_constant(dsl::WEIGHT_DECAY).is_some(), "{tuned}");
    assert_eq!(
        dsl::parse(&sandbox.run_text("tune sign.opt --suite tiny")).unwrap(),
        tuned
    );
}

#[test]
fn data_option_gives_one_task_with_model_options_and_four_without() {
    let sandbox = Sandbox::new();
    write_regression_data(&sandbox, "mine.npz", 0.5);
    let result = sandbox
        .run_json("eval adamw --data mine.npz --hidden 32,8 --batch 7 --steps 900 --seeds 1");
    let [record] = get_items(&result["runs"]) else {
        panic!("expected one training run: {result}")
    };
    assert_eq!(record["steps"], 900);
    assert!(get_number(&record["loss"]) < 0.02, "{result}");
    let derived_result = sandbox.run_json("eval adamw --data mine.npz --seeds 1");
    assert_eq!(get_items(&derived_result["runs"]).len(), 4);
}

#[test]
fn data_path_in_suite_file_is_relative_to_that_file() {
    const TASK: &str = r#"Task(
        name: "t", data: "mine.npz", model: Mlp(hidden: [8], activation: Sigmoid),
        batch: 8, steps: 9, schedule: (decay: Cosine),
    )"#;
    let sandbox = Sandbox::new();
    sandbox.write_file("nested/suite.ron", format!("\u{feff}(tasks: [{TASK}])\r\n"));
    write_regression_data(&sandbox, "nested/mine.npz", 0.5);
    assert_eq!(
        sandbox.run_json("eval lion --suite nested/suite.ron")["runs"][0]["steps"],
        9
    );
}

/// Tunes `program`, and returns for each task of the default suite its log loss summed over seeds.
fn measure_log_loss_by_task(sandbox: &Sandbox, program: &str) -> Vec<f64> {
    const SEED_COUNT: usize = 4;
    let tuned_source = sandbox.run_text(&format!("tune {program} --trials 8 --seeds 1"));
    sandbox.write_file("tuned.opt", tuned_source);
    let result = sandbox.run_json(&format!("eval tuned.opt --seeds {SEED_COUNT}"));
    let losses = collect_numbers(&result["runs"], "loss");
    losses
        .chunks(SEED_COUNT)
        .map(|task_losses| task_losses.iter().map(|loss| loss.ln()).sum())
        .collect()
}

#[test]
fn no_task_of_default_suite_dominates_fitness() {
    let sandbox = Sandbox::new();
    let [adamw, lion, muon] =
        ["adamw", "lion", "muon"].map(|name| measure_log_loss_by_task(&sandbox, name));
    // For each task, the sum of the pairwise distances between the three programs.
    let spreads: Vec<f64> = (0..adamw.len())
        .map(|index| {
            (adamw[index] - lion[index]).abs()
                + (lion[index] - muon[index]).abs()
                + (muon[index] - adamw[index]).abs()
        })
        .collect();
    let total_spread: f64 = spreads.iter().sum();
    assert!(spreads.len() >= 4, "{spreads:?}");
    assert!(
        spreads.iter().all(|&spread| spread < 0.4 * total_spread),
        "{spreads:?}"
    );
}
