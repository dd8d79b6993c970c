//! How the code of a PyTorch rule holds the program's values.

use super::foreach::{TensorList, Term};
use crate::export::rule::Rule;
use crate::ir::{Arg, Extent};

/// How the generated code holds a variable.
#[derive(Clone)]
pub(super) enum Value {
    /// A Python expression for a scalar that depends on no tensor.
    Host(String),
    /// A Python expression for a scalar tensor, which may be on the device.
    Device(String),
    /// A matrix, as a sum of lists of one shape that has not been evaluated.
    Sum(Vec<Term>),
}

impl From<TensorList> for Value {
    fn from(list: TensorList) -> Value {
        Value::Sum(vec![Term::new(list)])
    }
}

/// The variants of [`Value`], each of which can represent the earlier ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ValueKind {
    Host,
    Device,
    Sum,
}

/// The kind of each variable of `rule`. It is known in advance because both branches of a selector
/// by step must produce the same.
pub(super) fn infer_value_kinds(rule: &Rule) -> Vec<ValueKind> {
    let program = &rule.prepared.program;
    let mut kinds = vec![ValueKind::Host; program.variable_count()];
    for var in program.variables() {
        if rule.get_extent(Arg::Var(var)) != Extent::SINGLE {
            kinds[var.index()] = ValueKind::Sum;
        }
    }
    // A selector's second branch can widen a variable that the first branch has already read.
    while widen_kinds(rule, &mut kinds) {}
    kinds
}

/// Widens each target to the kind of its expression, and returns whether any changed.
fn widen_kinds(rule: &Rule, kinds: &mut [ValueKind]) -> bool {
    let mut has_changed = false;
    for assignment in &rule.assignments {
        let arg_kinds = assignment.expr.vars().map(|var| kinds[var.index()]);
        let kind = match assignment.expr.func() {
            Some(func) if func.is_global_reduction => ValueKind::Device,
            _ => arg_kinds.max().unwrap_or(ValueKind::Host),
        };
        let target_kind = &mut kinds[assignment.target.index()];
        has_changed |= kind > *target_kind;
        *target_kind = kind.max(*target_kind);
    }
    has_changed
}
