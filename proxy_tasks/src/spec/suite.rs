//! Suites: named lists of tasks, written in RON.

use super::model_source::Backend;
use super::task::TaskSpec;
use crate::data::{self, DataSource, Split};
use crate::error::{InputError, format_command};
use crate::{files, require};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::path::Path;

/// What a suite may be used for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Tier {
    /// Drives evolution.
    #[default]
    Proxy,
    /// Selects among the best programs of a search.
    Funnel,
    /// Only reports: nothing is selected on it.
    HeldOut,
}

/// A named list of tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    /// With no `tasks`, the name of a built-in suite.
    #[serde(default)]
    pub name: String,
    /// One line for people to read.
    #[serde(default, rename = "about")]
    pub description: String,
    /// What the suite may be used for.
    #[serde(default)]
    pub tier: Tier,
    /// Whether the tasks are one model at increasing sizes, each of which starts its tuning from
    /// that of the previous one.
    #[serde(default, rename = "ladder", skip_serializing_if = "std::ops::Not::not")]
    pub is_ladder: bool,
    /// The tasks, which all have the same back end.
    #[serde(default)]
    pub tasks: Vec<TaskSpec>,
}

macro_rules! embed_suites {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../suites/", $name, ".ron")))),*]
    };
}

const BUILTIN_SUITES: &[(&str, &str)] = embed_suites! {
    "default" "standard" "broad" "tiny"
    "funnel-10x" "funnel-100x" "funnel-batch" "development" "development-large"
    "quick" "full" "large"
    "gpt-large" "vit"
};
const GPT_LADDER: &str = "gpt-large";
/// The suites that have the first one, two and three rungs of `GPT_LADDER`, with their descriptions.
const PARTIAL_GPT_LADDERS: [(&str, &str); 3] = [
    (
        "gpt-tiny",
        "A GPT with 2M parameters, on your text or tokens",
    ),
    (
        "gpt-small",
        "A scaling ladder of GPTs with 2M and 10M parameters, on your text or tokens",
    ),
    (
        "gpt-medium",
        "A scaling ladder of GPTs with 2M, 10M and 30M parameters, on your text or tokens",
    ),
];

fn list_builtin_names() -> impl Iterator<Item = &'static str> {
    BUILTIN_SUITES.iter().flat_map(|&(name, _)| {
        let partial_ladders = PARTIAL_GPT_LADDERS
            .iter()
            .filter(move |_| name == GPT_LADDER);
        partial_ladders.map(|&(name, _)| name).chain([name])
    })
}

impl Suite {
    /// Returns all built-in suites.
    pub fn list_builtins() -> impl Iterator<Item = Suite> {
        list_builtin_names().map(Suite::get_builtin)
    }

    /// Returns the built-in suite `name`.
    ///
    /// # Panics
    /// If there is none. For a name that a user gave, call [`Suite::load`].
    pub fn get_builtin(name: &str) -> Suite {
        Suite::find_builtin(name).expect("the suite is built in")
    }

    /// Returns the built-in suite `name`, if there is one.
    pub fn find_builtin(name: &str) -> Option<Suite> {
        if let Some(index) = PARTIAL_GPT_LADDERS
            .iter()
            .position(|(known, _)| *known == name)
        {
            let mut suite = Suite::get_builtin(GPT_LADDER);
            suite.name = name.into();
            suite.description = PARTIAL_GPT_LADDERS[index].1.into();
            suite.tasks.truncate(index + 1);
            return Some(suite);
        }
        let (_, text) = BUILTIN_SUITES.iter().find(|(known, _)| *known == name)?;
        let suite = files::parse_ron(text, name).expect("built-in suites are valid");
        Some(Suite {
            name: name.into(),
            ..suite
        })
    }

