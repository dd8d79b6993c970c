//! The part of a program that one role computes: its assignments, in which steps each one runs,
//! the shapes of their values, and the buffers that keep results between steps.

use super::conditions::Condition;
use super::guard::Guard;
use super::prepared::PreparedProgram;
use crate::analysis::storage::{EvaluationStorage, Storage};
use crate::ir::function::Selector;
use crate::ir::{Arg, Expr, Extent, Func, PerRole, TensorRole, Var};
use crate::syntax::fragment::{self, Fragment};

/// The key of a buffer that holds only the evaluation weights.
const EVALUATION_KEY: &str = "evaluation_weights";

/// A call or a copy. A selector by role becomes a copy of one branch, and a selector by step becomes
/// a copy of each branch under its own guard.
pub(super) struct Assignment {
    pub target: Var,
    pub expr: Expr,
    pub guard: Guard,
}

/// An array that a tensor keeps between steps.
pub(super) struct Buffer {
    /// Its name in checkpoints.
    pub key: String,
    /// The parameter that holds its old value; `None` if it holds only the evaluation weights.
    pub state: Option<Var>,
    /// Its new value.
    pub result: Var,
    pub extent: Extent,
    pub holds_evaluation_weights: bool,
}

/// What the tensors of one or more roles compute in a step.
pub(super) struct Rule<'a> {
    pub prepared: &'a PreparedProgram,
    /// The roles that the program does not distinguish.
    pub roles: Vec<TensorRole>,
    pub assignments: Vec<Assignment>,
    pub buffers: Vec<Buffer>,
    /// By variable.
    extents: Vec<Extent>,
}

/// Returns one rule for each set of roles that `prepared` treats alike.
pub(super) fn build_rules(prepared: &PreparedProgram) -> Vec<Rule<'_>> {
    let storage = Storage::new(&prepared.graph);
    let mut buffers = PerRole::from_fn(|role| list_buffers(prepared, &storage, role));
    let guards = compute_guards(prepared, &buffers);
    let mut rules = Vec::new();
    for role in TensorRole::ALL {
        let roles: Vec<TensorRole> = (TensorRole::ALL.into_iter())
            .filter(|&other| prepared.graph.find_equivalent_role(other) == role)
            .collect();
        if !roles.is_empty() {
            let buffers = std::mem::take(&mut buffers[role]);
            rules.push(Rule {
                prepared,
                roles,
                assignments: list_assignments(prepared, role, &guards[role]),
                extents: infer_extents(prepared, role, &buffers),
                buffers,
            });
        }
    }
    rules
}

impl Rule<'_> {
    /// The shape in which the rule holds `arg`.
    pub fn get_extent(&self, arg: Arg) -> Extent {
        (arg.as_var()).map_or(Extent::SINGLE, |var| self.extents[var.index()])
    }

    /// The shape that the argument at `arg_index` must be broadcast to, if it does not have it.
    pub fn find_broadcast(&self, assignment: &Assignment, arg_index: usize) -> Option<Extent> {
        let arg = assignment.expr.args()[arg_index];
        let extent = match (assignment.expr.func(), arg) {
            (None, _) => self.extents[assignment.target.index()],
            (Some(func), Arg::Var(var))
                if func != Func::TRANSPOSE && func.parameter_types[arg_index].requires_matrix() =>
            {
                Extent::from_type(self.prepared.get_type(var))
            }
            _ => return None,
        };
        (extent != self.get_extent(arg)).then_some(extent)
    }

    /// Whether the rule's tensors must have exactly two axes.
    pub fn needs_matrix_operands(&self) -> bool {
        let has_other_shape = |&extent| extent != Extent::SINGLE && extent != Extent::FULL;
        self.extents.iter().any(has_other_shape)
            || self.prepared.has_call(|func| func.involves_other_shapes())
    }

    /// Iterates over each read of a variable, by an assignment or as a result.
    pub fn list_reads(&self) -> impl Iterator<Item = Var> {
        let operands = (self.assignments.iter()).flat_map(|assignment| assignment.expr.vars());
        let results = self.buffers.iter().map(|buffer| buffer.result);
        (operands.chain(results)).chain([self.prepared.program.update_result()])
    }

    /// The name of the rule's parameter for `buffer`.
    pub fn get_buffer_name(&self, buffer: &Buffer) -> &str {
        (buffer.state).map_or("evaluation_buffer", |state| self.prepared.get_name(state))
    }

    /// `assignment` in the optimizer language, with nested temporaries written out.
    pub fn format_equation(&self, assignment: &Assignment) -> String {
        let name = self.prepared.get_name(assignment.target);
        format!("{name} = {}", self.format_expr(&assignment.expr).text)
    }

    fn format_expr(&self, expr: &Expr) -> Fragment {
        let args = expr.args().iter().map(|&arg| match arg {
            Arg::Number(value) => fragment::format_number(value),
            Arg::Var(var) if self.prepared.is_nested(var) => {
                let definition = self.prepared.get_definition(var);
                self.format_expr(&select_role_branch(definition, self.roles[0]))
            }
            Arg::Var(var) => Fragment::atom(self.prepared.get_name(var)),
        });
        fragment::format_expr(expr, args.collect())
    }
}

