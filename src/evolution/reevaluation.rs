//! Between rounds, the best programs of each island train on more seeds and on larger tasks, to
//! select the initial members of the next round.

use super::candidate::{Candidate, is_variant_in_space, sort_candidates};
use super::config::{EvolutionConfig, Method};
use super::larger_tasks::LargerTasks;
use super::population::{Island, Member};
use super::pruning::Pruner;
use super::variation::Variation;
use crate::error::Result;
use crate::execution::{EvaluationHandle, Runner, estimate_flops, map_concurrently};
use crate::tuning::{TuningDriver, TuningScope};
use dsl::analysis::{CostClass, keeps_frozen_lines};
use dsl::{Graph, Program, ProgramHash, SearchSpace};
use proxy_tasks::training::Task;
use std::collections::HashSet;
use std::sync::Arc;

/// The number of seeds that all elites train on. The best third continues on the other seeds.
pub const SCREENING_SEED_COUNT: usize = 2;
/// The number of programs that an island starts a round from.
pub(super) const INITIAL_MEMBER_COUNT: usize = 3;

pub(super) struct Reevaluation<'a> {
    pub runner: Runner,
    pub tasks: &'a [Arc<Task>],
    pub larger_tasks: Option<&'a LargerTasks>,
    /// They shift by one each round, so no seed's bias lasts, and initial members need one new seed.
    pub seeds: &'a [u64],
    /// The round whose training seed is the last of `seeds`.
    pub round_index: u64,
    pub variation: &'a Variation<'a>,
    pub config: &'a EvolutionConfig,
}

pub(super) struct IslandRanking {
    /// The best first.
    pub candidates: Vec<Candidate>,
    /// The estimated operations of the jobs that were not cached.
    pub flop_count: f64,
}

/// An island's initial members, whose evaluations on all seeds may still be running.
pub(super) struct PendingIncumbents {
    candidates: Vec<Candidate>,
    handles: Vec<EvaluationHandle>,
}

