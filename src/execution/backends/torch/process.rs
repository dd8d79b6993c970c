//! A Python process that answers each line on its standard input with one line.

use super::transport::decode_response;
use crate::error::{Error, Result};
use proxy_tasks::data::TokenStream;
use serde_json::json;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

/// How long a request can delay a cancellation.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const INSTALLATION_HINT: &str = "install the package with `pip install 'optforge[torch]'`, and use its \
     `optforge` command, or set OPTFORGE_PYTHON to its interpreter";

/// The Python interpreter that has the package `optforge`.
#[derive(Clone, Debug)]
pub struct Interpreter(pub PathBuf);

impl Default for Interpreter {
    fn default() -> Interpreter {
        let path = std::env::var_os("OPTFORGE_PYTHON").filter(|path| !path.is_empty());
        Interpreter(path.unwrap_or("python3".into()).into())
    }
}

impl Interpreter {
    /// Converts the text in `path` to a file in `cache_directory`, or checks a file of tokens.
    pub fn prepare_tokens(
        &self,
        path: &Path,
        tokenizer: &str,
        vocabulary_size: Option<usize>,
        cache_directory: &Path,
        should_stop: &dyn Fn() -> bool,
    ) -> Result<TokenStream> {
        let thread_id = std::thread::current().id();
        let partial_path =
            cache_directory.join(format!("{}-{thread_id:?}.partial", std::process::id()));
        let request = json!({
            "kind": "tokenize",
            "version": env!("CARGO_PKG_VERSION"),
            "path": path.to_string_lossy(),
            "tokenizer": tokenizer,
            "vocabulary_size": vocabulary_size,
            "partial_path": partial_path.to_string_lossy(),
        });
        let response = WorkerProcess::start(self)?.call(&request.to_string(), should_stop);
        // The worker renames the file when it is complete, and cannot remove it when it is killed.
        _ = std::fs::remove_file(partial_path);
        decode_response(&response?)
    }
}

/// A running worker. Dropping it kills the process, which also exits if the driver dies.
pub(super) struct WorkerProcess {
    child: Child,
    input: ChildStdin,
    responses: Receiver<String>,
}

impl WorkerProcess {
    pub fn start(interpreter: &Interpreter) -> Result<WorkerProcess> {
        let create_error = |cause: &dyn std::fmt::Display| {
            Error::invalid_input(format!(
                "the PyTorch back end cannot start {}: {cause}; {INSTALLATION_HINT}",
                interpreter.0.display()
            ))
        };
        // `-P` keeps files in the working directory from shadowing modules.
        let mut child = Command::new(&interpreter.0)
            .args(["-P", "-m", "optforge._torch.worker"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| create_error(&error))?;
        let output = BufReader::new(child.stdout.take().expect("the output is piped"));
        let (sender, responses) = mpsc::channel();
        std::thread::spawn(move || {
            output
                .lines()
                .map_while(|line| line.ok())
                .try_for_each(|line| sender.send(line))
        });
        let worker = WorkerProcess {
            input: child.stdin.take().expect("the input is piped"),
            child,
            responses,
        };
        // A worker prints an empty line when it is ready. Python's own start may print others.
        if !worker.responses.iter().any(|line| line.is_empty()) {
            return Err(create_error(&"it cannot import the worker"));
        }
        Ok(worker)
    }

    /// Returns the response to `request`. After an error, the process cannot be used again.
    pub fn call(&mut self, request: &str, should_stop: &dyn Fn() -> bool) -> Result<String> {
        // This fails only if the process has ended, which closes the channel too.
        _ = self.input.write_all(format!("{request}\n").as_bytes());
        loop {
            let response = self.responses.recv_timeout(POLL_INTERVAL);
            match response {
                Ok(response) => return Ok(response),
                _ if should_stop() => return Err(Error::Interrupted),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    let status = (self.child.wait())
                        .map_or_else(|error| error.to_string(), |status| status.to_string());
                    return Err(Error::Failure(format!(
                        "the Python worker ended with {status}; signal 9 usually means that the \
                         machine is out of memory"
                    )));
                }
            }
        }
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
