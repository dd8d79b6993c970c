//! Infers the type of each state: the smallest that fits what is returned for it and how it is used.
//!
//! Inference never fails. It ignores a constraint that contradicts earlier ones, which the type
//! checker then reports.

use super::liveness::Liveness;
use super::type_check::{
    FULL_STATES, StateTypes, TypeEnvironment, check_program, get_parameter_type,
    is_well_typed_with_full_states,
};
use super::type_error::{LocatedTypeError, Location, TypeError};
use crate::ir::function::{MAX_ARITY, ReturnType};
use crate::ir::{Arg, Axis, Expr, MAX_STATE_COUNT, Program, Type, TypeSet, Var};

/// A set of states, with one bit for each index.
type StateSet = u16;

/// Returns the types of the states of `program`, or its first type error.
pub(crate) fn check_types(program: &Program) -> Result<StateTypes, LocatedTypeError> {
    check_assignments(program)?;
    let state_types = infer_state_types(program);
    check_program(program, &state_types)?;
    Ok(state_types)
}

/// Checks that every variable is assigned before it is read, which inference assumes.
fn check_assignments(program: &Program) -> Result<(), LocatedTypeError> {
    let mut is_assigned = vec![false; program.variable_count()];
    is_assigned[..program.parameter_count()].fill(true);
    let check_read = |is_assigned: &[bool], var: Var, location| match is_assigned.get(var.index()) {
        Some(true) => Ok(()),
        _ => Err(LocatedTypeError {
            location,
            error: TypeError::UnassignedVariable,
        }),
    };
    for (index, statement) in program.statements.iter().enumerate() {
        for var in statement.expr.vars() {
            check_read(&is_assigned, var, Location::Statement(index))?;
        }
        is_assigned[statement.target.index()] = true;
    }
    let mut results = program.results.iter().enumerate();
    results
        .try_for_each(|(index, &result)| check_read(&is_assigned, result, Location::Result(index)))
}

pub(crate) fn is_well_typed(program: &Program) -> bool {
    is_well_typed_with_full_states(program) || check_types(program).is_ok()
}

/// Returns full types for all states if `program` allows that, and otherwise the inferred types.
pub(crate) fn infer_widest_state_types(program: &Program) -> StateTypes {
    if is_well_typed_with_full_states(program) {
        FULL_STATES
    } else {
        infer_state_types(program)
    }
}

/// Returns the type of each state of `program`, by its index. The entries past its last state are
/// scalar.
pub fn infer_state_types(program: &Program) -> [Type; MAX_STATE_COUNT] {
    // The live statements come first, so that removing dead ones cannot change a live shape.
    let liveness = Liveness::new(program);
    let live_types = infer_live_state_types(program, &liveness);
    let everything = Liveness {
        statements: vec![true; program.statements.len()],
        states: std::array::from_fn(|index| index < program.state_count),
    };
    widen_state_types(program, &everything, live_types)
}

/// Returns the state types that the live statements of `program` require.
pub(crate) fn infer_live_state_types(program: &Program, liveness: &Liveness) -> StateTypes {
    widen_state_types(program, liveness, [Type::Scalar; MAX_STATE_COUNT])
}

/// Returns the type of each statement's value.
pub fn infer_types(program: &Program) -> Vec<Type> {
    infer_statement_types(program, &infer_state_types(program))
}

/// Returns the type of each statement's value, given the `state_types` of `program`.
pub(crate) fn infer_statement_types(program: &Program, state_types: &StateTypes) -> Vec<Type> {
    let mut environment = TypeEnvironment::new(program, state_types);
    let statements = program.statements.iter();
    statements
        .map(|statement| {
            environment
                .check_statement(statement)
                .expect("a program is well-typed")
        })
        .collect()
}

/// Widens `known_types` until they satisfy the statements and states of `scope`. A state that is
/// already a matrix keeps its shape.
fn widen_state_types(program: &Program, scope: &Liveness, known_types: StateTypes) -> StateTypes {
    let mut types = known_types;
    while widen_ranks(program, scope, &mut types) {}
    let mut solver = ShapeSolver::new(&known_types);
    solver.add_constraints(program, scope, &types);
    for (state_index, state_type) in types.iter_mut().enumerate() {
        if state_type.is_matrix() {
            *state_type = solver.resolve_state_type(state_index);
        }
    }
    types
}