impl Reevaluation<'_> {
    /// The incumbents do not depend on the round's last results, so they can train beside those.
    pub fn start_incumbents(&self, islands: &[Island]) -> Result<Vec<PendingIncumbents>> {
        let start_island = |(index, island): (usize, &Island)| {
            let candidates = self.create_candidates(index, &island.initial_members, &[])?;
            Ok(PendingIncumbents {
                handles: self.start_evaluations(&candidates, self.seeds)?,
                candidates,
            })
        };
        islands.iter().enumerate().map(start_island).collect()
    }

    pub fn rank_islands(
        &self,
        islands: &[Island],
        incumbents: Vec<PendingIncumbents>,
    ) -> Result<Vec<IslandRanking>> {
        let mut indexed_incumbents = Vec::new();
        for (index, mut pending) in incumbents.into_iter().enumerate() {
            append_evaluations(&mut pending.candidates, pending.handles)?;
            indexed_incumbents.push((index, pending.candidates));
        }
        map_concurrently(&indexed_incumbents, |(index, incumbents)| {
            let mut ranking = self.rank_offspring(*index, &islands[*index], incumbents)?;
            self.refine_best(*index, &mut ranking)?;
            self.rank_on_larger_tasks(incumbents, &mut ranking)?;
            ranking.candidates.truncate(INITIAL_MEMBER_COUNT);
            Ok(ranking)
        })
    }

    /// Ranks the incumbents and the best third of the island's elites on all seeds.
    fn rank_offspring(
        &self,
        island_index: usize,
        island: &Island,
        incumbents: &[Candidate],
    ) -> Result<IslandRanking> {
        let (screening_seeds, other_seeds) = self.seeds.split_at(SCREENING_SEED_COUNT);
        let mut offspring = self.create_candidates(island_index, &island.elites, incumbents)?;
        let mut flop_count = self.estimate_flops(incumbents, 1);
        flop_count += self.estimate_flops(&offspring, screening_seeds.len());
        let handles = self.start_evaluations(&offspring, screening_seeds)?;
        for candidate in &offspring {
            self.runner
                .prefetch_evaluation(&candidate.program, self.tasks, other_seeds);
        }
        append_evaluations(&mut offspring, handles)?;
        sort_candidates(&mut offspring);
        offspring.truncate(offspring.len().div_ceil(3));
        flop_count += self.estimate_flops(&offspring, other_seeds.len());
        let handles = self.start_evaluations(&offspring, other_seeds)?;
        append_evaluations(&mut offspring, handles)?;
        let mut candidates = [incumbents, &offspring].concat();
        sort_candidates(&mut candidates);
        Ok(IslandRanking {
            candidates,
            flop_count,
        })
    }

    /// Adds a pruned version of the best candidate to `ranking`, and then a retuned one.
    fn refine_best(&self, island_index: usize, ranking: &mut IslandRanking) -> Result<()> {
        let space = self.variation.get_space(island_index);
        let training_seeds = &self.seeds[self.seeds.len() - 1..];
        let config = self.config;
        ranking.flop_count += self.estimate_flops(
            &ranking.candidates[..1],
            config.pruning_trial_count + config.retuning_trial_count,
        );
        if config.pruning_trial_count > 0 && config.method != Method::Constants {
            let pruner = Pruner {
                runner: &self.runner,
                tasks: self.tasks,
                seed: training_seeds[0],
                space,
                length_penalty: config.length_penalty,
                trial_count: config.pruning_trial_count,
            };
            self.insert_variant(
                pruner.prune_program(&ranking.candidates[0].program)?,
                ranking,
            )?;
        }
        if config.retuning_trial_count > 0 {
            let driver = TuningDriver {
                runner: &self.runner,
                tasks: self.tasks,
                seeds: training_seeds,
                trial_count: config.retuning_trial_count,
                scope: TuningScope::Constants,
            };
            let best = &ranking.candidates[0].program;
            let retuned = driver.retune(best)?.best.program;
            // Tuning may add a weight decay.
            if is_variant_in_space(&retuned, best, space)
                && SearchSpace::count_lines(&retuned) <= space.max_statement_count
            {
                self.insert_variant(retuned, ranking)?;
            }
        }
        Ok(())
    }

    /// Ranks `program`, a variant of the best candidate, unless `ranking` already has it.
    fn insert_variant(&self, program: Program, ranking: &mut IslandRanking) -> Result<()> {
        let candidates = &mut ranking.candidates;
        let mut variant = Candidate::new(candidates[0].origin, program, self.config);
        let hash = variant.compute_hash();
        if candidates.iter().all(|known| known.compute_hash() != hash) {
            variant.evaluation =
                (self.runner).evaluate_program(&variant.program, self.tasks, self.seeds)?;
            ranking.flop_count +=
                self.estimate_flops(std::slice::from_ref(&variant), self.seeds.len());
            candidates.push(variant);
            sort_candidates(candidates);
        }
        Ok(())
    }

    /// Ranks the best candidates and the best incumbent again, with half as many further seeds on
    /// the larger tasks.
    fn rank_on_larger_tasks(
        &self,
        incumbents: &[Candidate],
        ranking: &mut IslandRanking,
    ) -> Result<()> {
        let Some(larger_tasks) = self.larger_tasks else {
            return Ok(());
        };
        let candidates = &mut ranking.candidates;
        candidates.truncate(INITIAL_MEMBER_COUNT);
        if (candidates.iter()).all(|candidate| candidate.program != incumbents[0].program) {
            candidates.push(incumbents[0].clone());
        }
        let seed_count = self.seeds.len() / 2;
        let mut handles = Vec::new();
        for (index, Candidate { program, .. }) in candidates.iter().enumerate() {
            for (round_offset, &seed) in (0..).zip(self.seeds.iter().rev().take(seed_count)) {
                let tasks = larger_tasks.get_tasks(self.round_index + round_offset);
                handles.push((
                    index,
                    self.runner.start_evaluation(program, tasks, &[seed])?,
                ));
            }
            let is_incumbent = incumbents.iter().any(|known| known.program == *program);
            let new_seed_count = if is_incumbent { 1 } else { seed_count };
            ranking.flop_count += larger_tasks.estimate_flops(program) * new_seed_count as f64;
        }
        for (index, handle) in handles {
            candidates[index]
                .larger_evaluation
                .append_seeds(handle.wait()?);
        }
        sort_candidates(candidates);
        Ok(())
    }

    /// Returns the candidates for `members` that differ from each other and from `known_candidates`.
    fn create_candidates(
        &self,
        island_index: usize,
        members: &[Member],
        known_candidates: &[Candidate],
    ) -> Result<Vec<Candidate>> {
        self.runner.check_cancellation()?;
        let space = self.variation.get_space(island_index);
        let mut seen_hashes: HashSet<ProgramHash> = known_candidates
            .iter()
            .map(Candidate::compute_hash)
            .collect();
        Ok((members.iter())
            .map(|member| Candidate::from_member(member, space, self.config))
            .filter(|candidate| seen_hashes.insert(candidate.compute_hash()))
            .collect())
    }

    /// Offers the best candidate of the next island to each island whose limits and frozen lines allow it.
    pub fn migrate_best(&self, rankings: &mut [Vec<Candidate>]) {
        let mut migrants: Vec<Candidate> =
            rankings.iter().map(|ranking| ranking[0].clone()).collect();
        migrants.rotate_left(1);
        for (index, (ranking, migrant)) in rankings.iter_mut().zip(migrants).enumerate() {
            let cost_class = CostClass::new(&Graph::new(&migrant.program));
            if cost_class <= self.variation.get_space(index).max_cost_class
                && keeps_frozen_lines(&migrant.program, &ranking[0].program)
                && ranking
                    .iter()
                    .all(|candidate| candidate.program != migrant.program)
            {
                ranking.push(migrant);
                sort_candidates(ranking);
                ranking.truncate(INITIAL_MEMBER_COUNT);
            }
        }
    }

    fn estimate_flops(&self, candidates: &[Candidate], seed_count: usize) -> f64 {
        let flop_counts = candidates
            .iter()
            .map(|candidate| estimate_flops(&candidate.program, self.tasks));
        flop_counts.sum::<f64>() * seed_count as f64
    }

    fn start_evaluations(
        &self,
        candidates: &[Candidate],
        seeds: &[u64],
    ) -> Result<Vec<EvaluationHandle>> {
        let start_evaluation = |candidate: &Candidate| {
            self.runner
                .start_evaluation(&candidate.program, self.tasks, seeds)
        };
        candidates.iter().map(start_evaluation).collect()
    }
}

