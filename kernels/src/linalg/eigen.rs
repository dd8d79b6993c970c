//! The eigendecomposition of a symmetric tridiagonal matrix, by Cuppen's divide and conquer.
//!
//! Removing one off-diagonal element splits the matrix into two halves plus a matrix of rank one.
//! In the halves' eigenbases that is a diagonal matrix plus one of rank one, which `secular`
//! diagonalizes. The eigenvalues depend only on the first and last row of each basis, so only
//! those rows have double precision.

use super::implicit_ql::{self, diagonalize_small};
use super::normalize::{MIN_MAGNITUDE, flush_small_elements};
use super::secular::{GROUP_SIZE, Roots, SecularFunction, compute_distances};
use super::strips::view_buffer;
use super::tridiagonal::Tridiagonal;
use crate::buffer::{Matrix, Shape, view_as_matrix, view_as_matrix_mut};
use crate::load_store::copy_row;
use crate::matmul::multiply_tiled;
use bytemuck::{Pod, Zeroable};
use fearless_simd::{f64x4, prelude::*};
use std::ops::Range;

/// A perturbation below this fraction of the matrix's norm is rounding error.
const MIN_RELATIVE_TOLERANCE: f64 = 8.0 * f64::EPSILON;

/// An eigenvalue of one half, in the merged problem.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Pole {
    value: f64,
    /// The element of the rank-one matrix's vector. It is 0 once the pole is deflated.
    coupling: f64,
    /// The first and the last element of the eigenvector.
    ends: [f64; 2],
    /// The eigenvector's index in the two halves.
    index: usize,
}

/// A plane rotation of two eigenvectors with nearly equal eigenvalues.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Rotation {
    indices: [usize; 2],
    cosine: f32,
    sine: f32,
}

/// The memory of [`diagonalize`].
pub(super) struct EigenBuffers<'a> {
    /// The first and the last element of each eigenvector.
    ends: &'a mut [[f64; 2]],
    poles: &'a mut [Pole],
    rotations: &'a mut [Rotation],
    /// Four vectors for `secular`.
    vectors: &'a mut [f64],
    /// The eigenvectors of a merged problem, in the halves' eigenbases.
    coefficients: &'a mut [f32],
}

impl<'a> EigenBuffers<'a> {
    /// Creates the buffers for a matrix of `side`.
    pub fn new(vector_buffer: &'a mut Matrix, matrix_buffer: &'a mut Matrix, side: usize) -> Self {
        let length = side.next_multiple_of(GROUP_SIZE);
        let sizes = [
            size_of::<[f64; 2]>(),
            size_of::<Pole>(),
            size_of::<Rotation>(),
            4 * size_of::<f64>(),
        ]
        .map(|size| length * size / size_of::<f64>());
        let mut rest = view_buffer::<f64>(vector_buffer, sizes.iter().sum());
        let [ends, poles, rotations, vectors] = sizes.map(|size| {
            rest.split_off_mut(..size)
                .expect("`rest` has the sum of `sizes`")
        });
        EigenBuffers {
            ends: bytemuck::cast_slice_mut(ends),
            poles: bytemuck::cast_slice_mut(poles),
            rotations: bytemuck::cast_slice_mut(rotations),
            vectors,
            coefficients: view_buffer(matrix_buffer, side * side),
        }
    }
}

/// Sets `matrix.diagonal` to the eigenvalues, in no particular order, and the columns of the square
/// `bases[0]` to the eigenvectors. Overwrites `bases[1]`, which has the same size. A perturbation
/// below `tolerance` is negligible.
pub(super) fn diagonalize<S: Simd>(
    simd: S,
    matrix: &mut Tridiagonal,
    tolerance: f64,
    bases: [&mut [f32]; 2],
    buffers: EigenBuffers,
) {
    let mut solver = Solver {
        tolerance: tolerance.max(MIN_RELATIVE_TOLERANCE * matrix.compute_norm()),
        diagonal: matrix.diagonal,
        off_diagonal: matrix.off_diagonal,
        buffers,
    };
    solver.diagonalize_block(simd, 0..solver.diagonal.len(), bases);
}

struct Solver<'a, 'b> {
    diagonal: &'a mut [f64],
    off_diagonal: &'a mut [f64],
    tolerance: f64,
    buffers: EigenBuffers<'b>,
}

