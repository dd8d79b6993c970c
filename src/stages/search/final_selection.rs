//! Selects the result of one or more searches. Scores on a search's own seeds are optimistic, so
//! the best programs compete on new seeds, and the winner is scored on yet other seeds.

use super::config::SearchConfig;
use super::result::FinalScores;
use super::scoring::{SelectedPrograms, count_scoring_runs, score_selection};
use crate::error::Result;
use crate::execution::{Runner, estimate_flops};
use crate::statistics::{Evaluation, Rank, SeedPurpose, derive_seeds};
use crate::storage::Database;
use dsl::analysis::CostClass;
use dsl::transform::normalize_program;
use dsl::{Graph, Program};
use proxy_tasks::training::Task;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

/// One step of successive halving.
struct SelectionRound {
    /// The candidates are reduced to this fraction of their initial number, as its inverse.
    reduction_factor: usize,
    seed_indices: Range<usize>,
}

const SELECTION_ROUNDS: [SelectionRound; 3] = [
    SelectionRound {
        reduction_factor: 1,
        seed_indices: 0..2,
    },
    SelectionRound {
        reduction_factor: 4,
        seed_indices: 2..6,
    },
    SelectionRound {
        reduction_factor: 16,
        seed_indices: 6..16,
    },
];

/// The mean number of programs that train on one seed of a selection.
const TYPICAL_SELECTION_SIZE: usize = 10;
/// The training runs that measure the changes from the start, which follow the search.
const TYPICAL_CHANGE_RUN_COUNT: usize = 60;
/// A cost class without a candidate is looked for among this many best programs.
const CLASS_SEARCH_SIZE: usize = 1000;
/// Every round keeps at least this many candidates of each cost class.
const MIN_CLASS_SIZE: usize = 2;

/// A search that contributes candidates.
pub(super) struct SearchOrigin {
    /// The programs that it began with.
    pub starts: Vec<Program>,
    /// Its islands are those from this one up to the next search's first.
    pub first_island_index: u32,
    /// Candidates in addition to those in the database.
    pub best_programs: Vec<Program>,
}

struct Candidate {
    program: Program,
    cost_class: CostClass,
    origin_index: usize,
    evaluation: Evaluation,
}

impl Candidate {
    fn new(program: Program, origin_index: usize) -> Candidate {
        Candidate {
            cost_class: CostClass::new(&Graph::new(&program)),
            program,
            origin_index,
            evaluation: Evaluation::default(),
        }
    }
}

/// Estimates how often the selection and the scoring train a program on all tasks.
pub(super) fn estimate_final_run_count(config: &SearchConfig) -> usize {
    let seed_count = config.fresh_seed_count;
    let selection_seed_count = seed_count.min(SELECTION_ROUNDS[2].seed_indices.end);
    // Mutation usually reaches one class more than the starts have. Each has a best and a baseline.
    let class_count = match config.get_native_suite() {
        Some(_) => CostClass::ALL.len().min(config.count_starts() + 1),
        None => 1,
    };
    (TYPICAL_SELECTION_SIZE + config.count_starts()) * selection_seed_count
        + (1 + 2 * class_count) * count_scoring_runs(config)
        + class_count.saturating_sub(config.count_starts())
            * config.tuning_trial_count
            * config.tuning_seed_count
        + TYPICAL_CHANGE_RUN_COUNT * usize::from(config.get_native_suite().is_some())
}

pub(super) struct FinalSelection<'a> {
    pub config: &'a SearchConfig,
    pub tasks: &'a [Arc<Task>],
    pub database: &'a Database,
    pub runner: &'a Runner,
}

