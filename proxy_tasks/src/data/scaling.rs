//! Standardization with the statistics of the training split.

use super::rows::get_values_mut;
use kernels::nn::run_vectorized;
use ndarray::Array2;

/// A feature gets an offset if its magnitude exceeds its range by this factor, so that rounding to
/// float32 would lose more than 10 of its 24 bits.
const MAX_MAGNITUDE_TO_RANGE_RATIO: f64 = 1024.0;
/// Slices along an axis get their own scales if the standard deviation of all values exceeds that
/// of one slice by this factor.
const MAX_DEVIATION_RATIO: f64 = 4.0;
const MIN_IMAGE_SIDE: usize = 7;
const MAX_PIXEL_RANGE: f64 = 255.0;

/// The minimum and the maximum of some values. NaN is ignored.
#[derive(Clone, Copy, Debug)]
pub(super) struct ValueRange {
    pub min: f64,
    pub max: f64,
}

impl Default for ValueRange {
    fn default() -> ValueRange {
        ValueRange {
            min: f64::INFINITY,
            max: f64::NEG_INFINITY,
        }
    }
}

impl ValueRange {
    /// Extends the range to include `value`.
    #[inline(always)]
    pub fn include(&mut self, value: f64) {
        self.min = select_min(value, self.min);
        self.max = select_max(value, self.max);
    }

    /// Extends the range to include `other`.
    #[inline(always)]
    pub fn merge(&mut self, other: ValueRange) {
        self.min = select_min(other.min, self.min);
        self.max = select_max(other.max, self.max);
    }

    /// Returns the range of `values`.
    #[inline(always)]
    pub fn from_values(values: &[f64]) -> ValueRange {
        const LANE_COUNT: usize = 8;
        let mut range = ValueRange::default();
        let (chunks, remainder) = values.as_chunks::<LANE_COUNT>();
        let mut minima = [range.min; LANE_COUNT];
        let mut maxima = [range.max; LANE_COUNT];
        for chunk in chunks {
            minima = std::array::from_fn(|lane| select_min(chunk[lane], minima[lane]));
            maxima = std::array::from_fn(|lane| select_max(chunk[lane], maxima[lane]));
        }
        range.min = minima.into_iter().fold(range.min, select_min);
        range.max = maxima.into_iter().fold(range.max, select_max);
        remainder.iter().for_each(|&value| range.include(value));
        range
    }

    /// Returns `max - min`, which is negative if there are no values.
    pub fn get_width(&self) -> f64 {
        self.max - self.min
    }

    /// Returns what to subtract from the values before they are rounded to float32.
    pub fn choose_offset(&self) -> f64 {
        let width = self.get_width();
        if width > 0.0 && self.min.abs() > MAX_MAGNITUDE_TO_RANGE_RATIO * width {
            self.min
        } else {
            0.0
        }
    }
}

/// Returns the smaller value, or `min` if `value` is NaN. Unlike `f64::min`, it is one instruction.
#[inline(always)]
fn select_min(value: f64, min: f64) -> f64 {
    if value < min { value } else { min }
}

#[inline(always)]
fn select_max(value: f64, max: f64) -> f64 {
    if value > max { value } else { max }
}

/// The sum of some terms, and their number.
#[derive(Clone, Copy, Default)]
struct Moment {
    sum: f64,
    count: f64,
}

/// Assigns each feature to a set of features that share a mean and a scale.
struct ScaleSets {
    set_by_feature: Vec<usize>,
    set_count: usize,
}

impl ScaleSets {
    /// Creates a set for each combination of indices along `axes`.
    fn along_axes(shape: &[usize], axes: &[usize]) -> ScaleSets {
        let mut sets = ScaleSets {
            set_by_feature: vec![0; shape.iter().product()],
            set_count: 1,
        };
        for &axis in axes {
            let stride: usize = shape[axis + 1..].iter().product();
            for (feature, set) in sets.set_by_feature.iter_mut().enumerate() {
                *set = *set * shape[axis] + feature / stride % shape[axis];
            }
            sets.set_count *= shape[axis];
        }
        sets
    }

