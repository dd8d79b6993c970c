//! Tests `Power`.

use crate::support::{SIDES, Spectrum, TestMatrix, create_rng, normalize_reference, run_kernel};
use faer::{Mat, Side};
use optforge_kernels::Shape;
use optforge_kernels::matrix_ops::{MatrixInputs, MatrixKernel};

fn compute_power(a: &TestMatrix, exponent: f32, damping: f32) -> TestMatrix {
    run_kernel(
        MatrixKernel::Power,
        &MatrixInputs {
            scalars: [exponent, damping],
            ..a.as_inputs(a.shape)
        },
    )
}

fn assert_matches_reference(
    a: &TestMatrix,
    exponent: f32,
    damping: f32,
    tolerance: f64,
    label: &str,
) {
    let side = a.shape.row_count;
    let eigen = normalize_reference(a)
        .self_adjoint_eigen(Side::Lower)
        .unwrap();
    let shift = f64::from(damping.abs().max(1e-6));
    let powers: Vec<f64> = (0..side)
        .map(|index| (eigen.S()[index].max(0.0) + shift).powf(exponent.into()))
        .collect();
    let scaled = Mat::from_fn(side, side, |row, column| {
        eigen.U()[(row, column)] * powers[column]
    });
    let error =
        compute_power(a, exponent, damping).compute_error(&(scaled * eigen.U().transpose()));
    assert!(
        error < tolerance,
        "{label}, side {side}, exponent {exponent}, damping {damping}: error {error}"
    );
}

#[test]
fn power_matches_reference() {
    let rng = &mut create_rng(1);
    for side in SIDES {
        for spectrum in Spectrum::ALL {
            let a = spectrum.generate(rng, side);
            for exponent in [-1.0, -0.5, -0.3, -0.25, 0.0, 0.25, 0.5, 1.0, 2.5] {
                for damping in [1e-3, -1e-2, 5.0] {
                    assert_matches_reference(&a, exponent, damping, 5e-4, &format!("{spectrum:?}"));
                }
            }
        }
    }
}

#[test]
fn ill_conditioned_input_is_accurate_at_small_damping() {
    let rng = &mut create_rng(5);
    for side in [7, 40, 64, 261] {
        for spectrum in [Spectrum::RankOne, Spectrum::LowRank, Spectrum::Decaying] {
            let a = spectrum.generate(rng, side);
            for damping in [1e-3, 1e-4, 1e-6] {
                assert_matches_reference(&a, -0.5, damping, 5e-4, &format!("{spectrum:?}"));
            }
        }
    }
}

#[test]
fn eigendecomposition_is_accurate_at_large_side() {
    let rng = &mut create_rng(6);
    for spectrum in Spectrum::ALL {
        let a = spectrum.generate(rng, 261);
        for exponent in [-1.5, 2.5] {
            assert_matches_reference(&a, exponent, 1e-3, 5e-4, &format!("{spectrum:?}"));
        }
    }
}

/// Weakly coupled copies of Wilkinson's matrix have clusters of eigenvalues at every scale.
#[test]
fn clustered_eigenvalues_are_accurate() {
    for side in [42, 105, 210] {
        for coupling in [0.0, 1e-14, 1e-10, 1e-6, 1e-2] {
            let a = TestMatrix::from_fn(Shape::new(side, side), |row, column| {
                match row.abs_diff(column) {
                    0 => (row % 21).abs_diff(10) as f32,
                    1 if row.max(column).is_multiple_of(21) => coupling,
                    1 => 1.0,
                    _ => 0.0,
                }
            });
            for damping in [1e-6, 1e-1] {
                assert_matches_reference(&a, -0.5, damping, 1e-5, &format!("coupling {coupling}"));
            }
        }
    }
}

#[test]
fn damping_has_lower_bound() {
    let rng = &mut create_rng(2);
    for side in SIDES {
        for spectrum in [
            Spectrum::Diagonal,
            Spectrum::Repeated,
            Spectrum::Negative,
            Spectrum::Zero,
        ] {
            let a = spectrum.generate(rng, side);
            for damping in [0.0, 1e-9, 1e-5] {
                assert_matches_reference(&a, -0.5, damping, 1e-4, &format!("{spectrum:?}"));
            }
        }
    }
}

#[test]
fn extreme_magnitudes_do_not_overflow_or_underflow() {
    let rng = &mut create_rng(3);
    for side in [1, 3, 20, 41] {
        let a = Spectrum::Wishart.generate(rng, side);
        for exponent in [-0.5, 0.3] {
            for magnitude in [3e38, 1e20, 1e-20, 1e-38, 1e-43] {
                assert_matches_reference(
                    &a.rescale(magnitude),
                    exponent,
                    1e-2,
                    1e-4,
                    &format!("magnitude {magnitude:e}"),
                );
            }
            assert_matches_reference(&a, exponent, 3e38, 1e-4, "huge damping");
        }
        let tiny_trace = TestMatrix::from_fn(a.shape, |row, column| {
            if row == column {
                1e-40
            } else {
                1e30 * a.get(row, column)
            }
        });
        assert_matches_reference(&tiny_trace, 0.3, 1e-2, 1e-4, "tiny trace");
        for exponent in [-3e38, -100.0, 100.0, 3e38] {
            compute_power(&a, exponent, 1e-2);
        }
    }
}

#[test]
fn non_finite_argument_gives_nan_throughout() {
    let rng = &mut create_rng(4);
    for side in [1, 3, 20] {
        let a = Spectrum::Wishart.generate(rng, side);
        for value in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            let mut non_finite = a.clone();
            non_finite.elements[side - 1] = value;
            for output in [
                compute_power(&non_finite, 0.0, 0.1),
                compute_power(&a, value, 0.1),
                compute_power(&a, -0.5, value),
            ] {
                assert!(output.elements.iter().all(|element| element.is_nan()));
            }
        }
    }
}
