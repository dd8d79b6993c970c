//! Racing, a sequential test over tasks: a child trains on the cheapest task first, and stops once
//! it is unlikely to finish ahead of its parent. This also holds the scores of the current seed.

use crate::execution::{Job, JobStep};
use dsl::{Program, ProgramHash};
use proxy_tasks::spec::Backend;
use proxy_tasks::training::{Outcome, Task};
use std::collections::HashMap;
use std::sync::Arc;

/// What is known about a program on the current seed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum EvaluationStatus {
    /// It finished all tasks, with this fitness.
    Scored(f64),
    Diverged,
    /// It exceeded a cutoff of this parent. As the child of a worse parent it trains again.
    Eliminated,
}

impl EvaluationStatus {
    pub fn get_fitness(self) -> Option<f64> {
        match self {
            EvaluationStatus::Scored(fitness) => Some(fitness),
            EvaluationStatus::Diverged | EvaluationStatus::Eliminated => None,
        }
    }
}

pub(super) struct Race {
    /// Cheapest first.
    pub tasks: Vec<Arc<Task>>,
    seed: u64,
    margin: Option<f64>,
    /// The weighted log loss on each task that a program has finished. Empty if it diverged.
    log_losses: HashMap<ProgramHash, Box<[f64]>>,
    /// The losses as a user's evaluator gave them. Empty for native tasks.
    evaluator_losses: HashMap<ProgramHash, Vec<Option<f64>>>,
}

impl Race {
    pub fn new(tasks: &[Arc<Task>], seed: u64, margin: Option<f64>) -> Race {
        let mut tasks = tasks.to_vec();
        tasks.sort_by(|a, b| a.estimate_flops(1.0).total_cmp(&b.estimate_flops(1.0)));
        Race {
            tasks,
            seed,
            margin,
            log_losses: HashMap::new(),
            evaluator_losses: HashMap::new(),
        }
    }

    /// Switches to `seed`, and discards all scores.
    pub fn change_seed(&mut self, seed: u64) {
        self.seed = seed;
        self.clear_scores();
    }

    pub fn clear_scores(&mut self) {
        self.log_losses.clear();
        self.evaluator_losses.clear();
    }

    /// Returns the limit on a child's weighted sum of log losses after each task: the parent's sum,
    /// plus what the remaining tasks could still recover. A mutation's effects on different tasks are
    /// nearly independent, so that grows with the square root of their weight.
    pub fn compute_cutoffs(&self, parent: ProgramHash) -> Vec<f64> {
        let (Some(margin), Some(log_losses)) = (self.margin, self.log_losses.get(&parent)) else {
            return Vec::new();
        };
        let sum_remaining_weights = |task_count| self.iter_weights().skip(task_count).sum::<f64>();
        // Only the ratios of the weights matter.
        let margin = margin * (sum_remaining_weights(0) / self.tasks.len() as f64).sqrt();
        compute_prefix_sums(log_losses)
            .zip(1..)
            .map(|(sum, task_count)| sum + margin * sum_remaining_weights(task_count).sqrt())
            .collect()
    }

    fn iter_weights(&self) -> impl Iterator<Item = f64> {
        self.tasks.iter().map(|task| task.spec.weight.into())
    }

    /// Returns the status of a program under `cutoffs`, or `None` if it must train to tell.
    pub fn get_status(&self, hash: ProgramHash, cutoffs: &[f64]) -> Option<EvaluationStatus> {
        let log_losses = self.log_losses.get(&hash)?;
        if log_losses.is_empty() {
            return Some(EvaluationStatus::Diverged);
        }
        if log_losses.len() == self.tasks.len() {
            return Some(EvaluationStatus::Scored(
                log_losses.iter().sum::<f64>() / self.iter_weights().sum::<f64>(),
            ));
        }
        compute_prefix_sums(log_losses)
            .zip(cutoffs)
            .any(|(sum, cutoff)| sum > *cutoff)
            .then_some(EvaluationStatus::Eliminated)
    }

    pub fn create_job(&self, program: &Arc<Program>, cutoffs: &[f64]) -> Job {
        let create_step = |(index, task): (usize, &Arc<Task>)| JobStep {
            task: task.clone(),
            seed: self.seed,
            cutoff: cutoffs.get(index).copied(),
        };
        Job::from_steps(
            program,
            self.tasks.iter().enumerate().map(create_step).collect(),
        )
    }

