//! The positions of a model's tensors in one flat array.

use crate::ir::TensorSpec;
use kernels::BLOCK_SIZE;
use std::ops::{Index, IndexMut, Range};
use std::sync::Arc;

/// A list of tensors, each of which starts at a multiple of [`BLOCK_SIZE`].
#[derive(Clone, Debug, Default)]
pub struct Layout {
    tensors: Vec<TensorSpec>,
    /// What messages call each of `tensors`. Copies of a layout share the names.
    names: Arc<Vec<String>>,
    /// The elements that each of `tensors` occupies.
    ranges: Vec<Range<usize>>,
}

impl Layout {
    /// Appends `tensor`, and returns its index.
    pub fn push(&mut self, name: String, tensor: TensorSpec) -> usize {
        Arc::make_mut(&mut self.names).push(name);
        let start = self.block_count() * BLOCK_SIZE;
        self.ranges
            .push(start..start + tensor.shape().element_count());
        self.tensors.push(tensor);
        self.tensors.len() - 1
    }

    /// Returns the tensors, in the order in which they were pushed.
    pub fn tensors(&self) -> &[TensorSpec] {
        &self.tensors
    }

    /// Returns the name of the tensor `tensor_index`.
    pub fn get_name(&self, tensor_index: usize) -> &str {
        &self.names[tensor_index]
    }

    /// Returns the total number of elements, excluding padding.
    pub fn parameter_count(&self) -> usize {
        self.ranges.iter().map(Range::len).sum()
    }

    pub(super) fn ranges(&self) -> &[Range<usize>] {
        &self.ranges
    }

    pub(super) fn block_count(&self) -> usize {
        self.ranges
            .last()
            .map_or(0, |range| range.end.div_ceil(BLOCK_SIZE))
    }
}

/// One value for each weight. Indexing by a tensor's index gives its row-major elements.
#[derive(Clone, Copy)]
pub struct Tensors<'a> {
    pub(super) ranges: &'a [Range<usize>],
    pub(super) elements: &'a [f32],
}

/// The mutable form of [`Tensors`].
pub struct TensorsMut<'a> {
    pub(super) ranges: &'a [Range<usize>],
    pub(super) elements: &'a mut [f32],
}

impl Index<usize> for Tensors<'_> {
    type Output = [f32];

    #[inline]
    fn index(&self, tensor_index: usize) -> &[f32] {
        &self.elements[self.ranges[tensor_index].clone()]
    }
}

impl Index<usize> for TensorsMut<'_> {
    type Output = [f32];

    #[inline]
    fn index(&self, tensor_index: usize) -> &[f32] {
        &self.elements[self.ranges[tensor_index].clone()]
    }
}

impl IndexMut<usize> for TensorsMut<'_> {
    #[inline]
    fn index_mut(&mut self, tensor_index: usize) -> &mut [f32] {
        &mut self.elements[self.ranges[tensor_index].clone()]
    }
}
