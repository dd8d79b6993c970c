//! Wider and longer versions of the proxy tasks. A gain that depends on the width or on the horizon
//! shrinks there, which lowers the rank of its program at the end of a round.

use crate::error::Result;
use crate::execution::backends::check_memory;
use crate::execution::{Runner, estimate_flops, map_concurrently};
use crate::statistics::{SeedPurpose, derive_seeds};
use crate::tuning::{TuningDriver, TuningScope};
use dsl::transform::ensure_step_size;
use dsl::{Graph, Program};
use proxy_tasks::spec::{ModelSource, TaskSpec};
use proxy_tasks::training::Task;
use std::sync::Arc;

const WIDTH_FACTOR: usize = 2;
const HORIZON_FACTOR: u32 = 3;
const CALIBRATION_TRIAL_COUNT: usize = 4;

pub(super) struct LargerTasks {
    wider_tasks: Vec<Arc<Task>>,
    longer_tasks: Vec<Arc<Task>>,
}

impl LargerTasks {
    /// Each task gets the `step_scale` that suits `start`. Otherwise a program would gain on them
    /// only by having a smaller step size.
    pub fn new(tasks: &[Arc<Task>], start: &Program, runner: &Runner) -> Result<LargerTasks> {
        let runner = runner.without_progress().with_baseline_cache();
        let start = ensure_step_size(start);
        let graph = Graph::new(&start);
        let can_train = |task: &Arc<Task>| {
            !task.has_oversized_square(&graph)
                && check_memory(std::slice::from_ref(task), &graph).is_ok()
        };
        let create_variants = |enlarge_spec: fn(&mut TaskSpec)| {
            map_concurrently(tasks, |task| match task.create_variant(enlarge_spec) {
                Ok(variant) if can_train(&variant) => {
                    calibrate_step_scale(variant, &start, &runner)
                }
                // The task is already near a limit on its size.
                _ => Ok(task.clone()),
            })
        };
        Ok(LargerTasks {
            wider_tasks: create_variants(|spec| {
                if let ModelSource::Builtin(model) = &mut spec.model {
                    *model = model.with_width_factor(WIDTH_FACTOR);
                }
            })?,
            longer_tasks: create_variants(|spec| spec.step_count *= HORIZON_FACTOR)?,
        })
    }

    /// Returns the tasks that go with the training seed of the round `round_index`.
    pub fn get_tasks(&self, round_index: u64) -> &[Arc<Task>] {
        if round_index.is_multiple_of(2) {
            &self.wider_tasks
        } else {
            &self.longer_tasks
        }
    }

    /// Estimates the mean operations of training with `program` on one seed.
    pub fn estimate_flops(&self, program: &Program) -> f64 {
        estimate_flops(program, &self.wider_tasks)
            .midpoint(estimate_flops(program, &self.longer_tasks))
    }
}

fn calibrate_step_scale(task: Arc<Task>, start: &Program, runner: &Runner) -> Result<Arc<Task>> {
    let driver = TuningDriver {
        runner,
        tasks: std::slice::from_ref(&task),
        seeds: &derive_seeds(0, SeedPurpose::Tuning, 0..1),
        trial_count: CALIBRATION_TRIAL_COUNT,
        scope: TuningScope::StepSize,
    };
    let tuned_step_size = driver.tune(start)?.best.get_step_size().value;
    let step_size = start.find_constant(dsl::STEP_SIZE);
    let factor = tuned_step_size / step_size.expect("the step size has been named").value;
    // A start with a step size of 0 gives no finite factor.
    Ok(task
        .create_variant(|spec| spec.step_scale *= factor)
        .unwrap_or(task))
}
