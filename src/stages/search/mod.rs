//! The search: tunes the start program, evolves it, selects the best program on new seeds, and
//! scores that on fresh seeds.

mod config;
mod driver;
mod final_selection;
mod merge;
mod proposals;
mod proposer;
mod result;
mod scoring;
mod start;

pub use config::{Budget, Preset, SearchConfig, StartPrograms, is_standard_suite};
pub use driver::{extend_budget, read_budget, run_search};
pub use merge::{MergedSearch, select_merged_best};
pub use proposer::{BestSource, ProposalOutcome, ProposalRequest, Proposer, ProposerTotals};
pub use result::{FinalScores, FrontierEntry, SearchResult};
pub use start::{select_start_programs, tune_adamw_and_starts};
