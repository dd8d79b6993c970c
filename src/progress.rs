//! Progress reporting. Stages update a [`Progress`], which forwards to a [`ProgressSink`].

use proxy_tasks::error::{Spelling, render_message};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

const STATUS_LINE_INTERVAL: Duration = Duration::from_secs(5);

/// Displays progress. Its methods are called from any thread.
pub trait ProgressSink: Send + Sync {
    /// Shows a message, in which [`render_message`] spells the options and commands.
    fn show_message(&self, message: &str);

    /// Shows how far the current stage is. It may be called many times a second.
    fn show_status(&self, status: &StageStatus);

    /// Called when the current stage ends.
    fn clear_status(&self);
}

/// The state of the current stage.
#[derive(Clone, Debug)]
pub struct StageStatus {
    /// What the stage does. The first word is a verb or the stage's name.
    pub label: String,
    total_flops: f64,
    completed_flops: f64,
    /// The part of `completed_flops` that came from a cache, and so took no time.
    cached_flops: f64,
    detail: String,
    start_time: Instant,
}

impl StageStatus {
    /// Returns the completed fraction of the stage, from 0 to 1.
    pub fn compute_fraction(&self) -> f64 {
        (self.completed_flops / self.total_flops).min(1.0)
    }

    /// Formats the estimated remaining time, and any detail that the stage has set.
    pub fn format_summary(&self) -> String {
        let seconds_per_flop =
            self.start_time.elapsed().as_secs_f64() / (self.completed_flops - self.cached_flops);
        let seconds = seconds_per_flop * (self.total_flops - self.completed_flops).max(0.0);
        let unit = if seconds < 120.0 { 1.0 } else { 60.0 };
        let mut summary = match Duration::try_from_secs_f64((seconds / unit).round() * unit) {
            Ok(duration) => format!("about {} left", humantime::format_duration(duration)),
            Err(_) => "starting".into(),
        };
        if !self.detail.is_empty() {
            summary = format!("{summary}; {}", self.detail);
        }
        summary
    }
}

/// A sink that prints plain lines: every message, and the status every few seconds.
pub struct LineSink {
    spelling: Box<dyn Spelling + Send + Sync>,
    print_line: Box<dyn Fn(&str) + Send + Sync>,
    last_line_time: Mutex<Instant>,
}

impl LineSink {
    /// Creates a sink that passes each line to `print_line`.
    pub fn new(
        spelling: impl Spelling + Send + Sync + 'static,
        print_line: impl Fn(&str) + Send + Sync + 'static,
    ) -> LineSink {
        LineSink {
            spelling: Box::new(spelling),
            print_line: Box::new(print_line),
            last_line_time: Mutex::new(Instant::now()),
        }
    }

    fn lock_last_line_time(&self) -> MutexGuard<'_, Instant> {
        self.last_line_time
            .lock()
            .expect("the lock is not poisoned")
    }
}

impl ProgressSink for LineSink {
    fn show_message(&self, message: &str) {
        *self.lock_last_line_time() = Instant::now();
        (self.print_line)(&render_message(message, &*self.spelling));
    }

    fn show_status(&self, status: &StageStatus) {
        if self.lock_last_line_time().elapsed() < STATUS_LINE_INTERVAL {
            return;
        }
        let stage_name = status.label.split(' ').next().unwrap_or_default();
        self.show_message(&format!(
            "  {stage_name}: {:.0}%, {}",
            100.0 * status.compute_fraction(),
            status.format_summary()
        ));
    }

    fn clear_status(&self) {}
}

/// Tracks the current stage of one command. The default has no sink, and shows nothing.
#[derive(Default)]
pub struct Progress {
    sink: Option<Arc<dyn ProgressSink>>,
    status: Mutex<Option<StageStatus>>,
}

impl Progress {
    /// Creates a tracker that forwards to `sink`.
    pub fn new(sink: Option<Arc<dyn ProgressSink>>) -> Progress {
        Progress {
            sink,
            status: Mutex::default(),
        }
    }

    /// Shows a message.
    pub fn show_message(&self, message: &str) {
        if let Some(sink) = &self.sink {
            sink.show_message(message);
        }
    }

    /// Ends the current stage, and starts one that is estimated to take `total_flops`.
    pub fn start_stage(&self, label: impl Into<String>, total_flops: f64) {
        self.finish_stage();
        let label = label.into();
        self.show_message(&label);
        *self.lock_status() = Some(StageStatus {
            label,
            total_flops,
            completed_flops: 0.0,
            cached_flops: 0.0,
            detail: String::new(),
            start_time: Instant::now(),
        });
    }

    /// Counts `flops` as completed.
    pub fn add_completed(&self, flops: f64) {
        self.update_status(|status| status.completed_flops += flops);
    }

    /// Counts `flops` as completed without any time spent on them.
    pub fn add_cached(&self, flops: f64) {
        self.update_status(|status| {
            status.completed_flops += flops;
            status.cached_flops += flops;
        });
    }

    /// Sets the completed amount, and a text to show with it.
    pub fn set_completed(&self, flops: f64, detail: String) {
        self.update_status(|status| {
            status.completed_flops = flops;
            status.detail = detail;
        });
    }

    /// Ends the current stage.
    pub fn finish_stage(&self) {
        if self.lock_status().take().is_some()
            && let Some(sink) = &self.sink
        {
            sink.clear_status();
        }
    }

    fn lock_status(&self) -> MutexGuard<'_, Option<StageStatus>> {
        self.status.lock().expect("the lock is not poisoned")
    }

    fn update_status(&self, update: impl FnOnce(&mut StageStatus)) {
        if let Some(sink) = &self.sink
            && let Some(status) = self.lock_status().as_mut()
        {
            update(status);
            sink.show_status(status);
        }
    }
}
