//! Element-wise functions, each in a scalar and a vector form.
//!
//! The scalar forms use `libm`, so their results are bit-identical on every CPU. The vector forms
//! of the transcendental functions use `thermite`; those of the arithmetic functions are in
//! `machine`.

use crate::buffer::Block;
use crate::isa;
use thermite::math::policy::policies::{CheckOverflow, Performance, Precision};

/// The epsilon that the language's division adds to every divisor.
pub const DIVISION_EPSILON: f32 = 1e-8;

/// Applies `$formula` in place to each vector of `$blocks`, with the widest available vectors.
macro_rules! map_vectors {
    ($blocks:expr, |$x:ident| $formula:expr) => {{
        let values = Block::flatten_mut($blocks);
        thermite::dispatch_dyn!(for<S> |values: &mut [f32]| {
            for chunk in values.chunks_exact_mut(<f32xN>::LANES) {
                let $x = <f32xN>::from_slice(chunk);
                $formula.copy_to_slice(chunk);
            }
        })
    }};
}

/// Defines [`Unary`]. An arithmetic row gives the scalar form; a transcendental row gives the
/// scalar form and the vector form.
macro_rules! unary_functions {
    (
        arithmetic |$a:ident| { $($arithmetic:ident => $arithmetic_form:expr;)* }
        transcendental |$x:ident| { $($name:ident => $scalar_form:expr, $vector_form:expr;)* }
    ) => {
        /// An element-wise function of one argument.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Unary {
            $(#[doc = concat!("`", stringify!($arithmetic_form), "`")] $arithmetic,)*
            $(#[doc = concat!("`", stringify!($scalar_form), "`")] $name,)*
        }

        impl Unary {
            /// Every variant.
            pub const ALL: &[Unary] = &[$(Unary::$arithmetic,)* $(Unary::$name,)*];

            /// Evaluates the scalar form at `value`.
            pub fn evaluate(self, value: f32) -> f32 {
                match self {
                    $(Unary::$arithmetic => { let $a = value; $arithmetic_form })*
                    $(Unary::$name => { let $x = value; $scalar_form })*
                }
            }

            /// Applies the vector form of a transcendental function to `blocks`, in place.
            #[inline(never)]
            pub(crate) fn apply_transcendental(self, blocks: &mut [Block]) {
                match self {
                    $(Unary::$arithmetic)|* => unreachable!("{self:?} is not transcendental"),
                    // Without fused multiply-add, the vector forms lose precision above 1e4.
                    Unary::Cos | Unary::Sin | Unary::Tan if !isa::has_fused_multiply_add() => {
                        for angle in Block::flatten_mut(blocks) {
                            *angle = self.evaluate(*angle);
                        }
                    }
                    $(Unary::$name => map_vectors!(blocks, |$x| $vector_form),)*
                }
            }
        }
    };
}

unary_functions! {
    arithmetic |x| {
        Abs => x.abs();
        Negative => -x;
        Square => x * x;
        Cube => x * x * x;
        Reciprocal => 1.0 / x;
        Sqrt => x.abs().sqrt();
        Sign => if x.abs() < f32::MIN_POSITIVE { 0.0 } else { x.signum() };
    }
    transcendental |x| {
        Cos => libm::cosf(x), x.cos_p::<Precision>();
        Sin => libm::sinf(x), x.sin_p::<Precision>();
        Tan => libm::tanf(x), x.tan_p::<Precision>();
        Arcsin => libm::asinf(x), x.asin_p::<Precision>();
        Arccos => libm::acosf(x), x.acos_p::<Precision>();
        Arctan => libm::atanf(x), x.atan_p::<Precision>();
        Sinh => libm::sinhf(x), x.sinh_p::<Precision>();
        Cosh => libm::coshf(x), x.cosh_p::<Precision>();
        Tanh => libm::tanhf(x), x.tanh_p::<Precision>();
        Arcsinh => libm::asinhf(x), x.asinh_p::<Precision>();
        // `libm::acoshf` returns a finite value instead of NaN for `x < -2`.
        Arccosh => if x < 1.0 { f32::NAN } else { libm::acoshf(x) }, x.acosh_p::<Precision>();
        Arctanh => libm::atanhf(x), x.atanh_p::<Precision>();
        Exp => libm::expf(x), x.exp_p::<Precision>();
        Exp2 => libm::exp2f(x), x.exp2_p::<Precision>();
        Exp10 => libm::exp10f(x), x.exp10_p::<Precision>();
        Expm1 => libm::expm1f(x), x.exp_m1_p::<Precision>();
        Cbrt => libm::cbrtf(x), x.cbrt_p::<Precision>();
        Log => libm::logf(x.abs()), x.abs().ln_p::<Precision>();
        Log2 => libm::log2f(x.abs()), x.abs().log2_p::<Precision>();
        Log10 => libm::log10f(x.abs()), x.abs().log10_p::<Precision>();
        // |1 + x| = 1 + max(x, -2 - x), which preserves the precision of `log1p` near 0.
        Log1p => libm::log1pf(if x < -1.0 { -2.0 - x } else { x }),
            x.cmp_lt(<f32xN>::NEG_ONE).select(-<f32xN>::TWO - x, x).ln_1p_p::<Precision>();
    }
}

/// Applies `exp` to `blocks` in place, without handling results that overflow or underflow.
pub(crate) fn apply_exp_without_range_check(blocks: &mut [Block]) {
    map_vectors!(blocks, |x| x.exp_p::<CheckOverflow<Performance, false>>())
}

/// An element-wise function of two arguments, `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// `a + b`
    Add,
    /// `a - b`
    Subtract,
    /// `a * b`
    Multiply,
    /// `a / (b + DIVISION_EPSILON)`
    Divide,
    /// C's `powf(a, b)`.
    Power,
    /// IEEE 754 `maximum`: NaN if either argument is NaN.
    Maximum,
    /// IEEE 754 `minimum`: NaN if either argument is NaN.
    Minimum,
}

