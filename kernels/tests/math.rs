//! Tests the vector form of every element-wise function against a double-precision reference.

use optforge_kernels::machine::{Op, Operand, Slot, Tape};
use optforge_kernels::{BLOCK_SIZE, Binary, Block, Unary};
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;

/// Magnitudes at or near the boundaries of domains, overflow and underflow.
const EDGE_MAGNITUDES: &[f32] = &[
    0.0,
    1e-45,
    1e-40,
    1.2e-38,
    1e-30,
    1e-20,
    1e-8,
    1e-4,
    0.5,
    0.99999994,
    1.0,
    1.0000001,
    2.0,
    3.0,
    38.5,
    87.0,
    88.7,
    89.2,
    90.0,
    104.0,
    127.5,
    150.0,
    1e4,
    1e7,
    1e10,
    1e19,
    1e30,
    f32::MAX,
    f32::INFINITY,
    f32::NAN,
];

fn iterate_edge_values() -> impl Iterator<Item = f32> + Clone {
    EDGE_MAGNITUDES.iter().flat_map(|&x| [x, -x])
}

/// Returns random values at three scales, followed by the edge values.
fn generate_inputs(seed: u64) -> Vec<f32> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut values: Vec<f32> = (0..30_000)
        .map(|index| match index % 3 {
            0 => f32::from_bits(rng.random()),
            1 => rng.random_range(-2.0..2.0),
            _ => rng.random_range(-150.0..150.0),
        })
        .collect();
    values.extend(iterate_edge_values());
    values
}

/// Returns the first and second arguments: random pairs, then all pairs of edge values.
fn generate_input_pairs() -> (Vec<f32>, Vec<f32>) {
    // The rotation pairs values of different scales.
    let mut rotated = generate_inputs(3);
    rotated.rotate_left(1);
    let same_scale_pairs = generate_inputs(2).into_iter().zip(generate_inputs(4));
    let mixed_scale_pairs = generate_inputs(2).into_iter().zip(rotated);
    let edge_pairs = iterate_edge_values().flat_map(|a| iterate_edge_values().map(move |b| (a, b)));
    same_scale_pairs
        .chain(mixed_scale_pairs)
        .chain(edge_pairs)
        .unzip()
}

/// Runs one instruction with `x` in the accumulator and `y` as the operand.
fn run_op(create_op: impl Fn(Operand) -> Op, x: &[f32], y: &[f32]) -> Vec<f32> {
    let block_count = x.len().div_ceil(BLOCK_SIZE);
    let mut memory = vec![Block::ZERO; 2 * block_count];
    Block::flatten_mut(&mut memory)[..x.len()].copy_from_slice(x);
    Block::flatten_mut(&mut memory[block_count..])[..y.len()].copy_from_slice(y);
    let x_slot = Slot::stream(0);
    let y_slot = Slot::stream(block_count);
    let ops = [
        Op::Load(Operand::Array(x_slot)),
        create_op(Operand::Array(y_slot)),
        Op::Store(x_slot),
    ];
    Tape::new(&ops).run(&mut memory, &[], 0..x.len());
    Block::flatten(&memory)[..x.len()].to_vec()
}

fn evaluate_reference(function: Unary, x: f64) -> f64 {
    match function {
        Unary::Abs => x.abs(),
        Unary::Negative => -x,
        Unary::Square => x * x,
        Unary::Cube => x * x * x,
        Unary::Reciprocal => 1.0 / x,
        Unary::Sqrt => x.abs().sqrt(),
        Unary::Sign if x.abs() < f64::from(f32::MIN_POSITIVE) => 0.0,
        Unary::Sign => x.signum(),
        Unary::Cos => x.cos(),
        Unary::Sin => x.sin(),
        Unary::Tan => x.tan(),
        Unary::Arcsin => x.asin(),
        Unary::Arccos => x.acos(),
        Unary::Arctan => x.atan(),
        Unary::Sinh => x.sinh(),
        Unary::Cosh => x.cosh(),
        Unary::Tanh => x.tanh(),
        Unary::Arcsinh => x.asinh(),
        Unary::Arccosh => x.acosh(),
        Unary::Arctanh => libm::atanh(x),
        Unary::Exp => x.exp(),
        Unary::Exp2 => x.exp2(),
        Unary::Exp10 => 10f64.powf(x),
        Unary::Expm1 => x.exp_m1(),
        Unary::Cbrt => x.cbrt(),
        Unary::Log => x.abs().ln(),
        Unary::Log2 => x.abs().log2(),
        Unary::Log10 => x.abs().log10(),
        Unary::Log1p if x > -1.0 => x.ln_1p(),
        Unary::Log1p => (1.0 + x).abs().ln(),
    }
}