    /// Records the losses of a job, where `None` is a divergence.
    pub fn record_losses(&mut self, hash: ProgramHash, losses: &[Option<f64>]) {
        let log_losses: Option<Box<[f64]>> = std::iter::zip(&self.tasks, losses)
            .map(|(task, loss)| Some(task.compute_weighted_log_loss((*loss)?)))
            .collect();
        self.log_losses.insert(hash, log_losses.unwrap_or_default());
        if self.tasks[0].spec.get_backend() != Backend::Native {
            self.evaluator_losses.insert(hash, losses.to_vec());
        }
    }

    /// Returns each loss that an evaluator gave `program`, as the outcome of a job of one step.
    pub fn list_evaluator_results(
        &self,
        hash: ProgramHash,
        program: &Arc<Program>,
    ) -> Vec<(Job, Outcome)> {
        let losses = self.evaluator_losses.get(&hash).into_iter().flatten();
        let create_result = |(task, loss): (&Arc<Task>, &Option<f64>)| {
            let outcome = match *loss {
                Some(loss) => Outcome::from_loss(loss, task.spec.step_count),
                None => Outcome::from_divergence(0),
            };
            (Job::new(program, task, self.seed), outcome)
        };
        self.tasks.iter().zip(losses).map(create_result).collect()
    }

    /// Estimates the operations of a job that gave `outcomes`, with an update of `update_cost`.
    pub fn estimate_flops(&self, outcomes: &[Outcome], update_cost: f32) -> f64 {
        std::iter::zip(&self.tasks, outcomes)
            .map(|(task, outcome)| {
                task.estimate_step_flops(update_cost) * f64::from(outcome.step_count)
            })
            .sum()
    }
}

fn compute_prefix_sums(values: &[f64]) -> impl Iterator<Item = f64> {
    values.iter().scan(0.0, |sum, value| {
        *sum += value;
        Some(*sum)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::execution::testing::create_tasks;
    use crate::program_text::get_builtin;

    const PARENT: ProgramHash = ProgramHash([0; 16]);
    const CHILD: ProgramHash = ProgramHash([1; 16]);

    /// A race of four tasks, in which the parent has a log loss of 1 on each.
    fn create_race(margin: Option<f64>) -> Race {
        let mut race = Race::new(&create_tasks(4), 0, margin);
        race.record_losses(PARENT, &[Some(1f64.exp()); 4]);
        race
    }

    #[test]
    fn margin_grows_with_the_square_root_of_the_remaining_tasks() {
        let cutoffs = create_race(Some(0.1)).compute_cutoffs(PARENT);
        for (cutoff, expected) in cutoffs.iter().zip([1.17321, 2.14142, 3.1, 4.0]) {
            assert!((cutoff - expected).abs() < 1e-5, "{cutoffs:?}");
        }
        assert_eq!(cutoffs.len(), 4);
        assert!(create_race(None).compute_cutoffs(PARENT).is_empty());
        assert!(create_race(Some(0.1)).compute_cutoffs(CHILD).is_empty());
    }

    #[test]
    fn eliminated_program_trains_again_under_a_worse_parent() {
        let mut race = create_race(Some(0.1));
        let cutoffs = race.compute_cutoffs(PARENT);
        assert_eq!(race.get_status(CHILD, &cutoffs), None);
        race.record_losses(CHILD, &[Some(1.2f64.exp())]);
        assert_eq!(
            race.get_status(CHILD, &cutoffs),
            Some(EvaluationStatus::Eliminated)
        );
        assert_eq!(race.get_status(CHILD, &[1.3, 2.6, 3.9, 5.2]), None);
    }

    #[test]
    fn scores_and_divergence_last_until_the_seed_changes() {
        let mut race = create_race(Some(0.1));
        race.record_losses(CHILD, &[Some(1.0), None]);
        assert_eq!(
            race.get_status(CHILD, &[]),
            Some(EvaluationStatus::Diverged)
        );
        let fitness = race.get_status(PARENT, &[0.0]).unwrap().get_fitness();
        assert!((fitness.unwrap() - 1.0).abs() < 1e-12);
        race.change_seed(1);
        assert_eq!(
            [PARENT, CHILD].map(|hash| race.get_status(hash, &[])),
            [None; 2]
        );
    }

    #[test]
    fn job_runs_the_cheapest_task_first() {
        let mut tasks = create_tasks(2);
        tasks[1] = tasks[1]
            .create_variant(|spec| spec.step_count = 10)
            .unwrap();
        let job = Race::new(&tasks, 7, None).create_job(&Arc::new(get_builtin("sgd")), &[0.5]);
        let steps: Vec<_> = job
            .steps
            .iter()
            .map(|step| (&*step.task.spec.name, step.seed, step.cutoff))
            .collect();
        assert_eq!(steps, [("1", 7, Some(0.5)), ("0", 7, None)]);
    }
}
