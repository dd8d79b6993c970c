//! Results on data or programs that cannot support a conclusion.

use crate::example_inputs::generate_table;
use crate::sandbox::{Sandbox, get_items, get_number, get_stderr, parse_program};
use dsl::Graph;
use serde_json::Value;

const MODEL: &str = "--hidden 16 --steps 100";

#[test]
fn small_separable_tables_give_finite_intervals_and_a_notice_before_training() {
    for (row_count, class_count) in [(569, 2), (178, 3)] {
        let sandbox = Sandbox::new();
        sandbox.write_file("table.csv", generate_table(row_count, class_count, 2.0));
        let output = sandbox.run_command(&format!(
            "validate lion --data table.csv {MODEL} --baselines adamw --trials 6 --seeds 4 --json"
        ));
        let messages = get_stderr(&output);
        assert!(
            messages
                .lines()
                .nth(1)
                .unwrap()
                .starts_with("The data is small"),
            "{messages}"
        );
        assert_eq!(
            messages.contains("any verdict will be `unclear`"),
            row_count == 178,
            "{messages}"
        );

        let result: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(result["verdict"]["adamw"], "unclear");
        let difference = &result["comparisons"][0]["difference"];
        assert!(
            get_number(&difference["low"]) > -2.0 && get_number(&difference["high"]) < 2.0,
            "{difference}"
        );
        for task in get_items(&result["results"])
            .iter()
            .filter(|task| task["program"] == "lion")
        {
            assert!(
                get_number(&task["untuned_loss"]) > 0.5 * get_number(&task["loss"]),
                "{task}"
            );
        }
    }
}

#[test]
fn saturated_tasks_drive_no_search_funnel_or_simplification() {
    let sandbox = Sandbox::new();
    sandbox.write_file("table.csv", generate_table(178, 3, 6.0));
    let search = sandbox.run_json(&format!(
        "search --config quick.ron --data table.csv {MODEL} --programs 200 --out run"
    ));
    assert_eq!(search["saturated"], true);
    assert_eq!(search["best"]["hash"], search["start"]["hash"]);
    assert_eq!(
        sandbox.run_json("funnel run --suite tiny --trials 3")["stages"][0]["entered"],
        1
    );
    let ablation = sandbox.run_command("ablate run");
    assert!(
        ablation.status.code() == Some(2) && get_stderr(&ablation).contains("cannot be measured")
    );
    let simplified = sandbox.run_json("simplify run");
    assert!(
        get_items(&simplified["removed"])
            .iter()
            .all(|change| change["kind"] == "algebra"),
        "{simplified}"
    );
    assert!(
        simplified["program"]
            .as_str()
            .unwrap()
            .contains("orthogonalize")
    );
}

#[test]
fn programs_at_the_loss_floor_are_not_called_equivalent() {
    let sandbox = Sandbox::new();
    sandbox.write_file("table.csv", generate_table(569, 2, 6.0));
    let result = sandbox.run_json(&format!(
        "validate nadamw --data table.csv {MODEL} --baselines adamw --trials 8 --seeds 2"
    ));
    assert!(
        get_items(&result["results"])
            .iter()
            .all(|task| task["saturated"] == true)
    );
    assert!(get_number(&result["comparisons"][0]["difference"]["high"]) < 0.02);
    assert_eq!(result["verdict"]["adamw"], "unclear");
}

#[test]
fn duplicates_with_random_labels_give_chance_accuracy_and_no_win() {
    let sandbox = Sandbox::new();
    let table = generate_table(400, 2, 0.0);
    let (header, rows) = table.split_once('\n').unwrap();
    sandbox.write_file("table.csv", format!("{header}\n{}", rows.repeat(4)));
    let result = sandbox.run_json("validate muon --data table.csv --hidden 64,64 --steps 100 --baselines adamw --trials 4 --seeds 4");
    assert_eq!(result["test_examples"], 80);
    assert_eq!(result["verdict"]["adamw"], "unclear");
    for task in get_items(&result["results"]) {
        assert!(get_number(&task["accuracy"]["mean"]) < 0.65, "{task}");
    }
}

#[test]
fn speedup_of_adamw_over_itself_has_an_interval_that_covers_one() {
    let sandbox = Sandbox::new();
    sandbox.write_file("table.csv", generate_table(1000, 4, 0.5));
    let source = sandbox.run_json("inspect adamw")["pruned"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(source.contains("rate1 = 0.1 "));
    sandbox.write_file("copy.opt", source.replace("rate1 = 0.1 ", "rate1 = 0.2 "));
    for seed in 0..3 {
        let result = sandbox.run_json(&format!(
            "validate copy.opt --data table.csv {MODEL} --baselines adamw --trials 8 --seeds 4 --seed {seed}"
        ));
        let speedup = &result["comparisons"][0]["speedup"];
        assert!(
            get_number(&speedup["low"]) < 1.0 && 1.0 < get_number(&speedup["high"]),
            "{speedup}"
        );
    }
}

#[test]
fn program_that_does_not_learn_is_simplified_to_itself() {
    let sandbox = Sandbox::new();
    sandbox.write_program(
        "ascent.opt",
        "step_size = -0.01\nupdate = step_size * lr * sign(g)",
    );
    let result = sandbox.run_json("simplify ascent.opt --suite tiny --seeds 3");
    let hash = Graph::new(&parse_program(&result["program"])).hash();
    assert_eq!(
        sandbox.run_json("inspect ascent.opt")["hash"],
        hash.to_string()
    );
    assert!(get_items(&result["confirmations"]).is_empty());
}

#[test]
fn program_that_always_diverges_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write_program("invalid.opt", "update = arcsin(square(g) + 5)");
    for command in ["tune", "simplify", "ablate"] {
        let output = sandbox.run_command(&format!("{command} invalid.opt --suite tiny"));
        assert_eq!(output.status.code(), Some(2), "{command}");
        assert!(
            output.stdout.is_empty() && get_stderr(&output).contains("invalid.opt diverges"),
            "{command}"
        );
    }
}