/// Whether `actual` is within `relative_tolerance` of `expected`. A result that underflows may be
/// flushed to 0.
fn is_close(actual: f32, expected: f64, relative_tolerance: f64) -> bool {
    if !(expected as f32).is_finite() {
        return is_identical(actual, expected as f32);
    }
    let actual = actual.clamp(f32::MIN, f32::MAX);
    (f64::from(actual) - expected).abs()
        <= relative_tolerance * expected.abs() + 2.0 * f64::from(f32::MIN_POSITIVE)
}

/// Whether `a` and `b` have the same bits or are both NaN.
fn is_identical(a: f32, b: f32) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

fn assert_no_failures(failures: Vec<String>) {
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Returns the count and the last five of `mismatches`, or `None` if there are none.
fn summarize_mismatches(function: impl std::fmt::Debug, mismatches: Vec<String>) -> Option<String> {
    let count = mismatches.len();
    let examples = &mismatches[count.saturating_sub(5)..];
    (count > 0).then(|| format!("{function:?}: {count} mismatches, such as {examples:?}"))
}

#[test]
fn unary_functions_match_double_precision_reference() {
    let inputs = generate_inputs(1);
    let failures = Unary::ALL.iter().filter_map(|&function| {
        let vector_results = run_op(|_| Op::Unary(function), &inputs, &[]);
        let mismatches = inputs
            .iter()
            .zip(vector_results)
            .filter_map(|(&x, vector_result)| {
                let expected = evaluate_reference(function, x.into());
                let scalar_result = function.evaluate(x);
                // Above 1e6, adjacent floats are at least 1/16 radian apart.
                let is_large_angle =
                    matches!(function, Unary::Sin | Unary::Cos | Unary::Tan) && x.abs() > 1e6;
                let is_roughly_equal =
                    (f64::from(vector_result).atan() - expected.atan()).abs() < 0.1;
                let is_vector_accurate =
                    is_close(vector_result, expected, 2e-6) || is_large_angle && is_roughly_equal;
                let is_accurate = is_vector_accurate && is_close(scalar_result, expected, 2e-6);
                (!is_accurate).then(|| {
                    format!("{x:e}: got {vector_result:e}, {scalar_result:e}, not {expected:e}")
                })
            });
        summarize_mismatches(function, mismatches.collect())
    });
    assert_no_failures(failures.collect());
}

#[test]
fn binary_functions_match_scalar_forms() {
    let (x, y) = generate_input_pairs();
    let failures = Binary::ALL.iter().filter_map(|&function| {
        let results = run_op(|operand| Op::Binary(function, operand), &x, &y);
        let reversed_results = run_op(|operand| Op::Reversed(function, operand), &y, &x);
        let mismatches = (0..x.len()).filter_map(|index| {
            let actual = results[index];
            let expected = function.evaluate(x[index], y[index]);
            let is_accurate = match function {
                Binary::Power => is_close(actual, expected.into(), 2e-5),
                _ => is_identical(actual, expected),
            };
            let is_correct = is_accurate && is_identical(actual, reversed_results[index]);
            (!is_correct).then(|| {
                format!(
                    "{:e}, {:e}: got {actual:e}, expected {expected:e}",
                    x[index], y[index]
                )
            })
        });
        summarize_mismatches(function, mismatches.collect())
    });
    assert_no_failures(failures.collect());
}

#[test]
fn maximum_and_minimum_propagate_nan_and_order_signed_zeros() {
    for (a, b) in [(0.0, -0.0), (-0.0, 0.0)] {
        assert!(is_identical(Binary::Maximum.evaluate(a, b), 0.0));
        assert!(is_identical(Binary::Minimum.evaluate(a, b), -0.0));
    }
    for function in [Binary::Maximum, Binary::Minimum] {
        assert!(function.evaluate(f32::NAN, 1.0).is_nan());
        assert!(function.evaluate(1.0, f32::NAN).is_nan());
    }
}

#[test]
fn lane_results_are_independent_of_other_lanes() {
    let (x, y) = generate_input_pairs();
    let mut permutation: Vec<usize> = (0..x.len()).collect();
    permutation.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(5));
    let permute = |values: &[f32]| {
        permutation
            .iter()
            .map(|&index| values[index])
            .collect::<Vec<_>>()
    };
    let check_op = |create_op: &dyn Fn(Operand) -> Op| {
        let expected = permute(&run_op(create_op, &x, &y));
        let actual = run_op(create_op, &permute(&x), &permute(&y));
        let mismatches = (0..x.len())
            .filter(|&index| !is_identical(expected[index], actual[index]))
            .map(|index| {
                let input = x[permutation[index]];
                format!(
                    "{input:e}: got {:e}, expected {:e}",
                    actual[index], expected[index]
                )
            });
        summarize_mismatches(create_op(Operand::Scalar(0)), mismatches.collect())
    };
    let unary_failures = Unary::ALL
        .iter()
        .filter_map(|&function| check_op(&|_| Op::Unary(function)));
    let binary_failures = Binary::ALL
        .iter()
        .filter_map(|&function| check_op(&|operand| Op::Binary(function, operand)));
    assert_no_failures(unary_failures.chain(binary_failures).collect());
}
