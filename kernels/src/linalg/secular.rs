//! The eigenvalues and eigenvectors of a diagonal matrix plus a positive matrix of rank one.
//!
//! The eigenvalues of `D + z zᵀ` are the roots of `f(x) = 1 + Σ zᵢ² / (dᵢ - x)`. One root follows
//! each pole `dᵢ`. It is stored as an offset from the nearest pole, so that its distances from all
//! poles have a small relative error. Each lane of a vector holds one root.

use fearless_simd::{f64x4, prelude::*};

/// The number of roots that are computed at a time.
pub(super) const GROUP_SIZE: usize = 4;
/// Convergence is quadratic: 4 iterations are typical.
const MAX_ITERATION_COUNT: usize = 100;

/// The function `f`.
pub(super) struct SecularFunction<'a> {
    /// The `dᵢ`, strictly increasing.
    pub poles: &'a [f64],
    /// The `zᵢ²`, all positive.
    pub weights: &'a [f64],
}

/// The roots `origins + offsets`. Both slices are padded to whole groups.
pub(super) struct Roots<'a> {
    pub origins: &'a mut [f64],
    pub offsets: &'a mut [f64],
}

/// The sums over the poles on one side of an argument.
#[derive(Clone, Copy)]
struct PartialSum<S: Simd> {
    value: f64x4<S>,
    derivative: f64x4<S>,
}

impl SecularFunction<'_> {
    /// Sets `roots`, in increasing order. The padding repeats the last root.
    #[inline(always)]
    pub fn find_roots<S: Simd>(&self, simd: S, roots: &mut Roots) {
        let last = self.poles.len() - 1;
        // The last root is in the first quarter of this interval.
        let last_gap = 4.0 * self.weights.iter().sum::<f64>();
        let get_gap = |index: usize| match self.poles.get(index + 1) {
            Some(next) => next - self.poles[index],
            None => last_gap,
        };
        for first in (0..=last).step_by(GROUP_SIZE) {
            let indices: [_; GROUP_SIZE] = std::array::from_fn(|lane| last.min(first + lane));
            let [lower_poles, upper_poles, gaps] = [
                indices.map(|index| self.poles[index]),
                indices.map(|index| self.poles[last.min(index + 1)]),
                indices.map(get_gap),
            ];
            let (origins, offsets) = self.find_group(
                f64x4::load_array(simd, lower_poles),
                f64x4::load_array(simd, upper_poles),
                f64x4::load_array(simd, gaps),
            );
            origins.store_slice(&mut roots.origins[first..][..GROUP_SIZE]);
            offsets.store_slice(&mut roots.offsets[first..][..GROUP_SIZE]);
        }
    }

    /// Returns the origins and the offsets of the roots between these poles. This is Li's "middle
    /// way": each partial sum is modelled by a constant and its nearest pole.
    #[inline(always)]
    fn find_group<S: Simd>(
        &self,
        lower_poles: f64x4<S>,
        upper_poles: f64x4<S>,
        gaps: f64x4<S>,
    ) -> (f64x4<S>, f64x4<S>) {
        let zero = f64x4::splat(gaps.simd, 0.0);
        let tolerance = f64::EPSILON * (16 + self.poles.len()) as f64;
        let [mut lower, mut upper] = self.evaluate(lower_poles, gaps * 0.5);
        let is_origin_lower = (lower.value + upper.value).simd_ge(-1.0);
        let origins = is_origin_lower.select(lower_poles, upper_poles);
        // The offset of the other pole. The root is at a fraction of it in `(0, 0.5]`.
        let far_offsets = is_origin_lower.select(gaps, -gaps);
        let mut fractions = zero + 0.5;
        let [mut min_fractions, mut max_fractions] = [zero, fractions];
        for _ in 0..MAX_ITERATION_COUNT {
            let values = lower.value + upper.value + 1.0;
            let is_converged = values
                .abs()
                .simd_le((upper.value - lower.value + 1.0) * tolerance);
            if is_converged.all_true() {
                break;
            }
            let signed_values = is_origin_lower.select(values, -values);
            min_fractions = signed_values.simd_lt(0.0).select(fractions, min_fractions);
            max_fractions = signed_values.simd_lt(0.0).select(max_fractions, fractions);

            // The model is `constant - near / fraction + far / (1 - fraction)`.
            let complements = -fractions + 1.0;
            let near =
                is_origin_lower.select(lower.derivative, upper.derivative) * gaps * fractions;
            let far =
                is_origin_lower.select(upper.derivative, lower.derivative) * gaps * complements;
            let constant = signed_values + near - far;
            let [near, far] = [near * fractions, far * complements];
            let linear = constant + near + far;
            let difference = constant - near + far;
            let root = (difference * difference + near * far * 4.0).sqrt();
            let is_positive = linear.simd_gt(0.0);
            let estimates = is_positive.select(near + near, linear - root)
                / is_positive.select(linear + root, constant + constant);

            let is_bracketed = estimates.simd_gt(min_fractions) & estimates.simd_lt(max_fractions);
            let estimates = is_bracketed.select(estimates, (min_fractions + max_fractions) * 0.5);
            fractions = is_converged.select(fractions, estimates);
            [lower, upper] = self.evaluate(origins, far_offsets * fractions);
        }
        (origins, far_offsets * fractions)
    }

    /// Returns the sums over the poles below and above `origins + offsets`.
    #[inline(always)]
    fn evaluate<S: Simd>(&self, origins: f64x4<S>, offsets: f64x4<S>) -> [PartialSum<S>; 2] {
        let zero = f64x4::splat(origins.simd, 0.0);
        let mut sums = [PartialSum {
            value: zero,
            derivative: zero,
        }; 2];
        for (&pole, &weight) in self.poles.iter().zip(self.weights) {
            let reciprocals = compute_distances(pole, origins, offsets).recip();
            let values = reciprocals * weight;
            let parts = [values.min(zero), values.max(zero)];
            for (sum, part) in sums.iter_mut().zip(parts) {
                sum.value += part;
                sum.derivative = part.mul_add(reciprocals, sum.derivative);
            }
        }
        sums
    }
}

impl Roots<'_> {
    /// Returns the origins and the offsets of the group that starts at index `first`.
    #[inline(always)]
    pub fn load_group<S: Simd>(&self, simd: S, first: usize) -> [f64x4<S>; 2] {
        [
            f64x4::from_slice(simd, &self.origins[first..][..GROUP_SIZE]),
            f64x4::from_slice(simd, &self.offsets[first..][..GROUP_SIZE]),
        ]
    }

    /// Sets `weights` to those for which these roots are exact. Only then are the eigenvectors
    /// `zᵢ / (dᵢ - root)` orthogonal.
    #[inline(always)]
    pub fn compute_exact_weights(&self, poles: &[f64], weights: &mut [f64]) {
        weights.fill(1.0);
        for (index, &root_pole) in poles.iter().enumerate() {
            let [origin, offset] = [self.origins[index], self.offsets[index]];
            for (weight, &pole) in weights.iter_mut().zip(poles) {
                let divisor = if pole == root_pole {
                    1.0
                } else {
                    root_pole - pole
                };
                *weight *= (origin - pole + offset) / divisor;
            }
        }
    }
}

/// Returns `pole - (origins + offsets)`, with a small relative error.
#[inline(always)]
pub(super) fn compute_distances<S: Simd>(
    pole: f64,
    origins: f64x4<S>,
    offsets: f64x4<S>,
) -> f64x4<S> {
    f64x4::splat(origins.simd, pole) - origins - offsets
}
