//! Causal multi-head attention.
//!
//! The input has one column for each token. Its rows are the queries, then the keys, then the
//! values, each ordered by head. Every product reads them without copying.
//!
//! A sequence is processed in panels of a few queries. A panel's scores have one column for each of
//! those queries, and one row for each key up to the last of them, so later keys cost nothing.
//! Sequences that are shorter than a vector are processed as one, and masked from each other.

use crate::buffer::{BLOCK_SIZE, Block, Matrix, Shape};
use crate::column_groups::for_each_column_group;
use crate::isa;
use crate::matmul::{InitialValue, Submatrix, multiply_submatrices};
use crate::softmax::{exponentiate_columns, normalize_columns};
use fearless_simd::{dispatch, prelude::*};

/// Probabilities below this are set to 0. The softmax gives masked keys a tiny probability, which
/// would leak future tokens, and tiny probabilities would make the gradients subnormal.
const MIN_PROBABILITY: f32 = 1e-15;
/// Two vectors of the widest instruction set.
const MAX_PANEL_WIDTH: usize = 32;

/// The attention kernel, with the probabilities that `forward` saves for `backward`.
pub struct AttentionKernel {
    head_count: usize,
    head_size: usize,
    /// The length of a sequence, or of several that fill one vector.
    sequence_length: usize,
    /// The number of queries in a panel. It divides `sequence_length`.
    panel_width: usize,
    /// The term that is added to the last `panel_width` rows of a panel's scores.
    mask: Matrix,
    /// The probabilities of each panel, starting at a block.
    probabilities: Vec<Block>,
    score_gradient: Matrix,
}

/// The positions of one panel's operands.
#[derive(Clone, Copy)]
struct Panel {
    /// The offset of the sequence's first token in the head's first row of queries.
    head_offset: usize,
    /// The offset of the panel's first query. It is also that of its output.
    query_offset: usize,
    score_shape: Shape,
}

impl Panel {
    fn count_blocks(self) -> usize {
        self.score_shape.element_count().div_ceil(BLOCK_SIZE)
    }
}

impl AttentionKernel {
    /// Creates the kernel for sequences of `sequence_length` tokens, which must be a power of two.
    /// The token count of an input must be a multiple of that length and of 16.
    pub fn new(head_count: usize, head_size: usize, sequence_length: usize) -> Self {
        assert!(sequence_length.is_power_of_two());
        let lane_count = isa::count_lanes();
        let panel_width = sequence_length.clamp(lane_count, 2 * lane_count);
        let mut mask = Matrix::zeros(panel_width, panel_width);
        for ((key, query), term) in mask.view_mut().indexed_iter_mut() {
            if key > query || key / sequence_length != query / sequence_length {
                *term = f32::NEG_INFINITY;
            }
        }
        let sequence_length = sequence_length.max(panel_width);
        AttentionKernel {
            head_count,
            head_size,
            sequence_length,
            panel_width,
            mask,
            probabilities: Vec::new(),
            score_gradient: Matrix::zeros(sequence_length, panel_width),
        }
    }

    /// Iterates over the panels of `token_count` tokens. In each sequence, the last queries come first.
    fn iterate_panels(&self, token_count: usize) -> impl Iterator<Item = Panel> + use<> {
        let AttentionKernel {
            head_count,
            head_size,
            sequence_length,
            panel_width,
            ..
        } = *self;
        let iterate_sequences = move |head: usize| {
            let row_offset = head * head_size * token_count;
            (row_offset..row_offset + token_count).step_by(sequence_length)
        };
        (0..head_count)
            .flat_map(iterate_sequences)
            .flat_map(move |head_offset| {
                (0..sequence_length / panel_width)
                    .rev()
                    .map(move |index| Panel {
                        head_offset,
                        query_offset: head_offset + index * panel_width,
                        score_shape: Shape::new((index + 1) * panel_width, panel_width),
                    })
            })
    }

    fn compute_score_scale(&self) -> f32 {
        (self.head_size as f32).sqrt().recip()
    }

