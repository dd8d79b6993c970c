//! The conditions that the selectors by step test. A rule receives each as a Python Boolean.

use crate::ir::{Arg, Expr, Func, Program};

/// A property of the step's number.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Condition {
    FirstStep,
    /// The step starts a period of this length.
    PeriodStart(Arg),
}

impl Condition {
    /// The condition that `expr` tests, if it is a selector by step.
    pub fn from_expr(expr: &Expr) -> Option<Condition> {
        match *expr {
            Expr::Call(Func::IF_FIRST_STEP, _) => Some(Condition::FirstStep),
            Expr::Call(Func::IF_EVERY, [period, ..]) => Some(Condition::PeriodStart(period)),
            _ => None,
        }
    }

    /// The preferred name of the rule's parameter.
    pub fn get_name_stem(self) -> &'static str {
        match self {
            Condition::FirstStep => "is_first_step",
            Condition::PeriodStart(_) => "is_period_start",
        }
    }
}

/// The distinct conditions of `program`. The first step comes first, because it implies the others.
pub(super) fn list_conditions(program: &Program) -> Vec<Condition> {
    let mut conditions = Vec::new();
    for statement in &program.statements {
        if let Some(condition) = Condition::from_expr(&statement.expr)
            && !conditions.contains(&condition)
        {
            conditions.push(condition);
        }
    }
    conditions.sort_by_key(|&condition| condition != Condition::FirstStep);
    conditions
}
