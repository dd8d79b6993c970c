//! The difference in log loss between two programs, and its error.
//!
//! Each seed's loss is pooled over its test examples before its log is taken. The error covers
//! three sources of noise: the seeds, the tunings, and the examples of a small test split.

use crate::statistics::{Estimate, Sample, are_saturated, compute_mean};
use proxy_tasks::training::SHARD_COUNT;

// One tuning cannot show how much tunings vary. The standard deviation of a difference between two
// is then taken to be the largest of these two and the deviation of one seed.
const ASSUMED_TUNING_DEVIATION: f64 = 0.04;
const ASSUMED_FRACTION_OF_DIFFERENCE: f64 = 0.25;
/// The degrees of freedom that an assumed variance counts with.
const ASSUMED_DEGREES_OF_FREEDOM: f64 = 30.0;

/// A task gets no further replicates if its variance is underestimated. To offset that, this
/// fraction of the seeds' variance, over the tunings' degrees of freedom, is added.
const SEQUENTIAL_VARIANCE_INFLATION: f64 = 0.5;

/// The test results of one program on one task, at one horizon.
#[derive(Clone, Copy)]
pub(super) struct TestSamples<'a> {
    /// For each replicate, one sample for each of its seeds.
    pub by_replicate: &'a [Vec<Sample>],
    /// The log loss of the untrained model.
    pub untrained_log_loss: f64,
}

impl<'a> TestSamples<'a> {
    pub fn iter_samples(self) -> impl Iterator<Item = &'a Sample> + Clone {
        self.by_replicate.iter().flatten()
    }

    pub fn take_replicates(self, count: usize) -> Self {
        TestSamples {
            by_replicate: &self.by_replicate[..count],
            ..self
        }
    }

    /// Returns the log loss that a diverged seed counts with: the untrained model's, or this
    /// program's worst if that is higher.
    pub fn compute_penalty(self) -> f64 {
        let log_losses = self.iter_samples().filter_map(|sample| sample.log_loss);
        log_losses.fold(self.untrained_log_loss, f64::max)
    }

    /// Returns the log loss of each seed, with the penalty for one that diverged.
    pub fn list_log_losses(self) -> Vec<f64> {
        let penalty = self.compute_penalty();
        self.iter_samples()
            .map(|sample| sample.log_loss.unwrap_or(penalty))
            .collect()
    }

    /// Whether most seeds are at the loss floor.
    pub fn is_saturated(self) -> bool {
        are_saturated(self.iter_samples())
    }

    pub fn count_divergences(self) -> usize {
        self.iter_samples()
            .filter(|sample| sample.log_loss.is_none())
            .count()
    }
}

/// Returns the first-order effect of one shard of examples on the log loss. It is 0 unless the test
/// split is small.
fn compute_shard_effect(sample: &Sample, shard_index: usize) -> f64 {
    let compute_effect = || {
        let shard_loss = f64::from(sample.outcome.shard_losses?[shard_index]);
        Some((shard_loss - sample.outcome.loss?) / sample.log_loss?.exp())
    };
    compute_effect().unwrap_or(0.0)
}

/// One program's log loss minus another's, on one task.
#[derive(Clone, Debug)]
pub(super) struct TaskDifference {
    /// For each replicate that both have, the difference on each seed that both have.
    pub by_replicate: Vec<Vec<f64>>,
    pub shard_effects: [f64; SHARD_COUNT],
}

impl TaskDifference {
    /// The penalty for divergence depends on these two programs alone.
    pub fn new(own: TestSamples, other: TestSamples) -> TaskDifference {
        let replicate_count = own.by_replicate.len().min(other.by_replicate.len());
        let [own, other] = [own, other].map(|samples| samples.take_replicates(replicate_count));
        let penalty = own.compute_penalty().max(other.compute_penalty());
        let subtract_samples = |(own, other): (&Sample, &Sample)| {
            own.log_loss.unwrap_or(penalty) - other.log_loss.unwrap_or(penalty)
        };
        let replicates = std::iter::zip(own.by_replicate, other.by_replicate);
        let pairs = replicates.map(|(own, other)| std::iter::zip(own, other));
        let subtract_effects = |index| {
            let effects = (pairs.clone().flatten()).map(|(own, other)| {
                compute_shard_effect(own, index) - compute_shard_effect(other, index)
            });
            compute_mean(&effects.collect::<Vec<_>>())
        };
        TaskDifference {
            by_replicate: pairs
                .clone()
                .map(|seeds| seeds.map(subtract_samples).collect())
                .collect(),
            shard_effects: std::array::from_fn(subtract_effects),
        }
    }

    /// Returns the mean difference, with only the error that the seeds of its tunings have.
    pub fn estimate_over_seeds(&self) -> Estimate {
        let seeds = self.by_replicate.concat();
        let sum_squares = |values: &Vec<f64>| {
            let mean = compute_mean(values);
            values
                .iter()
                .map(|value| (value - mean).powi(2))
                .sum::<f64>()
        };
        let degrees_of_freedom = (seeds.len() - self.by_replicate.len()) as f64;
        if degrees_of_freedom == 0.0 {
            return Estimate::from_samples(&seeds);
        }
        let variance = self.by_replicate.iter().map(sum_squares).sum::<f64>() / degrees_of_freedom;
        Estimate::new(
            compute_mean(&seeds),
            variance / seeds.len() as f64,
            degrees_of_freedom,
        )
    }

