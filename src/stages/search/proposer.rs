//! The interface of a user's source of programs, such as a language model.

use crate::error::Result;
use serde::{Deserialize, Serialize};

/// Proposes programs during a search.
pub trait Proposer: Send + Sync {
    /// Returns the source of any number of programs, or the message of the proposer's own failure.
    /// The outer error ends the search.
    fn propose(
        &self,
        request: &ProposalRequest,
    ) -> Result<std::result::Result<Vec<String>, String>>;

    /// Makes a current or later call of [`Proposer::propose`] return soon.
    fn cancel(&self) {}
}

/// What a proposer sees.
#[derive(Clone, Debug, Serialize)]
pub struct ProposalRequest {
    /// The number of earlier requests of this run.
    pub index: u64,
    /// The best programs of the current round, the best first.
    pub best: Vec<BestSource>,
    /// What became of the reply to the previous request.
    pub feedback: Vec<ProposalOutcome>,
    /// The functions that a proposal may call, beside those of the best programs.
    pub functions: Vec<&'static str>,
}

/// A program that the search has scored.
#[derive(Clone, Debug, Serialize)]
pub struct BestSource {
    /// Its source.
    pub source: String,
    /// Its fitness on the round's seed, or `None` if it diverged.
    pub fitness: Option<f64>,
}

/// One proposed text, and what became of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProposalOutcome {
    /// The text. It is empty if the proposer itself failed.
    pub source: String,
    /// Why it was rejected, if it was.
    pub error: Option<String>,
    /// Whether a program with its hash already had a score in that round.
    #[serde(rename = "duplicate")]
    pub is_duplicate: bool,
    /// Its fitness, unless it was rejected, diverged or lost its race.
    pub fitness: Option<f64>,
}

/// What the proposer of a search has contributed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProposerTotals {
    /// The requests that it has answered.
    #[serde(rename = "requests")]
    pub request_count: u64,
    /// Its texts, and its own failures.
    #[serde(rename = "proposals")]
    pub proposal_count: u64,
    /// Those of them that were rejected.
    #[serde(rename = "invalid")]
    pub invalid_count: u64,
    /// Those that already had a score.
    #[serde(rename = "duplicates")]
    pub duplicate_count: u64,
    /// The reason of the last rejection.
    pub last_error: Option<String>,
}
