//! Handles Ctrl-C and termination signals.

use crate::api::ExecutionContext;
use crate::error::{Error, Result};
use proxy_tasks::error::format_command;
use std::sync::atomic::Ordering;
use std::time::Duration;

pub(super) const INTERRUPTED_EXIT_CODE: u8 = 130;
/// How long a cancelled command may take to return. One step of a large model, the loading of a
/// large file or a large checkpoint can take longer, and is then abandoned. That loses no finished
/// job, because each is committed as it ends.
pub const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(1200);

/// The first signal cancels the command. The process exits at a second signal or at the timeout.
pub(super) fn cancel_on_signal(context: &ExecutionContext) -> Result<()> {
    let context = context.clone();
    let handle_signal = move || {
        if context.is_cancelled.load(Ordering::Relaxed) {
            std::process::exit(INTERRUPTED_EXIT_CODE.into());
        }
        context.cancel();
        let sink = context.progress_sink.clone();
        std::thread::spawn(move || {
            std::thread::sleep(SHUTDOWN_TIMEOUT);
            if let Some(sink) = sink {
                sink.show_message(&format!(
                    "error: interrupted; {} continues a run",
                    format_command("resume")
                ));
            }
            std::process::exit(INTERRUPTED_EXIT_CODE.into());
        });
    };
    ctrlc::set_handler(handle_signal)
        .map_err(|error| Error::Failure(format!("cannot handle Ctrl-C: {error}")))
}