/// What the first stage knows about a value. Every matrix counts as full.
#[derive(Clone, Copy)]
struct Rank {
    value_type: Type,
    /// The states that would make the value a matrix if they were matrices.
    source_states: StateSet,
}

/// Widens some of `types` toward a solution, and returns whether any changed.
fn widen_ranks(program: &Program, scope: &Liveness, types: &mut StateTypes) -> bool {
    const LITERAL: Rank = Rank {
        value_type: Type::Scalar,
        source_states: 0,
    };
    let mut ranks = vec![LITERAL; program.variable_count()];
    for parameter in program.parameters() {
        ranks[parameter.index()] = Rank {
            value_type: get_parameter_type(parameter, types).min(Type::Full),
            source_states: parameter.state_index().map_or(0, |index| 1 << index),
        };
    }
    // For each value that must be a matrix but is not, the states that could make it one.
    let mut unsatisfied_uses: Vec<StateSet> = Vec::new();
    let mut non_matrix_states: StateSet = 0;
    let mut record_use = |accepted_types: TypeSet, rank: Rank| {
        if accepted_types.excludes_matrices() {
            non_matrix_states |= rank.source_states;
        } else if accepted_types.requires_matrix() && !rank.value_type.is_matrix() {
            unsatisfied_uses.push(rank.source_states);
        }
    };
    for statement_index in scope.statement_indices() {
        let statement = &program.statements[statement_index];
        let mut args = [LITERAL; MAX_ARITY];
        for (rank, arg) in args.iter_mut().zip(statement.expr.args()) {
            *rank = arg.as_var().map_or(LITERAL, |var| ranks[var.index()]);
        }
        ranks[statement.target.index()] = match statement.expr {
            Expr::Copy(_) => args[0],
            Expr::Call(func, _) => {
                let mut source_states = 0;
                for (&accepted_types, arg) in func.parameter_types.iter().zip(args) {
                    record_use(accepted_types, arg);
                    if accepted_types == TypeSet::Any {
                        source_states |= arg.source_states;
                    }
                }
                let result_type = func.infer_result_type(args.map(|arg| arg.value_type));
                Rank {
                    value_type: result_type.min(Type::Full),
                    source_states,
                }
            }
        };
    }
    for output in program.outputs() {
        record_use(TypeSet::Full, ranks[output.index()]);
    }

    let old_types = *types;
    for state_index in scope.state_indices() {
        let result_type = ranks[program.state_result(state_index).index()].value_type;
        types[state_index] = types[state_index].max(result_type);
    }
    if *types == old_types {
        // A use with one candidate goes first, because it may satisfy the ambiguous ones.
        let candidates = unsatisfied_uses
            .iter()
            .map(|states| states & !non_matrix_states);
        let has_forced_choice = candidates.clone().any(StateSet::is_power_of_two);
        let promoted_states = candidates
            .filter(|states| states.is_power_of_two() || !has_forced_choice)
            .fold(0, |union, states| union | states);
        for (state_index, state_type) in types.iter_mut().enumerate() {
            if promoted_states >> state_index & 1 == 1 {
                *state_type = Type::Full.max(*state_type);
            }
        }
    }
    *types != old_types
}

/// The length of an axis: R, C, or the unknown length of a state's rows or columns.
type LengthId = usize;

const FIXED_LENGTH_COUNT: usize = 2;

/// A union-find structure over lengths. The representative of a class is its lowest member, so R
/// and C represent their classes.
struct ShapeSolver {
    parents: [LengthId; FIXED_LENGTH_COUNT + 2 * MAX_STATE_COUNT],
}

fn get_fixed_lengths(matrix_type: Type) -> [LengthId; 2] {
    matrix_type.axes().map(|axis| axis as LengthId)
}

/// All row lengths precede all column lengths.
fn get_state_lengths(state_index: usize) -> [LengthId; 2] {
    [0, MAX_STATE_COUNT].map(|offset| FIXED_LENGTH_COUNT + offset + state_index)
}

