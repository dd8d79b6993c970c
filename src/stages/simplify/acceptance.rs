//! Decides whether a change leaves a program's fitness the same.

use crate::error::Result;
use crate::execution::Runner;
use crate::statistics::{Evaluation, Interval, compute_fitness, is_within_noise};
use dsl::{Graph, Program, ProgramHash};
use proxy_tasks::training::Task;
use std::collections::HashMap;
use std::sync::Arc;

/// A change that gains more fitness than this has made another optimizer, not a simpler one.
const MAX_FITNESS_GAIN: f64 = 0.04;
/// A change is rejected without the other seeds if it fails on each of this many first seeds.
const EARLY_SEED_COUNT: usize = 3;
/// It fails on a seed if it loses more fitness there than this multiple of the tolerance.
const EARLY_TOLERANCE_FACTOR: f64 = 2.0;

/// Compares programs on fixed tasks and seeds.
pub(super) struct AcceptanceTest<'a> {
    pub runner: &'a Runner,
    pub tasks: &'a [Arc<Task>],
    pub seeds: Vec<u64>,
    tolerance: f64,
    evaluations: HashMap<ProgramHash, Evaluation>,
}

impl<'a> AcceptanceTest<'a> {
    pub fn new(
        runner: &'a Runner,
        tasks: &'a [Arc<Task>],
        seeds: Vec<u64>,
        tolerance: f64,
    ) -> Self {
        AcceptanceTest {
            runner,
            tasks,
            seeds,
            tolerance,
            evaluations: HashMap::new(),
        }
    }

    pub fn evaluate_program(&mut self, program: &Program) -> Result<Evaluation> {
        let hash = Graph::new(program).hash();
        if !self.evaluations.contains_key(&hash) {
            let evaluation = self
                .runner
                .evaluate_program(program, self.tasks, &self.seeds)?;
            self.evaluations.insert(hash, evaluation);
        }
        Ok(self.evaluations[&hash].clone())
    }

    /// Returns `None` if the first seeds show that `changed` is worse than all `references`. One
    /// alone may be low by sampling error, and would then reject every change.
    fn evaluate_unless_worse(
        &mut self,
        changed: &Program,
        references: &[Evaluation],
    ) -> Result<Option<Evaluation>> {
        let hash = Graph::new(changed).hash();
        if self.evaluations.contains_key(&hash) || self.seeds.len() <= EARLY_SEED_COUNT {
            return self.evaluate_program(changed).map(Some);
        }
        let (early_seeds, late_seeds) = self.seeds.split_at(EARLY_SEED_COUNT);
        let handle = self
            .runner
            .start_evaluation(changed, self.tasks, early_seeds)?;
        self.runner
            .prefetch_evaluation(changed, self.tasks, late_seeds);
        let mut evaluation = handle.wait()?;
        let Some(fitnesses) = evaluation.compute_seed_fitnesses() else {
            return Ok(None);
        };
        let max_loss = EARLY_TOLERANCE_FACTOR * self.tolerance;
        let is_worse_than = |reference: &Evaluation| {
            std::iter::zip(&fitnesses, &reference.samples_by_seed).all(|(fitness, samples)| {
                compute_fitness(samples).is_none_or(|other| fitness - other > max_loss)
            })
        };
        if references.iter().all(is_worse_than) {
            return Ok(None);
        }
        evaluation.append_seeds(
            self.runner
                .evaluate_program(changed, self.tasks, late_seeds)?,
        );
        self.evaluations.insert(hash, evaluation.clone());
        Ok(Some(evaluation))
    }

    /// Returns the fitness of `changed` minus that of `current`, if the change is acceptable. The
    /// difference from `original` must be acceptable too, or small differences could accumulate.
    pub fn measure_change(
        &mut self,
        changed: &Program,
        current: &Program,
        original: &Program,
    ) -> Result<Option<Interval>> {
        let references = [
            self.evaluate_program(current)?,
            self.evaluate_program(original)?,
        ];
        let Some(changed) = self.evaluate_unless_worse(changed, &references)? else {
            return Ok(None);
        };
        let [step_delta, total_delta] =
            references.map(|reference| changed.compute_difference(&reference));
        let is_acceptable = |delta: Option<Interval>| {
            is_within_noise(delta, self.tolerance)
                && delta.is_some_and(|delta| delta.mean >= -MAX_FITNESS_GAIN)
        };
        Ok(if is_acceptable(step_delta) && is_acceptable(total_delta) {
            step_delta
        } else {
            None
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::execution::testing::{FormulaExecutor, count_calls, create_tasks};

    const SEED_COUNT: usize = 8;

    /// Takes the log loss on each seed of the original, the current and the changed program.
    /// Returns whether the change passes, and the number of seeds that it trained on.
    fn test_change(log_losses: [[f64; SEED_COUNT]; 3]) -> (bool, usize) {
        let executor = FormulaExecutor::new(move |program, _, seed| {
            Some(log_losses[count_calls(program, "tanh")][seed as usize].exp())
        });
        let [original, current, changed] = ["g", "tanh(g)", "tanh(tanh(g))"].map(|update| {
            dsl::parse(&format!("def train(w, g, v, lr): return {update}, v")).unwrap()
        });
        let runner = executor.create_runner();
        let tasks = create_tasks(1);
        let mut test = AcceptanceTest::new(&runner, &tasks, (0..SEED_COUNT as u64).collect(), 0.01);
        let delta = test.measure_change(&changed, &current, &original).unwrap();
        (delta.is_some(), executor.count_jobs() - 2 * SEED_COUNT)
    }

    #[test]
    fn only_a_change_that_is_worse_on_all_early_seeds_is_rejected_early() {
        let zero = [0.0; SEED_COUNT];
        assert_eq!(
            test_change([zero, zero, [0.03; SEED_COUNT]]),
            (false, EARLY_SEED_COUNT)
        );
        assert_eq!(
            test_change([zero, zero, [0.015; SEED_COUNT]]),
            (false, SEED_COUNT)
        );
        let noisy = [0.03, 0.03, -0.03, -0.03, 0.0, 0.0, 0.0, 0.0];
        assert_eq!(test_change([zero, zero, noisy]), (true, SEED_COUNT));
    }

    #[test]
    fn reference_that_is_low_on_the_early_seeds_rejects_nothing() {
        let zero = [0.0; SEED_COUNT];
        let low_early = [-0.03, -0.03, -0.03, 0.03, 0.03, 0.03, 0.0, 0.0];
        assert_eq!(test_change([low_early, zero, zero]), (true, SEED_COUNT));
        assert_eq!(test_change([zero, low_early, zero]), (true, SEED_COUNT));
    }
}
