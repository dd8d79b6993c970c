//! The Rust API, compared with the command line.

use crate::result_checks::assert_same_discovery;
use crate::sandbox::Sandbox;
use optforge::{DiscoverRequest, Error, ExecutionContext, SearchRequest, TaskOptions};

const CONFIG: &str = r#"(
    islands: 2, population: 8, window: 8, round: 20, tuning_trials: 6, fresh_seeds: 2,
    suite: (name: "tiny"),
    funnel: (stages: [(suite: (name: "tiny"), entrants: 2, trials: 3, seeds: 2)]),
    simplify: (seeds: 2, programs: 5, larger: (name: "tiny"), larger_seeds: 2),
    validation: (suite: (name: "tiny"), trials: 2, tunings: 2, seeds: 2, baselines: ["adamw"]),
)"#;

#[test]
fn discover_gives_the_result_of_the_command() {
    let sandbox = Sandbox::new();
    sandbox.write_file("small.ron", CONFIG);
    let search = SearchRequest {
        config_path: Some(sandbox.get_path("small.ron")),
        output_directory: Some(sandbox.get_path("library")),
        program_count: Some(60),
        ..SearchRequest::default()
    };
    let request = DiscoverRequest {
        search,
        larger_suite: None,
    };
    let report = optforge::discover(request, &ExecutionContext::default()).unwrap();
    let expected = sandbox.run_json("discover --config small.ron --programs 60");
    assert_same_discovery(&serde_json::json!(report), &expected);
    assert_eq!(
        report.results.best.unwrap().scored.source,
        sandbox.read_file("library/best.opt")
    );
}

#[test]
fn invalid_input_and_cancellation_are_distinct_errors() {
    let sandbox = Sandbox::new();
    let context = ExecutionContext::default();
    let run_search = |suite_name| {
        let request = SearchRequest {
            tasks: TaskOptions::from_suite_name(suite_name),
            output_directory: Some(sandbox.get_path("run")),
            ..SearchRequest::default()
        };
        optforge::search(request, &context).unwrap_err()
    };
    assert!(matches!(run_search("tinny"), Error::InvalidInput(_)));
    context.cancel();
    assert!(matches!(run_search("tiny"), Error::Interrupted));
}
