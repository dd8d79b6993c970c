//! Runs requests in Python processes on this machine.

use super::process::{Interpreter, WorkerProcess};
use super::transport::{ResponseCallback, Transport};
use crate::error::{Error, Result};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

/// Starts threads and processes when they are first needed, so an unused pool costs nothing.
pub struct ProcessPool {
    process_count: usize,
    threads: OnceLock<Result<rayon::ThreadPool>>,
    state: Arc<PoolState>,
}

struct PoolState {
    interpreter: Interpreter,
    idle_processes: Mutex<Vec<WorkerProcess>>,
    is_cancelled: Arc<AtomicBool>,
    closing_error: OnceLock<Error>,
}

impl ProcessPool {
    /// Creates a pool of at most `process_count` processes. Setting `is_cancelled` kills them.
    pub fn new(
        interpreter: Interpreter,
        process_count: usize,
        is_cancelled: Arc<AtomicBool>,
    ) -> ProcessPool {
        let state = PoolState {
            interpreter,
            idle_processes: Mutex::default(),
            is_cancelled,
            closing_error: OnceLock::new(),
        };
        ProcessPool {
            process_count,
            threads: OnceLock::new(),
            state: Arc::new(state),
        }
    }
}

impl PoolState {
    fn lock_idle_processes(&self) -> MutexGuard<'_, Vec<WorkerProcess>> {
        self.idle_processes
            .lock()
            .expect("the lock is not poisoned")
    }

    fn check_open(&self) -> Result<()> {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        self.closing_error.get().cloned().map_or(Ok(()), Err)
    }

    fn call_worker(&self, request: &str) -> Result<String> {
        self.check_open()?;
        let idle_process = self.lock_idle_processes().pop();
        let mut process =
            idle_process.map_or_else(|| WorkerProcess::start(&self.interpreter), Ok)?;
        let response = process.call(request, &|| self.check_open().is_err())?;
        self.lock_idle_processes().push(process);
        Ok(response)
    }
}

impl Transport for ProcessPool {
    fn send_request(&self, request: String, callback: ResponseCallback) {
        let threads = self.threads.get_or_init(|| {
            let builder = rayon::ThreadPoolBuilder::new().num_threads(self.process_count);
            builder
                .build()
                .map_err(|error| Error::Failure(format!("cannot start threads: {error}")))
        });
        let state = self.state.clone();
        match threads {
            Ok(threads) => threads.spawn_fifo(move || {
                let result = state.call_worker(&request);
                callback(result.or_else(|error| state.check_open().and(Err(error))));
            }),
            Err(error) => callback(Err(error.clone())),
        }
    }

    fn close(&self, error: Error) {
        _ = self.state.closing_error.set(error);
        self.state.lock_idle_processes().clear();
    }
}
