//! Passes a search's requests for proposals to the Python thread.

use optforge::execution::backends::torch::{RequestQueue, Transport};
use optforge::stages::search::{ProposalRequest, Proposer};
use optforge::{Error, Result};
use std::sync::mpsc;

/// A reply is the JSON form of a `Result`: `{"Ok": [source]}` or `{"Err": traceback}`.
pub struct QueuedProposer(pub RequestQueue);

impl Proposer for QueuedProposer {
    fn propose(
        &self,
        request: &ProposalRequest,
    ) -> Result<std::result::Result<Vec<String>, String>> {
        let (sender, receiver) = mpsc::channel();
        let request = serde_json::json!(request).to_string();
        self.0
            .send_request(request, Box::new(move |reply| _ = sender.send(reply)));
        let reply = receiver.recv().map_err(|_| Error::Interrupted)??;
        Ok(serde_json::from_str(&reply)
            .unwrap_or_else(|error| Err(format!("the reply is not valid text: {error}"))))
    }

    fn cancel(&self) {
        self.0.close(Error::Interrupted);
    }
}
