//! Numerical hazards, in the form in which they are shown to users.

use crate::analysis::ranges::find_domain_risks;
use crate::ir::Program;
use crate::syntax::format_statement;
use crate::transform::convert_to_ssa;
use serde::Serialize;

/// A live call whose result may be infinite or NaN.
#[derive(Clone, Debug, Serialize)]
pub struct Hazard {
    /// The source text of the call.
    #[serde(rename = "line")]
    pub expression: String,
    /// The condition under which the result is not finite.
    pub risk: String,
}

/// Returns the hazards of `program`. There may be false positives; the only false negatives are
/// plain overflows.
pub fn find_hazards(program: &Program) -> Vec<Hazard> {
    let program = convert_to_ssa(program);
    find_domain_risks(&program)
        .into_iter()
        .map(|risk| Hazard {
            expression: format_statement(&program, risk.statement_index),
            risk: risk.description,
        })
        .collect()
}
