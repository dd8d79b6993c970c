//! Steps allocate no memory. The counting allocator is global, so this is a test binary of its own.

use allocation_counter::measure;
use dsl::{Graph, Optimizer, builtin};
use optforge_proxy_tasks::data::DatasetCache;
use optforge_proxy_tasks::spec::Suite;
use optforge_proxy_tasks::training::{Trainer, prepare_suite};

/// Each combination of the two periods takes other branches, with other kernels and buffers.
const PERIODIC_SOURCE: &str = "def train(w, g, left, basis, lr):
    left = left + if_every(2, g @ g.T, row_mean(left_identity()))
    basis = if_every(3, refine_basis(basis, left), basis)
    update = if_first_step(g, if_every(2, basis @ clip(g, 1), matrix_power(left, -0.3, 0.1) @ g))
    return update * (0.001 * lr), left, basis, w";

#[test]
fn steps_do_not_allocate() {
    let tasks = prepare_suite(&Suite::get_builtin("default"), &DatasetCache::default()).unwrap();
    let sources = builtin::SOURCES.iter().map(|(_, source)| *source);
    for source in sources.chain([PERIODIC_SOURCE]) {
        let graph = Graph::new(&dsl::parse(source).unwrap());
        for task in &tasks {
            let mut optimizer = Optimizer::new(&graph, task.get_layout().unwrap().clone(), 8);
            assert_eq!(measure(|| optimizer.step(1.0)).count_total, 0, "{source}");
            // The model sizes its activations in its first step.
            let mut trainer = Trainer::new(task, &graph, 0);
            trainer.run_step(0);
            let allocations = measure(|| (1..34).for_each(|index| _ = trainer.run_step(index)));
            assert_eq!(allocations.count_total, 0, "{} {source}", task.spec.name);
        }
    }
}
