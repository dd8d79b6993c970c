//! The command line: it turns arguments into requests, and reports into text or JSON.
//!
//! This is the only module that uses clap, ctrlc and indicatif.

mod arguments;
mod commands;
mod entry_point;
mod interrupt;
mod options;
mod terminal;
mod watch;

pub use arguments::build_command;
pub use entry_point::run_command_line;
pub use interrupt::SHUTDOWN_TIMEOUT;
pub use terminal::TerminalSink;
