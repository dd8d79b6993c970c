//! The change from one round of an evolution to the next.

use super::Evolution;
use crate::error::Result;
use crate::evolution::candidate::Candidate;
use crate::evolution::larger_tasks::LargerTasks;
use crate::evolution::population::Island;
use crate::evolution::reevaluation::Reevaluation;
use crate::evolution::rounds::{RoundSize, derive_round_seeds};
use crate::statistics::compute_fitness;
use proxy_tasks::spec::Backend;
use proxy_tasks::training::Outcome;

/// The number of rounds between migrations.
const MIGRATION_INTERVAL: u64 = 4;

impl Evolution<'_> {
    fn create_reevaluation<'s>(&'s self, seeds: &'s [u64]) -> Reevaluation<'s> {
        Reevaluation {
            runner: self.runner.without_progress(),
            tasks: &self.race.tasks,
            larger_tasks: self.larger_tasks.as_ref(),
            seeds,
            round_index: self.state.counts.round_count + 1,
            variation: &self.variation,
            config: self.config,
        }
    }

    /// Reevaluates the best programs, and restarts every island from its best on a new seed.
    pub(super) fn start_next_round(&mut self, round_size: RoundSize) -> Result<()> {
        let round_index = self.state.counts.round_count + 1;
        let seeds = derive_round_seeds(self.config, round_index, round_size.seed_count);
        self.submit_pending_jobs()?;
        let is_native = self.race.tasks[0].spec.get_backend() == Backend::Native;
        if self.config.uses_larger_tasks && is_native && self.larger_tasks.is_none() {
            let larger_tasks = LargerTasks::new(&self.race.tasks, &self.first_start, self.runner)?;
            self.larger_tasks = Some(larger_tasks);
        }
        let incumbents = self
            .create_reevaluation(&seeds)
            .start_incumbents(&self.state.islands)?;
        self.apply_all_results()?;
        // The reevaluation includes the current seed, and an evaluator must not be asked twice.
        for elite in self.state.islands.iter().flat_map(|island| &island.elites) {
            for (job, outcome) in self.race.list_evaluator_results(elite.hash, &elite.genome) {
                self.runner.store_result(&job, &[outcome])?;
            }
        }
        let reevaluation = self.create_reevaluation(&seeds);
        let rankings = reevaluation.rank_islands(&self.state.islands, incumbents)?;
        let flop_count: f64 = rankings.iter().map(|ranking| ranking.flop_count).sum();
        let mut rankings = Vec::from_iter(rankings.into_iter().map(|ranking| ranking.candidates));
        if round_index.is_multiple_of(MIGRATION_INTERVAL) {
            reevaluation.migrate_best(&mut rankings);
        }

        let state = &mut self.state;
        state.counts.round_count = round_index;
        state.counts.flop_count += flop_count;
        state.counts.best_fitness = None;
        state.round_start_job_count = state.counts.applied_job_count;
        state.first_comparable_id = state.counts.applied_job_count;
        state.seed_fitness_offset = compute_last_seed_offset(&rankings);
        self.race.change_seed(seeds[seeds.len() - 1]);
        for (island_index, ranking) in rankings.iter().enumerate() {
            let mut members = Vec::new();
            for Candidate {
                origin,
                program,
                evaluation,
                ..
            } in ranking
            {
                let samples = &evaluation.samples_by_seed[seeds.len() - 1];
                let outcomes: Vec<Outcome> = samples.iter().map(|sample| sample.outcome).collect();
                members.push(self.record_initial_member(
                    program,
                    Some(*origin),
                    island_index,
                    &outcomes,
                ));
            }
            self.state.islands[island_index] = Island::new(members, self.config.population_size);
        }
        Ok(())
    }
}

/// Returns the candidates' mean fitness on all seeds, minus that on the last seed.
fn compute_last_seed_offset(rankings: &[Vec<Candidate>]) -> f64 {
    let compute_offset = |Candidate { evaluation, .. }: &Candidate| {
        Some(evaluation.compute_fitness()? - compute_fitness(evaluation.samples_by_seed.last()?)?)
    };
    let offsets: Vec<f64> = rankings
        .iter()
        .flatten()
        .filter_map(compute_offset)
        .collect();
    offsets.iter().sum::<f64>() / offsets.len().max(1) as f64
}