impl Solver<'_, '_> {
    /// Diagonalizes the rows and columns `block`, and sets the start of `basis` to its eigenvectors.
    fn diagonalize_block<S: Simd>(
        &mut self,
        simd: S,
        block: Range<usize>,
        [basis, half_bases]: [&mut [f32]; 2],
    ) {
        let side = block.len();
        if side <= implicit_ql::MAX_SIDE {
            let matrix = Tridiagonal {
                diagonal: &mut self.diagonal[block.clone()],
                off_diagonal: &mut self.off_diagonal[block.clone()],
            };
            let ends = &mut self.buffers.ends[block];
            return simd.vectorize(
                #[inline(always)]
                || diagonalize_small(simd, matrix, self.tolerance, basis, ends),
            );
        }
        let middle = block.start + side / 2;
        let halves = [block.start..middle, middle..block.end];
        let removed_element = std::mem::take(&mut self.off_diagonal[middle - 1]);
        for index in [middle - 1, middle] {
            self.diagonal[index] -= removed_element.abs();
        }
        let mut half_bases: [_; 2] = half_bases.split_at_mut((side / 2).pow(2)).into();
        for (half, half_basis) in halves.iter().zip(&mut half_bases) {
            self.diagonalize_block(simd, half.clone(), [half_basis, basis]);
        }
        simd.vectorize(
            #[inline(always)]
            || {
                self.merge_halves(simd, block.clone(), middle, removed_element);
                for (half, half_basis) in halves.iter().zip(half_bases) {
                    let elements =
                        (half.start - block.start) * side..(half.end - block.start) * side;
                    let shape = Shape::new(half.len(), side);
                    let half_shape = Shape::new(half.len(), half.len());
                    let rows = &mut basis[elements.clone()];
                    multiply_tiled(
                        view_as_matrix_mut(rows, shape),
                        view_as_matrix(&half_basis[..half_shape.element_count()], half_shape),
                        view_as_matrix(&self.buffers.coefficients[elements], shape),
                    );
                    flush_small_elements(simd, rows);
                }
            },
        )
    }

    /// Replaces the eigenvalues and `ends` of the halves before and from `middle` by those of
    /// `block`, and sets `coefficients`.
    #[inline(always)]
    fn merge_halves<S: Simd>(
        &mut self,
        simd: S,
        block: Range<usize>,
        middle: usize,
        removed_element: f64,
    ) {
        let side = block.len();
        let EigenBuffers {
            ends,
            poles,
            rotations,
            vectors,
            coefficients,
        } = &mut self.buffers;
        let eigenvalues = &mut self.diagonal[block.clone()];
        let ends = &mut ends[block.clone()];
        let poles = &mut poles[..side];
        let scale = removed_element.abs().sqrt();
        for (index, pole) in poles.iter_mut().enumerate() {
            let [first, last] = ends[index];
            let (coupling, ends) = if block.start + index < middle {
                (last * scale, [first, 0.0])
            } else {
                (first * scale.copysign(removed_element), [0.0, last])
            };
            *pole = Pole {
                value: eigenvalues[index],
                coupling,
                ends,
                index,
            };
        }
        poles.sort_unstable_by(|a, b| a.value.total_cmp(&b.value).then(a.index.cmp(&b.index)));
        let (root_count, rotation_count) = deflate_poles(poles, scale, self.tolerance, rotations);

        let coefficients = &mut coefficients[..side * side];
        coefficients.fill(0.0);
        if root_count > 0 {
            let results = MergeResults {
                eigenvalues,
                ends,
                coefficients,
            };
            solve_coupled_poles(simd, &mut poles[..root_count], vectors, results);
        }
        for (column, pole) in poles.iter().enumerate().skip(root_count) {
            eigenvalues[column] = pole.value;
            ends[column] = pole.ends;
            coefficients[pole.index * side + column] = 1.0;
        }
        for &Rotation {
            indices,
            cosine,
            sine,
        } in rotations[..rotation_count].iter().rev()
        {
            let [first_row, second_row] = coefficients
                .get_disjoint_mut(indices.map(|index| index * side..(index + 1) * side))
                .expect("a rotation has distinct `indices`");
            for (x, y) in first_row.iter_mut().zip(second_row) {
                [*x, *y] = [cosine * *x + sine * *y, cosine * *y - sine * *x];
            }
        }
    }
}

