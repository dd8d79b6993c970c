//! Reductions over the machine's memory, which run between tapes.

use super::registers::load_block;
use crate::buffer::Block;
use crate::isa;
use fearless_simd::{dispatch, prelude::*};

/// Sets the subnormal elements of `values` to 0, and returns whether all elements are finite.
pub fn flush_subnormals_and_check_finite(values: &mut [f32]) -> bool {
    dispatch!(isa::simd_level(), _simd => {
        let mut max_abs_bits = 0;
        for value in values {
            let abs_bits = value.abs().to_bits();
            max_abs_bits = max_abs_bits.max(abs_bits);
            let mask = if abs_bits < f32::MIN_POSITIVE.to_bits() { 0 } else { u32::MAX };
            *value = f32::from_bits(value.to_bits() & mask);
        }
        max_abs_bits < f32::INFINITY.to_bits()
    })
}

/// Returns the sum of a `block` that [`Op::Accumulate`](super::Op::Accumulate) filled.
pub fn sum_block(block: &Block) -> f32 {
    dispatch!(isa::simd_level(), simd => {
        let [a, b, c, d] = load_block(simd, block);

        ((a + b) + (c + d)).reduce_sum()
    })
}
