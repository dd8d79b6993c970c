//! Input generators, kernel calls and the reference for `normalize`.

use faer::Mat;
use optforge_kernels::Shape;
use optforge_kernels::matrix_ops::{MatrixInputs, MatrixKernel, MatrixOperand, Scratch};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use std::cell::RefCell;

pub type Rng = Xoshiro256PlusPlus;

/// Sides around the vector widths and the block sizes.
pub const SIDES: [usize; 22] = [
    1, 2, 3, 4, 5, 7, 8, 9, 10, 15, 16, 17, 24, 31, 32, 33, 40, 49, 64, 65, 100, 131,
];

pub fn create_rng(seed: u64) -> Rng {
    Rng::seed_from_u64(seed)
}

/// A row-major single-precision matrix.
#[derive(Clone, Debug, Default)]
pub struct TestMatrix {
    pub elements: Vec<f32>,
    pub shape: Shape,
}

impl TestMatrix {
    pub fn from_fn(shape: Shape, mut get_element: impl FnMut(usize, usize) -> f32) -> Self {
        let elements = (0..shape.element_count())
            .map(|index| get_element(index / shape.column_count, index % shape.column_count))
            .collect();
        TestMatrix { elements, shape }
    }

    pub fn from_f64(matrix: &Mat<f64>) -> Self {
        Self::from_fn(Shape::new(matrix.nrows(), matrix.ncols()), |row, column| {
            matrix[(row, column)] as f32
        })
    }

    pub fn generate(rng: &mut Rng, row_count: usize, column_count: usize) -> Self {
        Self::from_fn(Shape::new(row_count, column_count), |_, _| {
            rng.random_range(-1.0..1.0)
        })
    }

    pub fn create_diagonal(side: usize, value: f32) -> Self {
        Self::from_fn(Shape::new(side, side), |row, column| {
            if row == column { value } else { 0.0 }
        })
    }

    pub fn get(&self, row: usize, column: usize) -> f32 {
        self.elements[row * self.shape.column_count + column]
    }

    pub fn to_f64(&self) -> Mat<f64> {
        Mat::from_fn(
            self.shape.row_count,
            self.shape.column_count,
            |row, column| self.get(row, column).into(),
        )
    }

    pub fn to_bits(&self) -> Vec<u32> {
        self.elements
            .iter()
            .map(|element| element.to_bits())
            .collect()
    }

    pub fn transpose(&self) -> Self {
        Self::from_fn(
            Shape::new(self.shape.column_count, self.shape.row_count),
            |row, column| self.get(column, row),
        )
    }

    /// Returns a multiple of the matrix whose largest magnitude is `magnitude`.
    pub fn rescale(&self, magnitude: f64) -> Self {
        let matrix = self.to_f64();
        Self::from_f64(&(&matrix * (magnitude / matrix.norm_max().max(1e-100))))
    }

    pub fn as_operand(&self, is_transposed: bool) -> MatrixOperand<'_> {
        MatrixOperand {
            elements: &self.elements,
            shape: self.shape,
            is_transposed,
        }
    }

    /// Returns the inputs of a kernel whose `x` is this matrix.
    pub fn as_inputs(&self, output_shape: Shape) -> MatrixInputs<'_> {
        MatrixInputs {
            x: self.as_operand(false),
            output_shape,
            ..MatrixInputs::default()
        }
    }

    /// Returns the relative L2 distance from `expected`.
    pub fn compute_error(&self, expected: &Mat<f64>) -> f64 {
        (self.to_f64() - expected).norm_l2() / expected.norm_l2()
    }
}