impl Binary {
    /// Every variant.
    pub const ALL: &[Binary] = &[
        Binary::Add,
        Binary::Subtract,
        Binary::Multiply,
        Binary::Divide,
        Binary::Power,
        Binary::Maximum,
        Binary::Minimum,
    ];

    /// Evaluates the scalar form at `a` and `b`.
    pub fn evaluate(self, a: f32, b: f32) -> f32 {
        match self {
            Binary::Add => a + b,
            Binary::Subtract => a - b,
            Binary::Multiply => a * b,
            Binary::Divide => a / (b + DIVISION_EPSILON),
            Binary::Power if b == f32::from(b as u16) => compute_integer_power(a, b as u16),
            Binary::Power => libm::powf(a, b),
            Binary::Maximum => libm::fmaximumf(a, b),
            Binary::Minimum => libm::fminimumf(a, b),
        }
    }
}

/// Exponentiation by squaring. Bias correction computes an integer power at every step, and `powf`
/// is five times slower.
fn compute_integer_power(base: f32, mut exponent: u16) -> f32 {
    let mut power = 1.0;
    let mut square = f64::from(base);
    while exponent > 0 {
        power *= [1.0, square][usize::from(exponent & 1)];
        square *= square;
        exponent >>= 1;
    }
    power as f32
}

/// Raises each of `bases` to the corresponding one of `exponents`, in place. The special cases
/// follow C's `powf`, which `thermite`'s power function does not.
#[inline(never)]
pub(crate) fn apply_power(bases: &mut Block, exponents: &Block) {
    let bases = &mut bases.0[..];
    let exponents = &exponents.0[..];
    thermite::dispatch_dyn!(for<S> |bases: &mut [f32], exponents: &[f32]| {
        let lane_count = <f32xN>::LANES;
        for (base_chunk, exponent_chunk) in bases
            .chunks_exact_mut(lane_count)
            .zip(exponents.chunks_exact(lane_count))
        {
            let x = <f32xN>::from_slice(base_chunk);
            let y = <f32xN>::from_slice(exponent_chunk);
            let zero = <f32xN>::ZERO;
            let one = <f32xN>::ONE;
            let magnitude = (y * x.abs().log2_p::<Precision>()).exp2_p::<Precision>();
            let is_one = y.cmp_eq(zero) | (x.abs().cmp_eq(one) & (x.cmp_eq(one) | y.cmp_eq(y)));
            let magnitude = is_one.select(one, magnitude);
            let is_integer = y.floor().cmp_eq(y);
            let half_y = y * <f32xN>::HALF;
            let is_odd = is_integer & !half_y.floor().cmp_eq(half_y);
            let power = is_odd.select(magnitude.copysign(x), magnitude);
            let is_undefined = x.cmp_lt(zero) & x.cmp_gt(-<f32xN>::INFINITY) & !is_integer;
            is_undefined
                .select(<f32xN>::NAN, power)
                .copy_to_slice(base_chunk);
        }
    })
}
