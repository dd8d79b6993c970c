//! Asks a proposer at fixed intervals, and stores its replies.
//!
//! The reply to request `n` takes the place of the mutants from child `n * interval` on. So a search
//! that resumes finds each reply by its count of children, and does not ask again.

use super::proposer::{BestSource, ProposalOutcome, ProposalRequest, Proposer, ProposerTotals};
use crate::error::{Error, Result};
use crate::evolution::Evolution;
use crate::storage::Database;
use dsl::transform::inherit_annotations;
use dsl::{Graph, Program};

const SHOWN_PROGRAM_COUNT: usize = 8;
/// The search stops at this many failures of the proposer in a row, or if its first call fails.
const MAX_CONSECUTIVE_FAILURE_COUNT: u64 = 5;
const EMPTY_TEXT_ERROR: &str = "the text is empty; return a whole `def train`, or None";

fn format_document_name(request_index: u64) -> String {
    format!("proposals {request_index}")
}

fn read_reply(database: &Database, request_index: u64) -> Result<Option<Vec<ProposalOutcome>>> {
    database.read_document(&format_document_name(request_index))
}

pub(super) struct ProposalSchedule<'a> {
    pub proposer: &'a dyn Proposer,
    /// The number of children between two requests.
    pub interval: u64,
    pub starts: &'a [Program],
    pub functions: Vec<&'static str>,
    pub database: &'a Database,
}

impl ProposalSchedule<'_> {
    /// Adds one child to `evolution`: a valid proposal if one is due, and otherwise a mutant.
    pub fn run_step(&self, evolution: &mut Evolution) -> Result<()> {
        let child_count = evolution.state.counts.proposal_count;
        let request_index = child_count / self.interval;
        let slot_index = (child_count % self.interval) as usize;
        if slot_index == 0 {
            // The proposer sees the scores of its last reply. A replay must wait for them too.
            evolution.apply_all_results()?;
        }
        let mut reply = match read_reply(self.database, request_index)? {
            Some(reply) => reply,
            None => self.request_reply(evolution, request_index)?,
        };
        let Some(outcome) = reply
            .get_mut(slot_index)
            .filter(|outcome| outcome.error.is_none())
        else {
            return evolution.run_step();
        };
        let parsed =
            dsl::parse(&outcome.source).map_err(|error| error.render("proposal", &outcome.source));
        match parsed.and_then(|program| evolution.admit_proposal(&program)) {
            Ok(proposal) => outcome.is_duplicate = !evolution.run_proposal_step(proposal)?,
            Err(message) => {
                outcome.error = Some(message);
                evolution.run_step()?;
            }
        }
        self.database
            .write_document(&format_document_name(request_index), &reply)
    }

    fn request_reply(
        &self,
        evolution: &mut Evolution,
        request_index: u64,
    ) -> Result<Vec<ProposalOutcome>> {
        self.database
            .save_programs(&std::mem::take(&mut evolution.trained_programs))?;
        let create_best = |(program, fitness)| BestSource {
            source: inherit_annotations(program, self.starts).to_string(),
            fitness,
        };
        let request = ProposalRequest {
            index: request_index,
            best: evolution
                .list_scored_programs(SHOWN_PROGRAM_COUNT)
                .into_iter()
                .map(create_best)
                .collect(),
            feedback: self.collect_feedback(request_index)?,
            functions: self.functions.clone(),
        };
        let reply = match self.proposer.propose(&request)? {
            Ok(sources) => (0..)
                .zip(sources)
                .map(|(index, source)| self.create_outcome(index, source))
                .collect(),
            Err(message) => vec![self.record_failure(request_index, message)?],
        };
        self.database
            .write_document(&format_document_name(request_index), &reply)?;
        Ok(reply)
    }

    fn create_outcome(&self, slot_index: u64, source: String) -> ProposalOutcome {
        let error = match source.trim() {
            "" => Some(EMPTY_TEXT_ERROR.into()),
            _ => (slot_index >= self.interval).then(|| {
                format!(
                    "a reply has at most {} programs; return fewer",
                    self.interval
                )
            }),
        };
        ProposalOutcome {
            source,
            error,
            ..ProposalOutcome::default()
        }
    }

    /// A failure that ends the search is not stored, so that a resumed search asks again.
    fn record_failure(&self, request_index: u64, message: String) -> Result<ProposalOutcome> {
        for index in request_index.saturating_sub(MAX_CONSECUTIVE_FAILURE_COUNT - 1)..request_index
        {
            let reply = read_reply(self.database, index)?.unwrap_or_default();
            let is_failure = matches!(&reply[..], [outcome]
                if outcome.source.is_empty() && outcome.error.as_deref() != Some(EMPTY_TEXT_ERROR));
            if !is_failure {
                return Ok(ProposalOutcome {
                    error: Some(message),
                    ..ProposalOutcome::default()
                });
            }
        }
        Err(Error::Failure(format!(
            "the proposer failed in its first call, or in {MAX_CONSECUTIVE_FAILURE_COUNT} in a row; fix it, and \
             resume the run. The last error was:\n{message}"
        )))
    }

    fn collect_feedback(&self, request_index: u64) -> Result<Vec<ProposalOutcome>> {
        let Some(previous_index) = request_index.checked_sub(1) else {
            return Ok(Vec::new());
        };
        let mut outcomes = read_reply(self.database, previous_index)?.unwrap_or_default();
        for outcome in outcomes
            .iter_mut()
            .filter(|outcome| outcome.error.is_none())
        {
            if let Ok(program) = dsl::parse(&outcome.source) {
                let mut rows = self
                    .database
                    .find_by_hash_prefix(&Graph::new(&program).hash().to_string())?;
                outcome.fitness = rows.pop().and_then(|row| row.fitness);
            }
        }
        Ok(outcomes)
    }
}

/// Counts the stored replies. Returns `None` if there are none.
pub(super) fn count_proposals(database: &Database) -> Result<Option<ProposerTotals>> {
    let mut totals = ProposerTotals::default();
    while let Some(reply) = read_reply(database, totals.request_count)? {
        totals.request_count += 1;
        for outcome in reply {
            totals.proposal_count += 1;
            totals.invalid_count += u64::from(outcome.error.is_some());
            totals.duplicate_count += u64::from(outcome.is_duplicate);
            totals.last_error = outcome.error.or(totals.last_error);
        }
    }
    Ok((totals.request_count > 0).then_some(totals))
}
