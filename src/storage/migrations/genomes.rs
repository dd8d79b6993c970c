//! Upgrades formats 2 and 3, which differ from the next only in the layout of a genome.

use crate::error::Result;
use crate::storage::formats::{v1, v2, v3, v4};
use serde::Serialize;
use serde::de::DeserializeOwned;

fn upgrade_genomes<Old: DeserializeOwned, New: Serialize>(
    name: &str,
    body: Vec<u8>,
    upgrade_genome: fn(Old) -> New,
) -> Result<Vec<u8>> {
    if name != v1::CHECKPOINT_DOCUMENT {
        return Ok(body);
    }
    let record: v2::CheckpointRecord<Old> = v1::unseal_checkpoint(&body)?;
    Ok(v1::seal_checkpoint(&v2::CheckpointRecord {
        genomes: record.genomes.into_iter().map(upgrade_genome).collect(),
        state: record.state,
        first_comparable_id: record.first_comparable_id,
        scoring_id: record.scoring_id,
    }))
}

pub fn upgrade_from_v2(name: &str, body: Vec<u8>) -> Result<Vec<u8>> {
    upgrade_genomes(name, body, |genome: v1::ProgramRecord| v3::ProgramRecord {
        statements: genome.statements,
        results: genome.results.into(),
        state_count: 2,
        names: genome.names,
    })
}

pub fn upgrade_from_v3(name: &str, body: Vec<u8>) -> Result<Vec<u8>> {
    upgrade_genomes(name, body, |base| v4::ProgramRecord {
        base,
        frozen_indices: Vec::new(),
    })
}
