//! Replays the conformance vectors. It starts no process, so that an emulator can run it.

use optforge::{ProgramInput, ReplayInput, ReplayRequest};
use serde::Deserialize;
use std::path::Path;

const MAX_RELATIVE_ERROR: f64 = 1e-4;

/// A line of `expected.jsonl`. It has either `builtin` or `program`.
#[derive(Deserialize)]
struct ConformanceCase {
    name: String,
    builtin: Option<String>,
    program: Option<String>,
    /// The name of a replay file.
    input: String,
    /// By step, tensor and entry.
    updates: Vec<Vec<Vec<f64>>>,
}

/// Returns the L2 distance of `actual` from `expected`, divided by the L2 norm of `expected`.
fn compute_relative_error(actual: &[f64], expected: &[f64]) -> f64 {
    assert_eq!(actual.len(), expected.len());
    let squared_distance: f64 = actual
        .iter()
        .zip(expected)
        .map(|(a, e)| (a - e).powi(2))
        .sum();
    let squared_norm: f64 = expected.iter().map(|e| e * e).sum();
    (squared_distance / squared_norm).sqrt()
}

#[test]
fn replay_matches_conformance_vectors() {
    // `tests/emulated` sets this, to verify that the emulator selects the intended kernels.
    if let Ok(expected) = std::env::var("EXPECTED_INSTRUCTION_SET") {
        assert_eq!(kernels::instruction_set(), expected);
    }
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/vectors");
    let text = std::fs::read_to_string(directory.join("expected.jsonl")).unwrap();
    let cases: Vec<ConformanceCase> = text
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let programs = cases.iter().filter_map(|case| case.program.as_deref());
    let programs: Vec<dsl::Program> = programs.map(|source| dsl::parse(source).unwrap()).collect();
    for function in dsl::Func::all() {
        let is_called = |program| {
            dsl::transform::prune(program)
                .functions()
                .any(|called| called == function)
        };
        assert!(
            programs.iter().any(is_called),
            "no case tests `{}`",
            function.name
        );
    }
    for case in cases {
        let source = match &case.builtin {
            Some(name) => dsl::builtin::get_source(name),
            None => case.program.as_deref(),
        };
        let request = ReplayRequest {
            program: ProgramInput::parse(&case.name, source.unwrap()).unwrap(),
            input: ReplayInput::read(&directory.join(case.input)).unwrap(),
        };
        let updates = optforge::replay(request).unwrap().updates;
        let actual: Vec<f64> = updates
            .iter()
            .flatten()
            .flatten()
            .map(|number| number.0.into())
            .collect();
        let error = compute_relative_error(&actual, &case.updates.concat().concat());
        assert!(
            error < MAX_RELATIVE_ERROR,
            "{}: the relative error is {error}",
            case.name
        );
    }
}
