//! Tests `RefineBasis`.

use crate::support::{
    SIDES, Spectrum, TestMatrix, create_rng, generate_orthogonal, normalize_reference, run_kernel,
};
use faer::Mat;
use optforge_kernels::matrix_ops::{MatrixInputs, MatrixKernel};

fn refine_basis(q: &TestMatrix, a: &TestMatrix) -> TestMatrix {
    run_kernel(
        MatrixKernel::RefineBasis,
        &MatrixInputs {
            y: a.as_operand(false),
            ..q.as_inputs(q.shape)
        },
    )
}

/// Returns the matrix whose QR decomposition `refine_basis` computes.
fn compute_decomposed_matrix(q: &TestMatrix, a: &TestMatrix) -> Mat<f64> {
    let side = a.shape.row_count;
    (normalize_reference(a) + Mat::<f64>::identity(side, side) * 0.01) * q.to_f64()
}

fn refine_basis_reference(q: &TestMatrix, a: &TestMatrix) -> Mat<f64> {
    let qr = compute_decomposed_matrix(q, a).qr();
    let basis = qr.compute_Q();
    Mat::from_fn(basis.nrows(), basis.ncols(), |row, column| {
        basis[(row, column)] * qr.R()[(column, column)].signum()
    })
}

fn assert_is_orthonormal(basis: &Mat<f64>, label: &str) {
    let side = basis.nrows();
    let orthogonality_error =
        (basis.transpose() * basis - Mat::<f64>::identity(side, side)).norm_max();
    assert!(
        orthogonality_error < 3e-6,
        "{label}: orthogonality error {orthogonality_error}"
    );
}

/// Asserts that the result is orthonormal and that its R is upper triangular with a diagonal that
/// is not negative, all to single-precision rounding.
fn assert_is_qr_factor(q: &TestMatrix, a: &TestMatrix, label: &str) {
    let side = a.shape.row_count;
    let basis = refine_basis(q, a).to_f64();
    assert_is_orthonormal(&basis, label);
    let r = basis.transpose() * compute_decomposed_matrix(q, a);
    let a_norm = normalize_reference(a).norm_l2() + 0.01;
    let q = q.to_f64();
    for column in 0..side {
        let tolerance = 1e-6 * a_norm * q.col(column).norm_l2();
        assert!(
            r[(column, column)] >= -tolerance,
            "{label}: R[{column}, {column}] is negative"
        );
        let residual = r
            .col(column)
            .subrows(column + 1, side - column - 1)
            .norm_l2();
        assert!(
            residual <= tolerance,
            "{label}: residual {residual} in column {column}"
        );
    }
}

#[test]
fn refine_basis_matches_reference() {
    let rng = &mut create_rng(1);
    for side in SIDES {
        for spectrum in Spectrum::ALL {
            let a = spectrum.generate(rng, side);
            let mut q = TestMatrix::from_f64(&generate_orthogonal(rng, side));
            for iteration in 0..3 {
                let label = format!("{spectrum:?}, side {side}, iteration {iteration}");
                assert_is_qr_factor(&q, &a, &label);
                let actual = refine_basis(&q, &a);
                let error = actual.compute_error(&refine_basis_reference(&q, &a));
                assert!(error < 3e-4, "{label}: error {error}");
                q = actual;
            }
        }
    }
}

#[test]
fn refine_basis_is_accurate_while_factor_gains_rank() {
    let rng = &mut create_rng(6);
    for [side, rank] in [[64, 8], [104, 40], [261, 50]] {
        let mixing = Spectrum::Decaying.generate(rng, side).to_f64();
        let mut factor = Mat::<f64>::zeros(side, side);
        let mut q = TestMatrix::create_diagonal(side, 1.0);
        for step in 0..12 {
            let noise = TestMatrix::generate(rng, side, rank).to_f64();
            let gradient = &mixing * &noise + noise * 0.02;
            factor = factor * 0.95 + &gradient * gradient.transpose();
            let a = TestMatrix::from_f64(&factor);
            let label = format!("side {side}, step {step}");
            let actual = refine_basis(&q, &a);
            assert_is_orthonormal(&actual.to_f64(), &label);
            let error = actual.compute_error(&refine_basis_reference(&q, &a));
            assert!(error < 3e-4, "{label}: error {error}");
            q = actual;
        }
    }
}

#[test]
fn zero_basis_counts_as_identity() {
    let rng = &mut create_rng(2);
    for side in SIDES {
        let a = Spectrum::LowRank.generate(rng, side);
        let [expected, actual] =
            [1.0, -0.0].map(|value| refine_basis(&TestMatrix::create_diagonal(side, value), &a));
        assert_eq!(actual.elements, expected.elements);
    }
}

#[test]
fn result_is_orthonormal_for_any_basis() {
    let rng = &mut create_rng(3);
    for side in SIDES {
        let a = Spectrum::Decaying.generate(rng, side);
        for spectrum in Spectrum::ALL
            .into_iter()
            .filter(|&spectrum| spectrum != Spectrum::Zero)
        {
            assert_is_qr_factor(
                &spectrum.generate(rng, side),
                &a,
                &format!("q {spectrum:?}, side {side}"),
            );
        }
    }
}

#[test]
fn extreme_magnitudes_do_not_overflow_or_underflow() {
    let rng = &mut create_rng(4);
    for side in [1, 3, 20, 41] {
        let a = Spectrum::Wishart.generate(rng, side);
        let q = TestMatrix::generate(rng, side, side);
        let magnitudes = [3e38, 1e20, 1e-20, 1e-38, 1e-43];
        for a_magnitude in magnitudes {
            for q_magnitude in magnitudes {
                let label = format!("side {side}, a {a_magnitude:e}, q {q_magnitude:e}");
                assert_is_qr_factor(&q.rescale(q_magnitude), &a.rescale(a_magnitude), &label);
            }
        }
        let graded = TestMatrix::from_fn(q.shape, |row, column| {
            q.get(row, column) * [1e-30, 1e30, 1.0][column % 3]
        });
        assert_is_qr_factor(&graded, &a, "graded columns");
        let tiny_trace = TestMatrix::from_fn(a.shape, |row, column| {
            if row == column {
                1e-40
            } else {
                1e30 * a.get(row, column)
            }
        });
        assert_is_qr_factor(&q, &tiny_trace, "tiny trace");
    }
}

#[test]
fn non_finite_argument_gives_nan_throughout() {
    let rng = &mut create_rng(5);
    for side in [1, 3, 20] {
        let finite = Spectrum::Wishart.generate(rng, side);
        for value in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            for index in [0, side - 1, side * side - 1] {
                let mut non_finite = finite.clone();
                non_finite.elements[index] = value;
                for output in [
                    refine_basis(&non_finite, &finite),
                    refine_basis(&finite, &non_finite),
                ] {
                    assert!(output.elements.iter().all(|element| element.is_nan()));
                }
            }
        }
    }
}
