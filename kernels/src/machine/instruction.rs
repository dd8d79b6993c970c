//! The machine's instruction set.

use crate::buffer::Block;
use crate::math::{Binary, Unary};

/// The address of a block in the machine's memory, as a function of the tape's position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    base_byte_offset: usize,
    /// All ones for a stream, and 0 for a temporary.
    position_mask: usize,
}

impl Slot {
    /// Creates the slot of an array that starts at `first_block_index` and advances with the tape.
    pub fn stream(first_block_index: usize) -> Self {
        Slot {
            base_byte_offset: first_block_index * size_of::<Block>(),
            position_mask: usize::MAX,
        }
    }

    /// Creates the slot of the single block `block_index`, which is reused at every position.
    pub fn temporary(block_index: usize) -> Self {
        Slot {
            position_mask: 0,
            ..Slot::stream(block_index)
        }
    }

    /// Whether this is a single block instead of an array.
    pub fn is_temporary(self) -> bool {
        self.position_mask == 0
    }

    /// Returns the index of the addressed block when the tape is at block `position`.
    pub fn block_index(self, position: usize) -> usize {
        self.base_byte_offset / size_of::<Block>() + (position & self.position_mask)
    }

    /// Returns the byte offset of the addressed block when the tape is at `byte_position`.
    #[inline(always)]
    pub(super) fn byte_offset(self, byte_position: usize) -> usize {
        self.base_byte_offset + (byte_position & self.position_mask)
    }
}

/// The source of a block of values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Operand {
    /// A block in memory.
    Array(Slot),
    /// An index into the scalars. The scalar is broadcast to all lanes.
    Scalar(u32),
}

/// An instruction. `x` is the accumulator.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Op {
    /// `x = operand`
    Load(Operand),
    /// `slot = x`
    Store(Slot),
    /// `x = f(x)`
    Unary(Unary),
    /// `x = f(x, operand)`
    Binary(Binary, Operand),
    /// `x = f(operand, x)`
    Reversed(Binary, Operand),
    /// `x = x * scalars[accumulator_factor] + operand * scalars[operand_factor]`
    WeightedSum {
        /// The second term, before scaling.
        operand: Operand,
        /// The index of the scalar that multiplies `x`.
        accumulator_factor: u32,
        /// The index of the scalar that multiplies `operand`.
        operand_factor: u32,
    },
    /// `x = x + slot * scalars[factor]`
    AddScaled {
        /// The second term, before scaling.
        slot: Slot,
        /// The index of the scalar that multiplies `slot`.
        factor: u32,
    },
    /// `slot += x` for a temporary `slot`. Lanes past the end of the tape's range add 0.
    Accumulate(Slot),
    /// `slot -= x` for a stream `slot`.
    ApplyUpdate(Slot),
}

impl Op {
    /// Returns the instruction with `map` applied to its slot, if it has one.
    pub fn map_slot(mut self, map: impl FnOnce(Slot) -> Slot) -> Op {
        match &mut self {
            Op::Store(slot)
            | Op::Accumulate(slot)
            | Op::ApplyUpdate(slot)
            | Op::AddScaled { slot, .. }
            | Op::Load(Operand::Array(slot))
            | Op::Binary(_, Operand::Array(slot))
            | Op::Reversed(_, Operand::Array(slot))
            | Op::WeightedSum {
                operand: Operand::Array(slot),
                ..
            } => *slot = map(*slot),
            _ => {}
        }
        self
    }
}
