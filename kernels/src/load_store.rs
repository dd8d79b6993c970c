//! Loads and stores of partial vectors, and copies of short rows.

use fearless_simd::prelude::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64 as x86;

/// The number of elements that `copy_row` copies at a time.
const COPY_CHUNK_SIZE: usize = 16;

/// Loads the first `lane_count` lanes of a vector from `source`, and sets the other lanes to 0.
///
/// # Safety
/// `source` must be valid for reads of `min(lane_count, S::f32s::LEN)` elements.
#[inline(always)]
pub(crate) unsafe fn load_lanes<S: Simd>(
    simd: S,
    source: *const f32,
    lane_count: usize,
) -> S::f32s {
    // SAFETY: every branch reads at most `min(lane_count, S::f32s::LEN)` elements.
    unsafe {
        if lane_count >= S::f32s::LEN {
            // `from_slice` would leave a null check on `source` in the caller's loop.
            let source = source.cast::<<S::f32s as SimdBase<S>>::Array>();
            return S::f32s::load_array(simd, source.read());
        }
        #[cfg(target_arch = "x86_64")]
        if is_avx512::<S>() {
            let mask = (1 << lane_count) - 1;
            return std::mem::transmute_copy(&x86::_mm512_maskz_loadu_ps(mask, source));
        }
        #[cfg(target_arch = "x86_64")]
        if is_avx2::<S>() {
            let lanes = x86::_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
            let mask = x86::_mm256_cmpgt_epi32(x86::_mm256_set1_epi32(lane_count as i32), lanes);
            return std::mem::transmute_copy(&x86::_mm256_maskload_ps(source, mask));
        }
        // Without a masked load, this goes through the stack and stalls on store forwarding.
        let mut vector = S::f32s::splat(simd, 0.0);
        copy_short(source, vector.as_mut_slice().as_mut_ptr(), lane_count);
        vector
    }
}

/// Stores the first `lane_count` lanes of `vector` at `destination`.
///
/// # Safety
/// `destination` must be valid for writes of `min(lane_count, S::f32s::LEN)` elements.
#[inline(always)]
pub(crate) unsafe fn store_lanes<S: Simd>(
    vector: S::f32s,
    destination: *mut f32,
    lane_count: usize,
) {
    // SAFETY: every branch writes at most `min(lane_count, S::f32s::LEN)` elements.
    unsafe {
        if lane_count >= S::f32s::LEN {
            let destination = destination.cast::<<S::f32s as SimdBase<S>>::Array>();
            return destination.write(vector.to_array());
        }
        #[cfg(target_arch = "x86_64")]
        if is_avx512::<S>() {
            let mask = (1 << lane_count) - 1;
            return x86::_mm512_mask_storeu_ps(
                destination,
                mask,
                std::mem::transmute_copy(&vector),
            );
        }
        copy_short(vector.to_array().as_ref().as_ptr(), destination, lane_count);
    }
}

/// Whether `S` has AVX2's vectors.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn is_avx2<S: Simd>() -> bool {
    size_of::<S::f32s>() == size_of::<x86::__m256>()
}

/// Whether `S` has AVX-512's vectors.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn is_avx512<S: Simd>() -> bool {
    size_of::<S::f32s>() == size_of::<x86::__m512>()
}

/// Keeps the compiler from moving later loads before the computation of `vector`. It emits no
/// instruction, and affects only AVX2, whose 16 registers leave none to spare in a tile.
#[inline(always)]
pub(crate) fn compute_before_later_loads<S: Simd>(vector: S::f32s) {
    #[cfg(target_arch = "x86_64")]
    if is_avx2::<S>() {
        #[target_feature(enable = "avx")]
        #[inline]
        fn use_register(vector: x86::__m256) {
            // SAFETY: the assembly is only a comment.
            unsafe {
                std::arch::asm!("/* {} */", in(ymm_reg) vector, options(nostack, preserves_flags))
            }
        }
        // SAFETY: `vector` is an AVX2 vector, which proves that the CPU has AVX2.
        unsafe { use_register(std::mem::transmute_copy(&vector)) }
    }
    let _ = vector;
}

/// Copies `count < 16` elements without calling `memcpy`, which would spill every register.
///
/// # Safety
/// The same as for `ptr::copy_nonoverlapping`.
#[inline(always)]
pub(crate) unsafe fn copy_short(source: *const f32, destination: *mut f32, count: usize) {
    let mut offset = 0;
    for chunk_size in [8, 4, 2, 1] {
        if count & chunk_size != 0 {
            // SAFETY: the sizes of the copied chunks add up to `count`.
            unsafe {
                source
                    .add(offset)
                    .copy_to_nonoverlapping(destination.add(offset), chunk_size)
            };
            offset += chunk_size;
        }
    }
}

/// `copy_from_slice` for short rows, where the call to `memcpy` would take longer than the copy.
#[inline(always)]
pub fn copy_row(destination: &mut [f32], source: &[f32]) {
    let count = destination.len();
    assert_eq!(count, source.len());
    let source = source.as_ptr();
    let destination = destination.as_mut_ptr();
    // SAFETY: both slices have `count` elements, and the last chunk is shifted to end at `count`.
    unsafe {
        if count < COPY_CHUNK_SIZE {
            return copy_short(source, destination, count);
        }
        for offset in (0..count).step_by(COPY_CHUNK_SIZE) {
            let offset = offset.min(count - COPY_CHUNK_SIZE);
            source
                .add(offset)
                .copy_to_nonoverlapping(destination.add(offset), COPY_CHUNK_SIZE);
        }
    }
}
