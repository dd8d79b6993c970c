//! The data of a task with a built-in model.

use crate::data::{
    DataSource, Dataset, DatasetCache, HELD_OUT_DIVISOR, Split, TEXT_WINDOW_LENGTH, Targets,
    TokenStream,
};
use crate::error::{InputError, format_option, format_option_value};
use crate::model::{ExampleShape, Model};
use crate::require;
use crate::spec::{Backend, ModelSource, TaskSpec};
use std::ops::Range;
use std::sync::Arc;

const MAX_CONTEXT_LENGTH: usize = 1 << 16;

/// The examples of a task.
#[derive(Clone, Debug)]
pub enum TaskData {
    /// Examples in memory.
    Examples(Arc<Dataset>),
    /// Each example is one of the consecutive windows of `window_length` tokens in a split.
    Tokens {
        /// The tokens.
        stream: Arc<TokenStream>,
        /// The model's context.
        window_length: usize,
    },
}

impl TaskData {
    /// Loads `source`, which is that of `spec`.
    pub(super) fn load(
        spec: &TaskSpec,
        source: &DataSource,
        datasets: &DatasetCache,
    ) -> Result<TaskData, InputError> {
        require!(
            !source.data.is_empty(),
            "the task has no data of its own; give yours with {}",
            format_option("data")
        );
        if source.tokenizer.is_none() {
            return datasets.load(source).map(TaskData::Examples);
        }
        require!(
            spec.get_backend() == Backend::Torch,
            "only the PyTorch back end has a `tokenizer`; use {}",
            format_option_value("backend", "torch")
        );
        let ModelSource::Builtin(Model::Transformer { context, .. }) = spec.model else {
            return Err(InputError(
                "`tokenizer` applies only to a Transformer; omit it".into(),
            ));
        };
        require!(
            (1..=MAX_CONTEXT_LENGTH).contains(&context),
            "`context` is {context}; use 1 to {MAX_CONTEXT_LENGTH}"
        );
        let stream = datasets.load_tokens(source)?;
        let min_token_count = HELD_OUT_DIVISOR * (context + 1);
        require!(
            stream.count_tokens() >= min_token_count,
            "{} has {} tokens; a context of {context} needs at least {min_token_count}",
            source.data,
            stream.count_tokens()
        );
        Ok(TaskData::Tokens {
            stream,
            window_length: context,
        })
    }

    /// Returns the indices of the examples in `split`, or those of its tokens.
    pub fn get_split_range(&self, split: Split) -> Range<usize> {
        match self {
            TaskData::Examples(dataset) => dataset.get_split_range(split),
            TaskData::Tokens { stream, .. } => stream.get_split_range(split),
        }
    }

    /// Counts the examples in `split`.
    pub fn count_examples(&self, split: Split) -> usize {
        let length = self.get_split_range(split).len();
        match self {
            TaskData::Examples(_) => length,
            // The last token of a split is only a target.
            TaskData::Tokens { window_length, .. } => (length - 1) / window_length,
        }
    }

    pub(super) fn count_independent_examples(&self, split: Split) -> usize {
        match self {
            TaskData::Examples(dataset) => dataset.count_independent_examples(split),
            TaskData::Tokens { .. } => self.count_examples(split),
        }
    }

    pub(super) fn has_classes(&self) -> bool {
        !matches!(self, TaskData::Examples(dataset) if matches!(dataset.targets, Targets::Numbers(_)))
    }

    pub(super) fn count_predictions_per_example(&self) -> usize {
        match self {
            TaskData::Examples(_) if self.get_shape().is_text => TEXT_WINDOW_LENGTH,
            TaskData::Examples(_) => 1,
            TaskData::Tokens { window_length, .. } => *window_length,
        }
    }

    /// Returns what a model needs to know about the examples.
    pub fn get_shape(&self) -> ExampleShape {
        match self {
            TaskData::Examples(dataset) => ExampleShape {
                input_shape: dataset.shape.clone(),
                output_count: dataset.targets.count_outputs(),
                is_text: matches!(dataset.targets, Targets::NextToken { .. }),
            },
            TaskData::Tokens {
                stream,
                window_length,
            } => ExampleShape {
                input_shape: vec![*window_length],
                output_count: stream.vocabulary_size,
                is_text: true,
            },
        }
    }

    pub(super) fn get_fingerprint(&self) -> [u8; 32] {
        match self {
            TaskData::Examples(dataset) => dataset.fingerprint,
            TaskData::Tokens { stream, .. } => blake3::hash(stream.digest.as_bytes()).into(),
        }
    }
}
