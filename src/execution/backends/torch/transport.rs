//! The interface between the PyTorch back end and its workers.

use crate::error::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Receives a worker's response, on any thread.
pub type ResponseCallback = Box<dyn FnOnce(Result<String>) + Send>;

/// Carries requests to workers.
pub trait Transport: Send + Sync {
    /// Sends `request` to any worker, and returns without waiting for it.
    fn send_request(&self, request: String, callback: ResponseCallback);

    /// Ends all current and future requests with `error`, unless the transport is already closed.
    fn close(&self, error: Error);
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Response<T> {
    Result(T),
    InvalidInput(String),
    Failure(String),
}

/// Returns the result in a worker's `response`, or the error that it reports.
pub(super) fn decode_response<T: DeserializeOwned>(response: &str) -> Result<T> {
    match serde_json::from_str(response) {
        Ok(Response::Result(result)) => Ok(result),
        Ok(Response::InvalidInput(message)) => Err(Error::invalid_input(message)),
        Ok(Response::Failure(message)) => Err(Error::Failure(message)),
        Err(error) => Err(Error::Failure(format!(
            "cannot decode the response of the Python worker: {error}; install the same version of \
             optforge everywhere"
        ))),
    }
}
