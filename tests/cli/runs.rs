//! The life cycle of a run: determinism, resumption, extension and locking.

use crate::example_inputs::write_regression_data;
use crate::sandbox::{Sandbox, get_stderr, remove_run_path};
use serde_json::Value;

/// Returns every trained program of `run` in order, with its origin and its losses.
fn select_history(sandbox: &Sandbox, run: &str) -> Vec<Value> {
    sandbox.select_programs(
        run,
        "id, hash, parent, mutation, island, born, source, losses",
    )
}

#[track_caller]
fn assert_same_history(sandbox: &Sandbox, run: &str, expected_run: &str) {
    // `assert_eq!` would print thousands of rows.
    assert!(
        select_history(sandbox, run) == select_history(sandbox, expected_run),
        "the programs of {run} differ from those of {expected_run}"
    );
}

#[test]
fn search_depends_on_seed_and_not_on_thread_count() {
    let sandbox = Sandbox::new();
    let expected = sandbox.run_search("threads-1", "--programs 2500 --seed 7 --threads 1");
    assert!(expected["rounds"].as_u64().unwrap() > 0);
    for thread_count in [2, 8] {
        let run = format!("threads-{thread_count}");
        let options = format!("--programs 2500 --seed 7 --threads {thread_count}");
        assert_eq!(sandbox.run_search(&run, &options), expected);
        assert_same_history(&sandbox, &run, "threads-1");
    }
    assert_ne!(
        sandbox.run_search("other-seed", "--programs 2500 --seed 8")["best"],
        expected["best"]
    );
}

#[cfg(unix)]
#[test]
fn interrupted_or_killed_search_resumes_to_uninterrupted_result() {
    use crate::result_checks::assert_resumes_to_uninterrupted_result;
    use crate::sandbox::send_signal;

    let sandbox = Sandbox::new();
    let arguments =
        "search --config quick.ron --suite tiny --programs 12000 --threads 1 --out stopped";
    assert_eq!(
        send_signal(&mut sandbox.spawn_until(arguments, "Tuning"), "KILL"),
        None
    );
    for (delay_milliseconds, signal, expected_exit_code) in [
        (60, "INT", Some(130)),
        (100, "KILL", None),
        (0, "KILL", None),
        (150, "INT", Some(130)),
    ] {
        let mut child = sandbox.spawn_until("resume stopped --threads 1", "Searching");
        std::thread::sleep(std::time::Duration::from_millis(delay_milliseconds));
        assert_eq!(send_signal(&mut child, signal), expected_exit_code);
    }
    send_signal(
        &mut sandbox.spawn_until("resume stopped", "Choosing"),
        "KILL",
    );
    assert_resumes_to_uninterrupted_result(&sandbox, "stopped", 12_000);
    assert_same_history(&sandbox, "stopped", "uninterrupted");
}

#[test]
fn extended_search_equals_longer_search() {
    let sandbox = Sandbox::new();
    let short_result = sandbox.run_search("short", "--programs 700");
    assert_eq!(
        remove_run_path(sandbox.run_json("resume short")),
        short_result
    );
    assert_eq!(
        remove_run_path(sandbox.run_json("resume short --programs 1500")),
        sandbox.run_search("long", "--programs 1500")
    );
    assert_same_history(&sandbox, "short", "long");
    sandbox.assert_refused("resume short --programs 10", "already has 1500 programs");
}

#[test]
fn timed_search_is_reproduced_from_its_settings_file() {
    let sandbox = Sandbox::new();
    let expected = sandbox.run_search("timed", "--time 500ms --start lion --seed 3");
    assert_eq!(
        remove_run_path(sandbox.run_json("search --config timed/settings.ron")),
        expected
    );
    assert!(sandbox.get_path("runs/search-1/best.opt").exists());
}

#[test]
fn active_run_is_readable_but_not_overwritten_or_resumed() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.spawn_until(
        "search --suite tiny --time 1h --threads 1 --out run",
        "Searching",
    );
    let refusals = [
        (
            sandbox.run_command("search --out run"),
            "already holds a run",
        ),
        (sandbox.run_command("resume run"), "another optforge"),
        (sandbox.run_command("search --out ."), "not empty"),
    ];
    let top_output = sandbox.run_command("top run");
    // This precedes the assertions, so that a failure leaves no process behind.
    child.kill().unwrap();
    child.wait().unwrap();
    for (output, cause) in refusals {
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        assert!(get_stderr(&output).contains(cause), "{output:?}");
    }
    assert!(top_output.status.success(), "{top_output:?}");
}

#[test]
fn run_with_changed_data_or_newer_format_is_refused() {
    let sandbox = Sandbox::new();
    write_regression_data(&sandbox, "mine.npz", 0.5);
    sandbox
        .run_json("search --config quick.ron --data mine.npz --steps 10 --programs 20 --out run");
    write_regression_data(&sandbox, "mine.npz", 0.7);
    sandbox.assert_refused("resume run", "has changed since the run began");
    sandbox
        .open_database("run")
        .pragma_update(None, "user_version", 999)
        .unwrap();
    sandbox.assert_refused("top run", "newer optforge");
}

#[test]
fn checkpoint_deletes_jobs_of_applied_children() {
    let sandbox = Sandbox::new();
    sandbox.write_file(
        "quick.ron",
        "(window: 16, round: None, tuning_trials: 4, fresh_seeds: 2)",
    );
    sandbox.run_search("run", "--programs 2000");
    let job_count = sandbox.select_rows("run", "1", "jobs").len();
    let program_count = sandbox.select_rows("run", "1", "programs").len();
    assert!(job_count < 250, "{job_count} jobs");
    assert!(program_count > 1000, "{program_count} programs");
}
