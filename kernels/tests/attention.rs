//! Tests attention against a double-precision reference.

use ndarray::{Array2, s};
use optforge_kernels::attention::AttentionKernel;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const HEAD_COUNT: usize = 2;
const TOKEN_COUNT: usize = 128;

fn run_kernel(input: &Array2<f32>, sequence_length: usize) -> Array2<f32> {
    let width = input.nrows() / 3;
    let mut output = Array2::from_elem((width, input.ncols()), f32::NAN);
    AttentionKernel::new(HEAD_COUNT, width / HEAD_COUNT, sequence_length)
        .forward(input.as_slice().unwrap(), output.as_slice_mut().unwrap());
    output
}

fn compute_reference(input: &Array2<f32>, sequence_length: usize) -> Array2<f64> {
    let input = input.mapv(f64::from);
    let width = input.nrows() / 3;
    let head_size = width / HEAD_COUNT;
    Array2::from_shape_fn((width, input.ncols()), |(row, token)| {
        let first_row = row - row % head_size;
        let visible = input.slice(s![.., token - token % sequence_length..=token]);
        let query = input.slice(s![first_row..first_row + head_size, token]);
        let keys = visible.slice(s![width + first_row..width + first_row + head_size, ..]);
        let weights = (query.dot(&keys) / (head_size as f64).sqrt()).exp();
        weights.dot(&visible.row(2 * width + row)) / weights.sum()
    })
}

fn generate_input(head_size: usize, sequence_length: usize) -> Array2<f32> {
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(sequence_length as u64);
    let shape = (3 * HEAD_COUNT * head_size, TOKEN_COUNT);
    Array2::from_shape_simple_fn(shape, || rng.random_range(-2.0..2.0))
}

#[test]
fn attention_matches_reference() {
    for sequence_length in [1, 2, 4, 8, 16, 32, 64, 128] {
        for head_size in [1, 5, 16, 36] {
            let input = generate_input(head_size, sequence_length);
            let actual = run_kernel(&input, sequence_length).mapv(f64::from);
            let errors = actual - compute_reference(&input, sequence_length);
            let is_accurate = errors.iter().all(|error| error.abs() < 1e-5);
            assert!(
                is_accurate,
                "{sequence_length} tokens, head size {head_size}"
            );
        }
    }
}

#[test]
fn later_tokens_do_not_change_any_bit_of_earlier_outputs() {
    let sequence_length = 64;
    let input = generate_input(8, sequence_length);
    let output = run_kernel(&input, sequence_length);
    for token in [1, 15, 16, 17, 40, 63] {
        let mut changed = input.clone();
        changed.column_mut(token).fill(1e10);
        let earlier = s![.., ..token];
        let changed_output = run_kernel(&changed, sequence_length);
        assert_eq!(changed_output.slice(earlier), output.slice(earlier));
    }
}
