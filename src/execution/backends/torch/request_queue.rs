//! Holds requests that another thread answers, such as those for the workers of a cluster.

use super::transport::{ResponseCallback, Transport};
use crate::error::Error;
use crate::execution::executor::WakeCallback;
use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard};

#[derive(Default)]
struct QueueState {
    queued: VecDeque<(u64, String)>,
    /// By identifier, for the requests that have no response yet.
    callbacks: HashMap<u64, ResponseCallback>,
    next_request_id: u64,
    closing_error: Option<Error>,
}

/// A transport whose requests the caller moves.
pub struct RequestQueue {
    state: Mutex<QueueState>,
    wake: WakeCallback,
}

impl RequestQueue {
    /// Creates a queue that calls `wake` when it has a new request or a response.
    pub fn new(wake: WakeCallback) -> RequestQueue {
        RequestQueue {
            state: Mutex::default(),
            wake,
        }
    }

    fn lock_state(&self) -> MutexGuard<'_, QueueState> {
        self.state.lock().expect("the lock is not poisoned")
    }

    /// Returns the next request, with its identifier.
    pub fn take_request(&self) -> Option<(u64, String)> {
        self.lock_state().queued.pop_front()
    }

    /// Completes a request with the worker's response.
    pub fn complete_request(&self, request_id: u64, response: String) {
        let callback = self.lock_state().callbacks.remove(&request_id);
        if let Some(callback) = callback {
            callback(Ok(response));
        }
        (self.wake)();
    }
}

impl Transport for RequestQueue {
    fn send_request(&self, request: String, callback: ResponseCallback) {
        let mut state = self.lock_state();
        if let Some(error) = state.closing_error.clone() {
            drop(state);
            return callback(Err(error));
        }
        let request_id = state.next_request_id;
        state.next_request_id += 1;
        state.queued.push_back((request_id, request));
        state.callbacks.insert(request_id, callback);
        (self.wake)();
    }

    fn close(&self, error: Error) {
        let mut state = self.lock_state();
        let error = state.closing_error.get_or_insert(error).clone();
        state.queued.clear();
        let callbacks = std::mem::take(&mut state.callbacks);
        drop(state);
        for callback in callbacks.into_values() {
            callback(Err(error.clone()));
        }
    }
}
