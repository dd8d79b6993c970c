//! The options that select a command's tasks.

use crate::error::Result;
use proxy_tasks::data::{DataSource, TRAINED_TOKENIZER, TargetKind};
use proxy_tasks::error::{format_option, format_option_value};
use proxy_tasks::require;
use proxy_tasks::spec::{Backend, Suite, TaskSpec};
use serde::Deserialize;
use std::path::Path;

/// In a shortened task, scoring must not take longer than training.
const TRAINED_PER_SCORED_EXAMPLE: usize = 8;
const MIN_SCORED_EXAMPLE_COUNT: usize = 16;

/// A user's evaluator, as far as the library needs to know it.
#[derive(Clone, Debug, Deserialize)]
pub struct EvaluatorSpec {
    /// Its name, by which a run recognizes it.
    pub name: String,
    /// Its horizon, if it follows the schedule that it is given.
    #[serde(rename = "steps")]
    pub step_count: Option<u32>,
}

impl EvaluatorSpec {
    /// Returns the task that this evaluator scores.
    pub fn to_task(&self) -> TaskSpec {
        TaskSpec::for_evaluator(&self.name, self.step_count)
    }
}

/// A suite that a command takes as an argument.
#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    expecting = "expected the name or path of a suite, or evaluators"
)]
pub enum SuiteInput {
    /// A built-in suite's name, or the path of a RON file.
    Name(String),
    /// One task for each evaluator, cheapest first.
    Evaluators(Vec<EvaluatorSpec>),
    /// A suite that the caller has built.
    #[serde(skip)]
    Inline(Suite),
}

impl SuiteInput {
    pub(super) fn load(&self) -> Result<Suite> {
        Ok(match self {
            SuiteInput::Name(name) => Suite::load(name)?,
            SuiteInput::Evaluators(evaluators) => {
                let names: Vec<&str> = evaluators
                    .iter()
                    .map(|evaluator| evaluator.name.as_str())
                    .collect();
                Suite {
                    name: names.join(", "),
                    tasks: evaluators.iter().map(EvaluatorSpec::to_task).collect(),
                    ..Suite::default()
                }
            }
            SuiteInput::Inline(suite) => {
                let mut suite = suite.clone();
                suite.resolve(Path::new("."));
                suite
            }
        })
    }
}

/// Selects tasks: either a `suite`, or `data` with the options after it, or both if the suite has no
/// data of its own. With neither, a command uses its default tasks.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TaskOptions {
    /// A suite, or the user's evaluators.
    pub suite: Option<SuiteInput>,
    /// A data file or the name of a built-in data set, from which tasks are derived.
    pub data: Option<String>,
    /// Whether `data` is a file that will be deleted, so that a run must keep a copy.
    #[serde(rename = "temporary_data")]
    pub is_data_temporary: bool,
    /// The column, array or file that holds the targets.
    pub target: Option<String>,
    /// Whether the targets are classes or numbers.
    #[serde(rename = "task", deserialize_with = "deserialize_kind")]
    pub kind: Option<TargetKind>,
    /// The columns that are not features.
    #[serde(rename = "drop")]
    pub dropped_columns: Vec<String>,
    /// The column whose equal values mark rows that must stay in one split.
    #[serde(rename = "group")]
    pub group_column: Option<String>,
    /// Trains one ReLU MLP with these hidden widths, instead of derived tasks.
    #[serde(rename = "hidden")]
    pub hidden_widths: Option<Vec<usize>>,
    /// The batch size of one ReLU MLP, or of each task of a suite without data.
    #[serde(rename = "batch")]
    pub batch_size: Option<usize>,
    /// The horizon of one ReLU MLP, or of each task of a suite without data.
    #[serde(rename = "steps")]
    pub step_count: Option<u32>,
    /// For a suite of GPTs: a model's name, or a directory or file that holds a tokenizer.
    pub tokenizer: Option<String>,
    /// What trains built-in models. By default, what their suite says.
    pub backend: Option<BackendChoice>,
}

