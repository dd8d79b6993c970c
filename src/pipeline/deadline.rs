//! Tracks the remaining time of a `discover` with a time budget, and stores the fitted sizes.

use super::results::RunResults;
use super::run::Run;
use crate::config::{LaterStage, PipelineConfig, StageWorkload, TimeBudget};
use crate::error::Result;
use crate::storage::Database;
use dsl::Program;
use proxy_tasks::data::DatasetCache;
use std::time::Instant;

const TIME_BUDGET_DOCUMENT: &str = "time budget";

/// Stores the time budget of a run. With `None`, its later stages have the sizes of its plan.
pub fn save_time_budget(database: &Database, budget: Option<&TimeBudget>) -> Result<()> {
    match budget {
        Some(budget) => database.write_document(TIME_BUDGET_DOCUMENT, budget),
        None => database.delete_document(TIME_BUDGET_DOCUMENT),
    }
}

pub(super) fn read_time_budget(database: &Database) -> Result<Option<TimeBudget>> {
    database.read_document(TIME_BUDGET_DOCUMENT)
}

pub(super) struct Deadline {
    core_count: usize,
    budget: TimeBudget,
    start_time: Instant,
    /// The time that was left at `start_time`.
    seconds: f64,
}

impl Deadline {
    /// Starts the clock, if `run` has a time budget. A resumed run gets the planned time of the
    /// stages that it has not finished.
    pub fn start(run: &Run, results: &RunResults, core_count: usize) -> Result<Option<Deadline>> {
        let database = run.get_database();
        let Some(budget) = read_time_budget(database)? else {
            return Ok(None);
        };
        let stage = match results {
            RunResults { search: None, .. } => None,
            RunResults { funnel: None, .. } => Some(LaterStage::Funnel),
            RunResults { best: None, .. } => Some(LaterStage::Simplification),
            _ => Some(LaterStage::Validation),
        };
        let search_seconds = database
            .read_checkpoint()?
            .unwrap_or_default()
            .elapsed_seconds;
        Ok(Some(Deadline {
            seconds: budget.compute_remaining_seconds(stage, search_seconds),
            start_time: Instant::now(),
            budget,
            core_count,
        }))
    }

    /// Fits `stage` to the time that is left, once, so that a resumed stage has the same sizes.
    /// `program` is what the stage starts from.
    pub fn fit_stage(
        &mut self,
        stage: LaterStage,
        config: &mut PipelineConfig,
        program: &Program,
        run: &Run,
        datasets: &DatasetCache,
    ) -> Result<()> {
        self.budget.apply_to(config);
        if !self.budget.unfitted_stages.contains(&stage) {
            return Ok(());
        }
        let start = run.plan.find_start_program(&run.read_results()?);
        let remaining_seconds = self.seconds - self.start_time.elapsed().as_secs_f64();
        let workload = StageWorkload {
            stage,
            program,
            start: start.as_ref().unwrap_or(program),
            remaining_core_seconds: remaining_seconds * self.core_count as f64,
        };
        workload.fit_config(config, datasets)?;
        self.budget.unfitted_stages.retain(|&other| other != stage);
        self.budget.fitted_config = Some(config.clone());
        save_time_budget(run.get_database(), Some(&self.budget))
    }
}
