//! Regularized evolution of programs, with racing and screening. The search and the simplifier
//! both use it.
//!
//! It is deterministic, and knows nothing about storage, budgets or clocks.

mod candidate;
mod config;
mod engine;
mod larger_tasks;
mod population;
mod pruning;
mod racing;
mod reevaluation;
mod rounds;
mod screening;
mod state;
mod variation;

pub use config::{EvolutionConfig, Method};
pub use engine::Evolution;
pub use population::{Island, Member};
pub use reevaluation::SCREENING_SEED_COUNT;
pub use rounds::{RoundSize, compute_max_pending_job_count, compute_round_size};
pub use state::{
    Child, EvolutionCounts, EvolutionState, HistoryPoint, PendingEvaluation, ScoringId,
    TrainedProgram,
};
