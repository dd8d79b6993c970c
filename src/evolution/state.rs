//! The state of an evolution, which a checkpoint holds, and the record of each trained program.

use super::population::Island;
use crate::execution::BackendId;
use dsl::{Mutation, Program, ProgramHash};
use proxy_tasks::training::Task;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::sync::Arc;

/// Totals of an evolution.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct EvolutionCounts {
    /// The children that were proposed.
    #[serde(rename = "programs")]
    pub proposal_count: u64,
    /// The children whose score was already known or pending.
    #[serde(rename = "cache_hits")]
    pub cache_hit_count: u64,
    /// The children that screening rejected.
    #[serde(rename = "screened_out")]
    pub rejected_count: u64,
    /// The rounds that have ended.
    #[serde(rename = "rounds")]
    pub round_count: u64,
    /// The jobs whose results were applied, which is the identifier of the next trained program.
    #[serde(rename = "jobs_applied")]
    pub applied_job_count: u64,
    /// The statements of all children.
    #[serde(rename = "calls")]
    pub statement_count: u64,
    /// The live statements of all children.
    #[serde(rename = "live_calls")]
    pub live_statement_count: u64,
    /// The training steps of all applied jobs.
    #[serde(rename = "training_steps")]
    pub training_step_count: u64,
    /// The estimated operations of all training.
    #[serde(rename = "work")]
    pub flop_count: f64,
    /// The best fitness of the current round. It is only displayed.
    pub best_fitness: Option<f64>,
}

impl std::ops::Add for EvolutionCounts {
    type Output = EvolutionCounts;

    fn add(self, other: EvolutionCounts) -> EvolutionCounts {
        EvolutionCounts {
            proposal_count: self.proposal_count + other.proposal_count,
            cache_hit_count: self.cache_hit_count + other.cache_hit_count,
            rejected_count: self.rejected_count + other.rejected_count,
            round_count: self.round_count + other.round_count,
            applied_job_count: self.applied_job_count + other.applied_job_count,
            statement_count: self.statement_count + other.statement_count,
            live_statement_count: self.live_statement_count + other.live_statement_count,
            training_step_count: self.training_step_count + other.training_step_count,
            flop_count: self.flop_count + other.flop_count,
            best_fitness: None,
        }
    }
}

impl EvolutionCounts {
    /// Returns the fraction of children that were cache hits.
    pub fn compute_cache_hit_rate(&self) -> f64 {
        self.cache_hit_count as f64 / self.proposal_count as f64
    }

    /// Returns the fraction of all children's statements that were dead.
    pub fn compute_dead_fraction(&self) -> f64 {
        1.0 - self.live_statement_count as f64 / self.statement_count.max(1) as f64
    }
}

/// The cumulative rates at one point of an evolution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HistoryPoint {
    /// The children that had been proposed.
    pub proposal_count: u64,
    /// See [`EvolutionCounts::compute_cache_hit_rate`].
    pub cache_hit_rate: f64,
    /// See [`EvolutionCounts::compute_dead_fraction`].
    pub dead_fraction: f64,
}

/// A proposed program that waits for its score.
pub struct Child {
    /// The program, with its dead lines.
    pub genome: Arc<Program>,
    /// The island that it will join.
    pub island_index: usize,
    /// The number of its live statements.
    pub live_statement_count: usize,
}

/// A job whose result has not been applied.
pub struct PendingEvaluation {
    /// The hash of the program.
    pub hash: ProgramHash,
    /// The hash of its parent, if it has one.
    pub parent: Option<ProgramHash>,
    /// What made it from its parent.
    pub mutation: Mutation,
    /// The number of children that had been proposed, including this one.
    pub proposal_index: u64,
    /// The cost of its update, relative to AdamW's.
    pub cost: f32,
    /// The cutoffs of its race.
    pub cutoffs: Vec<f64>,
    /// The child that is trained, then any later children with the same hash.
    pub children: Vec<Child>,
}

/// A digest of the back end and the tasks. Scores are comparable only if this is equal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScoringId(pub [u8; 32]);

impl ScoringId {
    /// Returns the identifier of scores that this process computes on `tasks`.
    pub fn new(tasks: &[Arc<Task>]) -> ScoringId {
        let mut hasher = blake3::Hasher::new();
        for task in tasks {
            let backend_id = BackendId::new(task.spec.get_backend());
            hasher.update(task.get_fingerprint());
            hasher.update(&task.get_loss_floor().to_le_bytes());
            hasher.update(&backend_id.version.to_le_bytes());
            hasher.update(backend_id.name.as_bytes());
        }
        ScoringId(hasher.finalize().into())
    }
}

/// With the trained programs, this determines how an evolution continues.
#[derive(Default)]
pub struct EvolutionState {
    /// Empty until the start program has trained.
    pub islands: Vec<Island>,
    /// Oldest first.
    pub pending: VecDeque<PendingEvaluation>,
    /// The totals so far.
    pub counts: EvolutionCounts,
    /// The number of applied jobs when the current round began.
    pub round_start_job_count: u64,
    /// The first trained program whose losses are comparable with those of new children.
    pub first_comparable_id: u64,
    /// The fitness on the reevaluation's seeds minus that on this round's seed. It is added to
    /// stored fitness, so that different rounds can be compared.
    pub seed_fitness_offset: f64,
    /// What the members were scored with. `None` if the checkpoint does not say.
    pub scoring_id: Option<ScoringId>,
    /// Points at geometrically growing intervals.
    pub history: Vec<HistoryPoint>,
    /// The wall-clock time so far. Only a time budget depends on it.
    pub elapsed_seconds: f64,
}

/// A program that an evolution has trained.
pub struct TrainedProgram {
    /// Its position in the order of training.
    pub id: u64,
    /// Its hash.
    pub hash: ProgramHash,
    /// The hash of its parent, if it has one.
    pub parent: Option<ProgramHash>,
    /// What made it from its parent.
    pub mutation: Mutation,
    /// The island that it was proposed on.
    pub island_index: usize,
    /// The number of children that had been proposed by then.
    pub proposal_index: u64,
    /// The program, without dead lines.
    pub program: Program,
    /// The cost of its update, relative to AdamW's.
    pub cost: f32,
    /// The loss on each task that it trained on, cheapest first. `None` is a divergence.
    pub losses: Vec<Option<f64>>,
    /// Its fitness plus the seed's offset, or `None` if it diverged or was eliminated.
    pub fitness: Option<f64>,
}
