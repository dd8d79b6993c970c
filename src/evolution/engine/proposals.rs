//! Admits programs from outside as children.

use super::Evolution;
use crate::error::Result;
use crate::evolution::population::Member;
use crate::evolution::screening::Screener;
use dsl::analysis::{
    CostClass, REFERENCE_MODEL, estimate_cost, estimate_resources, keeps_frozen_lines,
};
use dsl::{Graph, Mutant, Mutation, Program, SearchSpace};
use std::collections::HashSet;

/// A proposed program that is within the limits of an island.
pub struct AdmittedProposal {
    mutant: Mutant,
    island_index: usize,
}

/// Returns why `program` cannot be a child of `parent`, in a sentence for its author.
fn check_proposal(
    program: &Program,
    parent: &Program,
    space: &SearchSpace,
) -> std::result::Result<(), String> {
    let graph = Graph::new(program);
    if !keeps_frozen_lines(program, parent) {
        return Err("its frozen lines differ from those of the best programs; keep each line that ends in \
                    `# frozen` live and unchanged, with that comment and the constants that it reads"
            .into());
    }
    let is_allowed = |function: &_| {
        space.functions.contains(function) || parent.functions().any(|own| own == *function)
    };
    if let Some(function) = program.functions().find(|function| !is_allowed(function)) {
        return Err(format!(
            "it calls `{}`, which this search excludes; use other functions",
            function.name
        ));
    }
    if program.evaluation_result().is_some()
        && parent.evaluation_result().is_none()
        && !space.allows_evaluation_weights
    {
        return Err("it returns evaluation weights, which this search excludes; return only the update and the states".into());
    }
    let state_bytes = estimate_resources(&graph, &REFERENCE_MODEL).state_bytes_per_parameter;
    for (quantity, value, limit) in [
        (
            "number of statements and constants",
            SearchSpace::count_lines(program) as f64,
            space.max_statement_count as f64,
        ),
        (
            "number of states",
            graph.state_count() as f64,
            space.max_state_count as f64,
        ),
        (
            "cost relative to AdamW",
            estimate_cost(&graph).into(),
            space.max_cost.into(),
        ),
        (
            "state in bytes for each parameter",
            state_bytes,
            space.max_state_bytes.unwrap_or(f64::INFINITY),
        ),
    ] {
        if value > limit {
            let value = dsl::round_to_significant_digits(value, 4);
            return Err(format!(
                "its {quantity} is {value}; keep that at most {limit}"
            ));
        }
    }
    if CostClass::new(&graph) > space.max_cost_class {
        return Err(format!(
            "its cost class is too high; stay {}",
            space.max_cost_class.name()
        ));
    }
    if !space.allows_child(&graph, parent) {
        return Err("its square matrices are too large or too expensive; keep them to hidden matrices with \
                    `if_matrix(x, y)`"
            .into());
    }
    Ok(())
}

impl Evolution<'_> {
    /// Returns the best member of each island with that island's index, the best first.
    fn list_island_bests(&self) -> Vec<(usize, &Member)> {
        let islands = self.state.islands.iter();
        let mut bests = Vec::from_iter(islands.map(|island| island.find_best_member()).enumerate());
        bests.sort_by(|(_, a), (_, b)| a.get_selection_key().total_cmp(&b.get_selection_key()));
        bests
    }

    /// Returns up to `count` different programs of this round with their fitness, the best first.
    pub fn list_scored_programs(&self, count: usize) -> Vec<(&Program, Option<f64>)> {
        let islands = self.state.islands.iter();
        let mut members = Vec::from_iter(islands.flat_map(|island| island.iter_best_members()));
        let get_fitness = |member: &Member| {
            let fitness = self.race.get_status(member.hash, &[])?.get_fitness()?;
            Some(fitness + self.state.seed_fitness_offset)
        };
        let get_key = |member| get_fitness(member).unwrap_or(f64::INFINITY);
        members.sort_by(|a, b| get_key(a).total_cmp(&get_key(b)));
        let mut seen_hashes = HashSet::new();
        members.retain(|member| seen_hashes.insert(member.hash));
        members
            .into_iter()
            .take(count)
            .map(|member| (&*member.genome, get_fitness(member)))
            .collect()
    }

    /// Selects the best island whose limits allow `program`. The error says why none does.
    pub fn admit_proposal(
        &mut self,
        program: &Program,
    ) -> std::result::Result<AdmittedProposal, String> {
        let checks = self.list_island_bests().into_iter().map(|(index, best)| {
            check_proposal(program, &best.genome, self.variation.get_space(index)).map(|()| index)
        });
        let island_index = checks
            .min_by_key(|check| check.is_err())
            .expect("there is an island")?;
        let mut unused_screener = Screener::default();
        if !self
            .screener
            .as_mut()
            .unwrap_or(&mut unused_screener)
            .has_valid_update(program)
        {
            return Err("on recorded gradients, its update is not finite, or is 0 for a whole role; keep each \
                        argument within its function's domain"
                .into());
        }
        Ok(AdmittedProposal {
            mutant: Mutant::new(program.clone(), Mutation::Proposal),
            island_index,
        })
    }

    /// The same as [`Evolution::run_step`], with `proposal` as a child of its island's best member.
    /// Returns false if its score was already known or pending.
    pub fn run_proposal_step(&mut self, proposal: AdmittedProposal) -> Result<bool> {
        self.prepare_step()?;
        let AdmittedProposal {
            mutant,
            island_index,
        } = proposal;
        let parent_hash = self.state.islands[island_index].find_best_member().hash;
        self.count_child(&mutant);
        let is_new = self.add_child(mutant, parent_hash, island_index);
        self.finish_step()?;
        Ok(is_new)
    }
}
