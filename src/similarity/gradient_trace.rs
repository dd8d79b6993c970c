//! The weights and gradients of real training runs, recorded once.

use crate::program_text::get_builtin;
use dsl::{Graph, Layout, Optimizer, PerRole, TensorRole};
use proxy_tasks::data::DatasetCache;
use proxy_tasks::model::{Activation, Model};
use proxy_tasks::spec::TaskSpec;
use proxy_tasks::training::{Task, Trainer};
use std::sync::LazyLock;

const BATCH_SIZE: usize = 32;
/// The hidden width of [`COMPARISON_TRACE`].
pub(super) const COMPARISON_WIDTH: usize = 32;

/// The trace on which whole programs are compared. It has all four roles.
pub(super) static COMPARISON_TRACE: LazyLock<GradientTrace> =
    LazyLock::new(|| GradientTrace::record("digits", &[COMPARISON_WIDTH], 40).with_embedding());

/// The inputs of an optimizer at every step of a run.
#[derive(Clone)]
pub struct GradientTrace {
    pub(super) layout: Layout,
    pub(super) steps: Vec<RecordedStep>,
}

#[derive(Clone)]
pub(super) struct RecordedStep {
    pub schedule_value: f32,
    pub tensors: Vec<RecordedTensor>,
}

#[derive(Clone)]
pub(super) struct RecordedTensor {
    pub weights: Vec<f32>,
    pub gradients: Vec<f32>,
}

/// The update of one or more steps: the entries of all tensors of each role.
pub type Update = PerRole<Vec<f32>>;

impl GradientTrace {
    /// Trains a ReLU MLP on the built-in data set `data`, and records every step. It has every role
    /// but embeddings.
    pub fn record(data: &str, hidden_widths: &[usize], step_count: u32) -> GradientTrace {
        let model = Model::Mlp {
            hidden: hidden_widths.to_vec(),
            activation: Activation::Relu,
        };
        GradientTrace::record_task(TaskSpec::new(
            "recorded", data, model, BATCH_SIZE, step_count,
        ))
    }

    /// Adds the token table of a small transformer, recorded for as many steps.
    pub fn with_embedding(mut self) -> GradientTrace {
        let model = Model::new_transformer(4, 1, 1, 8);
        let spec = TaskSpec::new("recorded", "opticks", model, 4, self.steps.len() as u32);
        let transformer = GradientTrace::record_task(spec);
        let tensors = transformer.layout.tensors();
        let table_index = (tensors.iter())
            .position(|tensor| tensor.role == TensorRole::Embedding)
            .expect("a transformer has a token table");
        self.layout.push(
            transformer.layout.get_name(table_index).into(),
            tensors[table_index],
        );
        for (step, mut other) in self.steps.iter_mut().zip(transformer.steps) {
            step.tensors.push(other.tensors.swap_remove(table_index));
        }
        self
    }

    fn record_task(spec: TaskSpec) -> GradientTrace {
        let step_count = spec.step_count;
        let task = Task::new(spec, &DatasetCache::default()).expect("the data set is built in");
        let mut trainer = Trainer::new(&task, &Graph::new(&get_builtin("adamw")), 0);
        let layout = trainer.optimizer.layout().clone();
        let mut steps = Vec::new();
        for step_index in 0..step_count {
            trainer.run_step(step_index);
            let (weights, gradients) = trainer.optimizer.weights_and_gradients();
            let copy_tensor = |index| RecordedTensor {
                weights: weights[index].to_vec(),
                gradients: gradients[index].to_vec(),
            };
            steps.push(RecordedStep {
                schedule_value: task.spec.schedule.compute_value(step_index, step_count),
                tensors: (0..layout.tensors().len()).map(copy_tensor).collect(),
            });
        }
        GradientTrace { layout, steps }
    }

    /// Counts the parameters of the recorded tensors.
    pub fn count_parameters(&self) -> usize {
        self.layout.parameter_count()
    }

    /// Returns the updates of [`GradientTrace::compute_updates`], one after another.
    pub fn concatenate_updates(&self, graph: &Graph, step_interval: usize) -> Update {
        let mut concatenated = Update::default();
        for update in self.compute_updates(graph, step_interval) {
            for role in TensorRole::ALL {
                concatenated[role].extend(&update[role]);
            }
        }
        concatenated
    }

    /// Runs `graph` on the trace, and returns the update of every `step_interval`-th step.
    pub fn compute_updates(&self, graph: &Graph, step_interval: usize) -> Vec<Update> {
        let mut optimizer =
            Optimizer::new_recording(graph, self.layout.clone(), self.steps.len() as u64);
        let mut updates = Vec::new();
        for steps in self.steps.chunks(step_interval) {
            for (step_index, step) in steps.iter().enumerate() {
                for (index, tensor) in step.tensors.iter().enumerate() {
                    optimizer.weights_mut()[index].copy_from_slice(&tensor.weights);
                    optimizer.weights_and_gradients().1[index].copy_from_slice(&tensor.gradients);
                }
                if step_index + 1 == steps.len() {
                    optimizer.step(step.schedule_value);
                } else {
                    optimizer.step_state_only(step.schedule_value);
                }
            }
            let mut update = Update::default();
            for (index, tensor) in self.layout.tensors().iter().enumerate() {
                update[tensor.role].extend(&optimizer.last_update()[index]);
            }
            updates.push(update);
        }
        updates
    }
}

/// Returns the dot product in double precision.
pub fn compute_dot(a: &[f32], b: &[f32]) -> f64 {
    std::iter::zip(a, b)
        .map(|(&a, &b)| f64::from(a) * f64::from(b))
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn step_interval_does_not_change_the_updates() {
        let trace = GradientTrace::record("digits", &[8], 8).with_embedding();
        let orthogonalized_state =
            "def train(w, g, v, lr):\n v = 0.5 * v + rms(orthogonalize(g)) * g\n return v, v";
        let builtins = dsl::builtin::names().map(get_builtin);
        for program in builtins.chain([dsl::parse(orthogonalized_state).unwrap()]) {
            let graph = Graph::new(&program);
            let all = trace.compute_updates(&graph, 1);
            assert!(
                trace.compute_updates(&graph, 4) == [all[3].clone(), all[7].clone()],
                "{program}"
            );
        }
    }

    #[test]
    fn comparison_trace_has_gradients_for_every_role() {
        let updates = COMPARISON_TRACE.compute_updates(&Graph::new(&get_builtin("sgd")), 1);
        for role in TensorRole::ALL {
            assert!(
                compute_dot(&updates[1][role], &updates[1][role]) > 0.0,
                "{role:?}"
            );
        }
    }
}
