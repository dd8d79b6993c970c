//! Describes the tasks of a run.

use super::blocks::Block;
use super::format::{MISSING, format_count};
use super::snapshot::RunSnapshot;
use crate::pipeline::SizedSuite;
use proxy_tasks::model::Model;
use proxy_tasks::spec::{ModelSource, TaskSpec};

fn describe_model(task: &TaskSpec) -> String {
    let join = |widths: &[usize]| Vec::from_iter(widths.iter().map(usize::to_string)).join(", ");
    match &task.model {
        ModelSource::Evaluator { .. } => "the author's own code".into(),
        ModelSource::Builtin(model) => match model {
            Model::Mlp { hidden, .. } if hidden.is_empty() => "linear model".into(),
            Model::Mlp { hidden, .. } => format!("MLP, hidden widths {}", join(hidden)),
            Model::Residual { width, blocks, .. } => {
                format!("residual MLP, width {width}, depth {blocks}")
            }
            Model::Cnn { channels, .. } => format!("CNN, channels {}", join(channels)),
            Model::Transformer { width, blocks, .. } => {
                format!("GPT, width {width}, depth {blocks}")
            }
            Model::Vit { width, blocks, .. } => format!("ViT, width {width}, depth {blocks}"),
        },
    }
}

fn describe_batch(task: &TaskSpec) -> String {
    match task.model {
        ModelSource::Evaluator { .. } => MISSING.into(),
        ModelSource::Builtin(Model::Transformer { context, .. }) => {
            format!("{} x {context} tokens", task.batch_size)
        }
        ModelSource::Builtin(_) => task.batch_size.to_string(),
    }
}

fn create_rows(sized: &SizedSuite) -> impl Iterator<Item = [String; 6]> {
    sized.suite.tasks.iter().enumerate().map(|(index, task)| {
        [
            task.name.clone(),
            describe_model(task),
            task.get_data_source()
                .map_or(MISSING.into(), |source| source.data),
            sized
                .parameter_counts
                .get(index)
                .map_or(MISSING.into(), |&count| format_count(count as u64)),
            describe_batch(task),
            if task.follows_schedule() {
                format_count(task.step_count.into())
            } else {
                MISSING.into()
            },
        ]
    })
}

/// Returns one table for each suite, that of the validation first.
pub(super) fn describe_tasks(snapshot: &RunSnapshot) -> Vec<Block> {
    let validation_name = snapshot
        .results
        .validation
        .as_ref()
        .map(|result| &result.suite_name);
    let mut suites = Vec::from_iter(&snapshot.suites);
    suites.sort_by_key(|sized| Some(&sized.suite.name) != validation_name);
    let create_table = |sized: &SizedSuite| {
        let suite = &sized.suite;
        let header = [
            "task",
            "model",
            "data",
            "parameters",
            "batch",
            "horizon in steps",
        ];
        let caption = format!("The tasks of {}. {}", suite.name, suite.description);
        Block::from_rows(header, create_rows(sized)).with_caption(caption.trim_end())
    };
    suites.into_iter().map(create_table).collect()
}
