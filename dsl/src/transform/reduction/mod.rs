//! Algebra that spans several statements, which `simplify` applies after the local identities.
//!
//! Like those, it is exact for real numbers but ignores the epsilon of `/`. Each rewrite removes at
//! least one statement.

mod emitter;
mod monomial;
mod range_identities;
mod scaling;
mod selectors;
mod sums;

use super::algebra::{Rewrite, apply_identity};
use super::prune::prune;
use super::ssa::convert_to_ssa;
use crate::analysis::keeps_frozen_lines;
use crate::analysis::type_inference::is_well_typed;
use crate::ir::Program;
use crate::syntax::format_statement;
use emitter::Emitter;
use scaling::absorb_constant_factor;

const ABSORBED_SUFFIX: &str = ": the factor is merged into other constants";

/// Returns the first rewrite that applies to the call at `statement_index`, if any. `program` must be
/// pruned and in SSA form. Unlike [`apply_identity`], it may move statements.
pub fn find_reduction(program: &Program, statement_index: usize) -> Option<Rewrite> {
    if let Some(rewrite) = apply_identity(program, statement_index) {
        return Some(rewrite);
    }
    let statement = format_statement(program, statement_index);
    let is_valid =
        |changed: &Program| is_well_typed(changed) && keeps_frozen_lines(changed, program);
    let emitter = Emitter::new(program, statement_index);
    let rules = [
        range_identities::apply_range_identity,
        monomial::collect_own_factors,
        monomial::collect_all_factors,
        selectors::remove_role_selector,
        sums::absorb_negation,
        sums::extract_common_factor,
        sums::convert_to_interpolation,
    ];
    for apply_rule in rules {
        let mut emitter = emitter.clone();
        let Some(value) = apply_rule(&mut emitter) else {
            continue;
        };
        let (changed, inserted_indices, replacement) = emitter.finish(value);
        if !is_valid(&changed) {
            continue;
        }
        // A rule may only move a constant to where it can be absorbed.
        let absorbed = inserted_indices.filter_map(|index| absorb_constant_factor(&changed, index));
        let is_shorter = |variant: &Program| {
            prune(variant).call_count() < program.call_count() && is_valid(variant)
        };
        let mut variants = std::iter::once((changed.clone(), false))
            .chain(absorbed.map(|variant| (variant, true)));
        if let Some((variant, is_absorbed)) = variants.find(|(variant, _)| is_shorter(variant)) {
            let mut description = statement.to_string();
            if description != replacement {
                description += &format!(" -> {replacement}");
            }
            if is_absorbed {
                description += ABSORBED_SUFFIX;
            }
            return Some(Rewrite {
                program: convert_to_ssa(&variant),
                description,
            });
        }
    }
    let absorbed = absorb_constant_factor(program, statement_index).filter(is_valid)?;
    Some(Rewrite {
        program: absorbed,
        description: format!("{statement}{ABSORBED_SUFFIX}"),
    })
}