    /// Writes the heads' outputs to `output`, which has a third of the rows of `input`.
    pub fn forward(&mut self, input: &[f32], output: &mut [f32]) {
        assert_eq!(input.len(), 3 * output.len());
        let (queries, keys_and_values) = input.split_at(output.len());
        let (keys, values) = keys_and_values.split_at(output.len());
        let token_count = output.len() / (self.head_count * self.head_size);
        assert!(token_count.is_multiple_of(self.sequence_length));
        let block_count = self
            .iterate_panels(token_count)
            .map(Panel::count_blocks)
            .sum();
        if self.probabilities.len() < block_count {
            self.probabilities.resize(block_count, Block::ZERO);
        }
        let scale = self.compute_score_scale();
        let panels = self.iterate_panels(token_count);
        let width = self.panel_width;
        let mut remaining_blocks = &mut self.probabilities[..];
        let [mut maxima, mut sums] = [[0.0; MAX_PANEL_WIDTH]; 2];
        dispatch!(isa::simd_level(), simd => for panel in panels {
            let shape = panel.score_shape;
            let blocks = remaining_blocks.split_off_mut(..panel.count_blocks()).expect("reserved above");
            let key_shape = Shape::new(self.head_size, shape.row_count);
            let keys = Submatrix::new(&keys[panel.head_offset..], key_shape, token_count);
            let values = Submatrix::new(&values[panel.head_offset..], key_shape, token_count);
            let query_shape = Shape::new(self.head_size, width);
            let queries = Submatrix::new(&queries[panel.query_offset..], query_shape, token_count);

            let scores = &mut Block::flatten_mut(blocks)[..shape.element_count()];
            multiply_submatrices(simd, scores, width, keys.transpose(), queries, InitialValue::Zero);
            let last_rows = &mut scores[shape.element_count() - self.mask.len()..];
            last_rows.iter_mut().zip(self.mask.iter()).for_each(|(score, term)| *score += term);
            exponentiate_columns(simd, blocks, shape, scale, &mut maxima, &mut sums);
            let probabilities = &mut Block::flatten_mut(blocks)[..shape.element_count()];
            normalize_columns(simd, probabilities, &sums[..width], 1.0, MIN_PROBABILITY);

            let probabilities = Submatrix::new(probabilities, shape, width);
            let output = &mut output[panel.query_offset..];
            multiply_submatrices(simd, output, token_count, values, probabilities, InitialValue::Zero);
        })
    }

    /// Computes `input_gradient` for the last call of `forward`, whose input was `input`.
    pub fn backward(&mut self, input: &[f32], output_gradient: &[f32], input_gradient: &mut [f32]) {
        let part_size = output_gradient.len();
        assert!(input.len() == 3 * part_size && input_gradient.len() == input.len());
        let (queries, keys_and_values) = input.split_at(part_size);
        let (keys, values) = keys_and_values.split_at(part_size);
        let (query_gradient, other_gradients) = input_gradient.split_at_mut(part_size);
        let (key_gradient, value_gradient) = other_gradients.split_at_mut(part_size);
        let token_count = part_size / (self.head_count * self.head_size);
        let scale = self.compute_score_scale();
        let panels = self.iterate_panels(token_count);
        let width = self.panel_width;
        let mut remaining_blocks = &self.probabilities[..];
        dispatch!(isa::simd_level(), simd => for panel in panels {
            let shape = panel.score_shape;
            let blocks = remaining_blocks.split_off(..panel.count_blocks()).expect("`forward` has run");
            let probabilities = &Block::flatten(blocks)[..shape.element_count()];
            let key_shape = Shape::new(self.head_size, shape.row_count);
            let [keys, values] = [keys, values]
                .map(|part| Submatrix::new(&part[panel.head_offset..], key_shape, token_count));
            let query_shape = Shape::new(self.head_size, width);
            let [queries, dy] = [queries, output_gradient]
                .map(|part| Submatrix::new(&part[panel.query_offset..], query_shape, token_count));

            let score_gradient = &mut self.score_gradient[..shape.element_count()];
            multiply_submatrices(simd, score_gradient, width, values.transpose(), dy, InitialValue::Zero);
            backpropagate_softmax(simd, probabilities, score_gradient, width, scale);
            let score_gradient = Submatrix::new(score_gradient, shape, width);
            let result = &mut query_gradient[panel.query_offset..];
            multiply_submatrices(simd, result, token_count, keys, score_gradient, InitialValue::Zero);

            // A sequence's first panel covers all its keys.
            let initial_value = if shape.row_count == self.sequence_length {
                InitialValue::Zero
            } else {
                InitialValue::Existing
            };
            let result = &mut key_gradient[panel.head_offset..];
            multiply_submatrices(simd, result, token_count, queries, score_gradient.transpose(), initial_value);
            let probabilities = Submatrix::new(probabilities, shape, width);
            let result = &mut value_gradient[panel.head_offset..];
            multiply_submatrices(simd, result, token_count, dy, probabilities.transpose(), initial_value);
        })
    }
}

/// Converts `gradient` in place from the gradient of `probabilities` to that of the scores, which
/// were multiplied by `scale` before the softmax.
#[inline(always)]
fn backpropagate_softmax<S: Simd>(
    simd: S,
    probabilities: &[f32],
    gradient: &mut [f32],
    column_count: usize,
    scale: f32,
) {
    for_each_column_group!(simd, column_count, |Vector, load, store| {
        let probability_rows = probabilities.chunks_exact(column_count);
        let mut mean = Vector::splat(simd, 0.0);
        for (row, probability_row) in gradient
            .chunks_exact(column_count)
            .zip(probability_rows.clone())
        {
            mean += load!(row) * load!(probability_row);
        }
        for (row, probability_row) in gradient
            .chunks_exact_mut(column_count)
            .zip(probability_rows)
        {
            store!(row, (load!(row) - mean) * (load!(probability_row) * scale));
        }
    });
}
