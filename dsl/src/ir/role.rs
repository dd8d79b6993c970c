//! Tensors as a program sees them: a shape, and a role that the selectors test.

use super::types::{Axis, Extent};
use kernels::Shape;
use serde::{Deserialize, Serialize};
use std::ops::{Index, IndexMut};

/// The role of a tensor in its model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TensorRole {
    /// The weight matrix of a hidden layer.
    Matrix,
    /// An embedding table, also if the output layer is tied to it.
    Embedding,
    /// The output layer's weight.
    Output,
    /// A bias or a gain.
    Vector,
}

impl TensorRole {
    /// Every variant.
    pub const ALL: [TensorRole; 4] = [
        TensorRole::Matrix,
        TensorRole::Embedding,
        TensorRole::Output,
        TensorRole::Vector,
    ];

    /// Returns the name in replay files and exports.
    pub fn name(self) -> &'static str {
        match self {
            TensorRole::Matrix => "matrix",
            TensorRole::Embedding => "embedding",
            TensorRole::Output => "output",
            TensorRole::Vector => "vector",
        }
    }

    /// Returns what messages call the tensors of this role.
    pub fn description(self) -> &'static str {
        match self {
            TensorRole::Matrix => "hidden matrices",
            TensorRole::Embedding => "embeddings",
            TensorRole::Output => "the output layer",
            TensorRole::Vector => "biases and gains",
        }
    }
}

/// One `T` for each [`TensorRole`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PerRole<T>([T; TensorRole::ALL.len()]);

impl<T> PerRole<T> {
    /// Calls `create` for each role.
    pub fn from_fn(create: impl FnMut(TensorRole) -> T) -> PerRole<T> {
        PerRole(TensorRole::ALL.map(create))
    }

    /// Iterates over the values in the order of [`TensorRole::ALL`].
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }
}

impl<T> Index<TensorRole> for PerRole<T> {
    type Output = T;

    fn index(&self, role: TensorRole) -> &T {
        &self.0[role as usize]
    }
}

impl<T> IndexMut<TensorRole> for PerRole<T> {
    fn index_mut(&mut self, role: TensorRole) -> &mut T {
        &mut self.0[role as usize]
    }
}

/// The shape and the role of a tensor, viewed as a matrix with one row for each output unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TensorSpec {
    /// The number of rows.
    pub row_count: usize,
    /// The number of columns; 1 for a vector.
    pub column_count: usize,
    /// The role.
    pub role: TensorRole,
}

impl TensorSpec {
    /// Returns the dimensions.
    pub fn shape(&self) -> Shape {
        Shape::new(self.row_count, self.column_count)
    }

    pub(crate) fn get_length(&self, axis: Axis) -> usize {
        match axis {
            Axis::Rows => self.row_count,
            Axis::Columns => self.column_count,
        }
    }

    /// Returns the dimensions that a value of `extent` has for this tensor.
    pub(crate) fn resolve_extent(&self, extent: Extent) -> Shape {
        let get_length = |axis: Option<Axis>| axis.map_or(1, |axis| self.get_length(axis));
        Shape::new(get_length(extent.rows), get_length(extent.columns))
    }
}
