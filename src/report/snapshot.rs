//! Everything that the report of a run shows.

use crate::evolution::HistoryPoint;
use crate::pipeline::{Plan, RunResults, SizedSuite};
use crate::similarity::{Resemblance, ScaleProfile};
use crate::stages::changes::StartDifference;
use crate::storage::{BestFitnessPoint, StoredProgram};
use dsl::Program;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

/// The state of a run at one time.
#[derive(Clone, Debug)]
pub struct RunSnapshot {
    /// The run's directory.
    pub path: PathBuf,
    /// When this was read, if the run was in progress.
    pub running_time: Option<SystemTime>,
    /// What the run was asked to do.
    pub plan: Plan,
    /// The suites of all its stages.
    pub suites: Vec<SizedSuite>,
    /// What its best program was evolved from, if anything.
    pub start_name: Option<String>,
    /// The results so far.
    pub results: RunResults,
    /// `None` until a program has been scored.
    pub best: Option<BestProgram>,
    /// `None` for a run without a search.
    pub search_history: Option<SearchHistory>,
}

/// The best program of a run so far.
#[derive(Clone, Debug)]
pub struct BestProgram {
    /// The program.
    pub program: Program,
    /// Its changes from its start, if it has one.
    pub from_start: Option<StartDifference>,
    /// How it relates to the built-ins.
    pub resemblance: Resemblance,
    /// Its operations and memory on the reference model.
    pub scale: ScaleProfile,
}

/// The data of a search's figures.
#[derive(Clone, Debug)]
pub struct SearchHistory {
    /// By island index, the best fitness so far.
    pub progress_by_island: BTreeMap<u32, Vec<BestFitnessPoint>>,
    /// The Pareto front of fitness and length.
    pub length_front: Vec<StoredProgram>,
    /// The cumulative rates of cache hits and dead statements.
    pub rates: Vec<HistoryPoint>,
}
