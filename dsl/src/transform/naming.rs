//! Names the values that have no name, or only a generated one, after their purpose.

use super::constant_names::name_constant;
use super::generated_names::{is_generated_name, select_unused_name};
use super::name_candidates::Namer;
use super::normalize::normalize_program;
use super::ssa::convert_to_ssa;
use crate::analysis::dataflow::{infer_variable_types, resolve_call};
use crate::analysis::hyperparameters::{find_step_size, find_weight_decay};
use crate::analysis::{Liveness, infer_state_types, is_frozen};
use crate::ir::{Arg, Expr, Func, Program, STEP_SIZE, Statement, Type, Var, WEIGHT_DECAY};
use crate::syntax::find_line_statements;

/// Returns `program` normalized, with a descriptive name for each line and state. Names that a person
/// chose stay.
pub fn name_values(program: &Program) -> Program {
    name_values_except(program, |_| false)
}

/// The same as [`name_values`], and each literal that is a hyperparameter becomes a named constant.
pub fn assign_descriptive_names(program: &Program) -> Program {
    let mut program = convert_to_ssa(program);
    remove_generated_names(&mut program, |_| false);
    extract_literals(&mut program);
    name_values(&program)
}

/// The same as [`name_values`], but it also replaces the names for which `is_replaced` holds.
pub(super) fn name_values_except(program: &Program, is_replaced: impl Fn(&str) -> bool) -> Program {
    let mut program = convert_to_ssa(program);
    remove_generated_names(&mut program, is_replaced);
    name_early_reads(&mut program);
    let mut program = normalize_program(&program);
    name_rates(&mut program, |statement| !statement.expr.is_call());
    name_lines(&mut program);
    program
}

/// A state cannot be without a name, so it gets its new one here.
fn remove_generated_names(program: &mut Program, is_replaced: impl Fn(&str) -> bool) {
    let vars = Vec::from_iter(program.variables().filter(|&var| {
        (program.name(var))
            .is_some_and(|name| is_replaced(name) || is_generated_name(program, name))
    }));
    let live_states = Liveness::new(program).states;
    let state_types = infer_state_types(program);
    for var in vars {
        let name = match var.state_index() {
            _ if !program.is_parameter(var) => String::new(),
            Some(index) if live_states[index] => {
                let stem = choose_state_name(program, index, state_types[index]);
                select_unused_name(program, &[stem])
            }
            _ if program.name(var) == Some(&var.format_default_name()) => continue,
            _ => select_unused_name(program, &[var.format_default_name(), "unused".into()]),
        };
        program.rename_variable(var, &name);
    }
}

/// Names each temporary that reads a state's old value and would otherwise be printed after the state's
/// update, which could then not assign the state's own name. `program` must be in SSA form.
fn name_early_reads(program: &mut Program) {
    for (state_index, state) in Vec::from_iter(program.states().enumerate()) {
        let Some(update_index) = program.find_definition(program.state_result(state_index)) else {
            continue;
        };
        for index in 0..update_index {
            let Statement { target, expr, .. } = program.statements[index];
            if let Some(func) = expr.func()
                && expr.vars().any(|var| var == state)
                && find_line_of_statement(program, index) > update_index
            {
                let stem = if func == Func::INTERPOLATE {
                    "blend"
                } else {
                    func.result_name
                };
                let names = [
                    stem.into(),
                    format!("{stem}_of_{}", program.names[state.index()]),
                ];
                program.rename_variable(target, &select_unused_name(program, &names));
            }
        }
    }
}

/// Returns the index of the statement that normalization nests the one at `index` in, or else `index`.
fn find_line_of_statement(program: &Program, mut index: usize) -> usize {
    loop {
        let target = program.statements[index].target;
        let is_nested = program.name(target).is_none() && program.is_used_once(target);
        let is_reader = |statement: &Statement| statement.expr.vars().any(|var| var == target);
        match program.statements.iter().position(is_reader) {
            Some(reader_index) if is_nested => index = reader_index,
            _ => return index,
        }
    }
}