    /// Returns the variance that one pair of tunings adds. With one pair, it is assumed.
    pub fn estimate_tuning_variance(&self) -> f64 {
        let over_seeds = self.estimate_over_seeds();
        match &self.by_replicate[..] {
            // Equal programs have equal tunings.
            [seeds] if seeds.iter().all(|&difference| difference == 0.0) => 0.0,
            [seeds] => {
                let deviation = ASSUMED_TUNING_DEVIATION
                    .max(ASSUMED_FRACTION_OF_DIFFERENCE * over_seeds.mean.abs());
                deviation
                    .powi(2)
                    .max(over_seeds.variance * seeds.len() as f64)
            }
            replicates => {
                (self.estimate_over_tunings().variance - over_seeds.variance).max(0.0)
                    * replicates.len() as f64
            }
        }
    }

    fn estimate_over_tunings(&self) -> Estimate {
        let means = self.by_replicate.iter().map(|seeds| compute_mean(seeds));
        Estimate::from_samples(&means.collect::<Vec<_>>())
    }

    /// Returns the mean difference with the error that further replicates would reduce.
    pub fn estimate_over_replicates(&self) -> Estimate {
        let over_seeds = self.estimate_over_seeds();
        let tuning_count = self.by_replicate.len();
        if tuning_count == 1 {
            return over_seeds
                + Estimate::new(
                    0.0,
                    self.estimate_tuning_variance(),
                    ASSUMED_DEGREES_OF_FREEDOM,
                );
        }
        // More seeds cannot average out a poor tuning, so the larger of two variances counts.
        let over_tunings = self.estimate_over_tunings();
        let larger_estimate = if over_tunings.variance > over_seeds.variance {
            over_tunings
        } else {
            over_seeds
        };
        let inflation =
            SEQUENTIAL_VARIANCE_INFLATION * over_seeds.variance / (tuning_count - 1) as f64;
        let factor = if inflation > 0.0 {
            (1.0 + inflation / larger_estimate.variance).sqrt()
        } else {
            1.0
        };
        (larger_estimate * factor).with_mean(over_seeds.mean)
    }
}

/// Returns 0 with the error that the test examples add to the mean over tasks.
pub(super) fn estimate_example_error(differences: &[TaskDifference]) -> Estimate {
    // Tasks may share their test examples, so they are averaged within each shard.
    let effects: [f64; SHARD_COUNT] = std::array::from_fn(|index| {
        let effects = differences.iter().map(|task| task.shard_effects[index]);
        effects.sum::<f64>() / differences.len() as f64
    });
    Estimate::from_samples(&effects).with_mean(0.0)
}

/// Returns the mean difference over tasks, whose tunings and seeds are independent.
pub(super) fn estimate_difference(differences: &[TaskDifference]) -> Estimate {
    Estimate::average(
        differences
            .iter()
            .map(TaskDifference::estimate_over_replicates),
    ) + estimate_example_error(differences)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proxy_tasks::training::Outcome;

    fn create_samples(
        losses: &[Option<f64>],
        shard_losses: Option<[f32; SHARD_COUNT]>,
    ) -> Vec<Sample> {
        let create_sample = |&loss: &Option<f64>| Sample {
            outcome: Outcome {
                loss,
                shard_losses,
                ..Outcome::from_divergence(1)
            },
            log_loss: loss.map(f64::ln),
            is_saturated: false,
            weight: 1.0,
        };
        losses.iter().map(create_sample).collect()
    }

    fn subtract_replicates(own: &[Vec<Sample>], other: &[Vec<Sample>]) -> TaskDifference {
        let [own, other] = [own, other].map(|by_replicate| TestSamples {
            by_replicate,
            untrained_log_loss: 1.0,
        });
        TaskDifference::new(own, other)
    }

    #[test]
    fn many_seeds_do_not_hide_the_variance_of_few_tunings() {
        let task = TaskDifference {
            by_replicate: [0.0, 0.05, 0.1]
                .map(|difference| vec![difference; 100])
                .into(),
            shard_effects: [0.0; SHARD_COUNT],
        };
        let interval = estimate_difference(&[task.clone(), task]).compute_interval(0.95);
        // The standard error is 0.05 / sqrt(6), with four degrees of freedom.
        assert!(
            (interval.compute_radius() - 2.776445 * 0.05 / 6f64.sqrt()).abs() < 1e-6,
            "{interval:?}"
        );
    }

    #[test]
    fn many_seeds_do_not_hide_the_variance_of_few_examples() {
        let own = create_samples(
            &[Some(0.9); 100],
            Some([0.2, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0]),
        );
        let other = create_samples(&[Some(1.0); 100], Some([1.0; SHARD_COUNT]));
        let difference = subtract_replicates(&[own.clone(), own], &[other.clone(), other]);
        let interval = estimate_difference(&[difference]).compute_interval(0.95);
        // The whole gain comes from one shard. Its standard error is 1/9, with seven degrees of freedom.
        assert!((interval.mean - 0.9f64.ln()).abs() < 1e-9);
        assert!(
            (interval.compute_radius() - 2.364624 / 9.0).abs() < 1e-5,
            "{interval:?}"
        );
    }

    #[test]
    fn divergence_counts_with_the_worst_loss_of_the_pair() {
        let diverged = [create_samples(&[None, Some(1.0)], None)];
        let compare = |losses| {
            subtract_replicates(&diverged, &[create_samples(losses, None)])
                .by_replicate
                .concat()
        };
        assert_eq!(compare(&[Some(1.0), Some(1.0)]), [1.0, 0.0]);
        assert_eq!(
            compare(&[Some(1.0), Some(100.0)]),
            [100f64.ln(), -100f64.ln()]
        );
    }
}