    /// Returns, for each feature, the mean of the terms of all features in its set.
    fn pool_moments(&self, moments: &[Moment]) -> Vec<f64> {
        let mut totals = vec![Moment::default(); self.set_count];
        for (&set, moment) in self.set_by_feature.iter().zip(moments) {
            totals[set].sum += moment.sum;
            totals[set].count += moment.count;
        }
        self.set_by_feature
            .iter()
            .map(|&set| totals[set].sum / totals[set].count)
            .collect()
    }

    /// Returns, for each feature, the mean of its set minus the feature's offset.
    fn compute_centers(&self, sums: &[Moment], offsets: &[f64]) -> Vec<f64> {
        // Offsets are made relative to one of their set, so that large ones cancel exactly.
        let mut base_offsets = vec![0.0; self.set_count];
        for (&set, &offset) in self.set_by_feature.iter().zip(offsets) {
            base_offsets[set] = offset;
        }
        let get_shift =
            |feature: usize| offsets[feature] - base_offsets[self.set_by_feature[feature]];
        let mut shifted_sums = sums.to_vec();
        for (feature, moment) in shifted_sums.iter_mut().enumerate() {
            moment.sum += moment.count * get_shift(feature);
        }
        let means = self.pool_moments(&shifted_sums).into_iter().enumerate();
        means
            .map(|(feature, mean)| mean - get_shift(feature))
            .collect()
    }
}

/// The training rows, and the sums of their features.
struct TrainingValues<'a> {
    values: &'a [f32],
    shape: &'a [usize],
    offsets: &'a [f64],
    sums: Vec<Moment>,
}

/// The statistics of each feature's set.
struct Statistics {
    centers: Vec<f64>,
    variances: Vec<f64>,
    /// The squared distances of each feature's own values from its center.
    squares: Vec<Moment>,
}

impl TrainingValues<'_> {
    fn compute_statistics(&self, axes: &[usize]) -> Statistics {
        let sets = ScaleSets::along_axes(self.shape, axes);
        let centers = sets.compute_centers(&self.sums, self.offsets);
        let squares = compute_moments::<2>(self.values, &centers);
        Statistics {
            variances: sets.pool_moments(&squares),
            centers,
            squares,
        }
    }

    /// Returns the axes along which slices differ too much to share the `shared` statistics.
    fn find_channel_axes(&self, shared: &Statistics) -> Vec<usize> {
        let mut ranges = None;
        let mut channel_axes = Vec::new();
        for axis in 0..self.shape.len() {
            let slices = ScaleSets::along_axes(self.shape, &[axis]);
            let centers = slices.compute_centers(&self.sums, self.offsets);
            let mean_squares = slices.pool_moments(&shared.squares);
            let is_narrow = |&feature: &usize| {
                let variance =
                    mean_squares[feature] - (centers[feature] - shared.centers[feature]).powi(2);
                variance * MAX_DEVIATION_RATIO.powi(2) < shared.variances[feature]
            };
            let mut narrow_features = (0..centers.len()).filter(is_narrow).peekable();
            if narrow_features.peek().is_none() {
                continue;
            }
            let ranges: &Vec<ValueRange> = ranges.get_or_insert_with(|| self.compute_ranges());
            if narrow_features.any(|feature| ranges[feature].get_width() > 0.0)
                && !self.is_image_axis(axis, &slices, ranges)
            {
                channel_axes.push(axis);
            }
        }
        channel_axes
    }

    fn compute_ranges(&self) -> Vec<ValueRange> {
        let mut ranges = vec![ValueRange::default(); self.offsets.len()];
        for row in self.values.chunks_exact(ranges.len()) {
            for ((range, &value), offset) in ranges.iter_mut().zip(row).zip(self.offsets) {
                range.include(f64::from(value) + offset);
            }
        }
        ranges
    }

    /// Whether `axis` is a side of an image, every slice of which contains the background value.
    /// The border of such an image is nearly constant, and its own scale would amplify it.
    fn is_image_axis(&self, axis: usize, slices: &ScaleSets, ranges: &[ValueRange]) -> bool {
        let mut overall = ValueRange::default();
        let mut slice_ranges = vec![ValueRange::default(); slices.set_count];
        for (&slice, range) in slices.set_by_feature.iter().zip(ranges) {
            for bound in [range.min, range.max]
                .into_iter()
                .filter(|bound| bound.is_finite())
            {
                overall.include(bound);
                slice_ranges[slice].include(bound);
            }
        }
        let first_side_axis = self.shape.len() - 2;
        axis >= first_side_axis
            && self.shape[first_side_axis..]
                .iter()
                .all(|&side| side >= MIN_IMAGE_SIDE)
            && overall.get_width() <= MAX_PIXEL_RANGE
            && (slice_ranges.iter().all(|range| range.min == overall.min)
                || slice_ranges.iter().all(|range| range.max == overall.max))
    }
}

