//! Proxy suites for a user's data.

use proxy_tasks::data::{DataSource, Dataset, Split, Targets};
use proxy_tasks::model::{Activation, Model};
use proxy_tasks::spec::{Suite, TaskSpec, Tier};

/// With more features, the first layer is nearly all the work, so it is made narrower.
const MAX_FEATURE_COUNT_AT_FULL_WIDTH: usize = 200;
/// The training examples of the task on which regularization matters.
const SCARCE_EXAMPLE_COUNT: usize = 600;

fn create_mlp_task(
    name: &str,
    hidden_widths: &[usize],
    batch_size: usize,
    step_count: u32,
) -> TaskSpec {
    let model = Model::Mlp {
        hidden: hidden_widths.to_vec(),
        activation: Activation::Relu,
    };
    TaskSpec::new(name, "", model, batch_size, step_count)
}

fn create_transformer_task(
    name: &str,
    width: usize,
    blocks: usize,
    context: usize,
    step_count: u32,
) -> TaskSpec {
    let model = Model::new_transformer(width, blocks, 2, context);
    TaskSpec {
        max_scored_example_count: 32,
        ..TaskSpec::new(name, "", model, 1, step_count)
    }
}

fn create_suite(source: &DataSource, mut tasks: Vec<TaskSpec>) -> Suite {
    for task in &mut tasks {
        task.set_data_source(source.clone());
    }
    Suite {
        is_ladder: false,
        name: source.data.clone(),
        description: String::new(),
        tier: Tier::Proxy,
        tasks,
    }
}

/// Returns a suite of one ReLU MLP.
pub fn create_mlp_suite(
    source: &DataSource,
    hidden_widths: &[usize],
    batch_size: usize,
    step_count: u32,
) -> Suite {
    create_suite(
        source,
        vec![create_mlp_task(
            "mlp",
            hidden_widths,
            batch_size,
            step_count,
        )],
    )
}

/// Returns a few small tasks that differ in width, depth, batch size and horizon.
pub fn derive_proxy_suite(source: &DataSource, dataset: &Dataset) -> Suite {
    if matches!(dataset.targets, Targets::NextToken { .. }) {
        let tasks = vec![
            create_transformer_task("short", 8, 1, 8, 200),
            create_transformer_task("deep", 8, 2, 16, 200),
            create_transformer_task("wide", 16, 1, 16, 150),
        ];
        return create_suite(source, tasks);
    }
    let first_width = if dataset.count_features() > MAX_FEATURE_COUNT_AT_FULL_WIDTH {
        16
    } else {
        32
    };
    let tasks = vec![
        create_mlp_task("short", &[first_width.min(24), 24], 32, 200),
        TaskSpec {
            train_example_count: Some(
                dataset
                    .get_split_range(Split::Train)
                    .len()
                    .min(SCARCE_EXAMPLE_COUNT),
            ),
            ..create_mlp_task("scarce", &[first_width], 64, 200)
        },
        create_mlp_task("deep", &[first_width / 2, 16, 16, 16], 16, 400),
        create_mlp_task("wide", &[first_width, 48], 128, 150),
    ];
    create_suite(source, tasks)
}
