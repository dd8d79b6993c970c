//! Turns the experiments of a validation into its result.

use super::curve::LossCurve;
use super::difference::{TaskDifference, TestSamples, estimate_difference};
use super::experiment::{Experiment, HorizonRecord};
use super::result::{Comparison, Horizon, Sensitivity, TaskResult, WallClockComparison};
use super::scaling::{RungResult, Scaling, classify_trend};
use super::speedup::{Speedup, compare_at_equal_time};
use super::verdict::{Verdict, compute_verdict};
use crate::execution::Timing;
use crate::statistics::{CONFIDENCE, Estimate, Interval, Sample, compute_mean};
use proxy_tasks::training::CURVE_POINT_COUNT;

/// A finished experiment, with what is measured once for it.
pub(super) struct Measurement<'a> {
    pub experiment: &'a Experiment<'a>,
    pub curve: Option<LossCurve>,
    /// Only for a candidate.
    pub untuned: Option<Vec<Sample>>,
    pub sensitivity: Vec<Sensitivity>,
    pub timing: Option<Timing>,
}

/// A program and a baseline on one task.
#[derive(Clone, Copy)]
struct TaskPair<'a> {
    own: &'a Measurement<'a>,
    baseline: &'a Measurement<'a>,
}

impl TaskPair<'_> {
    fn compute_difference(self) -> TaskDifference {
        TaskDifference::new(
            self.own.experiment.get_samples(),
            self.baseline.experiment.get_samples(),
        )
    }

    fn compute_speedup(self) -> Option<Speedup> {
        let [own, baseline] = [self.own.curve.as_ref()?, self.baseline.curve.as_ref()?];
        // A program needs as many steps as itself, whatever its curve.
        if self.own.experiment.entry.hash == self.baseline.experiment.entry.hash {
            return Some(Speedup::default());
        }
        Some(Speedup::new(
            own,
            baseline,
            estimate_difference(&[self.compute_difference()]),
        ))
    }

    /// Returns the program's step time over the baseline's.
    fn compute_time_ratio(self) -> Option<f64> {
        let [own, baseline] = [self.own.timing.as_ref()?, self.baseline.timing.as_ref()?];
        Some(own.footprint.seconds_per_step / baseline.footprint.seconds_per_step)
    }

    fn compute_wall_clock_speedup(self) -> Option<Speedup> {
        let mut speedup = self.compute_speedup()?;
        speedup.log_ratio.mean -= self.compute_time_ratio()?.ln();
        Some(speedup)
    }

    fn compare_at_equal_time(self) -> Option<Estimate> {
        compare_at_equal_time(
            self.own.curve.as_ref()?,
            self.baseline.curve.as_ref()?,
            estimate_difference(&[self.compute_difference()]),
            self.compute_time_ratio()?,
        )
    }
}

fn list_pairs<'a>(
    own: &'a [Measurement],
    baseline: &'a [Measurement],
) -> impl Iterator<Item = TaskPair<'a>> {
    std::iter::zip(own, baseline).map(|(own, baseline)| TaskPair { own, baseline })
}

fn average_speedups(speedups: impl Iterator<Item = Option<Speedup>>) -> Option<Speedup> {
    Some(Speedup::average(&speedups.collect::<Option<Vec<_>>>()?))
}

