//! The evolution loop.
//!
//! Each child has its own random number generator, and results are applied in the order of
//! submission, a fixed number of jobs behind the proposals. So timing never affects the result.

use super::config::EvolutionConfig;
use super::larger_tasks::LargerTasks;
use super::population::{Island, Member};
use super::racing::{EvaluationStatus, Race};
use super::rounds::{compute_max_pending_job_count, compute_round_size, derive_round_seeds};
use super::screening::Screener;
use super::state::{
    Child, EvolutionState, HistoryPoint, PendingEvaluation, ScoringId, TrainedProgram,
};
use super::variation::Variation;
use crate::error::Result;
use crate::execution::{JobHandle, JobKey, Runner};
use dsl::analysis::estimate_cost;
use dsl::transform::{normalize_program, prune};
use dsl::{Graph, Mutant, Mutation, Program, ProgramHash};
use proxy_tasks::rng::create_rng;
use proxy_tasks::spec::Backend;
use proxy_tasks::training::{Outcome, Task};
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

mod next_round;
mod proposals;
mod rescoring;

/// An evolution in progress.
pub struct Evolution<'a> {
    config: &'a EvolutionConfig,
    runner: &'a Runner,
    variation: Variation<'a>,
    screener: Option<Screener>,
    race: Race,
    /// The program for which `larger_tasks` get their step scales.
    first_start: Program,
    /// Created when the first round ends.
    larger_tasks: Option<LargerTasks>,
    /// What a checkpoint must hold.
    pub state: EvolutionState,
    /// One for each of the first entries of `state.pending`.
    job_handles: VecDeque<JobHandle>,
    /// The hashes in `state.pending`, so that most children need no linear search.
    pending_hashes: HashSet<ProgramHash>,
    /// The programs that were trained since the caller last took them.
    pub trained_programs: Vec<TrainedProgram>,
    /// The keys of their jobs, which nothing requests again after the next checkpoint.
    pub obsolete_job_keys: Vec<JobKey>,
}

impl<'a> Evolution<'a> {
    /// Continues from `state`. With the default state, call [`Evolution::initialize_islands`] next.
    /// `starts` divide the islands among themselves, and set their limits on cost.
    pub fn new(
        config: &'a EvolutionConfig,
        starts: &[Program],
        tasks: &[Arc<Task>],
        runner: &'a Runner,
        state: EvolutionState,
    ) -> Result<Self> {
        let seed = derive_round_seeds(config, state.counts.round_count, 1)[0];
        Ok(Evolution {
            config,
            runner,
            variation: Variation::new(config, starts, tasks)?,
            screener: config.screens_children.then(Screener::default),
            race: Race::new(tasks, seed, config.race_margin),
            first_start: starts[0].clone(),
            larger_tasks: None,
            pending_hashes: state.pending.iter().map(|pending| pending.hash).collect(),
            state,
            job_handles: VecDeque::new(),
            trained_programs: Vec::new(),
            obsolete_job_keys: Vec::new(),
        })
    }

    /// Trains `starts`, and fills each island with its own.
    pub fn initialize_islands(&mut self, starts: &[Program]) -> Result<()> {
        let submit_start = |start: &Program| {
            let job = self.race.create_job(&Arc::new(start.clone()), &[]);
            self.runner.submit_job(job, 0.0)
        };
        let handles: Vec<JobHandle> = starts.iter().map(submit_start).collect::<Result<_>>()?;
        let results: Vec<_> = handles
            .into_iter()
            .map(JobHandle::wait)
            .collect::<Result<_>>()?;
        let mut members = Vec::new();
        for island_index in 0..self.config.island_count {
            let start_index = self.variation.get_start_index(island_index);
            if start_index == members.len() {
                let outcomes = &results[start_index];
                members.push(self.record_initial_member(
                    &starts[start_index],
                    None,
                    island_index,
                    outcomes,
                ));
            }
            let island = Island::new(
                vec![members[start_index].clone()],
                self.config.population_size,
            );
            self.state.islands.push(island);
        }
        self.state.scoring_id = Some(ScoringId::new(&self.race.tasks));
        Ok(())
    }

    /// Restores the losses of a program that was trained before the checkpoint.
    pub fn restore_losses(&mut self, hash: ProgramHash, losses: &[Option<f64>]) {
        self.race.record_losses(hash, losses);
    }

