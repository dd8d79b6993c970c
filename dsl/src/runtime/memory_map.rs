//! The addresses of everything that an optimizer keeps between steps.
//!
//! The memory holds the weights, the gradients, a recorded update, and then each tensor's states.
//! The working memory of a step follows them.

use super::layout::Layout;
use crate::analysis::storage::{EvaluationStorage, Storage};
use crate::compiler::Stream;
use crate::ir::{Extent, TensorSpec};
use kernels::BLOCK_SIZE;
use std::ops::Range;

/// Assigns consecutive blocks.
#[derive(Clone, Copy)]
pub(super) struct Allocator {
    /// The index of the first unassigned block.
    pub end: usize,
}

impl Allocator {
    /// Returns the index of the first block of a new array.
    pub fn allocate_blocks(&mut self, block_count: usize) -> usize {
        let start = self.end;
        // An odd number of blocks maps arrays of one size to different cache sets.
        self.end += block_count | 1;
        start
    }

    /// Returns the elements of a new array of `extent` for `tensor`.
    pub fn allocate_array(&mut self, tensor: &TensorSpec, extent: Extent) -> Range<usize> {
        let element_count = tensor.resolve_extent(extent).element_count();
        let start = self.allocate_blocks(element_count.div_ceil(BLOCK_SIZE)) * BLOCK_SIZE;
        start..start + element_count
    }
}

/// All positions are in elements.
pub(super) struct MemoryMap {
    pub gradient_offset: usize,
    pub update_offset: usize,
    /// By tensor, then by state. The range is empty if the tensor's role does not need the state.
    pub state_ranges: Vec<Vec<Range<usize>>>,
    /// By tensor.
    pub evaluation_ranges: Vec<Range<usize>>,
    /// Continues after these arrays.
    pub allocator: Allocator,
}

impl MemoryMap {
    pub fn new(layout: &Layout, storage: &Storage, is_recording: bool) -> MemoryMap {
        let mut allocator = Allocator { end: 0 };
        allocator.allocate_blocks(layout.block_count());
        let gradient_offset = allocator.allocate_blocks(layout.block_count()) * BLOCK_SIZE;
        let update_block_count = if is_recording {
            layout.block_count()
        } else {
            0
        };
        let update_offset = allocator.allocate_blocks(update_block_count) * BLOCK_SIZE;
        let mut state_ranges = Vec::new();
        let mut evaluation_ranges = Vec::new();
        for (tensor, weight_range) in layout.tensors().iter().zip(layout.ranges()) {
            let storage = &storage.roles[tensor.role];
            let ranges: Vec<Range<usize>> = (storage.states.iter())
                .map(|extent| {
                    extent.map_or(0..0, |extent| allocator.allocate_array(tensor, extent))
                })
                .collect();
            evaluation_ranges.push(match storage.evaluation {
                EvaluationStorage::Weights => weight_range.clone(),
                EvaluationStorage::State(state_index) => ranges[state_index].clone(),
                EvaluationStorage::Separate => allocator.allocate_array(tensor, Extent::FULL),
            });
            state_ranges.push(ranges);
        }
        MemoryMap {
            gradient_offset,
            update_offset,
            state_ranges,
            evaluation_ranges,
            allocator,
        }
    }

    /// Returns the first element of `stream` for the tensor `tensor_index` of `layout`.
    pub fn get_stream_start(&self, layout: &Layout, tensor_index: usize, stream: Stream) -> usize {
        let weight_start = layout.ranges()[tensor_index].start;
        match stream {
            Stream::Weights => weight_start,
            Stream::Gradients => self.gradient_offset + weight_start,
            Stream::Update => self.update_offset + weight_start,
            Stream::State(state_index) => self.state_ranges[tensor_index][state_index].start,
            Stream::EvaluationWeights => self.evaluation_ranges[tensor_index].start,
        }
    }
}
