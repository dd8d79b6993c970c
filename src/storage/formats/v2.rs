//! Format 2.

use super::v1;
use crate::error::Result;
use proxy_tasks::training::Outcome;
use serde::{Deserialize, Serialize};

/// The column `jobs.outcomes` is a list of these.
#[derive(Serialize, Deserialize)]
pub struct OutcomeRecord {
    pub base: v1::OutcomeRecord,
    pub shard_losses: Option<[f32; 8]>,
}

/// The checkpoint. Members refer to `genomes` by index, so copies of a genome take no space.
#[derive(Serialize, Deserialize)]
pub struct CheckpointRecord<Genome = v1::ProgramRecord> {
    pub genomes: Vec<Genome>,
    pub state: v1::StateRecord<usize>,
    pub first_comparable_id: u64,
    pub scoring_id: Option<[u8; 32]>,
}

pub fn encode_outcomes(outcomes: &[Outcome]) -> Vec<u8> {
    let encode_outcome = |outcome: &Outcome| OutcomeRecord {
        base: v1::OutcomeRecord {
            loss: outcome.loss,
            accuracy: outcome.accuracy,
            step_count: outcome.step_count,
            curve: outcome.curve,
        },
        shard_losses: outcome.shard_losses,
    };
    let records: Vec<OutcomeRecord> = outcomes.iter().map(encode_outcome).collect();
    postcard::to_vec(&records).expect("outcomes serialize")
}

pub fn decode_outcomes(bytes: &[u8]) -> Result<Vec<Outcome>> {
    let decode_outcome = |OutcomeRecord { base, shard_losses }| Outcome {
        loss: base.loss,
        accuracy: base.accuracy,
        step_count: base.step_count,
        curve: base.curve,
        shard_losses,
    };
    Ok(v1::decode_outcome_records(bytes)?
        .into_iter()
        .map(decode_outcome)
        .collect())
}
