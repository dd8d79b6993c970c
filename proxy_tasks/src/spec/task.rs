//! The description of one task: a model, its data and its horizon.

use super::model_source::{Backend, ModelSource};
use super::schedule::Schedule;
use crate::data::{DataSource, Split, TRAINED_TOKENIZER, TargetKind, is_token_file};
use crate::error::InputError;
use crate::model::{Loss, Model};
use crate::require;
use serde::{Deserialize, Serialize};

const MAX_BATCH_SIZE: usize = 1 << 16;
const MAX_STEP_COUNT: u32 = 100_000_000;

/// A task as it is written in a suite file.
///
/// Its RON text is hashed into the key of every stored job. A new field must therefore come with
/// `skip_serializing_if` for its default, and existing fields keep their serialized names and
/// order. A golden test of fingerprints checks both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename = "Task")]
pub struct TaskSpec {
    /// Unique in its suite. With the seed, it determines the initial weights and the batches.
    pub name: String,
    /// A built-in data set, or a file.
    pub data: String,
    /// The column, array or file that holds the targets. By default it is inferred.
    #[serde(default)]
    pub target: Option<String>,
    /// Whether the targets are classes or numbers. By default it is inferred.
    #[serde(default)]
    pub kind: Option<TargetKind>,
    /// The columns of a table that are not features.
    #[serde(default, rename = "drop", skip_serializing_if = "Vec::is_empty")]
    pub dropped_columns: Vec<String>,
    /// The column of a table whose equal values mark rows that must stay in one split.
    #[serde(default, rename = "group", skip_serializing_if = "Option::is_none")]
    pub group_column: Option<String>,
    /// For text, the maximum number of different tokens. By default each byte is a token.
    #[serde(
        default,
        rename = "vocabulary",
        skip_serializing_if = "Option::is_none"
    )]
    pub vocabulary_size: Option<usize>,
    /// The model to train.
    pub model: ModelSource,
    /// By default cross-entropy for classes, and squared error for numbers.
    #[serde(default)]
    pub loss: Option<Loss>,
    /// The number of examples in a step.
    #[serde(rename = "batch")]
    pub batch_size: usize,
    /// The horizon.
    #[serde(rename = "steps")]
    pub step_count: u32,
    /// The value of `lr` at each step.
    #[serde(default)]
    pub schedule: Schedule,
    /// A factor on the random part of every initial weight.
    #[serde(default = "get_default_scale")]
    pub initial_scale: f32,
    /// A factor on every gradient, as if on the loss.
    #[serde(default = "get_default_scale")]
    pub gradient_scale: f32,
    /// A factor on every program's step size, so that one step size can suit a whole suite.
    #[serde(default = "get_default_scale")]
    pub step_scale: f32,
    /// Trains on this many examples, drawn by the seed, instead of the whole training split.
    #[serde(default, rename = "train_examples")]
    pub train_example_count: Option<usize>,
    /// Scores on at most this many examples, drawn by the seed.
    #[serde(default = "get_default_scored_count", rename = "scored_examples")]
    pub max_scored_example_count: usize,
    /// The split that the final loss is measured on.
    #[serde(default, rename = "scored_on")]
    pub scored_split: Split,
    /// Divides the scored split into this many folds. Seed `s` is scored on fold `s % fold_count`.
    #[serde(default, rename = "folds")]
    pub fold_count: Option<usize>,
    /// The task's weight in a fitness, relative to those of the other tasks.
    #[serde(
        default = "get_default_scale",
        skip_serializing_if = "is_default_scale"
    )]
    pub weight: f32,
    /// What trains a built-in model.
    #[serde(default, skip_serializing_if = "is_native")]
    pub backend: Backend,
    /// For text on the PyTorch back end: `bpe`, the name of a model, or a directory or file that
    /// holds a tokenizer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokenizer: Option<String>,
}

fn is_native(backend: &Backend) -> bool {
    *backend == Backend::Native
}

fn get_default_scale() -> f32 {
    1.0
}

fn is_default_scale(scale: &f32) -> bool {
    *scale == get_default_scale()
}

fn get_default_scored_count() -> usize {
    1024
}

impl TaskSpec {
    /// Describes a task with a built-in model and the default options.
    pub fn new(name: &str, data: &str, model: Model, batch_size: usize, step_count: u32) -> Self {
        let model = ModelSource::Builtin(model);
        TaskSpec::with_model_source(name, data, model, batch_size, step_count)
    }

