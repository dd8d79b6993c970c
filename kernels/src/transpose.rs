//! Matrix transposition.

use crate::buffer::{Matrix, Shape};
use crate::isa;
use fearless_simd::{dispatch, f32x4, prelude::*};

/// A raw pointer to a matrix whose rows are contiguous and start `row_stride` elements apart.
#[derive(Clone, Copy)]
pub(crate) struct Strided<P> {
    pub pointer: P,
    pub row_stride: usize,
}

impl<P> Strided<P> {
    #[inline(always)]
    pub fn new(pointer: P, row_stride: usize) -> Self {
        Strided {
            pointer,
            row_stride,
        }
    }
}

/// Writes the transpose of `source`, which has `source_shape`, to `destination`.
///
/// # Safety
/// `source` must be valid for reads of `source_shape`, `destination` must be valid for writes of
/// the transposed shape, and the two must have no element in common.
#[inline(always)]
pub(crate) unsafe fn transpose_strided<S: Simd>(
    simd: S,
    source: Strided<*const f32>,
    destination: Strided<*mut f32>,
    source_shape: Shape,
) {
    let Shape {
        row_count,
        column_count,
    } = source_shape;
    let source_stride = source.row_stride;
    let destination_stride = destination.row_stride;
    // SAFETY: every tile is inside `source_shape`, because a partial last tile is shifted back to
    // overlap the previous one.
    unsafe {
        // If the matrix holds at least one tile of this size, transposes it and returns.
        macro_rules! transpose_tiles {
            ($height:literal x $width:literal, |$input:ident, $output:ident| $transpose:expr) => {
                if row_count >= $height && column_count >= $width {
                    for row in (0..row_count).step_by($height) {
                        let row = row.min(row_count - $height);
                        let mut $input = source.pointer.add(row * source_stride);
                        let mut $output = destination.pointer.add(row);
                        for _ in 0..column_count / $width {
                            $transpose;
                            $input = $input.add($width);
                            $output = $output.wrapping_add($width * destination_stride);
                        }
                        let overlap = column_count.next_multiple_of($width) - column_count;
                        if overlap > 0 {
                            let $input = $input.sub(overlap);
                            let $output = $output.wrapping_sub(overlap * destination_stride);
                            $transpose;
                        }
                    }
                    return;
                }
            };
        }
        #[cfg(target_arch = "x86_64")]
        if simd.level().as_avx2().is_some() {
            transpose_tiles!(8 x 4, |input, output| transpose_8x4_avx(
                Strided::new(input, source_stride),
                Strided::new(output, destination_stride),
            ));
        }
        transpose_tiles!(4 x 4, |input, output| {
            let a = f32x4::load_array(simd, input.cast::<[f32; 4]>().read());
            let b = f32x4::load_array(simd, input.add(source_stride).cast::<[f32; 4]>().read());
            let c = f32x4::load_array(simd, input.add(2 * source_stride).cast::<[f32; 4]>().read());
            let d = f32x4::load_array(simd, input.add(3 * source_stride).cast::<[f32; 4]>().read());
            let (ac_low, ac_high) = a.interleave(c);
            let (bd_low, bd_high) = b.interleave(d);
            let (column_0, column_1) = ac_low.interleave(bd_low);
            let (column_2, column_3) = ac_high.interleave(bd_high);
            let columns = [column_0, column_1, column_2, column_3];
            for (index, vector) in columns.into_iter().enumerate() {
                output.add(index * destination_stride).cast::<[f32; 4]>().write(vector.to_array());
            }
        });
        transpose_tiles!(1 x 1, |input, output| *output = *input);
    }
}

/// Transposes a tile of 8 rows and 4 columns. The portable `interleave` crosses the 128-bit halves
/// of a vector, which takes twice as many shuffles on AVX.
///
/// # Safety
/// The same as for [`transpose_strided`] with that shape, and the CPU must support AVX.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn transpose_8x4_avx(source: Strided<*const f32>, destination: Strided<*mut f32>) {
    use std::arch::x86_64::*;
    let Strided {
        pointer: input,
        row_stride: input_stride,
    } = source;
    let Strided {
        pointer: output,
        row_stride: output_stride,
    } = destination;
    // SAFETY: this reads 4 elements from each of 8 rows, and writes 8 elements to each of 4 rows.
    unsafe {
        let a = _mm256_loadu2_m128(input.add(4 * input_stride), input);
        let b = _mm256_loadu2_m128(input.add(5 * input_stride), input.add(input_stride));
        let c = _mm256_loadu2_m128(input.add(6 * input_stride), input.add(2 * input_stride));
        let d = _mm256_loadu2_m128(input.add(7 * input_stride), input.add(3 * input_stride));
        let ab_low = _mm256_unpacklo_ps(a, b);
        let ab_high = _mm256_unpackhi_ps(a, b);
        let cd_low = _mm256_unpacklo_ps(c, d);
        let cd_high = _mm256_unpackhi_ps(c, d);
        let column_0 = _mm256_shuffle_ps::<0x44>(ab_low, cd_low);
        let column_1 = _mm256_shuffle_ps::<0xee>(ab_low, cd_low);
        let column_2 = _mm256_shuffle_ps::<0x44>(ab_high, cd_high);
        let column_3 = _mm256_shuffle_ps::<0xee>(ab_high, cd_high);
        _mm256_storeu_ps(output, column_0);
        _mm256_storeu_ps(output.add(output_stride), column_1);
        _mm256_storeu_ps(output.add(2 * output_stride), column_2);
        _mm256_storeu_ps(output.add(3 * output_stride), column_3);
    }
}

/// Sets `destination` to the transpose of the row-major `source`, which has `column_count` columns.
pub fn transpose_into(source: &[f32], column_count: usize, destination: &mut Matrix) {
    let row_count = source.len() / column_count;
    destination.reshape(column_count, row_count);
    transpose_slice(source, Shape::new(row_count, column_count), destination);
}

/// Writes the transpose of the row-major `source`, which has `source_shape`, to `destination`.
pub(crate) fn transpose_slice(source: &[f32], source_shape: Shape, destination: &mut [f32]) {
    let Shape {
        row_count,
        column_count,
    } = source_shape;
    assert!(source.len().min(destination.len()) >= source_shape.element_count());
    // SAFETY: both slices hold `source_shape.element_count()` elements.
    dispatch!(isa::simd_level(), simd => unsafe {
        transpose_strided(
            simd,
            Strided::new(source.as_ptr(), column_count),
            Strided::new(destination.as_mut_ptr(), row_count),
            source_shape,
        )
    })
}
