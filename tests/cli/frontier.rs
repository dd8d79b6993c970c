//! Searches with several start programs, and the best program of each cost class.

use crate::sandbox::{Sandbox, get_items, get_number, parse_program, remove_run_path};
use dsl::Graph;
use dsl::analysis::CostClass;
use serde_json::{Value, json};

const STARTS: &str = "--start lion --start soap --start muon";

fn classify_source(source: &Value) -> CostClass {
    CostClass::new(&Graph::new(&parse_program(source)))
}

#[test]
fn each_start_has_islands_that_stay_in_its_cost_class() {
    let sandbox = Sandbox::new();
    // Short rounds, so that there are migrations.
    sandbox.write_file(
        "settings.ron",
        "(islands: 4, round: 20, graft_share: 0.15, crossover_share: 0.1, tuning_trials: 12, fresh_seeds: 4)",
    );
    let command = format!("search {STARTS} --suite tiny --config settings.ron");
    let result = sandbox.run_json(&format!("{command} --out run --programs 1200"));
    assert!(get_number(&result["rounds"]) > 4.0, "{result}");
    let rows = sandbox.select_programs("run", "island, source, mutation");
    let max_classes = [0, 1, 2, 3].map(|island| {
        let own_rows = rows.iter().filter(|row| row[0] == island);
        own_rows.map(|row| classify_source(&row[1])).max().unwrap()
    });
    let [elementwise, orthogonalized, preconditioned] = CostClass::ALL;
    assert_eq!(
        max_classes,
        [elementwise, elementwise, preconditioned, orthogonalized]
    );
    for mutation in ["graft", "crossover"] {
        assert!(rows.iter().any(|row| row[2] == mutation), "{mutation}");
    }

    let frontier = get_items(&result["frontier"]);
    let baseline_names = Vec::from_iter(frontier.iter().map(|entry| &entry["baseline_name"]));
    assert_eq!(baseline_names, ["adamw", "muon", "soap"]);
    for (entry, class) in frontier.iter().zip(CostClass::ALL) {
        assert_eq!(entry["cost_class"], json!(class));
        assert_eq!(classify_source(&entry["best"]["program"]), class);
        let hash = entry["best"]["hash"].as_str().unwrap();
        assert_eq!(
            sandbox.run_json(&format!("inspect run:{hash:.12}"))["hash"],
            hash
        );
        let [own, baseline] = ["retuned", "baseline"].map(|key| get_number(&entry[key]["fitness"]));
        assert!((get_number(&entry["difference"]["mean"]) - (own - baseline)).abs() < 1e-9);
        for text in [
            sandbox.run_text("top run"),
            sandbox.read_file("run/report.html"),
        ] {
            assert!(
                text.contains(&hash[..12]) && text.contains(class.name()),
                "{text}"
            );
        }
    }
    assert!(frontier.iter().any(|entry| entry["best"] == result["best"]));
    assert_eq!(sandbox.run_json("top run")["frontier"], result["frontier"]);

    // An extended search, and one from the stored settings, equal the whole one.
    sandbox.run_json(&format!("{command} --out extended --programs 500"));
    let extended = sandbox.run_json("resume extended --programs 1200");
    let repeated = sandbox.run_json("search --config run/settings.ron --out repeated");
    assert_eq!(
        [extended, repeated].map(remove_run_path),
        [result.clone(), result].map(remove_run_path)
    );
}

#[test]
fn strongest_start_is_the_reference_of_the_search_the_merge_and_the_validation() {
    let sandbox = Sandbox::new();
    let result = sandbox.run_search(
        "run",
        "--programs 40 --start sgd --start normuon --start sgd",
    );
    assert_eq!(result["start_index"], 1);
    let validation =
        sandbox.run_json("validate run --suite tiny --baselines start --trials 2 --seeds 2");
    assert_eq!(validation["comparisons"][1]["baseline"], "normuon");

    sandbox.run_search(
        "weak",
        "--programs 40 --start sgd --start momentum --seed 1",
    );
    let merged = sandbox.run_json("merge weak run --out merged");
    assert_eq!(merged["start"]["hash"], result["start"]["hash"]);
}

#[test]
fn invalid_start_is_refused_with_its_position() {
    let sandbox = Sandbox::new();
    sandbox.assert_refused(
        &format!("search {STARTS} --max-cost 30"),
        "start 2: the start program has a cost",
    );
    sandbox.write_file("empty.ron", "(start: [])");
    sandbox.assert_refused(
        "search --config empty.ron",
        "the number of start programs is 0",
    );
    sandbox.write_file("number.ron", "(start: 3)");
    sandbox.assert_refused(
        "search --config number.ron",
        "`start` must be a built-in's name",
    );
}
