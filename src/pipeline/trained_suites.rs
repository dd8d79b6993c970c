//! The suites that a run has trained on, with the sizes of their models. The report needs those
//! without loading any data.

use super::run::Run;
use crate::error::Result;
use proxy_tasks::spec::Suite;
use proxy_tasks::training::Task;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const DOCUMENT: &str = "trained suites";

/// A suite of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SizedSuite {
    /// The tasks.
    pub suite: Suite,
    /// For each task, the number of its model's parameters. It is empty if they are unknown.
    pub parameter_counts: Vec<usize>,
}

impl Run {
    pub(super) fn record_suite(&self, suite: &Suite, tasks: &[Arc<Task>]) -> Result<()> {
        let database = self.get_database();
        let mut suites: Vec<SizedSuite> = database.read_document(DOCUMENT)?.unwrap_or_default();
        let layouts = tasks.iter().filter_map(|task| task.get_layout());
        let sized = SizedSuite {
            suite: suite.clone(),
            parameter_counts: layouts.map(dsl::Layout::parameter_count).collect(),
        };
        match suites
            .iter_mut()
            .find(|known| known.suite.name == suite.name)
        {
            Some(known) => *known = sized,
            None => suites.push(sized),
        }
        database.write_document(DOCUMENT, &suites)
    }

    /// Returns the suites that the run has trained on, then the other suites of its plan.
    pub fn list_sized_suites(&self) -> Result<Vec<SizedSuite>> {
        let mut suites: Vec<SizedSuite> = self
            .get_database()
            .read_document(DOCUMENT)?
            .unwrap_or_default();
        for suite in self.plan.list_suites() {
            if suites.iter().all(|known| known.suite.name != suite.name) {
                suites.push(SizedSuite {
                    suite,
                    parameter_counts: Vec::new(),
                });
            }
        }
        Ok(suites)
    }
}
