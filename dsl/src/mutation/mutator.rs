//! Samples mutations until one gives a valid program inside the search space.

use super::crossover::cross_programs;
use super::graft::graft_block;
use super::kind::Mutation;
use super::mutant::Mutant;
use super::random::{
    bypass_call, change_argument, change_constant, delete_statement, insert_statement,
};
use super::search_space::SearchSpace;
use super::targeted::{TargetedChange, apply_targeted_mutation};
use crate::analysis::FrozenSignature;
use crate::analysis::liveness::Liveness;
use crate::analysis::type_check::{FULL_STATES, StateTypes, is_well_typed_with_full_states};
use crate::analysis::type_inference::{
    infer_statement_types, infer_widest_state_types, is_well_typed,
};
use crate::ir::{Func, Program, Type, Var};
use crate::transform::{convert_to_ssa, update_step_size_name};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

/// The number of failed attempts after which a parent is assumed to have no valid child.
const MAX_ATTEMPT_COUNT: usize = 200;

/// Generates mutants. If a method finds no valid child, it returns the parent with
/// [`Mutation::None`].
pub struct Mutator {
    /// The limits that every mutant satisfies.
    pub space: SearchSpace,
}

impl Mutator {
    /// Inserts a statement, deletes a statement or changes an argument, with equal probability.
    pub fn mutate(&self, parent: &Program, rng: &mut impl Rng) -> Mutant {
        self.sample_valid_mutant(parent, |child, state_types| match rng.random_range(0..3) {
            0 => {
                let statement_index = rng.random_range(0..=child.statements.len());
                insert_statement(child, statement_index, state_types, &self.space, rng)
            }
            1 => delete_statement(child, rng),
            _ => change_argument(child, state_types, rng),
        })
    }

    /// Bypasses a live call, deletes a statement, changes an argument or changes a live constant,
    /// with equal probability.
    pub fn mutate_without_insertion(&self, parent: &Program, rng: &mut impl Rng) -> Mutant {
        let live_indices = find_live_statements(parent);
        self.sample_valid_mutant(parent, |child, state_types| match rng.random_range(0..4) {
            0 => bypass_call(child, *live_indices.choose(rng)?, rng),
            1 => delete_statement(child, rng),
            2 => change_argument(child, state_types, rng),
            _ => change_constant(child, &live_indices, rng),
        })
    }

    /// Rescales or resamples one live constant.
    pub fn mutate_constant(&self, parent: &Program, rng: &mut impl Rng) -> Mutant {
        let live_indices = find_live_statements(parent);
        self.sample_valid_mutant(parent, |child, _| {
            change_constant(child, &live_indices, rng)
        })
    }

    /// Changes a live statement. Unless `allow_compound`, the mutation is [`Mutation::Constant`],
    /// [`Mutation::Wrap`] or [`Mutation::Bypass`].
    pub fn mutate_targeted(
        &self,
        parent: &Program,
        allow_compound: bool,
        rng: &mut impl Rng,
    ) -> Mutant {
        let live_indices = find_live_statements(parent);
        self.sample_scaled_mutant(parent, |child, state_types| {
            apply_targeted_mutation(
                child,
                &live_indices,
                state_types,
                &self.space,
                allow_compound,
                rng,
            )
        })
    }

    /// Passes a live value through a block of a known optimizer, with that block's states.
    pub fn graft_block(&self, parent: &Program, rng: &mut impl Rng) -> Mutant {
        self.sample_scaled_mutant(&convert_to_ssa(parent), |child, _| {
            Some(TargetedChange {
                mutation: Mutation::Graft,
                scale_parameter: Some(graft_block(child, &self.space, rng)?),
            })
        })
    }

    /// Replaces the definition of one named value or state of `parent` by a different one of `donor`.
    pub fn cross_programs(&self, parent: &Program, donor: &Program, rng: &mut impl Rng) -> Mutant {
        let [parent, donor] = [parent, donor].map(convert_to_ssa);
        self.sample_scaled_mutant(&parent, |child, _| {
            cross_programs(child, &donor, &self.space, rng)
        })
    }

