//! `top --watch`, which repeats its report until the run stops.

use crate::api::{TopReport, TopRequest, list_top_programs};
use crate::error::Result;
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

const MIN_INTERVAL: Duration = Duration::from_secs(1);
/// The interval is at least this multiple of a query's time, so that watching does not slow the run.
const INTERVAL_FACTOR: u32 = 50;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Returns the report of the stopped run. If `prints_progress`, it prints each different one before that.
pub(super) fn watch_top_programs(request: TopRequest, prints_progress: bool) -> Result<TopReport> {
    let mut stdout = std::io::stdout();
    let separator = if stdout.is_terminal() {
        CLEAR_SCREEN
    } else {
        "\n"
    };
    let mut last_text = String::new();
    loop {
        let start_time = Instant::now();
        let report = list_top_programs(request.clone())?;
        let text = report.to_string();
        if prints_progress && text != last_text {
            let frame = if report.is_running { text.as_str() } else { "" };
            if write!(stdout, "{separator}{frame}")
                .and_then(|()| writeln!(stdout))
                .is_err()
            {
                return Ok(report);
            }
        }
        if !report.is_running {
            return Ok(report);
        }
        last_text = text;
        std::thread::sleep(MIN_INTERVAL.max(start_time.elapsed() * INTERVAL_FACTOR));
    }
}
