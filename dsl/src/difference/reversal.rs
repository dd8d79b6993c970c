//! Undoes one change, by copying the start's definition into the program.

use super::definition::DefinitionReader;
use super::{Alignment, ProgramChange};
use crate::analysis::type_inference::is_well_typed;
use crate::ir::{Arg, Expr, Func, Program, TensorRole, Var};
use crate::mutation::SearchSpace;
use crate::mutation::block::{Block, insert_call};
use crate::transform::normalize_program;

const ROLE_SELECTORS: [(TensorRole, Func); 3] = [
    (TensorRole::Output, Func::IF_OUTPUT),
    (TensorRole::Embedding, Func::IF_EMBEDDING),
    (TensorRole::Matrix, Func::IF_MATRIX),
];

impl Alignment {
    /// Returns the program in which `new` has the start's definition of `old` for `roles`.
    pub(super) fn revert_definition(
        &self,
        [old, new]: [Var; 2],
        roles: &[TensorRole],
    ) -> Option<Program> {
        let statement_index = self.program.find_definition(new)?;
        // A shared value that the program computes later is copied too.
        let find_input = |var: Var| {
            let &[_, counterpart] = self.pairs.iter().find(|pair| pair[0] == var)?;
            match self.program.find_definition(counterpart) {
                Some(index) => (index < statement_index).then_some(Ok(index)),
                None => Some(Err(counterpart)),
            }
        };
        let block = Block::new(&self.start, old, |var| find_input(var).is_some());
        let mut program = self.program.clone();
        let space = SearchSpace::create_unlimited();
        // New states renumber the variables, so an input is identified by its statement.
        let copy = block.insert_copy(
            &self.start,
            &mut program,
            statement_index,
            &space,
            |program, input| {
                let location = find_input(input).expect("an input has a counterpart");
                location.map_or_else(
                    |parameter| parameter,
                    |index| program.statements[index].target,
                )
            },
        )?;

        let mut index = statement_index + block.statements.len();
        let own_expr = program.statements[index].expr;
        let own = insert_call(&mut program, index, own_expr.func()?, own_expr.args());
        index += 1;
        let select = |role| {
            if roles.contains(&role) {
                Arg::Var(copy)
            } else {
                own
            }
        };
        let mut value = select(TensorRole::Vector);
        for (role, selector) in ROLE_SELECTORS {
            if select(role) != select(TensorRole::Vector) {
                value = insert_call(&mut program, index, selector, &[select(role), value]);
                index += 1;
            }
        }
        program.statements[index].expr = Expr::Copy(value);
        is_well_typed(&program).then(|| normalize_program(&program))
    }

    /// Returns the change, if only one of the two programs has evaluation weights.
    pub(super) fn compare_evaluation_weights(
        &self,
        readers: &[DefinitionReader; 2],
    ) -> Option<ProgramChange> {
        let results = [&self.start, &self.program].map(Program::evaluation_result);
        if results[0].is_some() == results[1].is_some() {
            return None;
        }
        let [removed, added] = [0, 1].map(|side| {
            results[side].map_or_default(|result| readers[side].read_definition(result).equations)
        });
        let mut reverted = self.program.clone();
        reverted.results.truncate(1 + reverted.state_count);
        Some(ProgramChange {
            name: "evaluation weights".into(),
            roles: TensorRole::ALL.into(),
            removed,
            added,
            reverted: results[1].map(|_| normalize_program(&reverted)),
        })
    }
}
