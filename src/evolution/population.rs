//! One population under regularized evolution: tournaments select parents, and each insertion
//! evicts the oldest member.

use dsl::{Program, ProgramHash};
use rand::{Rng, RngExt};
use std::collections::VecDeque;
use std::sync::Arc;

/// A smaller gain in fitness does not reset the stagnation count.
const MIN_FITNESS_GAIN: f64 = 1e-3;

/// A program in a population.
#[derive(Clone)]
pub struct Member {
    /// The program, with its dead lines.
    pub genome: Arc<Program>,
    /// The hash of its live lines.
    pub hash: ProgramHash,
    /// The fitness plus the length penalty, or `None` if it diverged.
    pub penalized_fitness: Option<f64>,
}

impl Member {
    /// Returns the value that selection minimizes.
    pub(super) fn get_selection_key(&self) -> f64 {
        self.penalized_fitness.unwrap_or(f64::INFINITY)
    }
}

fn find_best<'a>(members: impl Iterator<Item = &'a Member>) -> &'a Member {
    members
        .min_by(|a, b| a.get_selection_key().total_cmp(&b.get_selection_key()))
        .expect("there is at least one member")
}

/// One population.
pub struct Island {
    /// Oldest first.
    pub members: VecDeque<Member>,
    /// The programs that this round started from, best first.
    pub initial_members: Vec<Member>,
    /// The best distinct children of this round, best first.
    pub elites: Vec<Member>,
    /// The selection key at the last gain.
    pub plateau_fitness: f64,
    /// The number of insertions since the last gain.
    pub stagnation_count: u64,
}

impl Island {
    /// Fills an island with copies of `initial_members`, with more copies of the better ones.
    pub(super) fn new(initial_members: Vec<Member>, population_size: usize) -> Island {
        let pattern = (1..=initial_members.len()).flat_map(|count| &initial_members[..count]);
        Island {
            members: pattern.cycle().take(population_size).cloned().collect(),
            plateau_fitness: initial_members[0].get_selection_key(),
            initial_members,
            elites: Vec::new(),
            stagnation_count: 0,
        }
    }

    pub(super) fn select_parent(&self, tournament_size: usize, rng: &mut impl Rng) -> &Member {
        find_best(
            (0..tournament_size).map(|_| &self.members[rng.random_range(0..self.members.len())]),
        )
    }

    /// Replaces the oldest member by `child`. After `stagnation_limit` insertions without a gain,
    /// replaces all members by the best program of the round.
    pub(super) fn insert_member(
        &mut self,
        child: Member,
        elite_count: usize,
        stagnation_limit: u64,
    ) {
        let key = child.get_selection_key();
        self.stagnation_count += 1;
        if key < self.plateau_fitness - MIN_FITNESS_GAIN {
            self.reset_stagnation(key);
        }
        let elite_index = self
            .elites
            .partition_point(|elite| elite.get_selection_key() <= key);
        if child.penalized_fitness.is_some()
            && elite_index < elite_count
            && self
                .iter_best_members()
                .all(|known| known.hash != child.hash)
        {
            self.elites.insert(elite_index, child.clone());
            self.elites.truncate(elite_count);
        }
        self.members.pop_front();
        self.members.push_back(child);
        if self.stagnation_count >= stagnation_limit {
            let best = self.find_best_member().clone();
            self.reset_stagnation(best.get_selection_key());
            self.members.make_contiguous().fill(best);
        }
    }

    /// Iterates over the initial members, then the elites.
    pub(super) fn iter_best_members(&self) -> impl Iterator<Item = &Member> {
        self.initial_members.iter().chain(&self.elites)
    }

    pub(super) fn find_best_member(&self) -> &Member {
        find_best(self.iter_best_members())
    }

    /// Replaces every member's fitness, and restores the order that depends on it.
    pub(super) fn update_fitnesses(&mut self, compute_fitness: impl Fn(&Member) -> Option<f64>) {
        let best_members = self.initial_members.iter_mut().chain(&mut self.elites);
        for member in self.members.iter_mut().chain(best_members) {
            member.penalized_fitness = compute_fitness(member);
        }
        for members in [&mut self.initial_members, &mut self.elites] {
            members.sort_by(|a, b| a.get_selection_key().total_cmp(&b.get_selection_key()));
        }
        self.reset_stagnation(self.find_best_member().get_selection_key());
    }

    fn reset_stagnation(&mut self, plateau_fitness: f64) {
        self.plateau_fitness = plateau_fitness;
        self.stagnation_count = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program_text::get_builtin;

    fn create_member(id: u8, penalized_fitness: Option<f64>) -> Member {
        Member {
            genome: Arc::new(get_builtin("sgd")),
            hash: ProgramHash([id; 16]),
            penalized_fitness,
        }
    }

    fn list_fitnesses<'a>(members: impl IntoIterator<Item = &'a Member>) -> Vec<Option<f64>> {
        members
            .into_iter()
            .map(|member| member.penalized_fitness)
            .collect()
    }

    #[test]
    fn insert_member_evicts_oldest_and_keeps_unique_elites() {
        let mut island = Island::new(vec![create_member(0, Some(0.5))], 2);
        for (id, fitness) in [
            (1, Some(3.0)),
            (2, Some(1.0)),
            (2, Some(1.0)),
            (0, Some(0.5)),
            (3, Some(7.0)),
            (4, None),
        ] {
            island.insert_member(create_member(id, fitness), 2, 7);
        }
        assert_eq!(list_fitnesses(&island.members), [Some(7.0), None]);
        assert_eq!(list_fitnesses(&island.elites), [Some(1.0), Some(3.0)]);
    }

    #[test]
    fn stagnation_restarts_from_the_best_member() {
        let mut island = Island::new(vec![create_member(0, Some(5.0))], 2);
        for (id, fitness) in [(1, Some(1.0)), (2, Some(7.0)), (3, None), (4, Some(2.0))] {
            island.insert_member(create_member(id, fitness), 1, 3);
        }
        assert_eq!(list_fitnesses(&island.members), [Some(1.0); 2]);
    }

    #[test]
    fn better_of_two_members_wins_three_of_four_tournaments() {
        let mut island = Island::new(vec![create_member(0, None)], 2);
        island.insert_member(create_member(1, Some(1e9)), 1, 9);
        let rng = &mut proxy_tasks::rng::create_rng("test", &[]);
        let win_count = (0..4000)
            .filter(|_| island.select_parent(2, rng).penalized_fitness.is_some())
            .count();
        assert!((2900..3100).contains(&win_count));
    }
}
