//! The interpreter loop.

use super::fusion::FusedOp;
use super::instruction::{Op, Operand};
use super::registers::{BlockVectors, load_block, load_unaligned_block, store_block};
use crate::buffer::{BLOCK_SIZE, Block};
use crate::math::{self, Binary, DIVISION_EPSILON, Unary};
use fearless_simd::{f32x16, prelude::*};
use std::ops::Range;

/// A block of ones followed by a block of zeros. The window that starts at `BLOCK_SIZE - n` is the
/// mask of the first `n` lanes.
static LANE_MASKS: [f32; 2 * BLOCK_SIZE] = {
    let mut masks = [0.0; 2 * BLOCK_SIZE];
    let mut index = 0;
    while index < BLOCK_SIZE {
        masks[index] = 1.0;
        index += 1;
    }
    masks
};

/// Applies `$formula` to each vector of one block, or to each pair of vectors of two blocks.
///
/// The helpers in this file are macros because a closure that is not inlined is compiled without
/// the target features of the selected instruction set.
macro_rules! map {
    ($x:expr, |$a:ident| $formula:expr) => {{
        let mut vectors = $x;
        for vector in &mut vectors {
            let $a = *vector;
            *vector = $formula;
        }
        vectors
    }};
    ($x:expr, $y:expr, |$a:ident, $b:ident| $formula:expr) => {{
        let mut vectors = $x;
        let operands = $y;
        for index in 0..vectors.len() {
            let $a = vectors[index];
            let $b = operands[index];
            vectors[index] = $formula;
        }
        vectors
    }};
}

