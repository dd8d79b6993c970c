//! A sequence of instructions, with the bounds checks that make it safe to run.

use super::fusion::{FusedOp, fuse_ops};
use super::instruction::{Op, Operand, Slot};
use super::interpreter::execute_ops;
use crate::buffer::{BLOCK_SIZE, Block};
use crate::isa;
use fearless_simd::dispatch;
use std::ops::Range;

/// A sequence of instructions that is ready to run.
#[derive(Clone, Debug, Default)]
pub struct Tape {
    fused_ops: Vec<FusedOp>,
    /// The stream with the highest address, if any. Checking it covers all streams.
    max_stream: Option<Slot>,
    /// The temporary with the highest address, if any.
    max_temporary: Option<Slot>,
    /// One more than the highest index of a scalar.
    scalar_count: usize,
}

impl Tape {
    /// Creates the tape that executes `ops` in order.
    pub fn new(ops: &[Op]) -> Tape {
        use Operand::{Array, Scalar};
        let mut tape = Tape {
            fused_ops: fuse_ops(ops),
            ..Tape::default()
        };
        for op in ops {
            match *op {
                Op::Unary(_) => {}
                Op::Load(operand) | Op::Binary(_, operand) | Op::Reversed(_, operand) => {
                    tape.extend_bounds(operand)
                }
                Op::Store(slot) | Op::Accumulate(slot) | Op::ApplyUpdate(slot) => {
                    tape.extend_bounds(Array(slot))
                }
                Op::WeightedSum {
                    operand,
                    accumulator_factor,
                    operand_factor,
                } => {
                    tape.extend_bounds(operand);
                    tape.extend_bounds(Scalar(accumulator_factor));
                    tape.extend_bounds(Scalar(operand_factor));
                }
                Op::AddScaled { slot, factor } => {
                    tape.extend_bounds(Array(slot));
                    tape.extend_bounds(Scalar(factor));
                }
            }
        }
        tape
    }

    fn extend_bounds(&mut self, operand: Operand) {
        match operand {
            Operand::Scalar(index) => self.scalar_count = self.scalar_count.max(index as usize + 1),
            Operand::Array(slot) if slot.is_temporary() => {
                self.max_temporary = self.max_temporary.max(Some(slot))
            }
            Operand::Array(slot) => self.max_stream = self.max_stream.max(Some(slot)),
        }
    }

    /// Runs the tape over the elements `range` of every stream. The rest of the last block is
    /// overwritten with unspecified values.
    ///
    /// # Panics
    /// If `range.start` is not a multiple of [`BLOCK_SIZE`], or an operand is outside `memory` or
    /// `scalars`.
    pub fn run(&self, memory: &mut [Block], scalars: &[f32], range: Range<usize>) {
        if self.fused_ops.is_empty() || range.is_empty() {
            return;
        }
        let last_position = (range.end - 1) / BLOCK_SIZE;
        let is_in_bounds = |slot: Slot| slot.block_index(last_position) < memory.len();
        assert!(range.start.is_multiple_of(BLOCK_SIZE) && self.scalar_count <= scalars.len());
        assert!(self.max_stream.is_none_or(is_in_bounds));
        assert!(self.max_temporary.is_none_or(is_in_bounds));
        // SAFETY: the assertions above cover the operands with the highest addresses.
        dispatch!(isa::simd_level(), simd => unsafe {
            execute_ops(simd, &self.fused_ops, memory, scalars, range)
        });
    }
}