/// Waits for `handles`, of which each candidate has one.
fn append_evaluations(candidates: &mut [Candidate], handles: Vec<EvaluationHandle>) -> Result<()> {
    for (candidate, handle) in candidates.iter_mut().zip(handles) {
        candidate.evaluation.append_seeds(handle.wait()?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::execution::testing::{FormulaExecutor, count_calls};
    use proxy_tasks::spec::{Suite, TaskSpec};
    use proxy_tasks::training::prepare_suite;

    fn create_member(direction: &str) -> Member {
        let source =
            format!("def train(w, g, v, lr):\nstep_size = 0.01\nreturn {direction} * step_size, v");
        let genome = dsl::parse(&source).unwrap();
        Member {
            hash: Graph::new(&genome).hash(),
            genome: Arc::new(genome),
            penalized_fitness: Some(0.0),
        }
    }

    /// Returns the winner of a round that began with `g`, and whose one elite is `direction`.
    fn select_winner(
        config: EvolutionConfig,
        direction: &str,
        compute_log_loss: impl Fn(&Program, &TaskSpec) -> f64 + Send + Sync + 'static,
    ) -> Program {
        let runner = FormulaExecutor::new(move |program, task, _| {
            Some(compute_log_loss(program, task).exp())
        })
        .create_runner();
        let tasks = prepare_suite(&Suite::get_builtin("tiny"), &Default::default()).unwrap();
        let start = create_member("g");
        let starts = [(*start.genome).clone()];
        let mut islands = [Island::new(vec![start], 1)];
        islands[0].insert_member(create_member(direction), 1, 10);
        let larger_tasks = LargerTasks::new(&tasks, &starts[0], &runner).unwrap();
        let reevaluation = Reevaluation {
            runner,
            tasks: &tasks,
            larger_tasks: config.uses_larger_tasks.then_some(&larger_tasks),
            seeds: &[0, 1, 2, 3],
            round_index: 1,
            variation: &Variation::new(&config, &starts, &tasks).unwrap(),
            config: &config,
        };
        let incumbents = reevaluation.start_incumbents(&islands).unwrap();
        let rankings = reevaluation.rank_islands(&islands, incumbents).unwrap();
        rankings[0].candidates[0].program.clone()
    }

    #[test]
    fn gain_that_reverses_on_wider_or_longer_tasks_loses_the_round() {
        let size_tests: [fn(&TaskSpec) -> bool; 2] = [
            |task| task.step_count > 100,
            |task| format!("{:?}", task.model).contains("32"),
        ];
        for is_larger in size_tests {
            let count_tanh_calls = |uses_larger_tasks| {
                let config = EvolutionConfig {
                    uses_larger_tasks,
                    ..EvolutionConfig::default()
                };
                let winner = select_winner(config, "tanh(g)", move |program, task| {
                    let effect = if is_larger(task) { 0.1 } else { -0.01 };
                    effect * count_calls(program, "tanh") as f64
                });
                count_calls(&winner, "tanh")
            };
            assert_eq!([false, true].map(count_tanh_calls), [1, 0]);
        }
    }

    #[test]
    fn small_gain_whose_steps_depend_on_the_model_size_loses_the_round() {
        let count_norm_calls = |size_penalty| {
            let config = EvolutionConfig {
                size_penalty,
                ..EvolutionConfig::default()
            };
            let winner = select_winner(config, "g / global_norm(g)", |program, _| {
                -0.003 * count_calls(program, "global_norm") as f64
            });
            count_calls(&winner, "global_norm")
        };
        let default_penalty = EvolutionConfig::default().size_penalty;
        assert_eq!([0.0, default_penalty].map(count_norm_calls), [1, 0]);
    }

    #[test]
    fn winner_is_retuned() {
        let compute_error = |program: &Program| {
            let step_size = program.find_constant(dsl::STEP_SIZE);
            step_size.map_or(9.0, |constant| f64::from(constant.value / 0.03).ln().abs())
        };
        let winner = select_winner(EvolutionConfig::default(), "g", move |program, _| {
            0.1 * compute_error(program).powi(2)
        });
        assert!(compute_error(&winner) < 0.3, "{winner}");
    }
}
