//! Tests that `Product` and `Gram` are multiply-add chains in ascending order.

use crate::support::{Rng, TestMatrix, create_rng, run_kernel};
use optforge_kernels::matrix_ops::{MatrixInputs, MatrixKernel};
use optforge_kernels::{Shape, instruction_set};
use rand::RngExt;

fn multiply_reference(x: &TestMatrix, y: &TestMatrix) -> TestMatrix {
    let is_fused = ["avx512", "avx2", "neon"].contains(&instruction_set());
    TestMatrix::from_fn(
        Shape::new(x.shape.row_count, y.shape.column_count),
        |row, column| {
            (0..x.shape.column_count).fold(0.0, |sum, index| {
                let [a, b] = [x.get(row, index), y.get(index, column)];
                if is_fused {
                    a.mul_add(b, sum)
                } else {
                    a * b + sum
                }
            })
        },
    )
}

fn generate_dimension(rng: &mut Rng) -> usize {
    let limit = [1, 4, 20, 20, 70, 70, 70, 300][rng.random_range(0..8)];
    rng.random_range(1..=limit)
}

#[test]
fn product_is_ascending_chain_for_all_transpositions() {
    let rng = &mut create_rng(1);
    for _ in 0..300 {
        let [m, k, n] = std::array::from_fn(|_| generate_dimension(rng));
        let [x, y] =
            [[m, k], [k, n]].map(|[rows, columns]| TestMatrix::generate(rng, rows, columns));
        let expected = multiply_reference(&x, &y);
        let [x_transposed, y_transposed] = [x.transpose(), y.transpose()];
        for x in [x.as_operand(false), x_transposed.as_operand(true)] {
            for y in [y.as_operand(false), y_transposed.as_operand(true)] {
                let inputs = MatrixInputs {
                    x,
                    y,
                    scalars: [0.0; 2],
                    output_shape: expected.shape,
                };
                assert!(
                    run_kernel(MatrixKernel::Product, &inputs).to_bits() == expected.to_bits(),
                    "{m}x{k}x{n}"
                );
            }
        }
    }
}

#[test]
fn gram_is_ascending_chain_for_both_transpositions() {
    let rng = &mut create_rng(2);
    for _ in 0..200 {
        let [side, depth] = std::array::from_fn(|_| generate_dimension(rng));
        let x = TestMatrix::generate(rng, side, depth);
        let transposed = x.transpose();
        let expected = multiply_reference(&x, &transposed);
        for x in [x.as_operand(false), transposed.as_operand(true)] {
            let inputs = MatrixInputs {
                x,
                output_shape: expected.shape,
                ..MatrixInputs::default()
            };
            assert!(
                run_kernel(MatrixKernel::Gram, &inputs).to_bits() == expected.to_bits(),
                "{side}x{depth}"
            );
        }
    }
}
