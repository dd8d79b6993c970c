//! Stored jobs are found by the fingerprints of their tasks, so these must never change.

use optforge_proxy_tasks::data::DatasetCache;
use optforge_proxy_tasks::spec::{Suite, TaskSpec};
use optforge_proxy_tasks::training::Task;

fn format_fingerprint(spec: TaskSpec) -> String {
    let task = Task::new(spec, &DatasetCache::default()).unwrap();
    blake3::Hash::from_bytes(*task.get_fingerprint()).to_hex()[..16].into()
}

#[test]
fn fingerprints_are_those_of_format_1() {
    let specs = [
        TaskSpec::for_evaluator("mine", None),
        TaskSpec::for_evaluator("mine", Some(8)),
        Suite::get_builtin("tiny").tasks.remove(0),
    ];
    assert_eq!(
        specs.map(format_fingerprint),
        ["9d8c43511640ea88", "496eb5fbc79b5c09", "f2ce333b961366f7"]
    );
}