impl ShapeSolver {
    fn new(known_types: &StateTypes) -> ShapeSolver {
        let mut solver = ShapeSolver {
            parents: std::array::from_fn(|id| id),
        };
        for (state_index, &known_type) in known_types.iter().enumerate() {
            if known_type.is_matrix() {
                solver.unify_shapes(
                    get_state_lengths(state_index),
                    get_fixed_lengths(known_type),
                );
            }
        }
        solver
    }

    fn find_representative(&self, mut id: LengthId) -> LengthId {
        while self.parents[id] != id {
            id = self.parents[id];
        }
        id
    }

    /// Records that two lengths are equal, unless one is R and the other is C.
    fn unify_lengths(&mut self, first: LengthId, second: LengthId) {
        let [first, second] = [first, second].map(|id| self.find_representative(id));
        if first.max(second) >= FIXED_LENGTH_COUNT {
            self.parents[first.max(second)] = first.min(second);
        }
    }

    fn unify_shapes(&mut self, first: [LengthId; 2], second: [LengthId; 2]) {
        self.unify_lengths(first[0], second[0]);
        self.unify_lengths(first[1], second[1]);
    }

    /// Adds the constraints of `scope`. `ranks` tells which states are matrices.
    fn add_constraints(&mut self, program: &Program, scope: &Liveness, ranks: &StateTypes) {
        let full = get_fixed_lengths(Type::Full);
        // By variable; `None` unless it holds a matrix.
        let mut shapes = vec![None; program.variable_count()];
        for parameter in program.parameters() {
            if get_parameter_type(parameter, ranks).is_matrix() {
                shapes[parameter.index()] =
                    Some(parameter.state_index().map_or(full, get_state_lengths));
            }
        }
        for statement_index in scope.statement_indices() {
            let statement = &program.statements[statement_index];
            let mut args = [None; MAX_ARITY];
            for (shape, arg) in args.iter_mut().zip(statement.expr.args()) {
                if let Arg::Var(var) = arg {
                    *shape = shapes[var.index()];
                }
            }
            shapes[statement.target.index()] = match statement.expr {
                Expr::Copy(_) => args[0],
                Expr::Call(func, _) => {
                    for (accepted_types, arg) in func.parameter_types.iter().zip(args) {
                        match (accepted_types, arg) {
                            (TypeSet::Full, Some(shape)) => self.unify_shapes(shape, full),
                            (TypeSet::Square, Some([rows, columns])) => {
                                self.unify_lengths(rows, columns)
                            }
                            _ => {}
                        }
                    }
                    self.infer_result_shape(func.return_type, args)
                }
            };
        }
        for shape in program
            .outputs()
            .filter_map(|output| shapes[output.index()])
        {
            self.unify_shapes(shape, full);
        }
        for state_index in scope.state_indices() {
            if let Some(shape) = shapes[program.state_result(state_index).index()] {
                self.unify_shapes(shape, get_state_lengths(state_index));
            }
        }
    }

    fn infer_result_shape(
        &mut self,
        return_type: ReturnType,
        args @ [x, y, _]: [Option<[LengthId; 2]>; MAX_ARITY],
    ) -> Option<[LengthId; 2]> {
        match return_type {
            ReturnType::Fixed(fixed) => fixed.is_matrix().then(|| get_fixed_lengths(fixed)),
            ReturnType::Transpose => x.map(|[rows, columns]| [columns, rows]),
            ReturnType::Product => {
                self.unify_lengths(x?[1], y?[0]);
                Some([x?[0], y?[1]])
            }
            ReturnType::Widest(_) | ReturnType::SameMatrix => {
                args.into_iter().flatten().reduce(|first, other| {
                    self.unify_shapes(first, other);
                    first
                })
            }
        }
    }

    /// A length that nothing determines is R if it is that of some state's rows, and otherwise C.
    fn resolve_state_type(&self, state_index: usize) -> Type {
        Type::from_axes(get_state_lengths(state_index).map(|id| {
            let representative = self.find_representative(id);
            if representative == Axis::Columns as LengthId
                || representative >= get_state_lengths(0)[1]
            {
                Axis::Columns
            } else {
                Axis::Rows
            }
        }))
    }
}