    fn sample_scaled_mutant(
        &self,
        parent: &Program,
        mut mutate: impl FnMut(&mut Program, &StateTypes) -> Option<TargetedChange>,
    ) -> Mutant {
        let mut scale_parameter = None;
        let mut mutant = self.sample_valid_mutant(parent, |child, state_types| {
            let change = mutate(child, state_types)?;
            scale_parameter = change.scale_parameter;
            Some(change.mutation)
        });
        if mutant.mutation != Mutation::None {
            mutant.scale_parameter = scale_parameter;
        }
        mutant
    }

    /// Generates a random number of random statements, and returns the last full value as the
    /// update.
    pub fn generate_random(&self, rng: &mut impl Rng) -> Mutant {
        let parameter_count = Var::FIXED_PARAMETER_COUNT + Var::MIN_STATE_COUNT;
        let parameter_names = (0..parameter_count as u16)
            .map(|index| Var(index).format_default_name())
            .collect();
        self.sample_valid_mutant(
            &Program::from_parameter_names(parameter_names),
            |child, state_types| {
                let statement_count = rng.random_range(1..=self.space.max_statement_count);
                for statement_index in 0..statement_count {
                    insert_statement(child, statement_index, state_types, &self.space, rng)?;
                }
                let update_index = infer_statement_types(child, state_types)
                    .iter()
                    .rposition(|&value_type| value_type == Type::Full)?;
                child.set_update_result(child.statements[update_index].target);
                Some(Mutation::Random)
            },
        )
    }

    /// Applies `mutate` to copies of `parent` until one is well-typed, keeps the frozen lines and is
    /// within the space's limits.
    fn sample_valid_mutant(
        &self,
        parent: &Program,
        mut mutate: impl FnMut(&mut Program, &StateTypes) -> Option<Mutation>,
    ) -> Mutant {
        let state_types = infer_widest_state_types(parent);
        // Without matrix products, as in the paper's search space, states and results stay full.
        let keeps_full_states =
            state_types == FULL_STATES && !self.space.functions.contains(&Func::MATMUL);
        let is_valid = if keeps_full_states {
            is_well_typed_with_full_states
        } else {
            is_well_typed
        };
        let signature = FrozenSignature::new(parent);
        for _ in 0..MAX_ATTEMPT_COUNT {
            let mut child = parent.clone();
            if let Some(mutation) = mutate(&mut child, &state_types)
                && is_valid(&child)
            {
                if !has_equal_live_code(&child, parent) {
                    update_step_size_name(&mut child, parent);
                }
                if FrozenSignature::new(&child) != signature
                    || !has_equal_frozen_code(&child, parent)
                {
                    continue;
                }
                let mutant = Mutant::new(child, mutation);
                if self.space.allows_child(&mutant.graph, parent) {
                    return mutant;
                }
            }
        }
        Mutant::new(parent.clone(), Mutation::None)
    }
}

fn find_live_statements(program: &Program) -> Vec<usize> {
    Liveness::new(program).statement_indices().collect()
}

/// Whether the frozen statements also read and assign the same variables.
fn has_equal_frozen_code(child: &Program, parent: &Program) -> bool {
    let [child_statements, parent_statements] = [child, parent].map(|program| {
        // A new state shifts the indices of the variables that are not parameters.
        let offset = (child.state_count - program.state_count) as u16;
        let shift = move |var: Var| Var(var.0 + offset * u16::from(!program.is_parameter(var)));
        let frozen = program
            .statements
            .iter()
            .filter(|statement| statement.is_frozen);
        frozen.map(move |statement| {
            let mut expr = statement.expr;
            expr.map_vars(shift);
            (shift(statement.target), expr)
        })
    });
    child_statements.eq(parent_statements)
}

/// Most mutations change only dead statements.
fn has_equal_live_code(child: &Program, parent: &Program) -> bool {
    let [child_statements, parent_statements] = [child, parent].map(|program| {
        let indices = find_live_statements(program).into_iter();
        indices.map(|index| program.statements[index])
    });
    child.results == parent.results && child_statements.eq(parent_statements)
}
