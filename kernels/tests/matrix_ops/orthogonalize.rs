//! Tests `Orthogonalize`.

use crate::support::{Spectrum, TestMatrix, create_rng, run_kernel};
use faer::Mat;
use optforge_kernels::matrix_ops::MatrixKernel;

fn orthogonalize_reference(input: &TestMatrix) -> Mat<f64> {
    let mut x = input.to_f64();
    x /= x.norm_l2();
    for _ in 0..5 {
        let gram = &x * x.transpose();
        x = &x * 3.4445 + (&gram * -4.775 + &gram * &gram * 2.0315) * &x;
    }
    &x * (x.nrows().max(x.ncols()) as f64).sqrt()
}

#[test]
fn orthogonalize_matches_reference() {
    use Spectrum::{Decaying, LowRank, RankOne, Repeated};
    let rng = &mut create_rng(1);
    for [rows, columns] in [
        [2, 2],
        [8, 9],
        [16, 16],
        [50, 50],
        [64, 64],
        [70, 3],
        [33, 300],
        [130, 131],
    ] {
        for spectrum in [Repeated, Decaying, LowRank, RankOne] {
            let noise = TestMatrix::generate(rng, rows, columns).to_f64();
            let x = TestMatrix::from_f64(&(spectrum.generate(rng, rows).to_f64() * noise));
            let actual = run_kernel(MatrixKernel::Orthogonalize, &x.as_inputs(x.shape));
            let error = actual.compute_error(&orthogonalize_reference(&x));
            assert!(
                error < 3e-4,
                "{spectrum:?}, {rows}x{columns}: error {error}"
            );
        }
    }
}
