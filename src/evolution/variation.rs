//! How each island makes children, and within which limits.

use super::config::{EvolutionConfig, Method};
use super::population::{Island, Member};
use crate::error::{Result, check_range};
use dsl::analysis::CostClass;
use dsl::{Graph, Mutant, Mutation, Mutator, Program, SearchSpace};
use proxy_tasks::training::Task;
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use std::sync::Arc;

pub(super) struct Variation<'a> {
    config: &'a EvolutionConfig,
    /// One for each start program.
    mutators: Vec<Mutator>,
}

impl<'a> Variation<'a> {
    /// If a start has a lower cost class than another, its islands stay in that class. Otherwise the
    /// more expensive programs would displace those of every other class.
    pub fn new(
        config: &'a EvolutionConfig,
        starts: &[Program],
        tasks: &[Arc<Task>],
    ) -> Result<Self> {
        check_range("starts", starts.len(), 1..=config.island_count)?;
        let mut space = config.build_space()?;
        let layouts = tasks.iter().filter_map(|task| task.get_layout());
        space.task_models = layouts.map(|layout| layout.tensors().to_vec()).collect();
        let classes = starts
            .iter()
            .map(|start| CostClass::new(&Graph::new(start)));
        let max_class = classes.clone().max();
        let create_mutator = |class| {
            let mut space = space.clone();
            if Some(class) != max_class {
                space.max_cost_class = class;
            }
            Mutator { space }
        };
        Ok(Variation {
            config,
            mutators: classes.map(create_mutator).collect(),
        })
    }

    /// Each start has consecutive islands, and at least one.
    pub fn get_start_index(&self, island_index: usize) -> usize {
        island_index * self.mutators.len() / self.config.island_count
    }

    fn get_mutator(&self, island_index: usize) -> &Mutator {
        &self.mutators[self.get_start_index(island_index)]
    }

    pub fn get_space(&self, island_index: usize) -> &SearchSpace {
        &self.get_mutator(island_index).space
    }

    pub fn create_child(
        &self,
        parent: &Member,
        island_index: usize,
        islands: &[Island],
        rng: &mut impl Rng,
    ) -> Mutant {
        let config = self.config;
        let mutator = self.get_mutator(island_index);
        let genome = &*parent.genome;
        match config.method {
            Method::Evolution if rng.random_bool(config.targeted_fraction) => {
                let recombined = self.recombine_genome(parent, mutator, islands, rng);
                recombined
                    .filter(|mutant| mutant.mutation != Mutation::None)
                    .unwrap_or_else(|| {
                        mutator.mutate_targeted(genome, config.allows_compound_mutations, rng)
                    })
            }
            Method::Evolution => mutator.mutate(genome, rng),
            Method::Constants => mutator.mutate_constant(genome, rng),
            Method::Shrink => mutator.mutate_without_insertion(genome, rng),
            Method::Random => mutator.generate_random(rng),
        }
    }

    /// Returns a graft or a crossover, each with its probability. The second parent is from any island.
    fn recombine_genome(
        &self,
        parent: &Member,
        mutator: &Mutator,
        islands: &[Island],
        rng: &mut impl Rng,
    ) -> Option<Mutant> {
        let config = self.config;
        let probability = config.graft_fraction + config.crossover_fraction;
        if !config.allows_compound_mutations || probability == 0.0 {
            return None;
        }
        let draw: f64 = rng.random();
        if draw < config.graft_fraction {
            Some(mutator.graft_block(&parent.genome, rng))
        } else if draw < probability {
            let donor = islands
                .choose(rng)?
                .select_parent(config.tournament_size, rng);
            (donor.hash != parent.hash)
                .then(|| mutator.cross_programs(&parent.genome, &donor.genome, rng))
        } else {
            None
        }
    }
}
