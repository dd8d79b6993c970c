//! Tests the means, `Broadcast`, `Transpose` and `Identity`.

use crate::support::{TestMatrix, create_rng, run_kernel};
use optforge_kernels::Shape;
use optforge_kernels::matrix_ops::MatrixKernel;
use rand::RngExt;

#[test]
fn means_and_transpose_match_reference() {
    let rng = &mut create_rng(1);
    for case in 0..200 {
        let [rows, columns] = [1 + case % 20, rng.random_range(1..40)];
        let x = TestMatrix::generate(rng, rows, columns);
        let transposed = x.transpose();
        let actual = run_kernel(MatrixKernel::Transpose, &x.as_inputs(transposed.shape));
        assert_eq!(actual.elements, transposed.elements);
        let row_means = run_kernel(MatrixKernel::RowMeans, &x.as_inputs(Shape::new(rows, 1)));
        let column_means = run_kernel(
            MatrixKernel::ColumnMeans,
            &transposed.as_inputs(Shape::new(1, rows)),
        );
        for (index, row) in x.elements.chunks(columns).enumerate() {
            let expected = row.iter().sum::<f32>() / columns as f32;
            assert!((row_means.elements[index] - expected).abs() < 1e-6);
            assert_eq!(column_means.elements[index], expected);
        }
    }
}

#[test]
fn broadcast_repeats_rows_columns_and_elements() {
    let rng = &mut create_rng(2);
    for shape in
        [[1, 1], [1, 5], [5, 1], [3, 3], [4, 19]].map(|[rows, columns]| Shape::new(rows, columns))
    {
        for [rows, columns] in [[1, 1], [shape.row_count, 1], [1, shape.column_count]] {
            let x = TestMatrix::generate(rng, rows, columns);
            let expected =
                TestMatrix::from_fn(shape, |row, column| x.get(row % rows, column % columns));
            assert_eq!(
                run_kernel(MatrixKernel::Broadcast, &x.as_inputs(shape)).elements,
                expected.elements
            );
        }
    }
}

#[test]
fn identity_has_ones_on_diagonal() {
    for side in [1, 2, 17] {
        let expected = TestMatrix::create_diagonal(side, 1.0);
        let actual = run_kernel(
            MatrixKernel::Identity,
            &TestMatrix::default().as_inputs(expected.shape),
        );
        assert_eq!(actual.elements, expected.elements);
    }
}