/// Runs `kernel` with a new scratch, and checks that a used scratch and a misaligned output give
/// the same bits.
pub fn run_kernel(kernel: MatrixKernel, inputs: &MatrixInputs) -> TestMatrix {
    thread_local!(static USED_SCRATCH: RefCell<Scratch> = RefCell::default());
    let mut output = TestMatrix::from_fn(inputs.output_shape, |_, _| f32::NAN);
    kernel.run(inputs, &mut output.elements, &mut Scratch::default());
    let mut misaligned = vec![7.0f32; output.elements.len() + 2];
    USED_SCRATCH.with_borrow_mut(|scratch| {
        // This fills every buffer of `scratch` with NaN.
        let side = inputs.output_shape.row_count.min(40) + 9;
        let nan = TestMatrix::from_fn(Shape::new(side, side), |_, _| f32::NAN);
        MatrixKernel::Orthogonalize.run(
            &nan.as_inputs(nan.shape),
            &mut nan.elements.clone(),
            scratch,
        );
        kernel.run(inputs, &mut misaligned[1..=output.elements.len()], scratch);
    });
    let expected = [&[7.0], &output.elements[..], &[7.0]].concat();
    let is_identical =
        |(x, y): (&f32, &f32)| x.to_bits() == y.to_bits() || x.is_nan() && y.is_nan();
    assert!(
        misaligned.iter().zip(&expected).all(is_identical),
        "{kernel:?} is not reproducible"
    );
    output
}

pub fn generate_orthogonal(rng: &mut Rng, side: usize) -> Mat<f64> {
    TestMatrix::generate(rng, side, side)
        .to_f64()
        .qr()
        .compute_Q()
}

/// A kind of argument `a`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spectrum {
    Wishart,
    Decaying,
    LowRank,
    RankOne,
    Repeated,
    Diagonal,
    ZeroRows,
    Constant,
    Indefinite,
    SlightlyIndefinite,
    NonSymmetric,
    Negative,
    Zero,
}

impl Spectrum {
    pub const ALL: [Self; 13] = [
        Self::Wishart,
        Self::Decaying,
        Self::LowRank,
        Self::RankOne,
        Self::Repeated,
        Self::Diagonal,
        Self::ZeroRows,
        Self::Constant,
        Self::Indefinite,
        Self::SlightlyIndefinite,
        Self::NonSymmetric,
        Self::Negative,
        Self::Zero,
    ];

    pub fn generate(self, rng: &mut Rng, side: usize) -> TestMatrix {
        let shape = Shape::new(side, side);
        let noise = TestMatrix::generate(rng, side, side);
        let basis = generate_orthogonal(rng, side);
        let compose = |get_eigenvalue: &dyn Fn(usize) -> f64| {
            let scaled = Mat::from_fn(side, side, |row, column| {
                basis[(row, column)] * get_eigenvalue(column)
            });
            TestMatrix::from_f64(&(scaled * basis.transpose()))
        };
        let wishart = TestMatrix::from_f64(&(noise.to_f64() * noise.to_f64().transpose()));
        match self {
            Self::Wishart => wishart,
            Self::Decaying => compose(&|index| 1e-8f64.powf(index as f64 / side as f64)),
            Self::LowRank => compose(&|index| {
                if index <= side / 4 {
                    1.0 / (1 + index) as f64
                } else {
                    0.0
                }
            }),
            Self::RankOne => compose(&|index| f64::from(index == 0)),
            Self::Repeated => compose(&|index| [1.0, 0.25][index % 2]),
            Self::Diagonal => TestMatrix::from_fn(shape, |row, column| {
                if row == column {
                    0.5f32.powi(row as i32)
                } else {
                    0.0
                }
            }),
            Self::ZeroRows => TestMatrix::from_fn(shape, |row, column| {
                if row % 3 == 1 || column % 3 == 1 {
                    0.0
                } else {
                    wishart.get(row, column)
                }
            }),
            Self::Constant => TestMatrix::from_fn(shape, |_, _| 1.0),
            Self::Indefinite => {
                compose(&|index| [1.0, -0.5, 0.3][index % 3] / (1 + index / 3) as f64)
            }
            Self::SlightlyIndefinite => compose(&|index| if index == 1 { -2e-4 } else { 1.0 }),
            Self::NonSymmetric => TestMatrix::from_fn(shape, |row, column| {
                wishart.get(row, column) + noise.get(row, column) - noise.get(column, row)
            }),
            Self::Negative => compose(&|index| -1.0 - index as f64),
            Self::Zero => TestMatrix::create_diagonal(side, 0.0),
        }
    }
}

pub fn normalize_reference(a: &TestMatrix) -> Mat<f64> {
    let a = a.to_f64();
    let mean_eigenvalue = a.diagonal().column_vector().sum() / a.nrows() as f64;
    let scale = if mean_eigenvalue > 0.0 {
        0.5 / mean_eigenvalue
    } else {
        0.0
    };
    (&a + a.transpose()) * scale
}
