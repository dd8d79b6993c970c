//! Decides whether a built-in is too expensive to be a default baseline.

use crate::program_text::get_builtin;
use dsl::Graph;
use dsl::analysis::estimate_resources;
use proxy_tasks::training::Task;
use std::sync::Arc;

/// The limit on the operations of training with a default baseline, relative to those with Muon.
const MAX_COST_RATIO: f64 = 5.0;

/// A full preconditioner exceeds the limit on data with many features.
pub(super) fn is_within_cost_limit(name: &str, tasks: &[Arc<Task>]) -> bool {
    let estimate_runs = |name: &str| {
        let graph = Graph::new(&get_builtin(name));
        let estimate_run = |task: &Arc<Task>| {
            let resources = estimate_resources(&graph, task.get_layout()?.tensors());
            let update_flops = resources.flops_per_parameter * task.count_parameters() as f64;
            Some((task.estimate_step_flops(0.0) + update_flops) * f64::from(task.spec.step_count))
        };
        tasks.iter().filter_map(estimate_run).sum::<f64>()
    };
    estimate_runs(name) <= MAX_COST_RATIO * estimate_runs("muon")
}
