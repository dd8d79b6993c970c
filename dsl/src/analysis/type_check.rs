//! Checks the types and symbolic shapes of a program whose states have given types.

use super::type_error::{LocatedTypeError, Location, MAX_PERIODIC_SELECTOR_COUNT, TypeError};
use crate::ir::function::{MAX_ARITY, ReturnType};
use crate::ir::{Arg, Expr, Func, MAX_STATE_COUNT, Program, Statement, Type, TypeSet, Var};

/// The type of each state, by its index.
pub(crate) type StateTypes = [Type; MAX_STATE_COUNT];

pub(crate) const FULL_STATES: StateTypes = [Type::Full; MAX_STATE_COUNT];

#[derive(Clone, Copy)]
struct Binding {
    value_type: Type,
    /// Whether the value depends only on literals.
    is_constant: bool,
}

impl Binding {
    const LITERAL: Binding = Binding {
        value_type: Type::Scalar,
        is_constant: true,
    };
}

/// The type of each variable at one point of a program.
pub(crate) struct TypeEnvironment {
    /// Indexed by variable; `None` if it is unassigned.
    bindings: Vec<Option<Binding>>,
    periodic_selector_count: usize,
}

/// Returns the type with which `parameter` enters a program.
pub(crate) fn get_parameter_type(parameter: Var, state_types: &StateTypes) -> Type {
    match parameter.state_index() {
        Some(state_index) => state_types[state_index],
        None if parameter == Var::LR => Type::Scalar,
        None => Type::Full,
    }
}

impl TypeEnvironment {
    /// Returns the environment before the first statement of `program`.
    pub fn new(program: &Program, state_types: &StateTypes) -> TypeEnvironment {
        let mut bindings = Vec::with_capacity(128);
        bindings.extend(program.parameters().map(|parameter| {
            Some(Binding {
                value_type: get_parameter_type(parameter, state_types),
                is_constant: false,
            })
        }));
        TypeEnvironment {
            bindings,
            periodic_selector_count: 0,
        }
    }

    /// Returns the environment after the first `statement_count` statements of `program`.
    pub fn from_prefix(
        program: &Program,
        statement_count: usize,
        state_types: &StateTypes,
    ) -> Result<TypeEnvironment, LocatedTypeError> {
        let mut environment = TypeEnvironment::new(program, state_types);
        for (index, statement) in program.statements[..statement_count].iter().enumerate() {
            environment
                .check_statement(statement)
                .map_err(|error| LocatedTypeError {
                    location: Location::Statement(index),
                    error,
                })?;
        }
        Ok(environment)
    }

    fn get_binding(&self, arg: Arg) -> Option<Binding> {
        match arg {
            Arg::Number(_) => Some(Binding::LITERAL),
            Arg::Var(var) => *self.bindings.get(var.index())?,
        }
    }

    /// Returns the type of `arg`, or `None` if it is an unassigned variable.
    pub fn get_type(&self, arg: Arg) -> Option<Type> {
        Some(self.get_binding(arg)?.value_type)
    }

    pub fn is_full(&self, var: Var) -> bool {
        self.get_type(Arg::Var(var)) == Some(Type::Full)
    }

    /// Iterates, in the order of their indices, over the assigned variables whose type satisfies
    /// `predicate`.
    pub fn filter_variables(
        &self,
        predicate: impl Fn(Type) -> bool + Clone,
    ) -> impl Iterator<Item = Var> + Clone {
        let bindings = self.bindings.iter().enumerate();
        bindings
            .filter(move |(_, binding)| {
                binding.is_some_and(|binding| predicate(binding.value_type))
            })
            .map(|(index, _)| Var(index as u16))
    }

    pub fn accepts_expr(&self, expr: &Expr) -> bool {
        self.check_expr(expr).is_ok()
    }

    fn check_expr(&self, expr: &Expr) -> Result<Binding, TypeError> {
        let mut args = [Binding::LITERAL; MAX_ARITY];
        for (binding, &arg) in args.iter_mut().zip(expr.args()) {
            *binding = self.get_binding(arg).ok_or(TypeError::UnassignedVariable)?;
        }
        expr.func()
            .map_or(Ok(args[0]), |func| check_call(func, args))
    }

    /// Checks `statement`, records the type of its target, and returns that type.
    pub fn check_statement(&mut self, statement: &Statement) -> Result<Type, TypeError> {
        self.periodic_selector_count += usize::from(statement.expr.func() == Some(Func::IF_EVERY));
        if self.periodic_selector_count > MAX_PERIODIC_SELECTOR_COUNT {
            return Err(TypeError::TooManyPeriodicSelectors);
        }
        let result = self.check_expr(&statement.expr)?;
        let target_index = statement.target.index();
        if self.bindings.len() <= target_index {
            self.bindings.resize(target_index + 1, None);
        }
        self.bindings[target_index] = Some(result);
        Ok(result.value_type)
    }
}

/// Returns the result of `func` on `args`, which are padded with constants.
fn check_call(func: Func, args: [Binding; MAX_ARITY]) -> Result<Binding, TypeError> {
    for (arg_index, (&accepted_types, arg)) in func.parameter_types.iter().zip(args).enumerate() {
        if !accepted_types.contains(arg.value_type)
            || (accepted_types == TypeSet::Constant && !arg.is_constant)
        {
            return Err(TypeError::ArgumentMismatch {
                func,
                arg_index,
                actual_type: arg.value_type,
            });
        }
    }
    let arg_types = args.map(|arg| arg.value_type);
    let mut matrix_types = arg_types
        .into_iter()
        .filter(|arg_type| arg_type.is_matrix());
    if let (Some(x), Some(y)) = (matrix_types.next(), matrix_types.next()) {
        let is_compatible = match func.return_type {
            ReturnType::Product => x.axes()[1] == y.axes()[0],
            _ => x == y,
        };
        if !is_compatible {
            return Err(TypeError::ShapeMismatch {
                func,
                types: [x, y],
            });
        }
    }
    Ok(Binding {
        value_type: func.infer_result_type(arg_types),
        is_constant: func.is_elementwise() && args.iter().all(|arg| arg.is_constant),
    })
}

/// Checks the statements and results of `program`, and returns the environment at its `return`.
pub(crate) fn check_program(
    program: &Program,
    state_types: &StateTypes,
) -> Result<TypeEnvironment, LocatedTypeError> {
    let environment = TypeEnvironment::from_prefix(program, program.statements.len(), state_types)?;
    for (result_index, &result) in program.results.iter().enumerate() {
        let state_index = (1..=program.state_count)
            .contains(&result_index)
            .then(|| result_index - 1);
        let error = match (environment.get_type(Arg::Var(result)), state_index) {
            (None, _) => TypeError::UnassignedVariable,
            (Some(Type::Full), None) => continue,
            (Some(actual_type), Some(index)) if state_types[index].can_hold(actual_type) => {
                continue;
            }
            (Some(actual_type), _) => TypeError::ResultMismatch {
                state_index,
                expected_type: state_index.map_or(Type::Full, |index| state_types[index]),
                actual_type,
            },
        };
        return Err(LocatedTypeError {
            location: Location::Result(result_index),
            error,
        });
    }
    Ok(environment)
}

/// Whether `program` type-checks with full states, and all its results are then full.
pub(crate) fn is_well_typed_with_full_states(program: &Program) -> bool {
    check_program(program, &FULL_STATES).is_ok_and(|environment| {
        (program.results.iter()).all(|&result| environment.is_full(result))
    })
}
