//! The result of a mutation.

use super::kind::Mutation;
use crate::analysis::{Graph, Liveness};
use crate::ir::{Arg, Expr, Func, Program};

/// A well-typed child program, with the results of its analysis.
pub struct Mutant {
    /// The child, including its dead statements.
    pub program: Program,
    /// The graph of `program`.
    pub graph: Graph,
    /// The kind of change.
    pub mutation: Mutation,
    /// The number of live calls in `program`.
    pub live_call_count: usize,
    /// The factor that a targeted mutation leaves for the caller to calibrate, if any.
    pub scale_parameter: Option<ScaleParameter>,
}

/// A statement `value * factor` that sets the magnitude of a mutation's effect.
///
/// A caller that can run the mutant calibrates `factor` with [`Mutant::with_scale_factor`], so that
/// a useful change is not rejected only because it changes the norm of the update.
#[derive(Clone, Copy, Debug)]
pub struct ScaleParameter {
    /// The effect for which the factor should be calibrated.
    pub target: ScaleTarget,
    pub(super) statement_index: usize,
}

/// The intended effect of a mutation on the update.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScaleTarget {
    /// The update has the same norm as the parent's.
    SameNorm,
    /// The update differs from the parent's by this fraction of its norm.
    RelativeChange(f32),
}

impl Mutant {
    /// Analyzes `program`, which `mutation` made.
    pub fn new(program: Program, mutation: Mutation) -> Mutant {
        let liveness = Liveness::new(&program);
        let live_call_count = liveness.call_indices(&program).count();
        Mutant {
            graph: Graph::with_liveness(&program, &liveness),
            program,
            mutation,
            live_call_count,
            scale_parameter: None,
        }
    }

    /// Returns the mutant with its scale parameter multiplied by the finite `factor` and then
    /// fixed. If the product is 1, the multiplication is removed.
    pub fn with_scale_factor(&self, factor: f32) -> Mutant {
        let mut program = self.program.clone();
        if let Some(ScaleParameter {
            statement_index, ..
        }) = self.scale_parameter
        {
            let expr = &mut program.statements[statement_index].expr;
            if let Expr::Call(_, [value, Arg::Number(initial_factor), _]) = *expr {
                *expr = match initial_factor * factor {
                    1.0 => Expr::Copy(value),
                    product => Expr::call(Func::MULTIPLY, &[value, Arg::Number(product)]),
                };
            }
        }
        Mutant::new(program, self.mutation)
    }
}
