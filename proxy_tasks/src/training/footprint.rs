//! The measured time and state size of training with a program.

use super::task::Task;
use super::trainer::Trainer;
use crate::spec::Backend;
use dsl::Graph;
use dsl::analysis::estimate_cost;
use serde::{Deserialize, Serialize};
use std::time::Instant;

const FLOPS_PER_REPETITION: f64 = 5e8;
const REPETITION_COUNT: usize = 5;

/// What training with a program costs on this machine.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Footprint {
    /// The wall-clock time of one step on one thread.
    pub seconds_per_step: f64,
    /// The size of the optimizer's live state.
    pub state_bytes: usize,
}

/// Times a few steps on this thread, so the result varies between calls. Returns `None` unless the
/// task's back end is native and can run `graph`.
pub fn measure_footprint(task: &Task, graph: &Graph) -> Option<Footprint> {
    if task.spec.get_backend() != Backend::Native || task.has_oversized_square(graph) {
        return None;
    }
    let mut trainer = Trainer::new(task, graph, 0);
    let step_count =
        (FLOPS_PER_REPETITION / task.estimate_step_flops(estimate_cost(graph))).ceil() as u32;
    let mut seconds_per_step = f64::INFINITY;
    for _ in 0..REPETITION_COUNT {
        let start_time = Instant::now();
        for step_index in 0..step_count {
            trainer.run_step(step_index % task.spec.step_count);
        }
        let seconds = start_time.elapsed().as_secs_f64();
        seconds_per_step = seconds_per_step.min(seconds / f64::from(step_count));
    }
    Some(Footprint {
        seconds_per_step,
        state_bytes: size_of::<f32>() * trainer.optimizer.state_element_count(),
    })
}