    /// Returns the initial members of all islands, then their elites.
    pub fn list_best_programs(&self) -> Vec<Program> {
        let islands = &self.state.islands;
        let initial_members = islands.iter().flat_map(|island| &island.initial_members);
        let elites = islands.iter().flat_map(|island| &island.elites);
        initial_members
            .chain(elites)
            .map(|member| normalize_program(&member.genome))
            .collect()
    }

    /// Proposes one child. After an error the state is still valid for a checkpoint.
    pub fn run_step(&mut self) -> Result<()> {
        self.prepare_step()?;
        self.propose_child();
        self.finish_step()
    }

    fn prepare_step(&mut self) -> Result<()> {
        self.runner.check_cancellation()?;
        let job_count = self.state.counts.applied_job_count + self.state.pending.len() as u64;
        if let Some(round_size) = compute_round_size(self.config, self.state.counts.round_count)
            && job_count - self.state.round_start_job_count >= round_size.job_count
        {
            self.start_next_round(round_size)?;
        }
        while self.state.pending.len()
            >= compute_max_pending_job_count(self.config, self.state.counts.applied_job_count)
        {
            self.apply_oldest_result()?;
        }
        Ok(())
    }

    fn finish_step(&mut self) -> Result<()> {
        self.record_history();
        self.submit_pending_jobs()
    }

    /// Waits for all pending jobs, and applies their results.
    pub fn apply_all_results(&mut self) -> Result<()> {
        while !self.state.pending.is_empty() {
            self.apply_oldest_result()?;
        }
        Ok(())
    }

    fn propose_child(&mut self) {
        let counts = &self.state.counts;
        let island_count = self.config.island_count as u64;
        let island_index = counts.proposal_count % island_count;
        let rng_keys = [
            self.config.seed,
            island_index,
            counts.proposal_count / island_count,
        ];
        let rng = &mut create_rng("mutation", &rng_keys);
        let parent = self.state.islands[island_index as usize]
            .select_parent(self.config.tournament_size, rng)
            .clone();
        let mut mutant =
            self.variation
                .create_child(&parent, island_index as usize, &self.state.islands, rng);
        self.count_child(&mutant);

        if mutant.graph.hash() != parent.hash
            && let Some(screener) = &mut self.screener
        {
            let rescales = self.config.rescales_children;
            let Some(screened) =
                screener.screen_child(&mutant, parent.hash, &parent.genome, rescales)
            else {
                self.state.counts.rejected_count += 1;
                return;
            };
            mutant = screened;
        } else if mutant.scale_parameter.is_some() {
            mutant = mutant.with_scale_factor(1.0);
        }
        self.add_child(mutant, parent.hash, island_index as usize);
    }

    fn count_child(&mut self, mutant: &Mutant) {
        let counts = &mut self.state.counts;
        counts.proposal_count += 1;
        counts.statement_count += mutant.program.call_count() as u64;
        counts.live_statement_count += mutant.live_call_count as u64;
    }

    /// Returns false if the child's score is known or pending, so that it needs no job.
    fn add_child(&mut self, mutant: Mutant, parent_hash: ProgramHash, island_index: usize) -> bool {
        let counts = &mut self.state.counts;
        let hash = mutant.graph.hash();
        let cutoffs = self.race.compute_cutoffs(parent_hash);
        let child = Child {
            genome: Arc::new(mutant.program),
            island_index,
            live_statement_count: mutant.live_call_count,
        };
        if let Some(status) = self.race.get_status(hash, &cutoffs) {
            counts.cache_hit_count += 1;
            self.insert_child(&child, hash, status);
        } else if !self.pending_hashes.insert(hash) {
            counts.cache_hit_count += 1;
            let pending = self
                .state
                .pending
                .iter_mut()
                .rfind(|pending| pending.hash == hash);
            pending.expect("the hash is pending").children.push(child);
        } else {
            self.state.pending.push_back(PendingEvaluation {
                hash,
                parent: (mutant.mutation != Mutation::Random).then_some(parent_hash),
                mutation: mutant.mutation,
                proposal_index: counts.proposal_count,
                cost: estimate_cost(&mutant.graph),
                cutoffs,
                children: vec![child],
            });
            return true;
        }
        false
    }

    fn record_history(&mut self) {
        let EvolutionState {
            counts, history, ..
        } = &mut self.state;
        let is_due = |last: &HistoryPoint| {
            counts.proposal_count as f64 >= 1.1 * last.proposal_count as f64 + 20.0
        };
        if history.last().is_none_or(is_due) {
            history.push(HistoryPoint {
                proposal_count: counts.proposal_count,
                cache_hit_rate: counts.compute_cache_hit_rate(),
                dead_fraction: counts.compute_dead_fraction(),
            });
        }
    }

