//! Limits on memory, locks and interruption.

use crate::sandbox::{OPTFORGE, Sandbox, get_stderr, send_signal};

#[cfg(target_os = "linux")]
#[test]
fn model_that_does_not_fit_in_memory_is_refused() {
    let sandbox = Sandbox::new();
    for command in ["eval adamw", "search --out run"] {
        let script = format!(
            "ulimit -v 1000000; exec '{OPTFORGE}' {command} --data digits --hidden 8000,8000 --steps 1"
        );
        let output = sandbox
            .create_process("sh")
            .args(["-c", &script])
            .output()
            .unwrap();
        let message = get_stderr(&output);
        assert_eq!(output.status.code(), Some(2), "{message}");
        assert!(
            message.contains("MB of memory") && message.contains("smaller model"),
            "{message}"
        );
        assert!(!sandbox.get_path("run").exists());
    }
}

#[test]
fn search_with_many_islands_stops_at_an_interrupt_and_resumes_to_the_same_result() {
    let sandbox = Sandbox::new();
    sandbox.write_file(
        "many.ron",
        "(islands: 1000, population: 20, tuning_trials: 4, fresh_seeds: 2)",
    );
    let search = "search --config many.ron --suite tiny --programs 1500";
    let mut child = sandbox.spawn_until(&format!("{search} --out stopped"), "Searching");
    assert_eq!(send_signal(&mut child, "INT"), Some(130));
    let expected = sandbox.run_json(&format!("{search} --out whole"));
    assert_eq!(sandbox.run_json("resume stopped")["best"], expected["best"]);
}

#[test]
fn search_waits_for_a_lock_that_another_program_holds() {
    let sandbox = Sandbox::new();
    let expected = sandbox.run_search("unlocked", "--programs 400");
    let mut child = sandbox.spawn_until(
        "search --config quick.ron --suite tiny --programs 400 --out run",
        "Tuning",
    );
    let database = sandbox.open_database("run");
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    std::thread::sleep(std::time::Duration::from_millis(500));
    drop(database);
    assert!(child.wait().unwrap().success());
    assert_eq!(sandbox.run_json("resume run")["best"], expected["best"]);
}
