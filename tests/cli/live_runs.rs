//! What a user sees of a run that is in progress.

use crate::sandbox::{Sandbox, send_signal};
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

const REFRESH_TAG: &str = "http-equiv=\"refresh\"";
const TIMEOUT: Duration = Duration::from_secs(120);

fn wait_until(condition: impl Fn() -> bool) {
    let start_time = Instant::now();
    while !condition() {
        assert!(start_time.elapsed() < TIMEOUT, "the condition never held");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn report_and_watch_follow_a_run_until_it_stops() {
    let sandbox = Sandbox::new();
    let mut search = sandbox
        .create_command("search --config quick.ron --suite tiny --time 10m --threads 1 --out run")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until(|| sandbox.get_path("run/report.html").exists());
    let live_page = sandbox.read_file("run/report.html");
    let is_running = sandbox.run_json("top run")["running"] == true;
    let mut watch = sandbox
        .create_command("top run --watch")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut frame_starts = lines.filter(|line| line.as_ref().unwrap().starts_with("Best fitness"));
    let live_frame_count = frame_starts.by_ref().take(2).count();
    send_signal(&mut search, "INT");

    assert!(live_page.contains(REFRESH_TAG) && is_running);
    assert_eq!(live_frame_count, 2);
    assert!(frame_starts.count() >= 1 && watch.wait().unwrap().success());
    assert!(!sandbox.read_file("run/report.html").contains(REFRESH_TAG));
    assert_eq!(sandbox.run_json("top run --watch")["running"], false);
}
