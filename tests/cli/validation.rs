//! The command `validate`: its verdicts, its speedups and its cache of baselines.

use crate::example_inputs::{generate_table, write_adamw, write_npz};
use crate::result_checks::{assert_all_verdicts, remove_timings};
use crate::sandbox::{Sandbox, get_items, get_number, parse_program};
use rand::seq::SliceRandom;
use serde_json::Value;

/// AdamW with other names, other operations and its states in the other order.
const REWRITTEN_ADAMW: &str = "\
def train(p, d, s, m, t):
 m = 0.9 * m + 0.1 * d
 s = 0.999 * s + 0.001 * d * d
 u = m / (1 - 0.9 ** step()) / sqrt(s / (1 - 0.999 ** step()))
 return 1e-3 * t * (u + 0.01 * p), s, m";

fn find_result<'a>(validation: &'a Value, program: &str, task: &str) -> &'a Value {
    get_items(&validation["results"])
        .iter()
        .find(|result| result["program"] == program && result["task"] == task)
        .unwrap_or_else(|| panic!("no result of {program} on {task}"))
}

fn find_verdict<'a>(validation: &'a Value, program: &str, baseline: &str) -> &'a str {
    let comparison = get_items(&validation["comparisons"])
        .iter()
        .find(|entry| entry["program"] == program && entry["baseline"] == baseline)
        .unwrap_or_else(|| panic!("no comparison of {program} with {baseline}"));
    comparison["verdict"].as_str().unwrap()
}

#[test]
fn rewritten_adamw_ties_with_adamw_and_sgd_loses_to_muon() {
    let sandbox = Sandbox::new();
    sandbox.write_file("rewritten.opt", REWRITTEN_ADAMW);
    write_adamw(&sandbox, "mistuned.opt", "1e-4");
    let validation = sandbox.run_json(
        "validate rewritten.opt mistuned.opt sgd --suite default --baselines lion,muon,momentum --against signum",
    );
    for program in ["rewritten.opt", "mistuned.opt"] {
        let verdict = find_verdict(&validation, program, "adamw");
        assert_eq!(verdict, "equivalent", "{:#}", validation["comparisons"]);
    }
    assert_eq!(find_verdict(&validation, "sgd", "muon"), "worse");
    assert_eq!(
        validation["verdict"]["muon"],
        find_verdict(&validation, "rewritten.opt", "muon")
    );
    assert_eq!(validation["verdict"].as_object().unwrap().len(), 5);
    for result in get_items(&validation["results"]) {
        assert_eq!(result["trials"], 10);
        assert!(
            get_items(&result["horizons"])
                .iter()
                .all(|horizon| horizon["trials"] == 10)
        );
    }

    let find_mlp_result = |program| find_result(&validation, program, "signals-wide");
    let adamw = find_mlp_result("adamw");
    assert_eq!(adamw["speedup"], 1.0);
    assert!(
        get_number(&adamw["sensitivity"][0]["loss_ratio"]) > 1.1,
        "{adamw:#}"
    );
    let muon = find_mlp_result("muon");
    assert!(get_number(&muon["speedup"]) > 1.2, "{muon:#}");
    assert_eq!(muon["horizons"][1]["steps"], 75);
    let sgd = find_result(&validation, "sgd", "fashion-cnn");
    assert!(get_number(&sgd["speedup"]) < 0.8, "{sgd:#}");
    assert_eq!(validation["headlines"][0]["strongest"], "muon");
    assert_eq!(validation["headlines"][0]["strongest_within_cost"], "adamw");
    let mistuned = find_mlp_result("mistuned.opt");
    assert!(
        get_number(&mistuned["untuned_loss"]) > 1.2 * get_number(&mistuned["loss"]),
        "{mistuned:#}"
    );

    // The 40-32-32-10 MLP has 2698 weights. 2304 are in hidden matrices, where Muon has one state.
    let state_element_counts = ["sgd", "lion", "adamw", "muon"]
        .map(|program| get_number(&find_mlp_result(program)["state_bytes"]) / 4.0);
    assert_eq!(state_element_counts, [0.0, 2698.0, 5396.0, 5396.0 - 2304.0]);
}

