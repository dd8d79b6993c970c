//! Runs one command line, and prints its result.

use super::arguments::Arguments;
use super::commands::CommandRunner;
use super::interrupt::INTERRUPTED_EXIT_CODE;
use super::terminal::TerminalSink;
use crate::error::{Error, Result};
use crate::progress::ProgressSink;
use clap::Parser;
use proxy_tasks::error::CommandLineSpelling;
use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// Runs the command in `arguments`, whose first entry is the program's name. Returns the exit code:
/// 0 for success, 2 for invalid input, 130 for an interruption and 1 for any other failure.
pub fn run_command_line(arguments: Vec<OsString>) -> u8 {
    let parsed = match Arguments::try_parse_from(&arguments) {
        Ok(parsed) => parsed,
        Err(error) => {
            _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let sink = Arc::new(TerminalSink::new(CommandLineSpelling));
    let runner = CommandRunner {
        progress_sink: sink.clone(),
        is_cancelled: Arc::default(),
        prints_json: parsed.json,
    };
    let Err(mut error) = runner
        .run_command(parsed.command)
        .and_then(|output| print_output(&output))
    else {
        return 0;
    };
    // Loading data reports a cancellation as an error of its input.
    if runner.is_cancelled.load(Ordering::Relaxed) && matches!(error, Error::InvalidInput(_)) {
        error = Error::Interrupted;
    }
    sink.show_message(&format!("error: {error}"));
    match error {
        Error::InvalidInput(_) => 2,
        Error::Interrupted => INTERRUPTED_EXIT_CODE,
        Error::Evaluator(_) | Error::Failure(_) => 1,
    }
}

fn print_output(output: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{}", output.trim_end()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::Failure(format!("cannot print: {error}")))
        }
        _ => Ok(()),
    }
}