/// Compares two programs at equal steps. Each argument has one measurement for each task.
pub(super) fn compare_programs(own: &[Measurement], baseline: &[Measurement]) -> Comparison {
    let differences: Vec<TaskDifference> = list_pairs(own, baseline)
        .map(TaskPair::compute_difference)
        .collect();
    let difference = estimate_difference(&differences).compute_interval(CONFIDENCE);
    let mut verdict = compute_verdict(difference);
    // The loss floor hides differences, and so does the penalty for divergence.
    let hides_differences = |samples: TestSamples| {
        samples.is_saturated() || samples.count_divergences() == samples.iter_samples().count()
    };
    let mut measurements = own.iter().chain(baseline);
    if verdict == Verdict::Equivalent
        && measurements.any(|measurement| hides_differences(measurement.experiment.get_samples()))
    {
        verdict = Verdict::Unclear;
    }
    let speedup = average_speedups(list_pairs(own, baseline).map(TaskPair::compute_speedup));
    Comparison {
        program_name: own[0].experiment.entry.name.clone(),
        baseline_name: baseline[0].experiment.entry.name.clone(),
        verdict,
        difference,
        speedup: speedup.map(Speedup::compute_interval),
        speedup_bound: speedup.and_then(|speedup| speedup.bound),
        tuning_counts: differences
            .iter()
            .map(|task| task.by_replicate.len())
            .collect(),
    }
}

/// Compares two programs at equal time. Returns `None` if their steps were not timed.
pub(super) fn compare_wall_clock(
    own: &[Measurement],
    baseline: &[Measurement],
) -> Option<WallClockComparison> {
    let speedup =
        average_speedups(list_pairs(own, baseline).map(TaskPair::compute_wall_clock_speedup))?;
    let differences: Option<Vec<Estimate>> = list_pairs(own, baseline)
        .map(TaskPair::compare_at_equal_time)
        .collect();
    Some(WallClockComparison {
        program_name: own[0].experiment.entry.name.clone(),
        baseline_name: baseline[0].experiment.entry.name.clone(),
        difference: differences.map(|differences| {
            Estimate::average(differences.into_iter()).compute_interval(CONFIDENCE)
        }),
        speedup: speedup.compute_interval(),
    })
}

/// Compares a candidate on each rung with the strongest baseline there. Each of `rows` has one
/// program's measurements. Returns `None` if the candidate is the only baseline.
pub(super) fn summarize_scaling(own: &[Measurement], rows: &[&[Measurement]]) -> Option<Scaling> {
    let name = &own[0].experiment.entry.name;
    let mut rungs = Vec::new();
    let mut speedups = Vec::new();
    for (index, own) in own.iter().enumerate() {
        let (pair, difference) = (rows.iter().map(|row| &row[index]))
            .filter(|other| {
                other.experiment.entry.is_baseline && other.experiment.entry.name != *name
            })
            .map(|baseline| TaskPair { own, baseline })
            .map(|pair| (pair, estimate_difference(&[pair.compute_difference()])))
            .max_by(|(_, a), (_, b)| a.mean.total_cmp(&b.mean))?;
        let speedup = pair.compute_speedup();
        speedups.push(speedup);
        rungs.push(RungResult {
            task_name: own.experiment.task.spec.name.clone(),
            strongest_name: pair.baseline.experiment.entry.name.clone(),
            difference: difference.compute_interval(CONFIDENCE),
            speedup: speedup.map(Speedup::compute_interval),
            speedup_bound: speedup.and_then(|speedup| speedup.bound),
        });
    }
    let speedups: Option<Vec<Speedup>> = speedups.into_iter().collect();
    Some(Scaling {
        program_name: name.clone(),
        rungs,
        trend: speedups.and_then(|speedups| classify_trend(&speedups)),
    })
}

