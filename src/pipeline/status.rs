//! Which stages a run has finished, and the settings with which it continues.

use super::deadline::read_time_budget;
use super::plan::Plan;
use super::results::RunResults;
use super::run::Run;
use crate::config::PipelineConfig;
use crate::error::Result;
use crate::stages::search::read_budget;

impl Run {
    /// Whether the stored search result is that of the current budget.
    pub fn is_search_finished(&self, results: &RunResults) -> Result<bool> {
        let Some(search) = &results.search else {
            return Ok(false);
        };
        match &self.plan {
            Plan::Search(config) | Plan::Discover(config) => {
                Ok(
                    read_budget(self.get_database(), &config.search)?.program_count
                        == Some(search.program_count),
                )
            }
            Plan::Merge { .. } | Plan::Validate { .. } => Ok(true),
        }
    }

    /// If continuing the search will replace `results`, returns the number of programs that they
    /// are about.
    pub fn find_superseded_program_count(&self, results: &RunResults) -> Result<Option<u64>> {
        if self.is_search_finished(results)? {
            return Ok(None);
        }
        if let Some(search) = &results.search {
            return Ok(Some(search.program_count));
        }
        if results.separate_funnel.is_none() {
            return Ok(None);
        }
        let state = self.get_database().read_checkpoint()?.unwrap_or_default();
        Ok(Some(state.counts.proposal_count))
    }

    /// Whether every stage of the plan has its result.
    pub fn is_finished(&self) -> Result<bool> {
        let results = self.read_results()?;
        Ok(match self.plan {
            Plan::Search(_) | Plan::Merge { .. } => self.is_search_finished(&results)?,
            Plan::Discover(_) => self.is_search_finished(&results)? && results.validation.is_some(),
            Plan::Validate { .. } => results.validation.is_some(),
        })
    }

    /// Returns the run's configuration with its current budget and sizes, if it is a search.
    pub fn read_effective_config(&self) -> Result<Option<PipelineConfig>> {
        let (Plan::Search(config) | Plan::Discover(config)) = &self.plan else {
            return Ok(None);
        };
        let mut config = config.clone();
        if let Some(time_budget) = read_time_budget(self.get_database())? {
            time_budget.apply_to(&mut config);
        }
        config.search.budget = read_budget(self.get_database(), &config.search)?;
        Ok(Some(config))
    }
}
