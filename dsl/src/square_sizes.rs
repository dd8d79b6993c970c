//! Refuses a program whose square values are too large for a model, and names the line.

use crate::analysis::type_check::TypeEnvironment;
use crate::analysis::{Graph, Liveness, MAX_SQUARE_SIDE, find_oversized_square, infer_state_types};
use crate::ir::function::Selector;
use crate::ir::{Expr, Program, TensorRole, Type};
use crate::runtime::Layout;

/// A square value whose side exceeds [`MAX_SQUARE_SIDE`].
#[derive(Clone, Debug)]
pub struct SquareSizeError {
    /// The first call that computes or reads such a value.
    pub statement_index: Option<usize>,
    /// The cause, with the tensor's name.
    pub message: String,
    /// The suggested fix.
    pub help: String,
}

/// Checks that `program` computes no oversized square for any tensor of `layout`.
pub fn check_square_sizes(program: &Program, layout: &Layout) -> Result<(), SquareSizeError> {
    let Some(square) = find_oversized_square(&Graph::new(program), layout.tensors()) else {
        return Ok(());
    };
    let tensor = layout.tensors()[square.tensor_index];
    let find_statement =
        |selected: &Program| find_square_statement(selected, square.square_type, program);
    let help = match tensor.role {
        TensorRole::Matrix => "precondition only the other side, or use a narrower model".into(),
        role => format!(
            "keep it from {} with `if_matrix(x, y)`, where only `x` depends on it",
            role.description()
        ),
    };
    Err(SquareSizeError {
        // A global sum can make a value live for a role that no selector gives it to.
        statement_index: find_statement(&select_branches(program, tensor.role))
            .or_else(|| find_statement(program)),
        message: format!(
            "a {} value has a side of {} for the tensor `{}` ({} x {}), and the limit is {MAX_SQUARE_SIDE}",
            square.square_type.format_with_shape(),
            square.side,
            layout.get_name(square.tensor_index),
            tensor.row_count,
            tensor.column_count,
        ),
        help,
    })
}

/// Returns the first live call of `selected` whose result or argument has `square_type` in `program`,
/// which differs from `selected` only in its selectors.
fn find_square_statement(
    selected: &Program,
    square_type: Type,
    program: &Program,
) -> Option<usize> {
    let mut environment = TypeEnvironment::new(program, &infer_state_types(program));
    let liveness = Liveness::new(selected);
    let mut statements = program.statements.iter().enumerate();
    statements.position(|(index, statement)| {
        let mut args = statement.expr.args().iter();
        let reads_square = args.any(|&arg| environment.get_type(arg) == Some(square_type));
        let is_square = environment.check_statement(statement).ok() == Some(square_type);
        (reads_square || is_square)
            && liveness.statements[index]
            && selected.statements[index].expr.is_call()
    })
}

/// Replaces each selector by role with the branch that `role` picks. The result may not type-check.
fn select_branches(program: &Program, role: TensorRole) -> Program {
    let mut selected = program.clone();
    for statement in &mut selected.statements {
        if let Expr::Call(func, [first, second, _]) = statement.expr
            && let Some(Selector::Role(selected_role)) = func.get_selector()
        {
            statement.expr = Expr::Copy(if role == selected_role { first } else { second });
        }
    }
    selected
}
