//! Tests the matrix kernels, over many shapes and memory layouts, against double-precision
//! references.

use ndarray::{Array2, ShapeBuilder, s};
use optforge_kernels::{
    Epilogue, InitialValue, MatmulOptions, Matrix, Shape, matmul, matrix_ops, softmax,
};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

fn generate_matrix(
    rng: &mut Xoshiro256PlusPlus,
    shape: (usize, usize),
    is_column_major: bool,
) -> Array2<f32> {
    Array2::from_shape_simple_fn(shape.set_f(is_column_major), || rng.random_range(-1.0..1.0))
}

fn compute_reference_element(a: &Array2<f32>, b: &Array2<f32>, row: usize, column: usize) -> f64 {
    a.row(row)
        .iter()
        .zip(b.column(column))
        .map(|(&x, &y)| f64::from(x) * f64::from(y))
        .sum()
}

fn list_initial_values(biases: &Array2<f32>) -> [InitialValue<'_>; 3] {
    [
        InitialValue::Zero,
        InitialValue::Bias(biases.as_slice().unwrap()),
        InitialValue::Existing,
    ]
}

fn list_epilogues(slope: f32, activations: &Array2<f32>) -> [Epilogue<'_>; 3] {
    let activations = activations.as_slice().unwrap();
    [
        Epilogue::Identity,
        Epilogue::LeakyRelu { slope },
        Epilogue::LeakyReluGradient { slope, activations },
    ]
}

#[test]
fn matmul_matches_reference_and_writes_only_inside_output_view() {
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
    for case in 0..1500 {
        let m = rng.random_range(1..40);
        let n = rng.random_range(1..70);
        let k = rng.random_range(1..if case % 7 == 0 { 600 } else { 20 });
        let a = generate_matrix(rng, (m, k), case & 1 == 1);
        let b = generate_matrix(rng, (k, n), case & 2 == 2);
        let initial_c = generate_matrix(rng, (m + 1, n + 3), false);
        let biases = generate_matrix(rng, (m, 1), false);
        let activations = generate_matrix(rng, initial_c.dim(), false);
        let slope = 0.25;
        let initial_value = list_initial_values(&biases)[rng.random_range(0..3)];
        let epilogue = list_epilogues(slope, &activations)[rng.random_range(0..3)];
        let options = MatmulOptions {
            initial_value,
            epilogue,
        };
        let mut c = initial_c.clone();
        matmul(c.slice_mut(s![..m, ..n]), a.view(), b.view(), options);
        for ((row, column), &actual) in c.indexed_iter() {
            if row >= m || column >= n {
                assert_eq!(actual, initial_c[(row, column)]);
                continue;
            }
            let sum = compute_reference_element(&a, &b, row, column) as f32
                + match initial_value {
                    InitialValue::Zero => 0.0,
                    InitialValue::Bias(biases) => biases[row],
                    InitialValue::Existing => initial_c[(row, column)],
                };
            let expected = match epilogue {
                Epilogue::LeakyRelu { .. } if sum < 0.0 => sum * slope,
                Epilogue::LeakyReluGradient { .. } if activations[(row, column)] <= 0.0 => {
                    sum * slope
                }
                _ => sum,
            };
            assert!(
                (actual - expected).abs() < 1e-4,
                "{m}x{k}x{n} at ({row}, {column}): got {actual}, expected {expected}"
            );
        }
    }
}

#[test]
fn vector_path_matches_tiled_path() {
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(3);
    for case in 0..400 {
        let m = rng.random_range(1..50);
        let length = rng.random_range(1..90);
        let is_outer_product = case & 1 == 1;
        let k = if is_outer_product { 1 } else { length };
        let n = if is_outer_product { length } else { 1 };
        let a = generate_matrix(rng, (m, k), case & 2 == 2);
        // The extra column makes the views non-contiguous, which selects the tiled path.
        let b = generate_matrix(rng, (k, n + 1), false);
        let biases = generate_matrix(rng, (m, 1), false);
        let activations = generate_matrix(rng, (m, n + 1), false);
        let initial_c = generate_matrix(rng, (m, n + 1), false);
        let slope = [0.0, 0.25][case / 4 % 2];
        let truncate = |matrix: &Array2<f32>| {
            Array2::from_shape_fn((matrix.nrows(), n), |index| matrix[index])
        };
        let multiply = |mut c: Array2<f32>, b: &Array2<f32>, activations: &Array2<f32>| {
            let options = MatmulOptions {
                initial_value: list_initial_values(&biases)[case / 8 % 3],
                epilogue: list_epilogues(slope, activations)[case / 24 % 3],
            };
            matmul(
                c.slice_mut(s![.., ..n]),
                a.view(),
                b.slice(s![.., ..n]),
                options,
            );
            truncate(&c)
        };
        let vector_result = multiply(truncate(&initial_c), &truncate(&b), &truncate(&activations));
        let tiled_result = multiply(initial_c, &b, &activations);
        let errors = vector_result - tiled_result;
        assert!(errors.iter().all(|error| error.abs() < 1e-5), "{m}x{k}x{n}");
    }
}