/// The states that `role` stores, in the program's order, then any separate evaluation weights.
fn list_buffers(prepared: &PreparedProgram, storage: &Storage, role: TensorRole) -> Vec<Buffer> {
    let storage = &storage.roles[role];
    let mut states: Vec<_> = prepared.graph.states.iter().enumerate().collect();
    states.sort_by_key(|(_, state)| state.program_index);
    let mut buffers = Vec::new();
    for (graph_index, state) in states {
        if let Some(extent) = storage.states[graph_index] {
            buffers.push(Buffer {
                key: format!("v{}", state.program_index + 1),
                state: Some(Var::from_state_index(state.program_index)),
                result: prepared.program.state_result(state.program_index),
                extent,
                holds_evaluation_weights: storage.evaluation
                    == EvaluationStorage::State(graph_index),
            });
        }
    }
    if let Some(result) = prepared.program.evaluation_result()
        && storage.evaluation == EvaluationStorage::Separate
    {
        buffers.push(Buffer {
            key: EVALUATION_KEY.into(),
            state: None,
            result,
            extent: Extent::FULL,
            holds_evaluation_weights: true,
        });
    }
    buffers
}

/// `expr`, or a copy of the branch that `role` picks if it is a selector by role.
fn select_role_branch(expr: Expr, role: TensorRole) -> Expr {
    match expr {
        Expr::Call(func, [first, second, _])
            if let Some(Selector::Role(selected_role)) = func.get_selector() =>
        {
            Expr::Copy(if role == selected_role { first } else { second })
        }
        _ => expr,
    }
}

/// The assignments with which `role` computes `target` in the steps in which `guard` holds.
fn expand_definition(
    prepared: &PreparedProgram,
    target: Var,
    role: TensorRole,
    guard: Guard,
) -> impl Iterator<Item = Assignment> {
    let expr = select_role_branch(prepared.get_definition(target), role);
    let alternatives = match (expr.func(), prepared.find_condition(&expr)) {
        (Some(func), Some(index)) if index < prepared.max_branched_condition_count => {
            let [first, second] = func.get_branches(expr.args()).map(Expr::Copy);
            vec![
                (first, guard.restrict(index, true)),
                (second, guard.restrict(index, false)),
            ]
        }
        _ => vec![(expr, guard)],
    };
    (alternatives.into_iter())
        .filter(|(_, guard)| !guard.is_never())
        .map(move |(expr, guard)| Assignment {
            target,
            expr,
            guard,
        })
}

/// For each role and variable, the steps in which the role needs the value.
fn compute_guards(
    prepared: &PreparedProgram,
    buffers: &PerRole<Vec<Buffer>>,
) -> PerRole<Vec<Guard>> {
    let program = &prepared.program;
    let mut guards = PerRole::from_fn(|role| {
        let mut guards = vec![Guard::default(); program.variable_count()];
        let results = buffers[role].iter().map(|buffer| buffer.result);
        for result in results.chain([program.update_result()]) {
            guards[result.index()] = Guard::always();
        }
        guards
    });
    for statement in program.statements.iter().rev() {
        let target = statement.target;
        // Every tensor contributes to a global sum, whichever role reads it.
        let is_global = (statement.expr.func()).is_some_and(|func| func.is_global_reduction);
        let mut any_role_guard = Guard::default();
        for guards in guards.values().filter(|_| is_global) {
            any_role_guard.include(&guards[target.index()]);
        }
        for role in TensorRole::ALL {
            let guards = &mut guards[role];
            if is_global {
                guards[target.index()] = any_role_guard.clone();
            }
            let guard = guards[target.index()].clone();
            for assignment in expand_definition(prepared, target, role, guard) {
                for var in assignment.expr.vars() {
                    guards[var.index()].include(&assignment.guard);
                }
            }
        }
    }
    guards
}

/// The assignments of `role`, in the program's order. Named constants are arguments instead.
fn list_assignments(
    prepared: &PreparedProgram,
    role: TensorRole,
    guards: &[Guard],
) -> Vec<Assignment> {
    let mut assignments: Vec<Assignment> = Vec::new();
    for statement in (prepared.program.statements.iter()).filter(|line| line.expr.is_call()) {
        let target = statement.target;
        let guard = guards[target.index()].clone();
        for assignment in expand_definition(prepared, target, role, guard) {
            // A branch joins the block that computes it, so that a selector is one `if` and `else`.
            if Condition::from_expr(&statement.expr).is_some()
                && let Some(source_index) = assignments.iter().rposition(|source| {
                    assignment.expr == Expr::Copy(Arg::Var(source.target))
                        && source.guard == assignment.guard
                })
            {
                assignments.insert(source_index + 1, assignment);
            } else {
                assignments.push(assignment);
            }
        }
    }
    assignments
}

/// The shape in which `role` holds each variable, given the shapes of its `buffers`.
fn infer_extents(prepared: &PreparedProgram, role: TensorRole, buffers: &[Buffer]) -> Vec<Extent> {
    let mut extents = vec![Extent::SINGLE; prepared.program.variable_count()];
    extents[Var::W.index()] = Extent::FULL;
    extents[Var::G.index()] = Extent::FULL;
    for buffer in buffers {
        if let Some(state) = buffer.state {
            extents[state.index()] = buffer.extent;
        }
    }
    for statement in &prepared.program.statements {
        let expr = select_role_branch(statement.expr, role);
        let arg_extents = expr.vars().map(|var| extents[var.index()]);
        let arg_extent = arg_extents.fold(Extent::SINGLE, Extent::union);
        extents[statement.target.index()] = match expr.func() {
            Some(func) => func.infer_result_extent(prepared.get_type(statement.target), arg_extent),
            None => arg_extent,
        };
    }
    extents
}
