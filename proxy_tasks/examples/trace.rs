//! Prints every step of a short run with AdamW as JSON, so that another framework can repeat it.
//!
//! Usage: `cargo run --example trace -- TASK`, where TASK is one task of a suite, in RON.

use dsl::{Graph, TensorsMut, builtin};
use optforge_proxy_tasks::data::DatasetCache;
use optforge_proxy_tasks::training::{Task, Trainer};
use optforge_proxy_tasks::{InputError, files};
use serde_json::{Value, json};

const SEED: u64 = 0;

/// Converts the first `tensor_count` of `tensors` to flat lists.
fn serialize_tensors(tensors: &TensorsMut, tensor_count: usize) -> Value {
    (0..tensor_count)
        .map(|index| json!(tensors[index]))
        .collect()
}

fn main() -> Result<(), InputError> {
    let spec = files::parse_ron(&std::env::args().nth(1).unwrap_or_default(), "TASK")?;
    let task = Task::new(spec, &DatasetCache::default())?;
    let Some(dataset) = task.get_dataset() else {
        return Err(InputError(
            "TASK has an External model; use a built-in model".into(),
        ));
    };
    let adamw = builtin::get_program("adamw").expect("`adamw` is built in");
    let mut trainer = Trainer::new(&task, &Graph::new(&adamw), SEED);
    let tensor_specs = trainer.optimizer.layout().tensors().to_vec();
    let initial_weights = serialize_tensors(&trainer.optimizer.weights_mut(), tensor_specs.len());

    let step_count = task.spec.step_count;
    let mut steps = Vec::new();
    for step_index in 0..step_count {
        let loss = trainer.run_step(step_index);
        let (_, gradients) = trainer.optimizer.weights_and_gradients();
        steps.push(json!({
            "lr": task.spec.schedule.compute_value(step_index, step_count),
            "inputs": trainer.batch.inputs[..],
            "labels": trainer.batch.labels,
            "loss": loss,
            "gradients": serialize_tensors(&gradients, tensor_specs.len()),
        }));
    }

    let row_counts: Vec<usize> = tensor_specs.iter().map(|tensor| tensor.row_count).collect();
    let hidden_matrix_flags: Vec<bool> = tensor_specs
        .iter()
        .map(|tensor| tensor.role == dsl::TensorRole::Matrix)
        .collect();
    let trace = json!({
        "task": task.spec,
        "shape": dataset.shape,
        "outputs": row_counts.last(),
        "rows": row_counts,
        "hidden": hidden_matrix_flags,
        "weights": initial_weights,
        "steps": steps,
    });
    println!("{trace}");
    Ok(())
}
