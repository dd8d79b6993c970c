//! Removes the calls of a program whose gain in fitness is below their length penalty.

use super::candidate::is_variant_in_space;
use super::screening::Screener;
use crate::error::Result;
use crate::execution::Runner;
use crate::statistics::{Evaluation, Rank};
use dsl::transform::{convert_to_ssa, get_weight_decay, list_bypasses, normalize_program, prune};
use dsl::{Program, SearchSpace};
use proxy_tasks::rng::create_rng;
use proxy_tasks::training::Task;
use rand::seq::SliceRandom;
use std::sync::Arc;

pub(super) struct Pruner<'a> {
    pub runner: &'a Runner,
    pub tasks: &'a [Arc<Task>],
    pub seed: u64,
    pub space: &'a SearchSpace,
    pub length_penalty: f64,
    /// The maximum number of bypasses that are trained.
    pub trial_count: usize,
}

impl Pruner<'_> {
    /// Trains random bypasses that change the update little, and applies all that lower the
    /// penalized fitness on `seed`. The caller must confirm the result on other seeds.
    pub fn prune_program(&self, program: &Program) -> Result<Program> {
        let original = convert_to_ssa(program);
        let bypasses = self.sample_bypasses(&original);
        let programs = [&original]
            .into_iter()
            .chain(bypasses.iter().map(|(_, bypassed)| bypassed));
        let evaluations = self
            .runner
            .evaluate_programs(programs, self.tasks, &[self.seed])?;
        let original_rank = self.compute_rank(&original, &evaluations[0]);
        let mut pruned = original.clone();
        for ((index, bypassed), evaluation) in bypasses.iter().zip(&evaluations[1..]) {
            let rank = self.compute_rank(bypassed, evaluation);
            // The earlier bypasses may have made this one ill-typed.
            let combined = list_bypasses(&pruned, *index).into_iter().find(|bypass| {
                bypass.program.statements()[*index] == bypassed.statements()[*index]
            });
            if let Some(combined) = combined
                && rank.total_cmp(&original_rank).is_lt()
                && self.is_allowed(&combined.program, &original)
            {
                pruned = combined.program;
            }
        }
        Ok(normalize_program(&pruned))
    }

    /// Returns programs with one call replaced, each with the index of that call.
    fn sample_bypasses(&self, original: &Program) -> Vec<(usize, Program)> {
        let mut call_indices = Vec::from_iter(0..original.statements().len());
        call_indices.retain(|&index| original.statements()[index].expr.is_call());
        call_indices.shuffle(&mut create_rng("pruning", &[self.seed]));
        let mut screener = Screener::default();
        let find_bypass = |index| {
            let bypass = list_bypasses(original, index).into_iter().find(|bypass| {
                self.is_allowed(&bypass.program, original)
                    && screener.has_similar_update(&bypass.program, original)
            })?;
            Some((index, bypass.program))
        };
        let bypasses = call_indices.into_iter().filter_map(find_bypass);
        bypasses.take(self.trial_count).collect()
    }

    /// Short tasks do not show the benefit of weight decay, so it stays.
    fn is_allowed(&self, bypassed: &Program, original: &Program) -> bool {
        let bypassed = prune(bypassed);
        is_variant_in_space(&bypassed, original, self.space)
            && (get_weight_decay(original).is_none() || get_weight_decay(&bypassed).is_some())
    }

    fn compute_rank(&self, program: &Program, evaluation: &Evaluation) -> Rank {
        let penalty = self.length_penalty * prune(program).call_count() as f64;
        evaluation.compute_rank().with_penalty(penalty)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::execution::testing::{FormulaExecutor, count_calls, create_tasks};

    fn prune_source(source: &str, runner: &Runner) -> Program {
        let pruner = Pruner {
            runner,
            tasks: &create_tasks(1),
            seed: 0,
            space: &SearchSpace::create_unlimited(),
            length_penalty: 0.01,
            trial_count: 100,
        };
        pruner.prune_program(&dsl::parse(source).unwrap()).unwrap()
    }

    #[test]
    fn calls_that_gain_less_than_the_length_penalty_are_removed_except_weight_decay() {
        let source = "def train(w, g, v, lr):
            step_size = 0.01
            weight_decay = 0.001
            return (tanh(arctan(sin(tanh(g)))) + weight_decay * w) * step_size, v";
        let executor = FormulaExecutor::new(|program, _, _| {
            let count = |name| count_calls(program, name) as f64;
            Some((-0.02 * count("sin") - 0.005 * count("arctan")).exp())
        });
        let pruned = prune_source(source, &executor.create_runner());

        let counts = ["sin", "arctan", "tanh"].map(|name| count_calls(&pruned, name));
        assert_eq!(counts, [1, 0, 0], "{pruned}");
        assert_eq!(get_weight_decay(&pruned), Some(0.001));
    }

    #[test]
    fn selector_that_keeps_a_square_off_the_vocabulary_is_not_removed() {
        let source = "def train(w, g, v, lr):
            return tanh(if_matrix(matrix_power(g @ g.T, -0.01, 1) @ g, g)), v";
        let executor = FormulaExecutor::new(|program, _, _| {
            Some((-(count_calls(program, "matrix_power") as f64)).exp())
        });
        let pruned = prune_source(source, &executor.create_runner());

        let counts = ["if_matrix", "tanh"].map(|name| count_calls(&pruned, name));
        assert_eq!(counts, [1, 0], "{pruned}");
    }
}