    /// Returns the built-in suite `name_or_path`, or else reads it as a RON file.
    pub fn load(name_or_path: &str) -> Result<Suite, InputError> {
        if let Some(suite) = Suite::find_builtin(name_or_path) {
            return Ok(suite);
        }
        let path = Path::new(name_or_path);
        let default_hint = format!("{} shows the built-in suites", format_command("list"));
        require!(
            path.exists(),
            "`{name_or_path}` is neither a built-in suite nor a file; {}",
            dsl::format_suggestion(name_or_path, list_builtin_names(), &default_hint)
        );
        let mut suite: Suite = files::read_ron(path)?;
        if suite.name.is_empty() {
            suite.name = name_or_path.into();
        }
        suite.resolve_data_paths(path.parent().unwrap_or(path));
        Ok(suite)
    }

    /// Completes a suite that is embedded in a file in `directory`: a name without tasks becomes
    /// the built-in suite, and data paths become absolute.
    pub fn resolve(&mut self, directory: &Path) {
        if self.tasks.is_empty()
            && let Some(builtin) = Suite::find_builtin(&self.name)
        {
            *self = builtin;
        }
        self.resolve_data_paths(directory);
    }

    fn resolve_data_paths(&mut self, directory: &Path) {
        for task in &mut self.tasks {
            if let Some(mut source) = task.get_data_source() {
                source.resolve_paths(directory);
                task.set_data_source(source);
            }
        }
    }

    /// Returns the back end that trains the tasks.
    pub fn get_backend(&self) -> Backend {
        self.tasks
            .first()
            .map_or(Backend::Native, TaskSpec::get_backend)
    }

    /// Makes `backend` train every task that has a built-in model.
    pub fn set_backend(&mut self, backend: Backend) {
        for task in self
            .tasks
            .iter_mut()
            .filter(|task| task.get_backend() != Backend::Evaluator)
        {
            task.backend = backend;
        }
    }

    /// Whether the tasks have built-in models and leave the data to the user.
    pub fn needs_data(&self) -> bool {
        self.get_backend() != Backend::Evaluator
            && !self.tasks.is_empty()
            && self.tasks.iter().all(|task| task.data.is_empty())
    }

    /// Whether any task trains on a user's file.
    pub fn has_user_data(&self) -> bool {
        self.tasks
            .iter()
            .any(|task| task.get_file_source().is_some())
    }

    /// Whether both suites have the same tasks, if their data sources are disregarded.
    pub fn has_same_tasks(&self, other: &Suite) -> bool {
        let clear_source = |task: &TaskSpec| {
            let mut task = task.clone();
            task.set_data_source(DataSource::default());
            task
        };
        let other_tasks = other.tasks.iter().map(clear_source);
        self.tasks.iter().map(clear_source).eq(other_tasks)
    }

    /// Checks that there are tasks, with distinct names and one back end.
    pub fn check(&self) -> Result<(), InputError> {
        let name = &self.name;
        require!(
            !self.tasks.is_empty(),
            "the suite {name} has no tasks; {}",
            dsl::format_suggestion(name, list_builtin_names(), "add at least one")
        );
        let mut task_names = HashSet::new();
        for task in &self.tasks {
            require!(
                task.get_backend() == self.get_backend(),
                "the suite {name} mixes back ends, or External models with others; split it into two suites"
            );
            require!(
                task_names.insert(&task.name),
                "suite {name}, task `{}`: two tasks have this name; rename one",
                task.name
            );
        }
        Ok(())
    }

    /// Refuses a suite that is held out, or that uses held-out examples.
    pub fn check_selectable(&self) -> Result<(), InputError> {
        let name = &self.name;
        require!(
            self.tier != Tier::HeldOut,
            "the suite {name} is held out, so nothing may be selected on it; use another, or {}",
            format_command("validate")
        );
        for task in &self.tasks {
            require!(
                !data::HELD_OUT_NAMES.contains(&task.data.as_str()),
                "the data set {} is held out, so nothing may be selected on it; use another",
                task.data
            );
            require!(
                task.scored_split != Split::Test,
                "the suite {name} is scored on the test split, which is held out; omit `scored_on`"
            );
        }
        Ok(())
    }
}