impl FinalSelection<'_> {
    /// The start programs take part in every round, so the result is never worse than they are.
    pub fn select_and_score(
        &self,
        origins: &[SearchOrigin],
        trained_program_count: u64,
        tuned_adamw: &Program,
    ) -> Result<FinalScores> {
        let mut candidates = self.list_candidates(origins, trained_program_count)?;
        let mut starts = Vec::new();
        for (index, origin) in origins.iter().enumerate() {
            let programs = origin.starts.iter().map(normalize_program);
            starts.extend(programs.map(|program| Candidate::new(program, index)));
        }
        let candidate_count = candidates.len();
        let count_survivors =
            |round: &SelectionRound| candidate_count.div_ceil(round.reduction_factor).max(2);
        let fresh_seed_count = self.config.fresh_seed_count;
        let selection_run_count: usize = SELECTION_ROUNDS
            .iter()
            .map(|round| (count_survivors(round) + starts.len()) * round.seed_indices.len())
            .sum();
        self.runner.progress.start_stage(
            format!("Choosing among {candidate_count} programs"),
            estimate_flops(&origins[0].starts[0], self.tasks) * selection_run_count as f64,
        );
        let compare_candidates =
            |a: &Candidate, b: &Candidate| self.compute_rank(a).total_cmp(&self.compute_rank(b));
        for round in &SELECTION_ROUNDS {
            candidates.sort_by(compare_candidates);
            truncate_by_class(&mut candidates, count_survivors(round));
            // Selection uses no more seeds than the report does.
            let Range { start, end } = round.seed_indices;
            let seed_indices = start.min(fresh_seed_count)..end.min(fresh_seed_count);
            let seeds = derive_seeds(
                self.config.evolution.seed,
                SeedPurpose::Selection,
                seed_indices,
            );
            let programs = starts
                .iter()
                .chain(&candidates)
                .map(|candidate| &candidate.program);
            let evaluations = self
                .runner
                .evaluate_programs(programs, self.tasks, &seeds)?;
            for (candidate, evaluation) in starts.iter_mut().chain(&mut candidates).zip(evaluations)
            {
                candidate.evaluation.append_seeds(evaluation);
            }
        }
        // At the loss floor, only noise and the length penalty would distinguish the candidates.
        let is_saturated = starts.iter().any(|start| start.evaluation.is_saturated());
        if is_saturated {
            candidates.clear();
        }
        let mut ranking: Vec<&Candidate> = starts.iter().chain(&candidates).collect();
        ranking.retain(|candidate| !is_saturated || candidate.evaluation.is_saturated());
        ranking.sort_by(|a, b| compare_candidates(a, b));
        let origin_index = ranking[0].origin_index;
        let own_starts = starts
            .iter()
            .filter(|start| start.origin_index == origin_index);
        let (start_index, _) = own_starts
            .enumerate()
            .min_by(|(_, a), (_, b)| compare_candidates(a, b))
            .expect("there is a start");
        let find_best = |class| {
            ranking
                .iter()
                .find(|candidate| candidate.cost_class == class)
        };
        let class_bests = CostClass::ALL.into_iter().filter_map(find_best);
        let selection = SelectedPrograms {
            best: &ranking[0].program,
            start: &origins[origin_index].starts[start_index],
            start_index,
            all_starts: origins
                .iter()
                .flat_map(|origin| origin.starts.clone())
                .collect(),
            tuned_adamw,
            class_bests: class_bests.map(|candidate| &candidate.program).collect(),
            is_saturated,
        };
        score_selection(self.config, &selection, self.tasks, self.runner)
    }

    fn compute_rank(&self, candidate: &Candidate) -> Rank {
        let penalty = self.config.evolution.length_penalty * candidate.program.call_count() as f64;
        candidate.evaluation.compute_rank().with_penalty(penalty)
    }

    /// Takes equally many programs from each search, so stored scores of different searches are
    /// never compared: the best overall, and the best of each island and period. A cost class that
    /// has none of those gets its best among the best programs and on the Pareto front of cost.
    fn list_candidates(
        &self,
        origins: &[SearchOrigin],
        trained_program_count: u64,
    ) -> Result<Vec<Candidate>> {
        let count = (trained_program_count as usize / 800)
            .clamp(2, 20)
            .div_ceil(origins.len());
        let length_penalty = self.config.evolution.length_penalty;
        let find_origin_index = |island_index| {
            origins.partition_point(|origin| origin.first_island_index <= island_index) - 1
        };
        let mut stored_programs =
            self.database
                .find_best_by_group(count, length_penalty, find_origin_index)?;
        let mut diverse_counts = vec![0; origins.len()];
        for stored in self
            .database
            .find_best_by_island_and_period(count, length_penalty)?
        {
            let diverse_count = &mut diverse_counts[find_origin_index(stored.island_index)];
            if *diverse_count < count {
                *diverse_count += 1;
                stored_programs.push(stored);
            }
        }

        let mut candidates = Vec::new();
        for (index, origin) in origins.iter().enumerate() {
            candidates.extend(
                origin
                    .best_programs
                    .iter()
                    .map(|program| Candidate::new(program.clone(), index)),
            );
        }
        for stored in stored_programs {
            candidates.push(Candidate::new(
                stored.program,
                find_origin_index(stored.island_index),
            ));
        }
        let has_class = |candidates: &[Candidate], class| {
            (candidates.iter()).any(|known| known.cost_class == class)
        };
        let mut fallback_programs = Vec::new();
        if !CostClass::ALL
            .iter()
            .all(|&class| has_class(&candidates, class))
        {
            fallback_programs = self.database.find_best_programs(CLASS_SEARCH_SIZE)?;
            fallback_programs.extend(self.database.find_cost_front()?.into_iter().rev());
        }
        for stored in fallback_programs {
            let candidate = Candidate::new(stored.program, find_origin_index(stored.island_index));
            if !has_class(&candidates, candidate.cost_class) {
                candidates.push(candidate);
            }
        }
        let mut seen_hashes = HashSet::new();
        candidates.retain(|candidate| seen_hashes.insert(Graph::new(&candidate.program).hash()));
        Ok(candidates)
    }
}

/// Keeps the first `count` of `candidates`, and the first `MIN_CLASS_SIZE` of each cost class.
fn truncate_by_class(candidates: &mut Vec<Candidate>, count: usize) {
    let mut class_counts = [0; CostClass::ALL.len()];
    candidates.retain(|candidate| {
        class_counts[candidate.cost_class as usize] += 1;
        class_counts.iter().sum::<usize>() <= count
            || class_counts[candidate.cost_class as usize] <= MIN_CLASS_SIZE
    });
}
