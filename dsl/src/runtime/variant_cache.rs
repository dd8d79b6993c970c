//! Compiles each variant of a step once for a model.

use super::executable::Executable;
use super::layout::Layout;
use super::memory_map::MemoryMap;
use crate::analysis::Graph;
use crate::analysis::storage::Storage;
use crate::analysis::usage::is_period_start;
use crate::compiler::{StepOutput, Variant};
use kernels::matrix_ops::Scratch;
use rustc_hash::FxHashMap;

/// The number of copies of its largest matrix that a kernel typically keeps.
const SCRATCH_COPY_COUNT: usize = 4;

/// Identifies the code of a step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct VariantKey {
    /// One bit for each of the graph's periods, which is set if the step starts that period.
    period_starts: u64,
    output: StepOutput,
}

pub(super) struct VariantCache {
    graph: Graph,
    pub storage: Storage,
    pub layout: Layout,
    pub memory_map: MemoryMap,
    /// The distinct periods of the selectors by step.
    periods: Vec<u64>,
    executables: FxHashMap<VariantKey, Executable>,
}

impl VariantCache {
    /// Creates the cache, with the variants of the first `step_count` steps.
    pub fn new(graph: &Graph, layout: Layout, step_count: u64, output: StepOutput) -> VariantCache {
        let storage = Storage::new(graph);
        let mut periods: Vec<u64> = graph
            .nodes
            .iter()
            .filter_map(|&node| graph.get_period(node))
            .collect();
        periods.sort_unstable();
        periods.dedup();
        let last_step_number = if periods.is_empty() {
            1
        } else {
            step_count.max(1)
        };
        let mut cache = VariantCache {
            graph: graph.clone(),
            memory_map: MemoryMap::new(&layout, &storage, output == StepOutput::Recorded),
            storage,
            layout,
            periods,
            executables: FxHashMap::default(),
        };
        for step_number in 1..=last_step_number {
            cache.get_or_compile(step_number, output);
        }
        cache
    }

    /// Returns the code of a step.
    pub fn get_or_compile(&mut self, step_number: u64, output: StepOutput) -> &mut Executable {
        let period_starts = self.periods.iter().fold(0, |bits, &period| {
            bits << 1 | u64::from(is_period_start(step_number, period))
        });
        let key = VariantKey {
            period_starts,
            output,
        };
        self.executables.entry(key).or_insert_with(|| {
            let variant = Variant::new(&self.graph, &self.storage, step_number, output);
            Executable::new(
                &self.graph,
                &self.storage,
                &variant,
                &self.layout,
                &self.memory_map,
            )
        })
    }

    /// Returns scratch memory with which no compiled variant allocates.
    pub fn create_scratch(&self) -> Scratch {
        let mut scratch = Scratch::default();
        for call in self.executables.values().flat_map(Executable::kernel_calls) {
            call.kernel
                .reserve_scratch(call.x_shape, call.output_shape, &mut scratch);
        }
        scratch
    }

    /// Estimates the size of [`VariantCache::create_scratch`], without allocating it.
    pub fn estimate_scratch_element_count(&self) -> usize {
        let calls = self.executables.values().flat_map(Executable::kernel_calls);
        let sizes = calls.map(|call| {
            call.x_shape
                .element_count()
                .max(call.output_shape.element_count())
        });
        SCRATCH_COPY_COUNT * sizes.max().unwrap_or(0)
    }

    /// Returns the size of the memory that every compiled variant fits in.
    pub fn count_blocks(&self) -> usize {
        let block_counts = self
            .executables
            .values()
            .map(|executable| executable.block_count);
        block_counts.max().expect("the first step is compiled")
    }
}
