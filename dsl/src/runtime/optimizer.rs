//! A compiled program, together with the weights, gradients and states that it operates on.

use super::layout::{Layout, Tensors, TensorsMut};
use super::scalars::StepInputs;
use super::variant_cache::VariantCache;
use crate::analysis::Graph;
use crate::compiler::StepOutput;
use kernels::machine;
use kernels::matrix_ops::Scratch;
use kernels::{BLOCK_SIZE, Block};
use std::ops::Range;

/// The number of steps between flushes of subnormal weights and states to 0. A value that decays
/// into the subnormal range would otherwise stay there and slow down every step.
const FLUSH_INTERVAL: u64 = 32;

/// An optimizer that runs one program on one model.
pub struct Optimizer {
    variants: VariantCache,
    output: StepOutput,
    memory: Vec<Block>,
    scratch: Scratch,
    /// The number of the last step.
    step_number: u64,
    step_count: u64,
    has_diverged: bool,
}

impl Optimizer {
    /// Compiles `graph` for a run of `step_count` steps on the tensors of `layout`. Weights,
    /// gradients and states start at zero. The steps of that run allocate no memory.
    pub fn new(graph: &Graph, layout: Layout, step_count: u64) -> Optimizer {
        Optimizer::compile_graph(graph, layout, step_count, StepOutput::Applied)
    }

    /// The same as [`Optimizer::new`], but also keeps each step's update for
    /// [`Optimizer::last_update`].
    pub fn new_recording(graph: &Graph, layout: Layout, step_count: u64) -> Optimizer {
        Optimizer::compile_graph(graph, layout, step_count, StepOutput::Recorded)
    }

    /// Estimates the bytes that [`Optimizer::new`] allocates.
    pub fn estimate_memory_bytes(graph: &Graph, layout: Layout) -> usize {
        // The first two steps include each branch of each selector by step.
        let variants = VariantCache::new(graph, layout, 2, StepOutput::Applied);
        variants.count_blocks() * size_of::<Block>()
            + variants.estimate_scratch_element_count() * size_of::<f32>()
    }

    fn compile_graph(
        graph: &Graph,
        layout: Layout,
        step_count: u64,
        output: StepOutput,
    ) -> Optimizer {
        let variants = VariantCache::new(graph, layout, step_count, output);
        let mut memory = Vec::with_capacity(variants.count_blocks());
        kernels::request_huge_pages(&memory);
        memory.resize(variants.count_blocks(), Block::ZERO);
        Optimizer {
            scratch: variants.create_scratch(),
            memory,
            variants,
            output,
            step_number: 0,
            step_count,
            has_diverged: false,
        }
    }

    /// Returns the model's tensors.
    pub fn layout(&self) -> &Layout {
        &self.variants.layout
    }

    /// Returns the number of elements of the states and evaluation weights for this model.
    pub fn state_element_count(&self) -> usize {
        let tensors = self.layout().tensors().iter();
        tensors
            .map(|tensor| self.variants.storage.count_elements(tensor))
            .sum()
    }

    /// Returns the weights.
    pub fn weights_mut(&mut self) -> TensorsMut<'_> {
        TensorsMut {
            ranges: self.variants.layout.ranges(),
            elements: Block::flatten_mut(&mut self.memory),
        }
    }

    /// Returns the weights, and the gradients that the caller sets before the next step.
    pub fn weights_and_gradients(&mut self) -> (Tensors<'_>, TensorsMut<'_>) {
        let ranges = self.variants.layout.ranges();
        let (weights, gradients) = Block::flatten_mut(&mut self.memory)
            .split_at_mut(self.variants.memory_map.gradient_offset);
        (
            Tensors {
                ranges,
                elements: weights,
            },
            TensorsMut {
                ranges,
                elements: gradients,
            },
        )
    }

    /// Returns the weights at which losses are measured: the evaluation weights of the last step,
    /// or the weights themselves if the program has none or has not run.
    pub fn evaluation_weights(&self) -> Tensors<'_> {
        let ranges = match self.step_number {
            0 => self.layout().ranges(),
            _ => &self.variants.memory_map.evaluation_ranges,
        };
        Tensors {
            ranges,
            elements: Block::flatten(&self.memory),
        }
    }

    /// Returns the update of the last step.
    ///
    /// # Panics
    /// If the optimizer was not created by [`Optimizer::new_recording`].
    pub fn last_update(&self) -> Tensors<'_> {
        assert!(
            self.output == StepOutput::Recorded,
            "only a recording optimizer keeps its update"
        );
        Tensors {
            ranges: self.layout().ranges(),
            elements: &Block::flatten(&self.memory)[self.variants.memory_map.update_offset..],
        }
    }

    /// Runs the program once with the schedule's value `lr`, and subtracts the update from the
    /// weights.
    pub fn step(&mut self, lr: f32) {
        self.run_step(lr, self.output);
    }

    /// A faster [`Optimizer::step`] that computes only the states, and leaves the weights unchanged.
    pub fn step_state_only(&mut self, lr: f32) {
        self.run_step(lr, StepOutput::StatesOnly);
    }

    fn run_step(&mut self, lr: f32, output: StepOutput) {
        self.step_number += 1;
        let inputs = StepInputs {
            step_number: self.step_number,
            step_count: self.step_count,
            lr,
        };
        let executable = self.variants.get_or_compile(self.step_number, output);
        if self.memory.len() < executable.block_count {
            self.memory.resize(executable.block_count, Block::ZERO);
        }
        executable.run(inputs, &mut self.memory, &mut self.scratch);
        if output == StepOutput::Recorded {
            self.apply_recorded_update();
        }
        if self.step_number.is_multiple_of(FLUSH_INTERVAL) {
            self.flush_subnormals();
        }
    }

    fn apply_recorded_update(&mut self) {
        let element_count = self.layout().block_count() * BLOCK_SIZE;
        let (weights, update) = Block::flatten_mut(&mut self.memory)
            .split_at_mut(self.variants.memory_map.update_offset);
        for (weight, change) in weights[..element_count].iter_mut().zip(update) {
            *weight -= *change;
        }
    }

    /// Whether a weight was NaN or infinite at the last periodic check, which runs every 32 steps.
    /// Such a weight never becomes finite again. [`Optimizer::are_weights_finite`] checks
    /// immediately.
    pub fn has_diverged(&self) -> bool {
        self.has_diverged
    }

    /// Whether all weights are finite.
    pub fn are_weights_finite(&self) -> bool {
        let weights = Block::flatten(&self.memory);
        self.layout().ranges().iter().all(|range| {
            // Unlike `all`, `fold` does not short-circuit, so it is vectorized.
            weights[range.clone()]
                .iter()
                .fold(true, |is_finite, weight| is_finite & weight.is_finite())
        })
    }

    /// Sets the subnormal elements and the padding of the weights and states to 0, and checks the
    /// weights.
    fn flush_subnormals(&mut self) {
        let elements = Block::flatten_mut(&mut self.memory);
        let mut flush_range = |range: &Range<usize>| {
            elements[range.end..range.end.next_multiple_of(BLOCK_SIZE)].fill(0.0);
            machine::flush_subnormals_and_check_finite(&mut elements[range.clone()])
        };
        self.has_diverged = false;
        for range in self.variants.layout.ranges() {
            self.has_diverged |= !flush_range(range);
        }
        for range in self.variants.memory_map.state_ranges.iter().flatten() {
            flush_range(range);
        }
    }
}
