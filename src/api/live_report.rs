//! Rewrites a run's HTML report while the run is in progress.

use super::run_files::{REPORT_NAME, take_snapshot};
use crate::error::Result;
use crate::pipeline::Run;
use crate::report::{RunSnapshot, render_report};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

/// A shorter run gets only its final report.
const FIRST_DELAY: Duration = Duration::from_secs(2);
const MIN_INTERVAL: Duration = Duration::from_secs(10);
/// The interval is at least this multiple of the time that a report takes.
const INTERVAL_FACTOR: u32 = 100;

fn write_page(run: &Run, snapshot: &RunSnapshot) -> Result<()> {
    run.directory
        .write_file(REPORT_NAME, &render_report(snapshot).html)
        .map(drop)
}

/// Writes pages until `stop_receiver` is disconnected, and returns the state that the last one shows.
fn refresh_until_stopped(run: &Run, stop_receiver: Receiver<()>) -> Option<RunSnapshot> {
    let mut delay = FIRST_DELAY;
    let mut last_snapshot = None;
    while stop_receiver.recv_timeout(delay) == Err(RecvTimeoutError::Timeout) {
        let start_time = Instant::now();
        // A connection of its own does not block the training. The run reports any lasting error itself.
        let snapshot = Run::open_for_reading(&run.directory.path)
            .and_then(|reader| take_snapshot(&reader, true));
        if let Ok(snapshot) = snapshot
            && write_page(run, &snapshot).is_ok()
        {
            last_snapshot = Some(snapshot);
        }
        delay = MIN_INTERVAL.max(start_time.elapsed() * INTERVAL_FACTOR);
    }
    last_snapshot
}

/// Runs `execute`, and meanwhile keeps the report of `run` up to date.
pub(super) fn execute_with_live_report<T>(
    run: &Run,
    execute: impl FnOnce() -> Result<T>,
) -> Result<T> {
    std::thread::scope(|scope| {
        let (stop_sender, stop_receiver) = mpsc::channel();
        let refresher = scope.spawn(|| refresh_until_stopped(run, stop_receiver));
        let result = execute();
        drop(stop_sender);
        if let Ok(Some(mut snapshot)) = refresher.join()
            && result.is_err()
        {
            snapshot.running_time = None;
            _ = write_page(run, &snapshot);
        }
        result
    })
}
