//! Checks of JSON results that the tests of several commands use.

use crate::sandbox::{Sandbox, get_items, get_number, remove_run_path};
use serde_json::Value;

/// Returns the value at `key` of each object in `list`.
pub fn collect_numbers(list: &Value, key: &str) -> Vec<f64> {
    get_items(list)
        .iter()
        .map(|item| get_number(&item[key]))
        .collect()
}

/// Removes the timings and the run's path, which alone may differ between equal validations.
pub fn remove_timings(mut validation: Value) -> Value {
    for result in validation["results"].as_array_mut().unwrap() {
        for key in ["seconds_per_step", "wall_clock_speedup"] {
            let timing = result.as_object_mut().unwrap().remove(key).unwrap();
            assert!(get_number(&timing) > 0.0, "{key} is {timing}");
        }
    }
    for key in ["run", "wall_clock"] {
        validation.as_object_mut().unwrap().remove(key);
    }
    validation
}

/// Asserts that two results of `discover` have every stage, and are equal except for timings.
#[track_caller]
pub fn assert_same_discovery(actual: &Value, expected: &Value) {
    for key in ["search", "funnel", "simplify", "best"] {
        assert!(actual[key].is_object(), "{key} is {}", actual[key]);
        assert_eq!(actual[key], expected[key], "{key}");
    }
    assert_eq!(
        remove_timings(actual["validation"].clone()),
        remove_timings(expected["validation"].clone())
    );
}

/// Asserts that the search in `run` resumes to the result of a search of `program_count` programs
/// without interruption, which it leaves in the directory `uninterrupted`.
#[track_caller]
pub fn assert_resumes_to_uninterrupted_result(sandbox: &Sandbox, run: &str, program_count: u64) {
    assert_eq!(
        remove_run_path(sandbox.run_json(&format!("resume {run}"))),
        sandbox.run_search("uninterrupted", &format!("--programs {program_count}"))
    );
}

/// Asserts that the verdict of `validation` against every baseline is `expected`.
#[track_caller]
pub fn assert_all_verdicts(validation: &Value, expected: &str) {
    let verdicts = validation["verdict"].as_object().unwrap();
    assert!(
        !verdicts.is_empty() && verdicts.values().all(|verdict| verdict == expected),
        "{verdicts:?}"
    );
}
