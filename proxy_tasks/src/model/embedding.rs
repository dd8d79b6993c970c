//! Token and position embeddings. The output, and that of every later layer, has one column for
//! each token.

use super::builder::{Initializer, NetworkBuilder};
use super::layer::{BackwardContext, Layer, add_in_place, as_elements};
use dsl::{TensorRole, TensorSpec, Tensors, TensorsMut};
use kernels::{Matrix, copy_row, nn, transpose_into};
use ndarray::ArrayView2;

pub(super) struct Embedding {
    token_table_index: usize,
    position_table_index: Option<usize>,
    width: usize,
    /// The transposed output or output gradient, with one row for each token.
    token_rows: Matrix,
}

impl Embedding {
    /// Creates the layer. With `position_count`, it adds a learned embedding of each position.
    pub fn new(
        builder: &mut NetworkBuilder,
        vocabulary_size: usize,
        width: usize,
        position_count: Option<usize>,
    ) -> Embedding {
        builder.column_count *= builder.feature_count;
        builder.add_output(width, 100);
        Embedding {
            token_table_index: add_table(builder, "token embedding", vocabulary_size, width),
            position_table_index: position_count
                .map(|count| add_table(builder, "position embedding", count, width)),
            width,
            token_rows: Matrix::default(),
        }
    }
}

/// Adds an embedding table, and returns its index.
pub(super) fn add_table(
    builder: &mut NetworkBuilder,
    kind: &'static str,
    row_count: usize,
    width: usize,
) -> usize {
    let table = TensorSpec {
        row_count,
        column_count: width,
        role: TensorRole::Embedding,
    };
    let initializer = Initializer {
        mean: 0.0,
        half_width: 0.5,
    };
    builder.add_tensor(kind, table, initializer)
}

impl Layer for Embedding {
    fn forward(&mut self, weights: Tensors, input: ArrayView2<f32>, output: &mut Matrix) {
        let width = self.width;
        let tokens = as_elements(input.reversed_axes());
        self.token_rows.reshape(tokens.len(), width);
        nn::run_vectorized(
            #[inline(always)]
            || {
                let table = &weights[self.token_table_index];
                for (row, &token) in self.token_rows.chunks_exact_mut(width).zip(tokens) {
                    copy_row(row, &table[token as usize * width..][..width]);
                }
                if let Some(index) = self.position_table_index {
                    let table = &weights[index];
                    for sequence in self.token_rows.chunks_exact_mut(table.len()) {
                        add_in_place(sequence, table);
                    }
                }
            },
        );
        transpose_into(&self.token_rows, width, output);
    }

    fn backward(&mut self, _: Tensors, gradients: &mut TensorsMut, context: BackwardContext) {
        let width = self.width;
        let tokens = as_elements(context.input.reversed_axes());
        let output_gradient = as_elements(context.output_gradient);
        transpose_into(output_gradient, tokens.len(), &mut self.token_rows);
        nn::run_vectorized(
            #[inline(always)]
            || {
                let table = &mut gradients[self.token_table_index];
                for (row, &token) in self.token_rows.chunks_exact(width).zip(tokens) {
                    add_in_place(&mut table[token as usize * width..], row);
                }
                if let Some(index) = self.position_table_index {
                    let table = &mut gradients[index];
                    for sequence in self.token_rows.chunks_exact(table.len()) {
                        add_in_place(table, sequence);
                    }
                }
            },
        );
    }
}