fn orthogonalize_reference(x: &Array2<f32>) -> Array2<f64> {
    let mut x = x.mapv(f64::from);
    x /= x.iter().map(|x| x * x).sum::<f64>().sqrt();
    let iteration_count = if x.shape().contains(&1) { 0 } else { 5 };
    for _ in 0..iteration_count {
        let gram = x.dot(&x.t());
        x = 3.4445 * &x + (-4.775 * &gram + 2.0315 * gram.dot(&gram)).dot(&x);
    }
    &x * (x.nrows().max(x.ncols()) as f64).sqrt()
}

#[test]
fn orthogonalize_matches_reference_for_all_shapes_and_ranks() {
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(2);
    let scratch = &mut matrix_ops::Scratch::default();
    for case in 0..300 {
        let swept_size = 1 + case % 70;
        let random_size = rng.random_range(1..if case % 10 == 0 { 400 } else { 100 });
        let shape = if rng.random() {
            Shape::new(swept_size, random_size)
        } else {
            Shape::new(random_size, swept_size)
        };
        // Real gradients have a low rank or rapidly decaying singular values.
        let rank = rng.random_range(1..2 * swept_size);
        let decay = [1.0f32, 0.8, 0.3][case % 3];
        let scales = Array2::from_shape_fn((1, rank), |(_, index)| decay.powi(index as i32));
        let left = generate_matrix(rng, (shape.row_count, rank), false) * scales;
        let right = generate_matrix(rng, (rank, shape.column_count), false);
        let input = left.dot(&right).as_standard_layout().into_owned();
        let mut output = vec![f32::NAN; shape.element_count()];
        let x = matrix_ops::MatrixOperand {
            elements: input.as_slice().unwrap(),
            shape,
            is_transposed: false,
        };
        let inputs = matrix_ops::MatrixInputs {
            x,
            output_shape: shape,
            ..Default::default()
        };
        matrix_ops::MatrixKernel::Orthogonalize.run(&inputs, &mut output, scratch);
        let max_error = orthogonalize_reference(&input)
            .into_iter()
            .zip(output)
            .map(|(expected, actual)| (expected - f64::from(actual)).abs())
            .max_by(f64::total_cmp)
            .unwrap();
        assert!(
            max_error < 3e-4,
            "{shape:?} of rank {rank}: error {max_error}"
        );
    }
}

fn compute_example_loss(logits: &[f32], label: u32) -> f32 {
    let mut column = Matrix::zeros(logits.len(), 1);
    column.copy_from_slice(logits);
    softmax::compute_cross_entropy(&mut column, &[label], None, &mut Matrix::default())
}

#[test]
fn cross_entropy_handles_large_tied_and_non_finite_logits() {
    assert!((compute_example_loss(&[1.0, 2.0, 3.0], 0) - 2.407_606).abs() < 1e-6);
    for logit in [0.0, 1e4, 1e12, -1e30, f32::MAX] {
        let loss = compute_example_loss(&[logit; 3], 1);
        assert!((loss - 3f32.ln()).abs() < 1e-6, "logits tied at {logit}");
    }
    assert_eq!(compute_example_loss(&[1e30, 0.0], 1), 1e30);
    for non_finite_logit in [f32::NAN, f32::INFINITY] {
        for label in 0..3 {
            assert!(!compute_example_loss(&[0.0, non_finite_logit, 1.0], label).is_finite());
        }
    }
}

#[test]
fn relu_epilogue_propagates_nan() {
    for n in [1, 5, 40] {
        let a = Array2::from_elem((3, 2), f32::NAN);
        let b = Array2::ones((2, n));
        let mut c = Array2::zeros((3, n));
        let options = MatmulOptions {
            epilogue: Epilogue::LeakyRelu { slope: 0.0 },
            ..MatmulOptions::default()
        };
        matmul(c.view_mut(), a.view(), b.view(), options);
        assert!(c.iter().all(|element| element.is_nan()));
    }
}