#[test]
fn diverging_program_is_worse_and_its_speedup_is_an_upper_bound() {
    let sandbox = Sandbox::new();
    sandbox.write_program("nan.opt", "update = arccosh(g)");
    let validation = sandbox.run_json("validate nan.opt --suite tiny --trials 8");
    assert_all_verdicts(&validation, "worse");
    let result = find_result(&validation, "nan.opt", "digits");
    assert!(result["loss"].is_null());
    assert_eq!(result["diverged"], 6);
    assert_eq!(result["speedup_bound"], "at_most");
    assert!(get_number(&result["speedup"]) <= 0.5, "{result:#}");
}

#[test]
fn validate_reports_on_test_split_that_tuning_never_sees() {
    const EXAMPLE_COUNT: usize = 6000;
    const TEST_SPLIT_START: usize = 4800;
    // The label equals the input, except in the test split, where it is inverted.
    let x = ndarray::Array2::from_shape_fn((EXAMPLE_COUNT, 1), |(row, _)| (row % 2) as f32);
    let mut y = x.column(0).to_owned();
    let mut split_order: Vec<usize> = (0..EXAMPLE_COUNT).collect();
    split_order.shuffle(&mut proxy_tasks::rng::create_rng("split", &[]));
    for &row in &split_order[TEST_SPLIT_START..] {
        y[row] = 1.0 - y[row];
    }
    let sandbox = Sandbox::new();
    write_npz(&sandbox, "inverted.npz", &x, &y);
    let task_options = "--data inverted.npz --hidden 8 --steps 20";
    let tuned = sandbox.run_json(&format!("tune sgd {task_options}"));
    assert!(get_number(&tuned["fitness"]) < -2.0, "{tuned}");
    let validation = sandbox.run_json(&format!("validate sgd {task_options}"));
    // A seed that does not learn has an accuracy of 0.5.
    let accuracy = get_number(&find_result(&validation, "sgd", "mlp")["accuracy"]["mean"]);
    assert!(accuracy < 0.05, "{accuracy}");
}

fn count_cached_jobs(sandbox: &Sandbox) -> i64 {
    let cache = rusqlite::Connection::open(sandbox.get_path("cache/baselines.sqlite")).unwrap();
    cache
        .query_row("SELECT count(*) FROM jobs", [], |row| row.get(0))
        .unwrap()
}

#[test]
fn validation_result_is_equal_with_cold_warm_or_corrupt_cache_and_after_resume() {
    let sandbox = Sandbox::new();
    // The name needs escaping in HTML.
    let name = if cfg!(windows) { "a&b.opt" } else { "<b>.opt" };
    sandbox.write_file(name, dsl::builtin::get_source("signum").unwrap());
    let run_validation = |options: &str| {
        remove_timings(sandbox.run_json(&format!(
            "validate {name} --suite tiny --trials 8 {options}"
        )))
    };
    let expected = run_validation("");
    let cached_job_count = count_cached_jobs(&sandbox);
    assert!(cached_job_count > 100);
    assert_eq!(run_validation("--out run"), expected);
    assert_eq!(count_cached_jobs(&sandbox), cached_job_count);

    assert_eq!(remove_timings(sandbox.run_json("resume run")), expected);
    let page = sandbox.read_file("run/report.html");
    assert!(page.contains("momentum") && page.contains(".opt"));
    assert!(!page.contains(name));
    sandbox.assert_refused("top run", "is a validation");

    sandbox.write_file("cache/baselines.sqlite", "corrupt".repeat(1000));
    assert_eq!(run_validation(""), expected);
}

#[test]
fn mistuned_program_is_equivalent_to_its_original_on_every_seed() {
    let sandbox = Sandbox::new();
    write_adamw(&sandbox, "mistuned.opt", "1e-4");
    let source = sandbox.read_file("mistuned.opt");
    sandbox.write_file(
        "mistuned.opt",
        source.replace("rate1 = 0.1", "rate1 = 0.03"),
    );
    write_adamw(&sandbox, "copy.opt", "1e-3");
    for seed in 0..6 {
        let validation = sandbox.run_json(&format!(
            "validate mistuned.opt copy.opt --suite tiny --baselines adamw --precision 1% --seed {seed}"
        ));
        let verdict = find_verdict(&validation, "mistuned.opt", "adamw");
        assert_eq!(
            verdict, "equivalent",
            "seed {seed}: {:#}",
            validation["comparisons"]
        );
        assert_eq!(
            find_verdict(&validation, "copy.opt", "adamw"),
            "equivalent",
            "seed {seed}"
        );
    }
}

