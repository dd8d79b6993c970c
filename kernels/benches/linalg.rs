//! Prints the microseconds of each matrix kernel beside those of faer, on one thread.
//!
//! Usage: `cargo bench -p optforge-kernels --bench linalg [-- SIDE...]`
//!
//! faer's times exclude `normalize` and all input checks, and its buffers are allocated beforehand.

mod timing;

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::qr::no_pivoting::factor as qr;
use faer::linalg::{evd, householder};
use faer::{Accum, Conj, Mat, MatRef, Par};
use optforge_kernels::matrix_ops::{MatrixInputs, MatrixKernel, MatrixOperand, Scratch};
use optforge_kernels::{Matrix, Shape};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use std::hint::black_box;
use timing::{TimedCall, measure_minimums};

const DEFAULT_SIDES: [usize; 9] = [8, 10, 16, 32, 40, 64, 128, 256, 512];
const DAMPING: f32 = 1e-3;

/// A random orthogonal `q`, and an ill-conditioned Gram matrix `a` with a mean eigenvalue of 1.
struct Problem {
    side: usize,
    q: Mat<f32>,
    a: Mat<f32>,
}

impl Problem {
    fn generate(side: usize) -> Self {
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(0);
        let q = Mat::<f32>::from_fn(side, side, |_, _| rng.random_range(-1.0..1.0))
            .qr()
            .compute_Q();
        let gradient = &q
            * Mat::<f32>::from_fn(side, 2 * side, |row, _| {
                rng.random_range(-1.0..1.0) * (1.0 + row as f32).powf(-0.75)
            });
        let a = &gradient
            * gradient.transpose()
            * (side as f64 / f64::from(gradient.squared_norm_l2()));
        Problem { side, q, a }
    }

    /// Returns a call of `kernel` with `y = a`.
    fn prepare_kernel(
        &self,
        kernel: MatrixKernel,
        x: &Mat<f32>,
        transpositions: [bool; 2],
        exponent: f32,
    ) -> TimedCall<'_> {
        let side = self.side;
        let shape = Shape::new(side, side);
        let matrices = [x, &self.a].map(|source| {
            let mut matrix = Matrix::zeros(side, side);
            matrix
                .view_mut()
                .indexed_iter_mut()
                .for_each(|(index, element)| *element = source[index]);
            matrix
        });
        let mut output = Matrix::zeros(side, side);
        let mut scratch = Scratch::default();
        Box::new(move || {
            let [x, y] = [0, 1].map(|index| MatrixOperand {
                elements: &matrices[index],
                shape,
                is_transposed: transpositions[index],
            });
            let inputs = MatrixInputs {
                x,
                y,
                scalars: [exponent, DAMPING],
                output_shape: shape,
            };
            kernel.run(black_box(&inputs), &mut output, &mut scratch)
        })
    }

    fn prepare_faer_product(&self) -> TimedCall<'_> {
        let mut output = self.a.clone();
        Box::new(move || matmul(&mut output, Accum::Replace, &self.q, &self.a, 1.0, Par::Seq))
    }

    fn prepare_faer_gram(&self) -> TimedCall<'_> {
        let mut output = self.a.clone();
        Box::new(move || compute_faer_gram(&mut output, self.q.as_ref()))
    }

    fn prepare_faer_refine_basis(&self) -> TimedCall<'_> {
        let side = self.side;
        let block_size = qr::recommended_block_size::<f32>(side, side);
        let mut buffer = MemBuffer::new(StackReq::any_of(&[
            qr::qr_in_place_scratch::<f32>(side, side, block_size, Par::Seq, Default::default()),
            householder::apply_block_householder_sequence_on_the_left_in_place_scratch::<f32>(
                side, block_size, side,
            ),
        ]));
        let mut factors = Mat::zeros(block_size, side);
        let [mut product, mut output] = [self.a.clone(), self.a.clone()];
        Box::new(move || {
            let stack = MemStack::new(&mut buffer);
            matmul(
                &mut product,
                Accum::Replace,
                &self.a,
                &self.q,
                1.0,
                Par::Seq,
            );
            qr::qr_in_place(
                product.as_mut(),
                factors.as_mut(),
                Par::Seq,
                stack,
                Default::default(),
            );
            output.as_mut().fill(0.0);
            output.as_mut().diagonal_mut().fill(1.0);
            householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
                product.as_ref(),
                factors.as_ref(),
                Conj::No,
                output.as_mut(),
                Par::Seq,
                stack,
            );
        })
    }

    fn prepare_faer_power(&self) -> TimedCall<'_> {
        let mut buffer = MemBuffer::new(evd::self_adjoint_evd_scratch::<f32>(
            self.side,
            evd::ComputeEigenvectors::Yes,
            Par::Seq,
            Default::default(),
        ));
        let mut values = Diag::<f32>::zeros(self.side);
        let [mut vectors, mut output] = [self.a.clone(), self.a.clone()];
        Box::new(move || {
            let stack = MemStack::new(&mut buffer);
            evd::self_adjoint_evd(
                self.a.as_ref(),
                values.as_mut(),
                Some(vectors.as_mut()),
                Par::Seq,
                stack,
                Default::default(),
            )
            .unwrap();
            for index in 0..self.side {
                let factor = (values[index].max(0.0) + DAMPING).powf(-0.25);
                vectors
                    .col_as_slice_mut(index)
                    .iter_mut()
                    .for_each(|element| *element *= factor);
            }
            compute_faer_gram(&mut output, vectors.as_ref());
        })
    }
}

/// Computes only the lower triangle of `x xᵀ`.
fn compute_faer_gram(output: &mut Mat<f32>, x: MatRef<f32>) {
    use BlockStructure::{Rectangular, TriangularLower};
    triangular::matmul(
        output,
        TriangularLower,
        Accum::Replace,
        x,
        Rectangular,
        x.transpose(),
        Rectangular,
        1.0,
        Par::Seq,
    );
}

fn main() {
    use MatrixKernel::{Gram, Orthogonalize, Power, Product, RefineBasis};
    let mut sides: Vec<usize> = std::env::args()
        .filter_map(|argument| argument.parse().ok())
        .collect();
    if sides.is_empty() {
        sides.extend(DEFAULT_SIDES);
    }
    println!(
        "| side | x y | xᵀy | x yᵀ | faer | x xᵀ | xᵀx | faer | refine_basis | faer | power -0.5 | power -1.5 | faer | orthogonalize |"
    );
    println!("{}|", "|---".repeat(14));
    for side in sides {
        let problem = Problem::generate(side);
        let prepare_product = |kernel, transpositions| {
            problem.prepare_kernel(kernel, &problem.q, transpositions, 0.0)
        };
        // An exponent outside [-1, 1] selects the eigendecomposition.
        let prepare_power =
            |exponent| problem.prepare_kernel(Power, &problem.a, [false; 2], exponent);
        let times = measure_minimums([
            prepare_product(Product, [false, false]),
            prepare_product(Product, [true, false]),
            prepare_product(Product, [false, true]),
            problem.prepare_faer_product(),
            prepare_product(Gram, [false; 2]),
            prepare_product(Gram, [true; 2]),
            problem.prepare_faer_gram(),
            prepare_product(RefineBasis, [false; 2]),
            problem.prepare_faer_refine_basis(),
            prepare_power(-0.5),
            prepare_power(-1.5),
            problem.prepare_faer_power(),
            prepare_product(Orthogonalize, [false; 2]),
        ]);
        println!(
            "| {side} | {} |",
            times.map(|time| format!("{:.2}", 1e6 * time)).join(" | ")
        );
    }
}
