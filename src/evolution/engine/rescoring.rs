//! Rescores a population whose checkpoint was made with another engine, instruction set or data.

use super::Evolution;
use crate::error::Result;
use crate::evolution::population::Member;
use crate::evolution::state::ScoringId;
use crate::execution::JobHandle;
use dsl::transform::prune;
use proxy_tasks::spec::Backend;
use std::collections::HashSet;

impl Evolution<'_> {
    /// Makes the members' scores comparable with those of new children. Call it after
    /// [`Evolution::restore_losses`] and before the first step.
    pub fn rescore_if_needed(&mut self) -> Result<()> {
        let scoring_id = ScoringId::new(&self.race.tasks);
        let is_comparable = match self.state.scoring_id {
            Some(stored_id) => stored_id == scoring_id,
            None => self.are_scores_reproducible()?,
        };
        if !is_comparable {
            self.rescore_members()?;
        }
        self.state.scoring_id = Some(scoring_id);
        Ok(())
    }

    fn submit_member(&self, member: &Member, flops: f64) -> Result<JobHandle> {
        self.runner
            .submit_job(self.race.create_job(&member.genome, &[]), flops)
    }

    /// Whether the best members of the first island get exactly their stored fitness again.
    fn are_scores_reproducible(&mut self) -> Result<bool> {
        if self.race.tasks[0].spec.get_backend() != Backend::Native {
            return Ok(true);
        }
        let members: Vec<Member> = self.state.islands[0].iter_best_members().cloned().collect();
        for member in members {
            let outcomes = self.submit_member(&member, 0.0)?.wait()?;
            let losses: Vec<Option<f64>> = outcomes.iter().map(|outcome| outcome.loss).collect();
            self.race.record_losses(member.hash, &losses);
            if self.compute_penalized_fitness(&member) != member.penalized_fitness {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn compute_penalized_fitness(&self, member: &Member) -> Option<f64> {
        let fitness = self.race.get_status(member.hash, &[])?.get_fitness()?;
        Some(fitness + self.config.length_penalty * prune(&member.genome).call_count() as f64)
    }

    fn rescore_members(&mut self) -> Result<()> {
        let mut seen_hashes = HashSet::new();
        let mut members = Vec::new();
        for (island_index, island) in self.state.islands.iter().enumerate() {
            let all_members = island.iter_best_members().chain(&island.members);
            let distinct_members = all_members.filter(|member| seen_hashes.insert(member.hash));
            members.extend(distinct_members.map(|member| (island_index, member.clone())));
        }
        let label = format!(
            "Rescoring the population's {} programs, because the engine, the instruction set or the \
             prepared data differs from the checkpoint's",
            members.len()
        );
        self.runner
            .progress
            .start_stage(label, members.len() as f64);
        let handles: Vec<JobHandle> = members
            .iter()
            .map(|(_, member)| self.submit_member(member, 1.0))
            .collect::<Result<_>>()?;
        let results: Vec<_> = handles
            .into_iter()
            .map(JobHandle::wait)
            .collect::<Result<_>>()?;

        self.race.clear_scores();
        self.state.first_comparable_id = self.state.counts.applied_job_count;
        self.state.counts.best_fitness = None;
        // These jobs do not count toward the size of the round.
        self.state.round_start_job_count += members.len() as u64;
        for ((island_index, member), outcomes) in members.iter().zip(results) {
            self.record_initial_member(&member.genome, None, *island_index, &outcomes);
        }
        let mut islands = std::mem::take(&mut self.state.islands);
        for island in &mut islands {
            island.update_fitnesses(|member| self.compute_penalized_fitness(member));
        }
        self.state.islands = islands;
        for pending in &mut self.state.pending {
            let cutoffs = pending
                .parent
                .map(|parent| self.race.compute_cutoffs(parent));
            pending.cutoffs = cutoffs.unwrap_or_default();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evolution::config::EvolutionConfig;
    use crate::evolution::state::EvolutionState;
    use crate::execution::Runner;
    use crate::execution::testing::FormulaExecutor;
    use crate::program_text::get_builtin;
    use proxy_tasks::spec::Suite;
    use proxy_tasks::training::prepare_suite;

    fn create_runner(loss_scale: f64) -> Runner {
        let compute_loss = move |program: &dsl::Program| {
            loss_scale * (1.0 + 1.0 / dsl::transform::prune(program).call_count() as f64)
        };
        FormulaExecutor::new(move |program, _, _| Some(compute_loss(program))).create_runner()
    }

    /// Evolves with losses near 1, and resumes with losses times `loss_scale`. Returns the change
    /// of every member's fitness.
    fn measure_fitness_changes(stored_id: Option<ScoringId>, loss_scale: f64) -> Vec<f64> {
        let config = EvolutionConfig {
            population_size: 10,
            max_pending_job_count: 4,
            screens_children: false,
            ..EvolutionConfig::default()
        };
        let tasks = prepare_suite(&Suite::get_builtin("tiny"), &Default::default()).unwrap();
        let list_fitnesses = |state: &EvolutionState| -> Vec<f64> {
            state.islands[0]
                .members
                .iter()
                .map(Member::get_selection_key)
                .collect()
        };
        let first_runner = create_runner(1.0);
        let starts = [get_builtin("adamw")];
        let mut evolution =
            Evolution::new(&config, &starts, &tasks, &first_runner, Default::default()).unwrap();
        evolution.initialize_islands(&starts).unwrap();
        (0..50).for_each(|_| evolution.run_step().unwrap());
        let mut state = evolution.state;
        state.scoring_id = stored_id;
        let old_fitnesses = list_fitnesses(&state);

        let second_runner = create_runner(loss_scale);
        let mut resumed = Evolution::new(&config, &starts, &tasks, &second_runner, state).unwrap();
        resumed.rescore_if_needed().unwrap();
        assert_eq!(resumed.trained_programs.is_empty(), loss_scale == 1.0);
        let new_fitnesses = list_fitnesses(&resumed.state);
        resumed.apply_all_results().unwrap();
        let has_fitness =
            |program: &&crate::evolution::state::TrainedProgram| program.fitness.is_some();
        let children = resumed
            .trained_programs
            .iter()
            .filter(|program| program.parent.is_some());
        assert!(
            children.filter(has_fitness).count() > 0,
            "stale cutoffs eliminated every child"
        );
        std::iter::zip(new_fitnesses, old_fitnesses)
            .map(|(new, old)| new - old)
            .collect()
    }

    #[test]
    fn changed_scoring_rescores_every_member() {
        for stored_id in [Some(ScoringId([0; 32])), None] {
            for change in measure_fitness_changes(stored_id, 3.0) {
                assert!((change - 3f64.ln()).abs() < 1e-9, "{change}");
            }
        }
    }

    #[test]
    fn reproducible_scores_are_kept() {
        assert_eq!(measure_fitness_changes(None, 1.0), [0.0; 10]);
    }
}
