//! Runs of every format open, whole. `tests/fixtures/README.md` describes the stored runs.

use crate::example_inputs::generate_table;
use crate::sandbox::{Sandbox, get_items, parse_program};
use dsl::Graph;
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};

const FINISHED_RUNS: [&str; 4] = ["finished", "merged", "validation", "table"];

fn list_format_directories() -> Vec<PathBuf> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let paths = fixtures
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let directories: Vec<PathBuf> = paths.filter(|path| path.is_dir()).collect();
    assert!(!directories.is_empty());
    directories
}

/// Returns a sandbox with the stored run `name` and the data of the stored runs.
fn open_fixture(format: &Path, name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_run(&format.join(name), name);
    sandbox.write_file(
        &format!("{name}/table.csv"),
        fs::read(format.join("table.csv")).unwrap(),
    );
    sandbox
}

fn read_expected_result(format: &Path, name: &str) -> Value {
    let text = fs::read_to_string(format.join(name).with_extension("json")).unwrap();
    text.parse().unwrap()
}

/// Later versions may add keys.
fn assert_contains(actual: &Value, expected: &Value) {
    match (actual, expected) {
        (_, Value::Object(entries)) => {
            for (key, value) in entries {
                assert_contains(&actual[key], value);
            }
        }
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            for (actual, expected) in actual.iter().zip(expected) {
                assert_contains(actual, expected);
            }
        }
        _ => assert_eq!(actual, expected),
    }
}

fn assert_hashes_match_sources(rows: &[Value]) {
    for row in rows {
        assert_eq!(
            row[0],
            Graph::new(&parse_program(&row[1])).hash().to_string()
        );
    }
}

#[test]
fn finished_run_returns_its_original_results() {
    for format in list_format_directories() {
        for name in FINISHED_RUNS {
            let sandbox = open_fixture(&format, name);
            let expected = read_expected_result(&format, name);
            assert_contains(&sandbox.run_json(&format!("resume {name}")), &expected);
            assert_hashes_match_sources(&sandbox.select_programs(name, "hash, source"));
        }
    }
}

#[test]
fn commands_that_read_a_run_leave_its_database_unchanged() {
    for format in list_format_directories() {
        for name in ["finished", "merged", "table", "stopped"] {
            let sandbox = open_fixture(&format, name);
            let hash = sandbox.run_json(&format!("inspect {name}"))["hash"].clone();
            if name != "stopped" {
                assert_eq!(hash, read_expected_result(&format, name)["best"]["hash"]);
            }
            assert!(!get_items(&sandbox.run_json(&format!("top {name}"))["programs"]).is_empty());
            assert!(
                sandbox
                    .run_text(&format!("export {name} --to torch"))
                    .contains("class Forged")
            );
            assert!(sandbox.run_json(&format!("eval {name}"))["fitness"].is_number());
            sandbox.run_text(&format!("report {name}"));
            let page = sandbox.read_file(&format!("{name}/report.html"));
            assert_eq!(page.contains("Learning curves"), name == "finished");
            let [copy, original] = [sandbox.get_path(name), format.join(name)]
                .map(|directory| fs::read(directory.join("run.sqlite")).unwrap());
            assert!(copy == original, "{name} of {format:?} has changed");
        }
    }
}

#[test]
fn stopped_run_resumes() {
    for format in list_format_directories() {
        let sandbox = open_fixture(&format, "stopped");
        let before = sandbox.select_programs("stopped", "hash, source, losses");
        assert_eq!(sandbox.run_json("resume stopped")["programs"], 1000);
        let after = sandbox.select_programs("stopped", "hash, source, losses");
        assert!(!before.is_empty() && after.len() > before.len() && after.starts_with(&before));
        // The first of these were in progress at the interruption, so the checkpoint held them.
        assert_hashes_match_sources(&after[before.len()..]);
    }
}

#[test]
fn run_on_a_table_can_be_extended_merged_funneled_and_validated() {
    for format in list_format_directories() {
        let sandbox = open_fixture(&format, "table");
        assert_eq!(sandbox.run_json("merge table --out merged")["programs"], 40);
        let validation = sandbox.run_json("validate table --baselines adamw --trials 2 --seeds 2");
        assert_eq!(validation["test_examples"], 80);
        assert_eq!(
            sandbox.run_json("resume table --programs 80")["programs"],
            80
        );
        let funnel = sandbox.run_json("funnel table --suite tiny --entrants 1");
        assert_eq!(funnel["stages"][0]["entered"], 1);
    }
}

#[test]
fn run_of_format_1_takes_a_file_that_it_cannot_verify_only_on_request() {
    let format = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    let sandbox = Sandbox::new();
    sandbox.copy_run(&format.join("table"), "run");
    sandbox.write_file("other.csv", generate_table(400, 2, 0.3));
    let other_path = sandbox.get_path("other.csv").display().to_string();
    let statement = "UPDATE documents SET body = replace(body, '/project/table.csv', ?) WHERE name IN ('plan', 'data')";
    assert_eq!(
        sandbox
            .open_database("run")
            .execute(statement, [other_path]),
        Ok(2)
    );
    sandbox.assert_refused("resume run --programs 50", "confirm that with --data");
    sandbox.run_text("resume run --programs 50 --data other.csv");
    // The original is still known by its fingerprint.
    sandbox.write_file("table.csv", fs::read(format.join("table.csv")).unwrap());
    assert_eq!(
        sandbox.run_json("resume run --programs 60 --data table.csv")["programs"],
        60
    );
}

#[test]
fn current_format_has_a_fixture() {
    let sandbox = Sandbox::new();
    let read_schema = |run| {
        let tables = "sqlite_schema, pragma_user_version ORDER BY name";
        sandbox.select_rows(run, "sql, user_version", tables)
    };
    sandbox.run_search("new", "--programs 10");
    assert!(list_format_directories().iter().any(|format| {
        sandbox.copy_run(&format.join("stopped"), "stopped");
        read_schema("stopped") == read_schema("new")
    }));
}