/// `reference` is AdamW on the same task.
pub(super) fn summarize_task(measurement: &Measurement, reference: &Measurement) -> TaskResult {
    let experiment = measurement.experiment;
    let compute_loss = |samples: TestSamples| {
        let has_result = samples.count_divergences() < samples.iter_samples().count();
        has_result.then(|| compute_mean(&samples.list_log_losses()).exp())
    };
    let tuned = experiment.get_samples();
    let log_losses = tuned.list_log_losses();
    let untuned = measurement
        .untuned
        .as_ref()
        .map(|samples| experiment.wrap_samples(std::slice::from_ref(samples)));
    let pair = TaskPair {
        own: measurement,
        baseline: reference,
    };
    let speedup = pair.compute_speedup();
    let summarize_horizon = |record: &HorizonRecord| {
        let change = experiment.compare_horizon(record).estimate_over_seeds();
        Horizon {
            step_count: record.step_count,
            log_loss: compute_mean(&log_losses) + change.mean,
            radius: change.compute_interval(CONFIDENCE).compute_radius(),
            trial_count: Some(record.tunings[0].trials.len()),
        }
    };
    // The task's own horizon is first, then the shorter ones in descending order, then the longer.
    let task_step_count = experiment.task.spec.step_count;
    let mut horizons: Vec<Horizon> = experiment.horizons.iter().map(summarize_horizon).collect();
    horizons.sort_by_key(|horizon| {
        (
            horizon.step_count > task_step_count,
            horizon.step_count.abs_diff(task_step_count),
        )
    });
    let tunings = &experiment.get_task_record().tunings;
    let log_step_sizes: Vec<f64> = (tunings.iter())
        .map(|tuning| libm::log(tuning.best.get_step_size().value.abs().into()))
        .collect();
    TaskResult {
        program_name: experiment.entry.name.clone(),
        task_name: experiment.task.spec.name.clone(),
        loss: compute_loss(tuned),
        loss_interval: Interval::from_samples(&log_losses, CONFIDENCE)
            .expect("there are at least two seeds")
            .exp(),
        is_saturated: tuned.is_saturated(),
        accuracy: summarize_accuracy(tuned),
        seed_count: Some(log_losses.len()),
        divergence_count: tuned.count_divergences(),
        speedup: speedup.map(|speedup| speedup.compute_interval().mean),
        speedup_interval: speedup.map(Speedup::compute_interval),
        speedup_bound: speedup.and_then(|speedup| speedup.bound),
        wall_clock_speedup: pair
            .compute_wall_clock_speedup()
            .map(|speedup| speedup.compute_interval().mean),
        footprint: measurement.timing.as_ref().map(|timing| timing.footprint),
        parameter_count: experiment
            .task
            .get_layout()
            .map(dsl::Layout::parameter_count),
        step_size: Some(dsl::round_to_significant_digits(
            compute_mean(&log_step_sizes).exp(),
            3,
        )),
        horizons: if measurement.curve.is_some() {
            horizons
        } else {
            Vec::new()
        },
        sensitivity: measurement.sensitivity.clone(),
        untuned_loss: untuned.and_then(compute_loss),
        untuned_divergence_count: untuned.map(TestSamples::count_divergences),
        tuned_source: dsl::transform::name_values(&tunings[0].best.program).to_string(),
        tuned_schedule: None,
        tunings: tunings.iter().map(|tuning| tuning.trials.clone()).collect(),
        curve: summarize_curve(tuned, task_step_count),
        trial_count: tunings[0].trials.len(),
    }
}

/// A seed that diverged counts with an accuracy of 0.
fn summarize_accuracy(tuned: TestSamples) -> Option<Interval> {
    let accuracies = tuned.iter_samples().map(|sample| sample.outcome.accuracy);
    if accuracies.clone().all(|accuracy| accuracy.is_none()) {
        return None;
    }
    let accuracies: Vec<f64> = accuracies.map(|accuracy| accuracy.unwrap_or(0.0)).collect();
    Interval::from_samples(&accuracies, CONFIDENCE)
}

fn summarize_curve(tuned: TestSamples, step_count: u32) -> Vec<(f64, Interval)> {
    const MIN_PLOTTED_LOSS: f64 = 1e-7;
    let summarize_point = |index: usize| {
        let log_losses: Vec<f64> = tuned
            .iter_samples()
            .filter_map(|sample| {
                Some(libm::log(
                    f64::from(sample.outcome.curve?[index]).max(MIN_PLOTTED_LOSS),
                ))
            })
            .collect();
        let step = (index as f64 + 0.5) * f64::from(step_count) / CURVE_POINT_COUNT as f64;
        Some((step, Interval::from_samples(&log_losses, CONFIDENCE)?.exp()))
    };
    (0..CURVE_POINT_COUNT).filter_map(summarize_point).collect()
}
