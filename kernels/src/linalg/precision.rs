//! The two floating-point types in which the decompositions compute.

use fearless_simd::{SimdFloatElement, f32x8, f64x8, prelude::*};
use std::ops::AddAssign;

/// `f32` or `f64`.
pub(super) trait Precision:
    SimdFloatElement + num_traits::Float + AddAssign + bytemuck::Pod + Default + Into<f64> + From<f32>
{
    /// The vector that holds a row of a strip.
    type Vector<S: Simd>: SimdFloat<S, Element = Self, Array = [Self; 8]>;
}

impl Precision for f32 {
    type Vector<S: Simd> = f32x8<S>;
}

impl Precision for f64 {
    type Vector<S: Simd> = f64x8<S>;
}

/// Returns the vector whose lanes are all `value`.
#[inline(always)]
pub(super) fn splat<S: Simd, T: Precision>(simd: S, value: T) -> T::Vector<S> {
    T::Vector::<S>::splat(simd, value)
}