    /// Describes a task that a user's evaluator scores. Without `step_count`, the evaluator sets
    /// its own horizon and schedule.
    pub fn for_evaluator(name: &str, step_count: Option<u32>) -> Self {
        // It affects only the tuner's first weight decay.
        const NOMINAL_STEP_COUNT: u32 = 1000;
        let model = ModelSource::Evaluator {
            follows_schedule: step_count.is_some(),
        };
        TaskSpec::with_model_source(name, "", model, 1, step_count.unwrap_or(NOMINAL_STEP_COUNT))
    }

    fn with_model_source(
        name: &str,
        data: &str,
        model: ModelSource,
        batch_size: usize,
        step_count: u32,
    ) -> Self {
        TaskSpec {
            name: name.into(),
            data: data.into(),
            target: None,
            kind: None,
            dropped_columns: Vec::new(),
            group_column: None,
            vocabulary_size: None,
            model,
            loss: None,
            batch_size,
            step_count,
            schedule: Schedule::default(),
            initial_scale: get_default_scale(),
            gradient_scale: get_default_scale(),
            step_scale: get_default_scale(),
            train_example_count: None,
            max_scored_example_count: get_default_scored_count(),
            scored_split: Split::Validation,
            fold_count: None,
            weight: get_default_scale(),
            backend: Backend::Native,
            tokenizer: None,
        }
    }

    /// Returns the back end that trains this task.
    pub fn get_backend(&self) -> Backend {
        match self.model {
            ModelSource::Builtin(_) => self.backend,
            ModelSource::Evaluator { .. } => Backend::Evaluator,
        }
    }

    /// Whether training depends on `step_count` and `schedule`.
    pub fn follows_schedule(&self) -> bool {
        match self.model {
            ModelSource::Builtin(_) => true,
            ModelSource::Evaluator { follows_schedule } => follows_schedule,
        }
    }

    /// Returns the fields that describe the data, or `None` if an evaluator supplies the data.
    pub fn get_data_source(&self) -> Option<DataSource> {
        let reads_token_file = self.backend == Backend::Torch
            && matches!(self.model, ModelSource::Builtin(Model::Transformer { .. }))
            && is_token_file(&self.data);
        (self.get_backend() != Backend::Evaluator).then(|| DataSource {
            data: self.data.clone(),
            target: self.target.clone(),
            kind: self.kind,
            dropped_columns: self.dropped_columns.clone(),
            group_column: self.group_column.clone(),
            vocabulary_size: self.vocabulary_size,
            tokenizer: (self.tokenizer.clone())
                .or(reads_token_file.then(|| TRAINED_TOKENIZER.into())),
        })
    }

    /// Returns the data source if it is a user's file.
    pub fn get_file_source(&self) -> Option<DataSource> {
        self.get_data_source().filter(|source| !source.is_builtin())
    }

    /// Sets the fields that describe the data.
    pub fn set_data_source(&mut self, source: DataSource) {
        self.data = source.data;
        self.target = source.target;
        self.kind = source.kind;
        self.dropped_columns = source.dropped_columns;
        self.group_column = source.group_column;
        self.vocabulary_size = source.vocabulary_size;
        self.tokenizer = source.tokenizer;
    }

    /// Checks the values that do not depend on the data.
    pub fn check(&self) -> Result<(), InputError> {
        require!(
            (1..=MAX_BATCH_SIZE).contains(&self.batch_size),
            "batch is {}; use 1 to {MAX_BATCH_SIZE}",
            self.batch_size
        );
        require!(
            (1..=MAX_STEP_COUNT).contains(&self.step_count),
            "steps is {}; use 1 to {MAX_STEP_COUNT}",
            self.step_count
        );
        require!(
            (0.0..=1.0).contains(&self.schedule.warmup),
            "warmup is {}; it is a fraction of the steps, so use 0 to 1",
            self.schedule.warmup
        );
        for (name, scale) in [
            ("initial_scale", self.initial_scale),
            ("gradient_scale", self.gradient_scale),
            ("step_scale", self.step_scale),
            ("weight", self.weight),
        ] {
            require!(
                scale.is_finite() && scale > 0.0,
                "{name} is {scale}; use a finite factor greater than 0"
            );
        }
        require!(
            self.max_scored_example_count > 0,
            "scored_examples is 0; use 1 or more"
        );
        require!(
            self.scored_split != Split::Train,
            "scored_on is Train; use Validation or Test"
        );
        Ok(())
    }
}
