//! Cache-line-aligned storage.

use bytemuck::{Pod, Zeroable};
use ndarray::{ArrayView2, ArrayViewMut2};
use std::ops::{Deref, DerefMut};

/// The number of elements that the element-wise kernels process at a time.
pub const BLOCK_SIZE: usize = 64;

/// [`BLOCK_SIZE`] elements, aligned to a cache line.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Block(pub [f32; BLOCK_SIZE]);

impl Block {
    /// A block of zeros.
    pub const ZERO: Block = Block([0.0; BLOCK_SIZE]);

    /// Returns the elements of `blocks` as one slice.
    pub fn flatten(blocks: &[Block]) -> &[f32] {
        bytemuck::cast_slice(blocks)
    }

    /// Returns the elements of `blocks` as one mutable slice.
    pub fn flatten_mut(blocks: &mut [Block]) -> &mut [f32] {
        bytemuck::cast_slice_mut(blocks)
    }
}

/// The dimensions of a matrix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// The number of rows.
    pub row_count: usize,
    /// The number of columns.
    pub column_count: usize,
}

impl Shape {
    /// Creates a shape from its dimensions.
    #[inline(always)]
    pub const fn new(row_count: usize, column_count: usize) -> Shape {
        Shape {
            row_count,
            column_count,
        }
    }

    /// Returns `row_count * column_count`.
    #[inline(always)]
    pub const fn element_count(self) -> usize {
        self.row_count * self.column_count
    }

    /// Whether `element_count` is positive and equal to the product of the dimensions.
    #[inline(always)]
    fn covers(self, element_count: usize) -> bool {
        element_count > 0 && self.row_count.checked_mul(self.column_count) == Some(element_count)
    }
}

/// A row-major matrix that dereferences to its elements.
#[derive(Clone, Debug, Default)]
pub struct Matrix {
    blocks: Vec<Block>,
    shape: Shape,
}

impl Matrix {
    /// Creates a matrix of zeros.
    pub fn zeros(row_count: usize, column_count: usize) -> Self {
        let mut matrix = Self::default();
        matrix.reshape(row_count, column_count);
        matrix
    }

    /// Changes the shape without moving any element in memory. Allocates only to grow.
    #[inline]
    pub fn reshape(&mut self, row_count: usize, column_count: usize) {
        let block_count = (row_count * column_count).div_ceil(BLOCK_SIZE);
        if block_count > self.blocks.len() {
            self.blocks.resize(block_count, Block::ZERO);
        }
        self.shape = Shape::new(row_count, column_count);
    }

    /// Returns the number of rows.
    #[inline]
    pub fn row_count(&self) -> usize {
        self.shape.row_count
    }

    /// Returns the number of columns.
    #[inline]
    pub fn column_count(&self) -> usize {
        self.shape.column_count
    }

    /// Returns an `ndarray` view of the matrix, which must not be empty.
    #[inline]
    pub fn view(&self) -> ArrayView2<'_, f32> {
        view_as_matrix(self, self.shape)
    }

    /// Returns a mutable `ndarray` view of the matrix, which must not be empty.
    #[inline]
    pub fn view_mut(&mut self) -> ArrayViewMut2<'_, f32> {
        let shape = self.shape;
        view_as_matrix_mut(self, shape)
    }

    /// Returns the blocks that hold the elements. The last block may end in padding.
    #[inline]
    pub(crate) fn blocks_mut(&mut self) -> &mut [Block] {
        &mut self.blocks[..self.shape.element_count().div_ceil(BLOCK_SIZE)]
    }
}

impl Deref for Matrix {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &Block::flatten(&self.blocks)[..self.shape.element_count()]
    }
}

impl DerefMut for Matrix {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut Block::flatten_mut(&mut self.blocks)[..self.shape.element_count()]
    }
}

/// Views the row-major `elements` as a matrix. This avoids `ArrayView2::from_shape`, whose general
/// checks take as long as a small matrix multiplication.
///
/// # Panics
/// If `elements` is empty, or its length is not `shape.element_count()`.
#[inline]
pub fn view_as_matrix(elements: &[f32], shape: Shape) -> ArrayView2<'_, f32> {
    assert!(shape.covers(elements.len()));
    let dimensions = (shape.row_count, shape.column_count);
    // SAFETY: `shape` covers exactly the borrowed `elements`.
    unsafe { ArrayView2::from_shape_ptr(dimensions, elements.as_ptr()) }
}

/// The mutable form of [`view_as_matrix`].
#[inline]
pub fn view_as_matrix_mut(elements: &mut [f32], shape: Shape) -> ArrayViewMut2<'_, f32> {
    assert!(shape.covers(elements.len()));
    let dimensions = (shape.row_count, shape.column_count);
    // SAFETY: `shape` covers exactly `elements`, which are borrowed exclusively.
    unsafe { ArrayViewMut2::from_shape_ptr(dimensions, elements.as_mut_ptr()) }
}
