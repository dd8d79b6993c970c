//! The limit on the size of square values, and the model on which costs at scale are stated.

use super::graph::Graph;
use super::storage::Storage;
use super::usage::StepSet;
use crate::ir::{Axis, PerRole, TensorRole, TensorSpec, Type};
use std::sync::LazyLock;

/// The greatest side of a left or right value.
pub const MAX_SQUARE_SIDE: usize = 16_384;

/// The width of [`REFERENCE_MODEL`].
pub const REFERENCE_WIDTH: usize = 768;
const REFERENCE_VOCABULARY_SIZE: usize = 50_304;

/// The tensors of a GPT of 124M parameters, with 12 blocks and a tied output layer.
pub static REFERENCE_MODEL: LazyLock<Vec<TensorSpec>> =
    LazyLock::new(|| list_gpt_tensors(REFERENCE_WIDTH, 12, REFERENCE_VOCABULARY_SIZE, 1024));

/// The output layer that [`REFERENCE_MODEL`] has if it is not tied.
const REFERENCE_OUTPUT_LAYER: TensorSpec = TensorSpec {
    row_count: REFERENCE_VOCABULARY_SIZE,
    column_count: REFERENCE_WIDTH,
    role: TensorRole::Output,
};

/// Lists the tensors of GPT-2's architecture. Equal tensors are adjacent.
pub fn list_gpt_tensors(
    width: usize,
    block_count: usize,
    vocabulary_size: usize,
    context_length: usize,
) -> Vec<TensorSpec> {
    let mut tensors = Vec::new();
    let mut add_tensors = |count, role, row_count, column_count| {
        let tensor = TensorSpec {
            row_count,
            column_count,
            role,
        };
        tensors.extend(std::iter::repeat_n(tensor, count));
    };
    add_tensors(1, TensorRole::Embedding, vocabulary_size, width);
    add_tensors(1, TensorRole::Embedding, context_length, width);
    for [outputs, inputs] in [[3, 1], [1, 1], [4, 1], [1, 4]] {
        add_tensors(
            block_count,
            TensorRole::Matrix,
            outputs * width,
            inputs * width,
        );
        add_tensors(block_count, TensorRole::Vector, outputs * width, 1);
    }
    // The gain and the bias of each layer norm.
    add_tensors(2 * (2 * block_count + 1), TensorRole::Vector, width, 1);
    tensors
}

/// A square value that would be too large for a tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OversizedSquare {
    /// The index of the tensor.
    pub tensor_index: usize,
    /// [`Type::Left`] or [`Type::Right`].
    pub square_type: Type,
    /// The side, which exceeds [`MAX_SQUARE_SIDE`].
    pub side: usize,
}

/// Returns the first of `tensors` for which `graph` computes a square with a side above
/// [`MAX_SQUARE_SIDE`].
pub fn find_oversized_square(graph: &Graph, tensors: &[TensorSpec]) -> Option<OversizedSquare> {
    let is_large =
        |tensor: &TensorSpec| tensor.row_count.max(tensor.column_count) > MAX_SQUARE_SIDE;
    if !graph.has_square_values() || !tensors.iter().any(is_large) {
        return None;
    }
    let usage = Storage::new(graph).compute_usage(graph, StepSet::All, true);
    let squares = [(Type::Left, Axis::Rows), (Type::Right, Axis::Columns)];
    let is_computed = PerRole::from_fn(|role| {
        squares.map(|(square_type, _)| {
            let mut nodes = graph.types.iter().enumerate();
            nodes.any(|(index, node)| node.value_type == square_type && usage.is_live(index, role))
        })
    });
    tensors
        .iter()
        .enumerate()
        .find_map(|(tensor_index, tensor)| {
            let mut candidates = squares.into_iter().zip(is_computed[tensor.role]);
            candidates.find_map(|((square_type, axis), is_computed)| {
                let side = tensor.get_length(axis);
                (is_computed && side > MAX_SQUARE_SIDE).then_some(OversizedSquare {
                    tensor_index,
                    square_type,
                    side,
                })
            })
        })
}

/// Returns the tensor of the reference model, tied or not, for which `graph` needs an oversized
/// square.
pub fn find_oversized_reference_tensor(graph: &Graph) -> Option<TensorSpec> {
    // Only the vocabulary exceeds the limit.
    let tensors = [REFERENCE_MODEL[0], REFERENCE_OUTPUT_LAYER];
    find_oversized_square(graph, &tensors).map(|square| tensors[square.tensor_index])
}

/// Whether `changed` can run on the reference model, unless `original` cannot either.
pub fn keeps_fitting_reference_model(changed: &Graph, original: &Graph) -> bool {
    find_oversized_reference_tensor(changed).is_none()
        || find_oversized_reference_tensor(original).is_some()
}
