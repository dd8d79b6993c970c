//! The part of a program that computes one value, which can be copied into another program.

use super::search_space::SearchSpace;
use crate::analysis::liveness::Liveness;
use crate::ir::{Arg, Func, Program, Statement, Var};
use std::collections::HashMap;

/// What `root` depends on in a donor program in SSA form, up to its inputs. The parameters `w`, `g`
/// and `lr` stand for those of the recipient unless they are inputs.
pub(crate) struct Block {
    pub root: Var,
    /// In the donor's order.
    pub statements: Vec<Statement>,
    /// The states that the block reads. It also has the statements that update them.
    state_indices: Vec<usize>,
    /// The donor's variables that the recipient must supply.
    pub inputs: Vec<Var>,
}

impl Block {
    pub fn new(donor: &Program, root: Var, is_input: impl Fn(Var) -> bool) -> Block {
        let mut visited = vec![false; donor.variable_count()];
        let mut state_indices = Vec::new();
        let mut inputs = Vec::new();
        let mut pending = vec![root];
        while let Some(var) = pending.pop() {
            if std::mem::replace(&mut visited[var.index()], true) {
                continue;
            }
            if var != root && is_input(var) {
                inputs.push(var);
            } else if let Some(statement_index) = donor.find_definition(var) {
                pending.extend(donor.statements[statement_index].expr.vars());
            } else if let Some(state_index) = var.state_index() {
                state_indices.push(state_index);
                pending.push(donor.state_result(state_index));
            }
        }
        let mut statements = donor.statements.clone();
        statements.retain(|statement| {
            visited[statement.target.index()] && !inputs.contains(&statement.target)
        });
        Block {
            root,
            statements,
            state_indices,
            inputs,
        }
    }

    pub fn iter_functions(&self) -> impl Iterator<Item = Func> {
        self.statements
            .iter()
            .filter_map(|statement| statement.expr.func())
    }

    /// Copies the block into `recipient`, which is in SSA form, before `statement_index`. Returns
    /// the copy of `root`, or `None` if the block does not fit in `space`.
    ///
    /// New states renumber the recipient's variables, so `bind_input` receives the recipient with
    /// them, and before any statement is inserted.
    pub fn insert_copy(
        &self,
        donor: &Program,
        recipient: &mut Program,
        statement_index: usize,
        space: &SearchSpace,
        bind_input: impl Fn(&Program, Var) -> Var,
    ) -> Option<Var> {
        if !self
            .iter_functions()
            .all(|func| space.functions.contains(&func))
        {
            return None;
        }
        let states = allocate_states(recipient, self.state_indices.len(), space);
        if states.len() < self.state_indices.len() {
            return None;
        }
        let mut copies: HashMap<Var, Var> = (self.inputs.iter())
            .map(|&input| (input, bind_input(recipient, input)))
            .collect();
        let state_pairs = std::iter::zip(self.state_indices.iter().copied(), states);
        for (donor_index, recipient_index) in state_pairs.clone() {
            let [original, copy] = [donor_index, recipient_index].map(Var::from_state_index);
            recipient.rename_variable(copy, donor.name(original)?);
            copies.insert(original, copy);
        }
        for statement in &self.statements {
            let name = donor.name(statement.target).unwrap_or_default();
            copies.insert(statement.target, recipient.declare_variable(name));
        }
        let get_copy = |var| copies.get(&var).copied().unwrap_or(var);
        let statements = self.statements.iter().copied().map(|mut statement| {
            statement.is_frozen = false;
            statement.target = get_copy(statement.target);
            statement.expr.map_vars(get_copy);
            statement
        });
        recipient
            .statements
            .splice(statement_index..statement_index, statements);
        for (donor_index, recipient_index) in state_pairs {
            recipient.set_state_result(recipient_index, get_copy(donor.state_result(donor_index)));
        }
        Some(get_copy(self.root))
    }
}

/// Returns the indices of `count` states that `program` does not use, and adds those that it lacks.
/// It returns fewer if `space` allows no more.
pub(super) fn allocate_states(
    program: &mut Program,
    count: usize,
    space: &SearchSpace,
) -> Vec<usize> {
    if count == 0 {
        return Vec::new();
    }
    let live_states = Liveness::new(program).states;
    let unused_indices = (0..program.state_count).filter(|&index| !live_states[index]);
    let mut indices: Vec<usize> = unused_indices.take(count).collect();
    while indices.len() < count && program.state_count < space.max_state_count {
        indices.push(program.add_state());
    }
    indices
}

/// Inserts `func(args)` before `statement_index`, as a new temporary.
pub(crate) fn insert_call(
    program: &mut Program,
    statement_index: usize,
    func: Func,
    args: &[Arg],
) -> Arg {
    let target = program.append_call(func, args);
    program.statements[statement_index..].rotate_right(1);
    Arg::Var(target)
}