/// A back end for built-in models.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BackendChoice {
    /// The training loop of this library.
    Native,
    /// PyTorch, with the exported optimizer.
    Torch,
}

impl From<BackendChoice> for Backend {
    fn from(choice: BackendChoice) -> Backend {
        match choice {
            BackendChoice::Native => Backend::Native,
            BackendChoice::Torch => Backend::Torch,
        }
    }
}

/// The option is in lower case, unlike the key of a suite file.
fn deserialize_kind<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<Option<TargetKind>, D::Error> {
    #[derive(Deserialize)]
    #[serde(remote = "TargetKind", rename_all = "snake_case")]
    enum LowerCaseKind {
        Classification,
        Regression,
    }
    LowerCaseKind::deserialize(deserializer).map(Some)
}

impl TaskOptions {
    /// Selects a built-in suite, or a suite file.
    pub fn from_suite_name(name_or_path: &str) -> TaskOptions {
        TaskOptions {
            suite: Some(SuiteInput::Name(name_or_path.into())),
            ..TaskOptions::default()
        }
    }

    /// Whether the tasks are derived from `data`, and not one MLP.
    pub(super) fn derives_tasks(&self) -> bool {
        self.data.is_some()
            && self.suite.is_none()
            && self.hidden_widths.is_none()
            && self.batch_size.is_none()
            && self.step_count.is_none()
    }

    /// Gives `source`, the tokenizer and the sizes to each task of a suite that has no data.
    pub(super) fn complete_suite(&self, suite: &mut Suite, source: &DataSource) -> Result<()> {
        require!(
            self.hidden_widths.is_none(),
            "the suite {} has its own models; omit {}",
            suite.name,
            format_option("hidden")
        );
        for task in &mut suite.tasks {
            let mut source = DataSource {
                vocabulary_size: task.vocabulary_size,
                tokenizer: task.tokenizer.clone(),
                ..source.clone()
            };
            if let Some(name) = &self.tokenizer {
                if name != TRAINED_TOKENIZER {
                    source.vocabulary_size = None;
                }
                source.tokenizer = Some(name.clone());
                source.resolve_paths(Path::new("."));
            }
            task.set_data_source(source);
            if self.batch_size.is_some() || self.step_count.is_some() {
                task.batch_size = self.batch_size.unwrap_or(task.batch_size);
                task.step_count = self.step_count.unwrap_or(task.step_count);
                let example_count = task.batch_size.saturating_mul(task.step_count as usize);
                let max_scored_count =
                    (example_count / TRAINED_PER_SCORED_EXAMPLE).max(MIN_SCORED_EXAMPLE_COUNT);
                task.max_scored_example_count = task.max_scored_example_count.min(max_scored_count);
            }
        }
        Ok(())
    }

    /// Checks the options for a suite that has its own data, or for no suite.
    pub(super) fn check(&self) -> Result<()> {
        require!(
            self.tokenizer.is_none(),
            "{} applies to a suite of GPTs; also give {}",
            format_option("tokenizer"),
            format_option_value("suite", "gpt-small")
        );
        let data_options = [
            ("data", self.data.is_some()),
            ("target", self.target.is_some()),
            ("task", self.kind.is_some()),
            ("drop", !self.dropped_columns.is_empty()),
            ("group", self.group_column.is_some()),
            ("hidden", self.hidden_widths.is_some()),
            ("batch", self.batch_size.is_some()),
            ("steps", self.step_count.is_some()),
        ];
        let Some((name, _)) = data_options.into_iter().find(|(_, is_given)| *is_given) else {
            return Ok(());
        };
        let option = format_option(name);
        require!(
            !matches!(self.suite, Some(SuiteInput::Evaluators(_))),
            "{} cannot be used with {option}, because the evaluator is the task; give its horizon as \
             Evaluator(function, steps=...)",
            format_option("evaluator")
        );
        require!(
            self.suite.is_none(),
            "{} cannot be used with {option}, because a suite has its own data and models; omit one",
            format_option("suite")
        );
        require!(
            self.data.is_some(),
            "{option} applies to your own data; also give {}",
            format_option("data")
        );
        Ok(())
    }
}