fn choose_state_name(program: &Program, state_index: usize, state_type: Type) -> String {
    let result = program.state_result(state_index);
    if program.evaluation_result() == Some(result) {
        return "average".into();
    }
    if !state_type.is_square() {
        return choose_moment_name(program, state_index).into();
    }
    let mut func = None;
    let mut value = Arg::Var(result);
    while let Some(call) = resolve_call(program, value) {
        func = Some(call.func);
        if call.func.get_selector().is_none() {
            break;
        }
        value = call.func.get_branches(&call.args)[0];
    }
    match func {
        Some(func @ (Func::REFINE_BASIS | Func::MATRIX_POWER)) => {
            format!("{state_type}_{}", func.result_name)
        }
        _ => state_type.to_string(),
    }
}

/// Returns `momentum` if the state's new value depends on the gradient's sign, else `magnitude`.
fn choose_moment_name(program: &Program, state_index: usize) -> &'static str {
    let mut is_signed = vec![false; program.variable_count()];
    is_signed[Var::G.index()] = true;
    for statement in &program.statements {
        let signed_arg_count = statement
            .expr
            .vars()
            .filter(|var| is_signed[var.index()])
            .count();
        is_signed[statement.target.index()] = match statement.expr.func() {
            Some(func) if func.is_even() => false,
            Some(Func::MULTIPLY) => signed_arg_count == 1,
            _ => signed_arg_count > 0,
        };
    }
    if is_signed[program.state_result(state_index).index()] {
        "momentum"
    } else {
        "magnitude"
    }
}

/// Names an unnamed step size and weight decay, if `is_selected` holds for its statement.
fn name_rates(program: &mut Program, is_selected: impl Fn(&Statement) -> bool) {
    for (find_rate, name) in [
        (find_step_size as fn(&Program) -> _, STEP_SIZE),
        (find_weight_decay, WEIGHT_DECAY),
    ] {
        if let Some(constant) = find_rate(program)
            && constant.name.is_none()
            && is_selected(&program.statements[constant.statement_index])
        {
            name_constant(program, &constant, name);
        }
    }
}

/// Moves each literal that is a hyperparameter to a statement of its own, without a name.
fn extract_literals(program: &mut Program) {
    name_rates(program, |_| true);
    let mut definitions = Vec::new();
    for constant in program.constants() {
        let func = program.statements[constant.statement_index].expr.func();
        let is_rate = func == Some(Func::CLIP)
            || constant.arg_index == 2
                && matches!(func, Some(Func::INTERPOLATE | Func::MATRIX_POWER));
        if func.is_some()
            && (is_rate || constant.is_hyperparameter())
            && !is_frozen(program, &constant)
        {
            let target = program.declare_variable("");
            definitions.push(Statement::new(
                target,
                Expr::Copy(Arg::Number(constant.value)),
            ));
            let call = &mut program.statements[constant.statement_index].expr;
            call.args_mut()[constant.arg_index] = Arg::Var(target);
        }
    }
    program.statements.extend(definitions);
    sort_constants(program);
}

/// Orders the statements: the step size, the weight decay, the other constants, then the calls.
fn sort_constants(program: &mut Program) {
    let mut statements = std::mem::take(&mut program.statements);
    statements.sort_by_key(|statement| match program.name(statement.target) {
        _ if statement.expr.is_call() => 3,
        Some(STEP_SIZE) => 0,
        Some(WEIGHT_DECAY) => 1,
        _ => 2,
    });
    program.statements = statements;
}

/// Names every line of a normalized program. A longer name can move a subexpression to a line of its
/// own, so this repeats until none is left. Constants follow calls, after which they are named.
fn name_lines(program: &mut Program) {
    let types = infer_variable_types(program);
    let is_chosen = Vec::from_iter(program.variables().map(|var| program.name(var).is_some()));
    loop {
        let mut unnamed = Vec::from_iter(
            (find_line_statements(program).into_iter())
                .map(|index| program.statements[index])
                .filter(|statement| program.name(statement.target).is_none()),
        );
        if unnamed.is_empty() {
            return;
        }
        unnamed.sort_by_key(|statement| !statement.expr.is_call());
        for statement in unnamed {
            let namer = Namer {
                program,
                types: &types,
                is_chosen: &is_chosen,
            };
            let name = select_unused_name(program, &namer.list_names(&statement));
            program.rename_variable(statement.target, &name);
        }
    }
}