/// Scales `rows` to mean 0 and standard deviation 1 over the first `train_count` rows. NaN becomes 0.
///
/// Each row is an example of `shape`, from which `offsets` were subtracted. In a vector, each feature
/// has its own scale. In an image or a series all share one, unless its channels differ in scale.
pub(super) fn standardize_rows(
    rows: &mut Array2<f32>,
    train_count: usize,
    shape: &[usize],
    offsets: Option<&[f64]>,
) {
    let zeros = vec![0.0; rows.ncols()];
    let values = get_values_mut(rows);
    let train_values = &values[..train_count * zeros.len()];
    let training = TrainingValues {
        values: train_values,
        shape,
        offsets: offsets.unwrap_or(&zeros),
        sums: compute_moments::<1>(train_values, &zeros),
    };
    let is_vector = shape.len() == 1;
    let mut statistics = training.compute_statistics(if is_vector { &[0] } else { &[] });
    if shape.len() > 1
        && let channel_axes = training.find_channel_axes(&statistics)
        && !channel_axes.is_empty()
    {
        statistics = training.compute_statistics(&channel_axes);
    }
    let to_scale = |&variance: &f64| {
        if variance > 0.0 {
            variance.sqrt().recip()
        } else {
            0.0
        }
    };
    let scales: Vec<f64> = statistics.variances.iter().map(to_scale).collect();
    run_vectorized(
        #[inline(always)]
        || {
            for row in values.chunks_exact_mut(scales.len()) {
                for ((value, center), scale) in row.iter_mut().zip(&statistics.centers).zip(&scales)
                {
                    let scaled = ((f64::from(*value) - center) * scale) as f32;
                    *value = if scaled.is_nan() { 0.0 } else { scaled };
                }
            }
        },
    );
}

/// Sums, for each feature, the `POWER` of its values' distances from its center. NaN is ignored.
fn compute_moments<const POWER: i32>(values: &[f32], centers: &[f64]) -> Vec<Moment> {
    let mut sums = vec![0.0; centers.len()];
    let mut counts = vec![0.0; centers.len()];
    run_vectorized(
        #[inline(always)]
        || {
            for row in values.chunks_exact(centers.len()) {
                for (((sum, count), &value), center) in
                    sums.iter_mut().zip(&mut counts).zip(row).zip(centers)
                {
                    let term = (f64::from(value) - center).powi(POWER);
                    *sum += if value.is_nan() { 0.0 } else { term };
                    *count += if value.is_nan() { 0.0 } else { 1.0 };
                }
            }
        },
    );
    sums.into_iter()
        .zip(counts)
        .map(|(sum, count)| Moment { sum, count })
        .collect()
}
