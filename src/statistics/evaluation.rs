//! The fitness of a program over tasks and seeds, and paired comparisons of it.

use super::interval::{CONFIDENCE, Interval};
use dsl::{Graph, Program};
use proxy_tasks::training::{Outcome, Task};
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;

/// The result of training once, on one task with one seed.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// What was measured.
    pub outcome: Outcome,
    /// The term that it contributes to fitness, or `None` if training diverged.
    pub log_loss: Option<f64>,
    /// Whether the loss is at or below the task's loss floor.
    pub is_saturated: bool,
    /// The task's weight in a fitness.
    pub weight: f64,
}

impl Sample {
    /// Scores an outcome of `task`.
    pub fn new(task: &Task, outcome: Outcome) -> Sample {
        Sample {
            outcome,
            log_loss: outcome.loss.map(|loss| task.compute_log_loss(loss)),
            is_saturated: outcome
                .loss
                .is_some_and(|loss| loss <= task.get_loss_floor()),
            weight: task.spec.weight.into(),
        }
    }
}

/// Returns the weighted mean log loss, or `None` if any sample diverged.
pub fn compute_fitness(samples: &[Sample]) -> Option<f64> {
    Rank::from_samples(samples).get_fitness()
}

/// A sort key for programs: fewer divergences first, then the lower mean of the other log losses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rank {
    /// The number of samples that diverged.
    pub divergence_count: usize,
    /// The weighted mean over the other samples.
    pub mean_log_loss: f64,
}

impl Rank {
    /// The rank that every other rank precedes.
    pub const WORST: Rank = Rank {
        divergence_count: usize::MAX,
        mean_log_loss: f64::MAX,
    };

    /// Ranks a program by its `samples`.
    pub fn from_samples<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> Rank {
        let mut divergence_count = 0;
        let mut weighted_sum = 0.0;
        let mut weight_sum = 0.0;
        for sample in samples {
            match sample.log_loss {
                Some(log_loss) => {
                    weighted_sum += sample.weight * log_loss;
                    weight_sum += sample.weight;
                }
                None => divergence_count += 1,
            }
        }
        Rank {
            divergence_count,
            mean_log_loss: if weight_sum > 0.0 {
                weighted_sum / weight_sum
            } else {
                f64::MAX
            },
        }
    }

    /// Orders the better rank first.
    pub fn total_cmp(&self, other: &Rank) -> Ordering {
        self.divergence_count
            .cmp(&other.divergence_count)
            .then(self.mean_log_loss.total_cmp(&other.mean_log_loss))
    }

    /// Returns the rank with `penalty` added to its log loss.
    pub fn with_penalty(self, penalty: f64) -> Rank {
        Rank {
            mean_log_loss: self.mean_log_loss + penalty,
            ..self
        }
    }

    /// Returns the fitness, or `None` if any sample diverged.
    pub fn get_fitness(&self) -> Option<f64> {
        (self.divergence_count == 0).then_some(self.mean_log_loss)
    }
}

/// The samples of one program on a list of tasks and seeds.
#[derive(Clone, Debug, Default)]
pub struct Evaluation {
    /// For each seed, one sample for each task.
    pub samples_by_seed: Vec<Vec<Sample>>,
}

impl Evaluation {
    /// Iterates over all samples, seed by seed.
    pub fn iter_samples(&self) -> impl Iterator<Item = &Sample> {
        self.samples_by_seed.iter().flatten()
    }

    /// Appends the seeds of `other`.
    pub fn append_seeds(&mut self, other: Evaluation) {
        self.samples_by_seed.extend(other.samples_by_seed);
    }

    /// Returns the sort key.
    pub fn compute_rank(&self) -> Rank {
        Rank::from_samples(self.iter_samples())
    }

    /// Returns the mean log loss, or `None` if any sample diverged. Lower is better.
    pub fn compute_fitness(&self) -> Option<f64> {
        self.compute_rank().get_fitness()
    }

    /// Returns the fitness on each seed, or `None` if any sample diverged.
    pub fn compute_seed_fitnesses(&self) -> Option<Vec<f64>> {
        self.samples_by_seed
            .iter()
            .map(|samples| compute_fitness(samples))
            .collect()
    }

    /// Returns this fitness minus that of `other`, paired by seed, or `None` if either diverged.
    pub fn compute_difference(&self, other: &Evaluation) -> Option<Interval> {
        let differences: Vec<f64> = std::iter::zip(
            self.compute_seed_fitnesses()?,
            other.compute_seed_fitnesses()?,
        )
        .map(|(own, other)| own - other)
        .collect();
        Interval::from_samples(&differences, CONFIDENCE)
    }

    /// Whether most samples are at their loss floor, so that the tasks cannot rank this program
    /// against similar ones.
    pub fn is_saturated(&self) -> bool {
        are_saturated(self.iter_samples())
    }
}

/// Whether most of `samples` are at their loss floor.
pub fn are_saturated<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> bool {
    let votes = samples
        .into_iter()
        .map(|sample| if sample.is_saturated { 1 } else { -1 });
    votes.sum::<i64>() > 0
}

/// A program with its fitness, as reports show it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScoredProgram {
    /// The program's hash, in hexadecimal.
    pub hash: String,
    /// The program's source.
    #[serde(rename = "program")]
    pub source: String,
    /// The number of calls in the program.
    #[serde(rename = "statements")]
    pub statement_count: usize,
    /// `None` if any training run diverged.
    pub fitness: Option<f64>,
    /// The number of training runs that diverged.
    #[serde(rename = "diverged_runs")]
    pub divergence_count: usize,
}

impl ScoredProgram {
    /// Summarizes an evaluation of `program`.
    pub fn new(program: &Program, evaluation: &Evaluation) -> ScoredProgram {
        let rank = evaluation.compute_rank();
        ScoredProgram {
            hash: Graph::new(program).hash().to_string(),
            source: dsl::transform::name_values(program).to_string(),
            statement_count: program.call_count(),
            fitness: rank.get_fitness(),
            divergence_count: rank.divergence_count,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proxy_tasks::spec::TaskSpec;

    fn create_evaluation(losses: [Option<f64>; 2]) -> Evaluation {
        let task = Task::with_dataset(TaskSpec::for_evaluator("task", None), None).unwrap();
        let create_sample = |loss| {
            Sample::new(
                &task,
                Outcome {
                    loss,
                    ..Outcome::from_divergence(1)
                },
            )
        };
        Evaluation {
            samples_by_seed: vec![losses.map(create_sample).into()],
        }
    }

    #[test]
    fn fitness_is_the_weighted_mean_of_log_losses() {
        let create_sample = |(weight, log_loss): (f32, f64)| {
            let spec = TaskSpec {
                weight,
                ..TaskSpec::for_evaluator("task", None)
            };
            let task = Task::with_dataset(spec, None).unwrap();
            Sample::new(&task, Outcome::from_loss(log_loss.exp(), 1))
        };
        let fitness = compute_fitness(&[(3.0, 1.0), (1.0, 5.0)].map(create_sample));
        assert!((fitness.unwrap() - 2.0).abs() < 1e-12);
    }

    #[test]
    fn one_divergence_ranks_after_any_loss() {
        let diverged = create_evaluation([Some(0.01), None]);
        let finite = create_evaluation([Some(1e30), Some(1e30)]);
        assert_eq!(diverged.compute_fitness(), None);
        assert!(
            finite
                .compute_rank()
                .total_cmp(&diverged.compute_rank())
                .is_lt()
        );
    }
}
