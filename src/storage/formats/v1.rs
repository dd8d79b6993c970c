//! Format 1. Format 2 reuses the layouts of programs and of the search state.

use crate::error::Result;
use crate::storage::errors::create_corruption_error;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The name of the document that holds the checkpoint.
pub const CHECKPOINT_DOCUMENT: &str = "checkpoint";

/// By [`PendingRecord::mutation_index`], the names of the mutations.
pub const MUTATION_NAMES: [&str; 14] = [
    "insert",
    "delete",
    "argument",
    "constant",
    "wrap",
    "bypass",
    "swap",
    "blend",
    "normalise",
    "gate",
    "average",
    "split",
    "random",
    "none",
];

/// The column `jobs.outcomes` is a list of these.
#[derive(Serialize, Deserialize)]
pub struct OutcomeRecord {
    pub loss: Option<f64>,
    pub accuracy: Option<f64>,
    pub step_count: u32,
    pub curve: Option<[f32; 20]>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum ArgumentRecord {
    Variable(u16),
    Number(f32),
}

#[derive(Serialize, Deserialize)]
pub enum ExpressionRecord {
    Copy(ArgumentRecord),
    /// An opcode, and the arguments padded with zeros.
    Call(u8, [ArgumentRecord; 3]),
}

#[derive(Serialize, Deserialize)]
pub struct StatementRecord {
    pub target: u16,
    pub expression: ExpressionRecord,
}

/// A genome. Its source text would lose the numbering of variables, on which mutation depends.
#[derive(Serialize, Deserialize)]
pub struct ProgramRecord {
    pub statements: Vec<StatementRecord>,
    pub results: [u16; 3],
    pub names: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct MemberRecord<Genome> {
    pub genome: Genome,
    pub hash: [u8; 16],
    pub penalized_fitness: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct IslandRecord<Genome> {
    pub members: Vec<MemberRecord<Genome>>,
    pub initial_members: Vec<MemberRecord<Genome>>,
    pub elites: Vec<MemberRecord<Genome>>,
    pub plateau_fitness: f64,
    pub stagnation_count: u64,
}

#[derive(Serialize, Deserialize)]
pub struct ChildRecord<Genome> {
    pub genome: Genome,
    pub island_index: usize,
    pub live_statement_count: usize,
}

#[derive(Serialize, Deserialize)]
pub struct PendingRecord<Genome> {
    pub hash: [u8; 16],
    pub parent: Option<[u8; 16]>,
    pub mutation_index: usize,
    pub proposal_index: u64,
    pub cost: f32,
    pub cutoffs: Vec<f64>,
    pub children: Vec<ChildRecord<Genome>>,
}

#[derive(Serialize, Deserialize)]
pub struct CountsRecord {
    pub proposal_count: u64,
    pub cache_hit_count: u64,
    pub rejected_count: u64,
    pub round_count: u64,
    pub applied_job_count: u64,
    pub statement_count: u64,
    pub live_statement_count: u64,
    pub training_step_count: u64,
    pub flop_count: f64,
    pub best_fitness: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct HistoryRecord {
    pub proposal_count: f64,
    pub cache_hit_rate: f64,
    pub dead_fraction: f64,
}

#[derive(Serialize, Deserialize)]
pub struct StateRecord<Genome> {
    pub islands: Vec<IslandRecord<Genome>>,
    pub pending: Vec<PendingRecord<Genome>>,
    pub counts: CountsRecord,
    pub round_start_job_count: u64,
    pub seed_fitness_offset: f64,
    pub history: Vec<HistoryRecord>,
    pub elapsed_seconds: f64,
}

/// The checkpoint, in which every member has its own copy of its genome.
pub type CheckpointRecord = StateRecord<ProgramRecord>;

/// Returns the body of a checkpoint: a BLAKE3 digest, followed by the Postcard bytes that it covers.
pub fn seal_checkpoint(record: &impl Serialize) -> Vec<u8> {
    let bytes = postcard::to_vec(record).expect("checkpoints serialize");
    [blake3::hash(&bytes).as_bytes(), &bytes[..]].concat()
}

/// The inverse of [`seal_checkpoint`].
pub fn unseal_checkpoint<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    match body.split_first_chunk() {
        Some((digest, bytes)) if blake3::hash(bytes).as_bytes() == digest => {
            postcard::from_bytes(bytes)
                .map_err(|error| create_corruption_error(CHECKPOINT_DOCUMENT, error))
        }
        _ => Err(create_corruption_error(
            CHECKPOINT_DOCUMENT,
            "its digest is wrong",
        )),
    }
}

/// Decodes the column `jobs.outcomes`, whose entries have the layout `T`.
pub fn decode_outcome_records<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>> {
    postcard::from_bytes(bytes).map_err(|error| create_corruption_error("record of a job", error))
}
