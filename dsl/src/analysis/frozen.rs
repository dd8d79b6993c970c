//! What the lines that end in `# frozen` require of every changed version of a program.
//!
//! Such a line keeps its functions and numbers, and stays live. So does everything that it reads and
//! that depends on no parameter, except the step size and the weight decay. If it updates a state,
//! nothing comes between it and that state. Its other inputs may change.

use super::liveness::Liveness;
use crate::ir::{Arg, Constant, Expr, Program, STEP_SIZE, Statement, Var, WEIGHT_DECAY};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// A value, as a frozen statement that reads it sees it.
#[derive(Clone, Copy, Hash)]
enum Input {
    /// The digest of a value that depends on no parameter.
    Fixed(u64),
    /// The digest of any other frozen statement.
    Frozen(u64),
    /// The old value of a state that a frozen statement updates.
    FrozenState,
    Free,
}

fn is_rate_definition(program: &Program, statement: &Statement) -> bool {
    !statement.expr.is_call()
        && matches!(
            program.name(statement.target),
            Some(STEP_SIZE | WEIGHT_DECAY)
        )
}

/// The result of one pass over the statements.
struct Trace {
    /// By statement.
    values: Vec<Input>,
    /// By variable, at the `return`.
    final_values: Vec<Input>,
    /// One for each live frozen statement.
    digests: Vec<u64>,
}

fn trace_values(program: &Program, frozen_states: &[Var]) -> Trace {
    let liveness = Liveness::new(program);
    let mut trace = Trace {
        values: Vec::new(),
        final_values: vec![Input::Free; program.variable_count()],
        digests: Vec::new(),
    };
    for state in frozen_states {
        trace.final_values[state.index()] = Input::FrozenState;
    }
    for (statement, is_live) in program.statements.iter().zip(liveness.statements) {
        let inputs = Vec::from_iter(statement.expr.args().iter().map(|arg| match arg {
            Arg::Number(value) => Input::Fixed(value.to_bits().into()),
            Arg::Var(var) => trace.final_values[var.index()],
        }));
        let digest = FxBuildHasher.hash_one((statement.expr.func(), &inputs));
        let value = match statement.expr {
            Expr::Copy(_) if is_rate_definition(program, statement) => Input::Free,
            Expr::Copy(_) => inputs[0],
            _ if inputs.iter().all(|input| matches!(input, Input::Fixed(_))) => {
                Input::Fixed(digest)
            }
            _ if statement.is_frozen => Input::Frozen(digest),
            _ => Input::Free,
        };
        if statement.is_frozen && is_live && !matches!(statement.expr, Expr::Copy(Arg::Var(_))) {
            trace.digests.push(digest);
        }
        trace.values.push(value);
        trace.final_values[statement.target.index()] = value;
    }
    trace
}

/// A digest of the frozen lines of a program. A change may not alter it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FrozenSignature(Vec<u64>);

impl FrozenSignature {
    /// Analyzes `program`.
    pub fn new(program: &Program) -> FrozenSignature {
        if !program.has_frozen_lines() {
            return FrozenSignature::default();
        }
        let final_values = trace_values(program, &[]).final_values;
        let mut frozen_states = Vec::new();
        let mut digests = Vec::new();
        for state_index in Liveness::new(program).state_indices() {
            if let Input::Frozen(digest) = final_values[program.state_result(state_index).index()] {
                frozen_states.push(Var::from_state_index(state_index));
                digests.push(!digest);
            }
        }
        digests.extend(trace_values(program, &frozen_states).digests);
        digests.sort_unstable();
        FrozenSignature(digests)
    }
}

/// Whether `changed` has exactly the frozen lines of `original`.
pub fn keeps_frozen_lines(changed: &Program, original: &Program) -> bool {
    FrozenSignature::new(changed) == FrozenSignature::new(original)
}

/// Whether a frozen line of `program` has `constant`, or depends on it for a number.
pub fn is_frozen(program: &Program, constant: &Constant) -> bool {
    if !program.has_frozen_lines() {
        return false;
    }
    let values = trace_values(program, &[]).values;
    let mut is_read = vec![false; program.variable_count()];
    let mut is_pinned = false;
    for index in (constant.statement_index..values.len()).rev() {
        let statement = &program.statements[index];
        let has_pinned_reader = std::mem::take(&mut is_read[statement.target.index()]);
        is_pinned =
            statement.is_frozen || has_pinned_reader && matches!(values[index], Input::Fixed(_));
        for var in statement.expr.vars() {
            is_read[var.index()] |= is_pinned;
        }
    }
    is_pinned
}
