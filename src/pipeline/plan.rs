//! What a run was asked to do.

use super::results::RunResults;
use crate::config::PipelineConfig;
use crate::error::Result;
use crate::stages::search::{MergedSearch, select_start_programs};
use crate::stages::validate::{ValidationConfig, ValidationProgram};
use dsl::Program;
use proxy_tasks::spec::Suite;
use serde::{Deserialize, Serialize};

/// The command that created a run, with its whole configuration.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Plan {
    /// Only the search.
    Search(PipelineConfig),
    /// All stages, each of which has a configuration.
    Discover(PipelineConfig),
    /// A selection among the programs of several searches.
    Merge {
        /// The first search's configuration, with the seed of the selection.
        #[serde(rename = "settings")]
        config: PipelineConfig,
        /// The searches, in the order of their islands.
        #[serde(rename = "parts")]
        searches: Vec<MergedSearch>,
    },
    /// Only a validation.
    Validate {
        /// The programs to validate.
        #[serde(rename = "programs")]
        candidates: Vec<ValidationProgram>,
        /// The tasks, baselines and sizes.
        #[serde(rename = "settings")]
        config: ValidationConfig,
        /// Determines the seeds of tuning and of reporting.
        seed: u64,
    },
}

impl Plan {
    /// Returns the name of the command.
    pub fn get_command_name(&self) -> &'static str {
        match self {
            Plan::Search(_) => "search",
            Plan::Discover(_) => "discover",
            Plan::Merge { .. } => "merge",
            Plan::Validate { .. } => "validate",
        }
    }

    /// Returns the configuration of a run that has a search.
    pub fn get_pipeline_config(&self) -> Option<&PipelineConfig> {
        match self {
            Plan::Search(config) | Plan::Discover(config) | Plan::Merge { config, .. } => {
                Some(config)
            }
            Plan::Validate { .. } => None,
        }
    }

    /// Returns the suite of a search on built-in models.
    pub fn get_native_search_suite(&self) -> Option<&Suite> {
        self.get_pipeline_config()?.search.get_native_suite()
    }

    /// Returns the tasks of the first stage.
    pub fn get_first_suite(&self) -> &Suite {
        match self {
            Plan::Search(config) | Plan::Discover(config) | Plan::Merge { config, .. } => {
                &config.search.suite
            }
            Plan::Validate { config, .. } => &config.suite,
        }
    }

    /// Returns the strongest start of the search that found the run's best program. Before the
    /// search has ended, it is the first start.
    pub fn find_start_program(&self, results: &RunResults) -> Option<Program> {
        match self {
            Plan::Search(config) | Plan::Discover(config) => {
                let start_index = results
                    .search
                    .as_ref()
                    .map_or(0, |search| search.scores.start_index);
                select_start_programs(&config.search)
                    .ok()?
                    .into_iter()
                    .nth(start_index)
            }
            // The merged searches may have had different starts.
            Plan::Merge { .. } => dsl::parse(&results.search.as_ref()?.scores.start.source).ok(),
            Plan::Validate { candidates, .. } => {
                dsl::parse(candidates[0].start_source.as_ref()?).ok()
            }
        }
    }

    /// Returns the run's seed.
    pub fn get_seed(&self) -> u64 {
        match self {
            Plan::Search(config) | Plan::Discover(config) | Plan::Merge { config, .. } => {
                config.search.evolution.seed
            }
            Plan::Validate { seed, .. } => *seed,
        }
    }

    /// Returns the suites of all stages.
    pub fn list_suites(&self) -> Vec<Suite> {
        self.clone()
            .list_suites_mut()
            .into_iter()
            .map(|suite| suite.clone())
            .collect()
    }

    pub(super) fn list_suites_mut(&mut self) -> Vec<&mut Suite> {
        match self {
            Plan::Search(config) | Plan::Discover(config) | Plan::Merge { config, .. } => {
                config.list_suites_mut()
            }
            Plan::Validate { config, .. } => config.list_suites_mut().collect(),
        }
    }

    /// Checks the configuration, without loading data.
    pub fn check(&self) -> Result<()> {
        match self {
            Plan::Search(config) | Plan::Discover(config) | Plan::Merge { config, .. } => {
                config.check()
            }
            Plan::Validate { config, .. } => config.check(),
        }
    }
}