/// Executes `fused_ops` once for each block that overlaps `range`.
///
/// # Safety
/// Every operand of `fused_ops` must be inside `memory` or `scalars` at every position of `range`.
/// Bounds checks in this loop would take as many instructions as the arithmetic.
#[inline(always)]
pub(super) unsafe fn execute_ops<S: Simd>(
    simd: S,
    fused_ops: &[FusedOp],
    memory: &mut [Block],
    scalars: &[f32],
    range: Range<usize>,
) {
    let zero = f32x16::splat(simd, 0.0);
    let memory = memory.as_mut_ptr();
    let mut spill_blocks = [Block::ZERO; 2];
    // The accumulator.
    let mut x: BlockVectors<S> = [zero; BLOCK_SIZE / 16];
    for position in range.start / BLOCK_SIZE..range.end.div_ceil(BLOCK_SIZE) {
        let byte_position = position * size_of::<Block>();
        macro_rules! block {
            ($slot:expr) => {
                // SAFETY: the caller guarantees that the slot is in bounds, and at most one of
                // these references is live at a time.
                unsafe { &mut *memory.byte_add($slot.byte_offset(byte_position)) }
            };
        }
        macro_rules! load {
            ($slot:expr) => {
                load_block(simd, block!($slot))
            };
        }
        macro_rules! scalar {
            ($index:expr) => {
                // SAFETY: the caller guarantees that the index is in bounds.
                unsafe { *scalars.get_unchecked($index as usize) }
            };
        }
        // The formula is expanded once for each kind of operand, so that the operand does not have
        // to be materialized in registers first.
        macro_rules! combine {
            ($operand:expr, |$a:ident, $b:ident| $formula:expr) => {
                match $operand {
                    Operand::Array(slot) => map!(x, load!(slot), |$a, $b| $formula),
                    Operand::Scalar(index) => {
                        let $b = f32x16::splat(simd, scalar!(index));
                        map!(x, |$a| $formula)
                    }
                }
            };
        }
        // `$accumulator_index` is 0 if the accumulator is the base, and 1 if it is the exponent.
        macro_rules! power {
            ($operand:expr, $accumulator_index:literal) => {{
                store_block(x, &mut spill_blocks[$accumulator_index]);
                let operand = combine!($operand, |_a, b| b);
                store_block(operand, &mut spill_blocks[1 - $accumulator_index]);
                let [bases, exponents] = &mut spill_blocks;
                math::apply_power(bases, exponents);
                load_block(simd, bases)
            }};
        }
        macro_rules! weighted_sum {
            ($sum:expr) => {
                weighted_sum!(
                    Operand::Array($sum.slot),
                    $sum.accumulator_factor,
                    $sum.operand_factor
                )
            };
            ($operand:expr, $accumulator_factor:expr, $operand_factor:expr) => {{
                let accumulator_factor = scalar!($accumulator_factor);
                let operand_factor = scalar!($operand_factor);
                combine!($operand, |a, b| a * accumulator_factor + b * operand_factor)
            }};
        }
        macro_rules! scale {
            ($vectors:expr, $factor:expr) => {{
                let factor = scalar!($factor);
                map!($vectors, |a| a * factor)
            }};
        }
        macro_rules! apply_update {
            ($slot:expr, $updates:expr) => {{
                let updates = $updates;
                let weights = block!($slot);
                let new_weights = map!(updates, load_block(simd, weights), |a, b| b - a);
                store_block(new_weights, weights);
            }};
        }
        macro_rules! add_scaled {
            ($slot:expr, $factor:expr) => {
                map!(x, scale!(load!($slot), $factor), |a, b| a + b)
            };
        }
        for fused_op in fused_ops {
            match *fused_op {
                FusedOp::Load(slot) => x = load!(slot),
                FusedOp::LoadWeightedSum(source, sum) => {
                    x = load!(source);
                    x = weighted_sum!(sum);
                }
                FusedOp::StoreAverage(source, sum, destination) => {
                    x = load!(source);
                    x = weighted_sum!(sum);
                    store_block(x, block!(destination));
                }
                FusedOp::StoreAverageOfSquares(source, sum, destination) => {
                    x = map!(load!(source), |a| a * a);
                    x = weighted_sum!(sum);
                    store_block(x, block!(destination));
                }
                FusedOp::Store(slot) | FusedOp::Unfused(Op::Store(slot)) => {
                    store_block(x, block!(slot))
                }
                FusedOp::MultiplyScalar(factor) => x = scale!(x, factor),
                FusedOp::Sqrt | FusedOp::Unfused(Op::Unary(Unary::Sqrt)) => {
                    x = map!(x, |a| a.abs().sqrt())
                }
                FusedOp::StoreScaledSqrt(factor, slot) => {
                    x = map!(scale!(x, factor), |a| a.abs().sqrt());
                    store_block(x, block!(slot));
                }
                FusedOp::Divide(slot) => x = map!(x, load!(slot), |a, b| divide(a, b)),
                FusedOp::ScaleAndDivide(factor, slot) => {
                    x = map!(scale!(x, factor), load!(slot), |a, b| divide(a, b))
                }
                FusedOp::Multiply(slot) => x = map!(x, load!(slot), |a, b| a * b),
                FusedOp::Add(slot) => x = map!(x, load!(slot), |a, b| a + b),
                FusedOp::AddScalar(addend) => x = combine!(Operand::Scalar(addend), |a, b| a + b),
                FusedOp::Square | FusedOp::Unfused(Op::Unary(Unary::Square)) => {
                    x = map!(x, |a| a * a)
                }
                FusedOp::DivideReversed(slot) => x = map!(x, load!(slot), |a, b| divide(b, a)),
                FusedOp::LoadScaled(slot, factor) => x = scale!(load!(slot), factor),
                FusedOp::AddScaled(slot, factor)
                | FusedOp::Unfused(Op::AddScaled { slot, factor }) => x = add_scaled!(slot, factor),
                FusedOp::ApplyScaled(factor, slot) => apply_update!(slot, scale!(x, factor)),
                FusedOp::DecayAndApply {
                    source,
                    decay,
                    factor,
                    destination,
                } => {
                    apply_update!(destination, scale!(add_scaled!(source, decay), factor))
                }
                FusedOp::Unfused(Op::ApplyUpdate(slot)) => apply_update!(slot, x),
                FusedOp::Unfused(Op::Load(operand)) => x = combine!(operand, |_a, b| b),
                FusedOp::Unfused(Op::WeightedSum {
                    operand,
                    accumulator_factor,
                    operand_factor,
                }) => x = weighted_sum!(operand, accumulator_factor, operand_factor),
                FusedOp::Unfused(Op::Accumulate(slot)) => {
                    let sums = block!(slot);
                    let remaining_count = range.end - position * BLOCK_SIZE;
                    let mut terms = x;
                    // Lanes past `range.end` hold unspecified values, possibly NaN.
                    if remaining_count < BLOCK_SIZE {
                        let masks = LANE_MASKS[BLOCK_SIZE - remaining_count..]
                            .first_chunk()
                            .expect("`LANE_MASKS` has two blocks");
                        let masks = load_unaligned_block(simd, masks);
                        terms = map!(x, masks, |term, mask| mask.simd_gt(0.0).select(term, zero));
                    }
                    store_block(map!(terms, load_block(simd, sums), |a, b| a + b), sums);
                }
                FusedOp::Unfused(Op::Unary(function)) => match function {
                    Unary::Abs => x = map!(x, |a| a.abs()),
                    Unary::Negative => x = map!(x, |a| -a),
                    Unary::Cube => x = map!(x, |a| a * a * a),
                    Unary::Reciprocal => x = map!(x, |a| a.recip()),
                    Unary::Sign => x = map!(x, |a| sign(a)),
                    _ => {
                        store_block(x, &mut spill_blocks[0]);
                        function.apply_transcendental(&mut spill_blocks[..1]);
                        x = load_block(simd, &spill_blocks[0]);
                    }
                },
                FusedOp::Unfused(Op::Reversed(Binary::Subtract, y)) => {
                    x = combine!(y, |a, b| b - a)
                }
                FusedOp::Unfused(Op::Reversed(Binary::Divide, y)) => {
                    x = combine!(y, |a, b| divide(b, a))
                }
                FusedOp::Unfused(Op::Reversed(Binary::Power, y)) => x = power!(y, 1),
                FusedOp::Unfused(Op::Binary(function, y) | Op::Reversed(function, y)) => {
                    match function {
                        Binary::Add => x = combine!(y, |a, b| a + b),
                        Binary::Subtract => x = combine!(y, |a, b| a - b),
                        Binary::Multiply => x = combine!(y, |a, b| a * b),
                        Binary::Divide => x = combine!(y, |a, b| divide(a, b)),
                        Binary::Power => x = power!(y, 0),
                        Binary::Maximum => x = combine!(y, |a, b| -minimum(-a, -b)),
                        Binary::Minimum => x = combine!(y, |a, b| minimum(a, b)),
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn divide<S: Simd>(dividend: f32x16<S>, divisor: f32x16<S>) -> f32x16<S> {
    dividend / (divisor + DIVISION_EPSILON)
}

/// Returns -1, 0 or 1 in each lane: 0 for a subnormal `x`, and NaN for NaN.
#[inline(always)]
fn sign<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    let signed_one = f32x16::splat(x.simd, 1.0).copysign(x);
    x.abs()
        .simd_lt(f32::MIN_POSITIVE)
        .select(f32x16::splat(x.simd, 0.0), x.is_nan().select(x, signed_one))
}

/// IEEE 754 `minimum`. However the hardware's `min` resolves NaN and signed zeros, one of the two
/// operand orders returns the NaN or the -0, and the bitwise OR preserves it.
#[inline(always)]
fn minimum<S: Simd>(a: f32x16<S>, b: f32x16<S>) -> f32x16<S> {
    f32x16::from_bits(a.min(b).to_bits() | b.min(a).to_bits())
}
