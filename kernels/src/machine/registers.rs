//! Moves blocks between memory and vector registers.

use crate::buffer::{BLOCK_SIZE, Block};
use fearless_simd::{f32x16, prelude::*};

/// One block, held in vector registers.
pub(super) type BlockVectors<S> = [f32x16<S>; BLOCK_SIZE / 16];

#[inline(always)]
pub(super) fn load_block<S: Simd>(simd: S, block: &Block) -> BlockVectors<S> {
    load_unaligned_block(simd, &block.0)
}

#[inline(always)]
pub(super) fn load_unaligned_block<S: Simd>(
    simd: S,
    values: &[f32; BLOCK_SIZE],
) -> BlockVectors<S> {
    let (chunks, _) = values.as_chunks::<16>();
    [
        f32x16::load_array_ref(simd, &chunks[0]),
        f32x16::load_array_ref(simd, &chunks[1]),
        f32x16::load_array_ref(simd, &chunks[2]),
        f32x16::load_array_ref(simd, &chunks[3]),
    ]
}

#[inline(always)]
pub(super) fn store_block<S: Simd>(vectors: BlockVectors<S>, block: &mut Block) {
    for (vector, chunk) in vectors.into_iter().zip(block.0.as_chunks_mut::<16>().0) {
        vector.store_array(chunk);
    }
}