/// Decouples each of the sorted `poles` that is an eigenvalue to within `tolerance`, and moves it
/// to the end. `scale` is about the norm of the couplings. Returns the number of remaining poles,
/// which are still sorted, and the number of `rotations`.
#[inline(always)]
fn deflate_poles(
    poles: &mut [Pole],
    scale: f64,
    tolerance: f64,
    rotations: &mut [Rotation],
) -> (usize, usize) {
    let [mut pole_count, mut rotation_count] = [0usize; 2];
    for index in 0..poles.len() {
        if poles[index].coupling.abs() * scale <= tolerance {
            continue;
        }
        if let Some(previous_index) = pole_count.checked_sub(1) {
            let [previous, current] = [poles[previous_index], poles[index]];
            let gap = current.value - previous.value;
            let squared_norm = previous.coupling.powi(2) + current.coupling.powi(2);
            // The rotation that cancels the previous coupling leaves a negligible off-diagonal element.
            if (gap * previous.coupling * current.coupling).abs() <= tolerance * squared_norm {
                let norm = squared_norm.sqrt();
                let [cosine, sine] = [current.coupling / norm, previous.coupling / norm];
                rotations[rotation_count] = Rotation {
                    indices: [previous.index, current.index],
                    cosine: cosine as f32,
                    sine: sine as f32,
                };
                rotation_count += 1;
                poles[index] = Pole {
                    value: previous.value + gap * sine * sine,
                    coupling: 0.0,
                    ends: [0, 1].map(|end| cosine * previous.ends[end] - sine * current.ends[end]),
                    index: previous.index,
                };
                poles[previous_index] = Pole {
                    value: previous.value + gap * cosine * cosine,
                    coupling: norm,
                    ends: [0, 1].map(|end| sine * previous.ends[end] + cosine * current.ends[end]),
                    index: current.index,
                };
                continue;
            }
        }
        poles.swap(pole_count, index);
        pole_count += 1;
    }
    (pole_count, rotation_count)
}

/// The eigendecomposition of a merged problem. Each eigenvalue has a column of `coefficients`.
struct MergeResults<'a> {
    eigenvalues: &'a mut [f64],
    ends: &'a mut [[f64; 2]],
    coefficients: &'a mut [f32],
}

/// Sets the first `poles.len()` eigenvalues of `results`, with their eigenvectors.
#[inline(always)]
fn solve_coupled_poles<S: Simd>(
    simd: S,
    poles: &mut [Pole],
    vectors: &mut [f64],
    results: MergeResults,
) {
    let [root_count, side] = [poles.len(), results.eigenvalues.len()];
    let mut vectors = vectors.chunks_exact_mut(vectors.len() / 4);
    let [values, weights, origins, offsets] =
        std::array::from_fn(|_| vectors.next().expect("there are 4 vectors"));
    let [values, weights] = [&mut values[..root_count], &mut weights[..root_count]];
    for (index, pole) in poles.iter().enumerate() {
        values[index] = pole.value;
        weights[index] = pole.coupling.powi(2);
    }
    let mut roots = Roots { origins, offsets };
    SecularFunction {
        poles: values,
        weights,
    }
    .find_roots(simd, &mut roots);
    roots.compute_exact_weights(values, weights);
    for (pole, weight) in poles.iter_mut().zip(weights) {
        pole.coupling = weight.sqrt().copysign(pole.coupling);
    }
    for first in (0..root_count).step_by(GROUP_SIZE) {
        let [origins, offsets] = roots.load_group(simd, first);
        let zero = f64x4::splat(simd, 0.0);
        let [mut squared_norms, mut first_elements, mut last_elements] = [zero; 3];
        for pole in &*poles {
            let elements = (zero + pole.coupling) / compute_distances(pole.value, origins, offsets);
            squared_norms = elements.mul_add(elements, squared_norms);
            first_elements = elements.mul_add(pole.ends[0], first_elements);
            last_elements = elements.mul_add(pole.ends[1], last_elements);
        }
        let scales = squared_norms.sqrt().recip();
        let lane_count = GROUP_SIZE.min(root_count - first);
        for lane in 0..lane_count {
            results.eigenvalues[first + lane] = origins[lane] + offsets[lane];
            results.ends[first + lane] =
                [first_elements[lane], last_elements[lane]].map(|end| end * scales[lane]);
        }
        for pole in &*poles {
            let elements = scales * pole.coupling / compute_distances(pole.value, origins, offsets);
            let is_small = elements.abs().simd_lt(f64::from(MIN_MAGNITUDE));
            let elements = is_small.select(zero, elements).to_array().map(|x| x as f32);
            let row = &mut results.coefficients[pole.index * side + first..];
            copy_row(&mut row[..lane_count], &elements[..lane_count]);
        }
    }
}
