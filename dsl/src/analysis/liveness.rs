//! Liveness: which statements and states affect the update or the evaluation weights, in this step
//! or in a later one.

use crate::ir::{MAX_STATE_COUNT, Program};

/// The live statements and states of a program.
pub struct Liveness {
    /// Whether each statement is live.
    pub statements: Vec<bool>,
    /// Whether a live statement or result reads the incoming value of each state, by its index.
    pub states: [bool; MAX_STATE_COUNT],
}

impl Liveness {
    /// Analyzes `program`.
    pub fn new(program: &Program) -> Liveness {
        let mut liveness = Liveness {
            statements: vec![false; program.statements.len()],
            states: [false; MAX_STATE_COUNT],
        };
        let mut live_variables = vec![false; program.variable_count()];
        // Iterates to a fixed point: a live state makes its result live, which may read other
        // states.
        loop {
            live_variables.fill(false);
            let state_results = liveness
                .state_indices()
                .map(|index| program.state_result(index));
            for result in program.outputs().chain(state_results) {
                live_variables[result.index()] = true;
            }
            for (statement, is_live) in program
                .statements
                .iter()
                .zip(&mut liveness.statements)
                .rev()
            {
                *is_live = std::mem::take(&mut live_variables[statement.target.index()]);
                if *is_live {
                    statement
                        .expr
                        .vars()
                        .for_each(|var| live_variables[var.index()] = true);
                }
            }
            let mut live_states = [false; MAX_STATE_COUNT];
            for (is_live, state) in live_states.iter_mut().zip(program.states()) {
                *is_live = live_variables[state.index()];
            }
            if live_states == liveness.states {
                return liveness;
            }
            liveness.states = live_states;
        }
    }

    /// Iterates over the indices of the live statements.
    pub(crate) fn statement_indices(&self) -> impl Iterator<Item = usize> {
        self.statements
            .iter()
            .enumerate()
            .filter_map(|(index, is_live)| is_live.then_some(index))
    }

    /// Iterates over the indices of the live calls other than `.T`. `program` must be the analyzed
    /// one.
    pub(crate) fn call_indices(&self, program: &Program) -> impl Iterator<Item = usize> {
        self.statement_indices()
            .filter(|&index| program.statements[index].expr.is_counted_call())
    }

    /// Iterates over the indices of the live states.
    pub fn state_indices(&self) -> impl Iterator<Item = usize> {
        (0..self.states.len()).filter(|&state_index| self.states[state_index])
    }
}

/// Returns the indices of the live statements of `program` that are calls other than `.T`.
pub fn find_live_calls(program: &Program) -> Vec<usize> {
    Liveness::new(program).call_indices(program).collect()
}
