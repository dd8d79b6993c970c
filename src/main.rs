//! The `optforge` command.

fn main() -> std::process::ExitCode {
    optforge::cli::run_command_line(std::env::args_os().collect()).into()
}
