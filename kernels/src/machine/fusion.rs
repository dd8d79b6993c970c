//! Fuses common instruction sequences into superinstructions.

use super::instruction::{Op, Operand, Slot};
use crate::math::{Binary, Unary};

/// An instruction as the interpreter runs it. `x` is the accumulator, and each `u32` is the index
/// of a scalar.
///
/// Decoding an [`Op`] takes about as long as executing it, so common instructions and common
/// sequences have variants of their own, which are dispatched with a single jump.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(super) enum FusedOp {
    /// `x = slot`
    Load(Slot),
    /// `x = weighted_sum(slot)`
    LoadWeightedSum(Slot, WeightedSum),
    /// `x = weighted_sum(source); destination = x`
    StoreAverage(Slot, WeightedSum, Slot),
    /// `x = weighted_sum(source * source); destination = x`
    StoreAverageOfSquares(Slot, WeightedSum, Slot),
    /// `slot = x`
    Store(Slot),
    /// `x = x * scalar`
    MultiplyScalar(u32),
    /// `x = sqrt(x)`
    Sqrt,
    /// `x = sqrt(x * scalar); slot = x`
    StoreScaledSqrt(u32, Slot),
    /// `x = x / slot`
    Divide(Slot),
    /// `x = x * scalar / slot`
    ScaleAndDivide(u32, Slot),
    /// `x = slot / x`
    DivideReversed(Slot),
    /// `x = x * slot`
    Multiply(Slot),
    /// `x = x + slot`
    Add(Slot),
    /// `x = x + scalar`
    AddScalar(u32),
    /// `x = x * x`
    Square,
    /// `x = slot * scalar`
    LoadScaled(Slot, u32),
    /// `x = x + slot * scalar`
    AddScaled(Slot, u32),
    /// `slot -= x * scalar`
    ApplyScaled(u32, Slot),
    /// `destination -= (x + source * decay) * factor`
    DecayAndApply {
        source: Slot,
        decay: u32,
        factor: u32,
        destination: Slot,
    },
    /// Any other instruction.
    Unfused(Op),
}

/// The arguments of an [`Op::WeightedSum`] whose operand is in memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct WeightedSum {
    pub slot: Slot,
    pub accumulator_factor: u32,
    pub operand_factor: u32,
}

impl WeightedSum {
    fn from_op(op: Op) -> Option<WeightedSum> {
        match op {
            Op::WeightedSum {
                operand: Operand::Array(slot),
                accumulator_factor,
                operand_factor,
            } => Some(WeightedSum {
                slot,
                accumulator_factor,
                operand_factor,
            }),
            _ => None,
        }
    }
}

/// Translates `ops`, fusing greedily from the start.
pub(super) fn fuse_ops(mut ops: &[Op]) -> Vec<FusedOp> {
    use Binary::{Add, Divide, Multiply};
    use Op::{AddScaled, ApplyUpdate, Load, Store};
    use Operand::{Array, Scalar};
    // A pattern for a commutative function with either order of operands.
    macro_rules! commutative {
        ($function:pat, $operand:pat) => {
            Op::Binary($function, $operand) | Op::Reversed($function, $operand)
        };
    }
    let mut fused_ops = Vec::new();
    loop {
        let (fused_op, op_count) = match *ops {
            [] => return fused_ops,
            [
                Load(Array(source)),
                Op::Unary(Unary::Square),
                op,
                Store(destination),
                ..,
            ] if let Some(sum) = WeightedSum::from_op(op) => {
                (FusedOp::StoreAverageOfSquares(source, sum, destination), 4)
            }
            [Load(Array(source)), op, Store(destination), ..]
                if let Some(sum) = WeightedSum::from_op(op) =>
            {
                (FusedOp::StoreAverage(source, sum, destination), 3)
            }
            [Load(Array(source)), op, ..] if let Some(sum) = WeightedSum::from_op(op) => {
                (FusedOp::LoadWeightedSum(source, sum), 2)
            }
            [
                AddScaled {
                    slot: source,
                    factor: decay,
                },
                commutative!(Multiply, Scalar(factor)),
                ApplyUpdate(destination),
                ..,
            ] => (
                FusedOp::DecayAndApply {
                    source,
                    decay,
                    factor,
                    destination,
                },
                3,
            ),
            [
                commutative!(Multiply, Scalar(factor)),
                Op::Unary(Unary::Sqrt),
                Store(slot),
                ..,
            ] => (FusedOp::StoreScaledSqrt(factor, slot), 3),
            [
                commutative!(Multiply, Scalar(factor)),
                Op::Binary(Divide, Array(slot)),
                ..,
            ] => (FusedOp::ScaleAndDivide(factor, slot), 2),
            [
                commutative!(Multiply, Scalar(factor)),
                ApplyUpdate(slot),
                ..,
            ] => (FusedOp::ApplyScaled(factor, slot), 2),
            [commutative!(Multiply, Scalar(factor)), ..] => (FusedOp::MultiplyScalar(factor), 1),
            [commutative!(Multiply, Array(slot)), ..] => (FusedOp::Multiply(slot), 1),
            [commutative!(Add, Scalar(addend)), ..] => (FusedOp::AddScalar(addend), 1),
            [commutative!(Add, Array(slot)), ..] => (FusedOp::Add(slot), 1),
            [Op::Unary(Unary::Square), ..] => (FusedOp::Square, 1),
            [Op::Reversed(Divide, Array(slot)), ..] => (FusedOp::DivideReversed(slot), 1),
            [
                Load(Array(slot)),
                commutative!(Multiply, Scalar(factor)),
                ..,
            ] => (FusedOp::LoadScaled(slot, factor), 2),
            [Load(Array(slot)), ..] => (FusedOp::Load(slot), 1),
            [Store(slot), ..] => (FusedOp::Store(slot), 1),
            [Op::Unary(Unary::Sqrt), ..] => (FusedOp::Sqrt, 1),
            [Op::Binary(Divide, Array(slot)), ..] => (FusedOp::Divide(slot), 1),
            [AddScaled { slot, factor }, ..] => (FusedOp::AddScaled(slot, factor), 1),
            [op, ..] => (FusedOp::Unfused(op), 1),
        };
        fused_ops.push(fused_op);
        ops = &ops[op_count..];
    }
}