#[test]
fn omitting_baselines_changes_no_tuning() {
    let sandbox = Sandbox::new();
    let complete = sandbox.run_json("validate sgd --suite tiny --trials 8");
    let reduced = sandbox.run_json("validate sgd --suite tiny --trials 8 --baselines muon");
    let baselines: Vec<&String> = reduced["verdict"].as_object().unwrap().keys().collect();
    assert_eq!(baselines, ["adamw", "muon"]);
    // The numbers of further tunings depend on which comparisons are close.
    for program in ["sgd", "adamw", "muon"] {
        let [reduced, complete] =
            [&reduced, &complete].map(|validation| find_result(validation, program, "digits"));
        assert_eq!(reduced["tunings"][0], complete["tunings"][0]);
        assert_eq!(reduced["sensitivity"], complete["sensitivity"]);
    }
}

#[test]
fn run_and_its_best_file_get_one_validation_that_includes_the_start() {
    let sandbox = Sandbox::new();
    sandbox.write_file("table.csv", generate_table(1000, 4, 0.5));
    sandbox.run_text(
        "search --config quick.ron --data table.csv --start lamb --programs 20 --out run",
    );
    let validate = |reference: &str| {
        let result = sandbox.run_json(&format!(
            "validate {reference} --baselines start --trials 1 --seeds 2"
        ));
        remove_timings(result)
            .to_string()
            .replace(&format!("\"{reference}\""), "\"best\"")
    };
    let expected = validate("run");
    assert_eq!(validate("run/best.opt"), expected);
    let result: Value = expected.parse().unwrap();
    assert_eq!(result["proxy"], "table.csv");
    assert_eq!(
        result["verdict"]
            .as_object()
            .unwrap()
            .keys()
            .collect::<Vec<_>>(),
        ["adamw", "lamb"]
    );
}

#[test]
fn tuned_programs_are_shown_and_exported() {
    let sandbox = Sandbox::new();
    let text = sandbox.run_text("validate lion --suite tiny --baselines muon --seeds 2 --out run");
    let validation = sandbox.run_json("resume run");
    for (options, program, task) in [
        ("--tuned", "lion", "signals"),
        ("--tuned digits", "lion", "digits"),
        ("--tuned digits --program muon", "muon", "digits"),
    ] {
        let source = &find_result(&validation, program, task)["tuned_program"];
        sandbox.write_file("tuned.opt", source.as_str().unwrap());
        assert_eq!(
            sandbox.run_text(&format!("export run --to torch {options}")),
            sandbox.run_text("export tuned.opt --to torch")
        );
        let factor = parse_program(source)
            .find_constant("output_step_factor")
            .unwrap()
            .value
            .to_string();
        let mut rows = text
            .lines()
            .filter(|line| line.contains("output_step_factor"));
        assert!(
            rows.any(|row| row.contains(&factor)),
            "{factor} is not in {text}"
        );
    }
    assert!(
        sandbox
            .read_file("run/report.html")
            .contains("output_step_factor")
    );
    assert!(
        text.contains("lion against the strongest baseline, muon: ")
            && text.contains("at equal time"),
        "{text}"
    );

    sandbox.assert_refused(
        "export run --to torch --tuned digit",
        "use one of digits, signals",
    );
    sandbox.assert_refused(
        "export run --to torch --tuned --program soap",
        "use one of lion, adamw, muon",
    );
    sandbox.assert_refused("export lion --to torch --tuned", "lion is not a run");
    sandbox.run_search("search", "--programs 5");
    sandbox.assert_refused("export search --to torch --tuned", "search has none");
}

#[test]
fn full_preconditioners_are_omitted_on_data_with_many_features() {
    let x = ndarray::Array2::from_shape_fn((200, 600), |(row, column)| {
        ((row * 31 + column * column) % 211) as f32
    });
    let y = ndarray::Array1::from_shape_fn(200, |row| (row % 2) as f32);
    let sandbox = Sandbox::new();
    write_npz(&sandbox, "wide.npz", &x, &y);
    let validation =
        sandbox.run_json("validate sgd --data wide.npz --hidden 8 --steps 4 --trials 1 --seeds 2");
    assert_eq!(
        validation["omitted_baselines"],
        serde_json::json!(["soap", "kl_shampoo"])
    );
    assert_eq!(validation["verdict"].as_object().unwrap().len(), 4);
}
