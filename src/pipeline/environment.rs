//! The engine versions and instruction sets that a run has trained with.

use crate::error::Result;
use crate::storage::Database;
use proxy_tasks::training::ENGINE_VERSION;
use serde::{Deserialize, Serialize};

const DOCUMENT: &str = "environments";

/// What the results of native training depend on, apart from the job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Environment {
    engine_version: u32,
    instruction_set: String,
}

impl Environment {
    pub fn get_current() -> Environment {
        Environment {
            engine_version: ENGINE_VERSION,
            instruction_set: kernels::instruction_set().into(),
        }
    }
}

impl std::fmt::Display for Environment {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            formatter,
            "engine {} on {}",
            self.engine_version, self.instruction_set
        )
    }
}

/// Returns the environments in order of use. Format 1 did not record them.
pub(super) fn read_environments(database: &Database) -> Result<Vec<Environment>> {
    Ok(database.read_document(DOCUMENT)?.unwrap_or_default())
}

/// Appends `environment`, and returns the previous one if that differs.
pub(super) fn record_environment(
    database: &Database,
    environment: Environment,
) -> Result<Option<Environment>> {
    let mut environments = read_environments(database)?;
    let previous = environments.last().cloned();
    if previous.as_ref() == Some(&environment) {
        return Ok(None);
    }
    environments.push(environment);
    database.write_document(DOCUMENT, &environments)?;
    Ok(previous)
}