    fn submit_pending_jobs(&mut self) -> Result<()> {
        while let Some(pending) = self.state.pending.get(self.job_handles.len()) {
            let job = self
                .race
                .create_job(&pending.children[0].genome, &pending.cutoffs);
            self.job_handles
                .push_back(self.runner.submit_job(job, 0.0)?);
        }
        Ok(())
    }

    fn apply_oldest_result(&mut self) -> Result<()> {
        self.submit_pending_jobs()?;
        let handle = self
            .job_handles
            .pop_front()
            .expect("every pending job is submitted");
        let key = handle.key;
        let outcomes = handle.wait()?;
        // A reevaluation may request the same job, and an evaluator must not be asked twice.
        if self.race.tasks[0].spec.get_backend() == Backend::Native {
            self.obsolete_job_keys.push(key);
        }
        let pending = self.state.pending.pop_front().expect("a job is pending");
        self.pending_hashes.remove(&pending.hash);
        let status = self.record_outcomes(&pending, &outcomes);
        for child in &pending.children {
            self.insert_child(child, pending.hash, status);
        }
        Ok(())
    }

    /// Records a program that was not made by a mutation, and returns it as a member.
    fn record_initial_member(
        &mut self,
        program: &Program,
        origin: Option<ProgramHash>,
        island_index: usize,
        outcomes: &[Outcome],
    ) -> Member {
        let graph = Graph::new(program);
        let pending = PendingEvaluation {
            hash: graph.hash(),
            parent: origin.filter(|&origin| origin != graph.hash()),
            mutation: Mutation::None,
            proposal_index: self.state.counts.proposal_count,
            cost: estimate_cost(&graph),
            cutoffs: Vec::new(),
            children: vec![Child {
                genome: Arc::new(program.clone()),
                island_index,
                live_statement_count: prune(program).call_count(),
            }],
        };
        let status = self.record_outcomes(&pending, outcomes);
        self.create_member(&pending.children[0], pending.hash, status)
    }

    fn record_outcomes(
        &mut self,
        pending: &PendingEvaluation,
        outcomes: &[Outcome],
    ) -> EvaluationStatus {
        let losses: Vec<Option<f64>> = outcomes.iter().map(|outcome| outcome.loss).collect();
        self.race.record_losses(pending.hash, &losses);
        let status = self.race.get_status(pending.hash, &pending.cutoffs);
        let status = status.expect("a finished job has a status");
        let fitness = status
            .get_fitness()
            .map(|fitness| fitness + self.state.seed_fitness_offset);
        let counts = &mut self.state.counts;
        self.trained_programs.push(TrainedProgram {
            id: counts.applied_job_count,
            hash: pending.hash,
            parent: pending.parent,
            mutation: pending.mutation,
            island_index: pending.children[0].island_index,
            proposal_index: pending.proposal_index,
            program: prune(&pending.children[0].genome),
            cost: pending.cost,
            losses,
            fitness,
        });
        counts.applied_job_count += 1;
        counts.training_step_count += outcomes
            .iter()
            .map(|outcome| u64::from(outcome.step_count))
            .sum::<u64>();
        counts.flop_count += self.race.estimate_flops(outcomes, pending.cost);
        counts.best_fitness = counts
            .best_fitness
            .into_iter()
            .chain(fitness)
            .min_by(f64::total_cmp);
        status
    }

    fn create_member(&self, child: &Child, hash: ProgramHash, status: EvaluationStatus) -> Member {
        let penalty = self.config.length_penalty * child.live_statement_count as f64;
        Member {
            genome: child.genome.clone(),
            hash,
            penalized_fitness: status.get_fitness().map(|fitness| fitness + penalty),
        }
    }

    fn insert_child(&mut self, child: &Child, hash: ProgramHash, status: EvaluationStatus) {
        if status.get_fitness().is_none() && self.config.race_margin.is_some() {
            return;
        }
        let member = self.create_member(child, hash, status);
        let round_size = compute_round_size(self.config, self.state.counts.round_count);
        let elite_count = round_size.map_or(1, |size| size.elite_count);
        self.state.islands[child.island_index].insert_member(
            member,
            elite_count,
            self.config.stagnation_limit,
        );
    }
}
