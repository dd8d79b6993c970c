//! Shows progress on standard error: a bar on a terminal, and plain lines elsewhere.

use crate::progress::{LineSink, ProgressSink, StageStatus};
use indicatif::{ProgressBar, ProgressStyle};
use proxy_tasks::error::Spelling;
use std::io::{IsTerminal, Write};
use std::sync::{Mutex, MutexGuard};

const BAR_RESOLUTION: f64 = 1000.0;

/// A progress sink that writes to the standard error of this process.
pub struct TerminalSink {
    lines: LineSink,
    is_terminal: bool,
    bar: Mutex<Option<ProgressBar>>,
}

impl TerminalSink {
    /// Creates a sink that spells the options in messages with `spelling`.
    pub fn new(spelling: impl Spelling + Send + Sync + 'static) -> TerminalSink {
        TerminalSink {
            // A closed standard error must not end a run.
            lines: LineSink::new(spelling, |line| _ = writeln!(std::io::stderr(), "{line}")),
            is_terminal: std::io::stderr().is_terminal(),
            bar: Mutex::default(),
        }
    }

    fn lock_bar(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.bar.lock().expect("the lock is not poisoned")
    }
}

impl ProgressSink for TerminalSink {
    fn show_message(&self, message: &str) {
        self.clear_status();
        self.lines.show_message(message);
    }

    fn show_status(&self, status: &StageStatus) {
        if !self.is_terminal {
            return self.lines.show_status(status);
        }
        let mut bar = self.lock_bar();
        let bar = bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("  {bar:24} {percent:>3}% {wide_msg}");
            ProgressBar::new(BAR_RESOLUTION as u64)
                .with_style(style.expect("the template is valid"))
        });
        bar.set_position((status.compute_fraction() * BAR_RESOLUTION) as u64);
        bar.set_message(status.format_summary());
    }

    fn clear_status(&self) {
        if let Some(bar) = self.lock_bar().take() {
            bar.finish_and_clear();
        }
    }
}
