//! Removes a constant factor by rescaling other constants, through any sums, norms and states.
//!
//! If constants and states are multiplied by positive numbers, each value is multiplied by a product
//! of their powers, provided that the terms of each sum agree and no nonlinear function sees a change.
//! In logarithms these conditions are linear equations. One more says that the update stays the same.

use crate::analysis::dataflow::resolve_copies;
use crate::analysis::is_frozen;
use crate::ir::{Arg, Constant, Expr, Func, Program, STEP_SIZE, WEIGHT_DECAY};

/// Limits the size of the system. The step size and the weight decay come first.
const MAX_CONSTANT_COUNT: usize = 64;
const TOLERANCE: f64 = 1e-6;

/// The log of a value's factor, as a coefficient for each unknown. The last is the removed factor's.
type LogScale = Vec<f64>;

fn add_multiple(mut sum: LogScale, factor: f64, term: &[f64]) -> LogScale {
    for (total, value) in sum.iter_mut().zip(term) {
        *total += factor * value;
    }
    sum
}

/// Homogeneous linear equations in echelon form.
struct LinearSystem {
    /// By unknown, the equation whose first nonzero coefficient is a 1 for that unknown.
    rows: Vec<Option<LogScale>>,
}

impl LinearSystem {
    fn require_zero(&mut self, mut row: LogScale) {
        for (index, pivot_row) in self.rows.iter_mut().enumerate() {
            let coefficient = row[index];
            match pivot_row {
                _ if coefficient.abs() < TOLERANCE => {}
                Some(pivot_row) => row = add_multiple(row, -coefficient, pivot_row),
                None => {
                    *pivot_row = Some(row.iter().map(|value| value / coefficient).collect());
                    return;
                }
            }
        }
    }

    /// Adds the condition that `a` and `b` are equal, and returns them.
    fn require_equal(&mut self, a: LogScale, b: &[f64]) -> LogScale {
        self.require_zero(add_multiple(a.clone(), -1.0, b));
        a
    }

    /// Returns the solution whose last unknown is 1, with as many late unknowns at 0 as possible.
    fn solve(&self) -> Option<Vec<f64>> {
        let (None, earlier_rows) = self.rows.split_last()? else {
            return None;
        };
        let mut solution = vec![0.0; self.rows.len()];
        solution[earlier_rows.len()] = 1.0;
        for (index, row) in earlier_rows.iter().enumerate().rev() {
            let terms = row.iter().flatten().zip(&solution);
            solution[index] = -terms.map(|(a, x)| a * x).sum::<f64>();
        }
        Some(solution)
    }

    /// Returns the scale of the result of `func`, and adds the conditions on its arguments.
    fn propagate_scale(
        &mut self,
        func: Func,
        [x, y, a]: [LogScale; 3],
        second_arg: Arg,
    ) -> LogScale {
        let zero = vec![0.0; x.len()];
        let raise = |degree: f64| add_multiple(zero.clone(), degree, &x);
        match (func.name, second_arg) {
            ("multiply" | "matmul" | "dot", _) => add_multiple(x, 1.0, &y),
            ("divide", _) => add_multiple(x, -1.0, &y),
            (
                "add"
                | "subtract"
                | "maximum"
                | "minimum"
                | "clip_by_global_norm"
                | "interpolate"
                | "if_matrix"
                | "if_embedding"
                | "if_output"
                | "if_first_step",
                _,
            ) => {
                self.require_zero(a);
                self.require_equal(x, &y)
            }
            ("if_every", _) => {
                self.require_zero(x);
                self.require_equal(y, &a)
            }
            (
                "abs" | "negative" | "norm" | "global_norm" | "rms" | "mean" | "row_mean"
                | "col_mean" | "transpose",
                _,
            ) => x,
            ("square", _) => raise(2.0),
            ("cube", _) => raise(3.0),
            ("sqrt", _) => raise(0.5),
            ("cbrt", _) => raise(1.0 / 3.0),
            ("reciprocal", _) => raise(-1.0),
            ("power", Arg::Number(exponent)) => {
                self.require_zero(y);
                raise(exponent.into())
            }
            ("sign" | "orthogonalize" | "cosine_sim" | "refine_basis", _) => zero,
            (name, _) => {
                let skipped_count = usize::from(name == "matrix_power");
                for scale in [x, y, a].into_iter().skip(skipped_count) {
                    self.require_zero(scale);
                }
                zero
            }
        }
    }
}

/// Returns the argument that the statement multiplies or divides by a constant, and that constant.
fn find_removable_factor(program: &Program, statement_index: usize) -> Option<(Arg, Constant)> {
    let (args, arg_indices) = match program.statements[statement_index].expr {
        Expr::Call(Func::MULTIPLY, args) => (args, 0..2),
        Expr::Call(Func::DIVIDE, args) => (args, 1..2),
        _ => return None,
    };
    let constants = program.constants();
    arg_indices.into_iter().find_map(|arg_index| {
        let location = match args[arg_index] {
            Arg::Number(_) => (statement_index, arg_index),
            Arg::Var(var) => (program.find_definition(var)?, 0),
        };
        let constant = constants.iter().find(|constant| {
            (constant.statement_index, constant.arg_index) == location
                && matches!(resolve_copies(program, args[arg_index]), Arg::Number(_))
        })?;
        let is_removable = constant.value > 0.0
            && !constant.is_step_size_or_weight_decay()
            && args[arg_index]
                .as_var()
                .is_none_or(|var| program.is_used_once(var));
        is_removable.then(|| (args[1 - arg_index], constant.clone()))
    })
}

/// Returns `program` without the constant factor or divisor of the call at `statement_index`, if
/// other constants can take its place. `program` must be in SSA form.
pub(super) fn absorb_constant_factor(program: &Program, statement_index: usize) -> Option<Program> {
    let (operand, removed) = find_removable_factor(program, statement_index)?;
    let mut constants = program.constants();
    constants.retain(|constant| {
        *constant != removed
            && (constant.is_hyperparameter() || constant.value == 0.0)
            && !is_frozen(program, constant)
    });
    constants.sort_by_key(|constant| {
        (
            !constant.has_name(STEP_SIZE),
            !constant.has_name(WEIGHT_DECAY),
        )
    });
    constants.truncate(MAX_CONSTANT_COUNT);
    let solution = build_system(
        program,
        &[&constants[..], std::slice::from_ref(&removed)].concat(),
    )
    .solve()?;
    let mut absorbed = program.clone();
    for (constant, exponent) in constants.iter().zip(&solution[program.state_count..]) {
        let value = (f64::from(constant.value) * f64::from(removed.value).powf(-exponent)) as f32;
        if !value.is_normal() && value != constant.value {
            return None;
        }
        absorbed.set_constant(constant, value);
    }
    absorbed.statements[statement_index].expr = match operand {
        Arg::Number(_) => return None,
        operand => Expr::Copy(operand),
    };
    Some(absorbed)
}

/// The unknowns are the states, then `constants`.
fn build_system(program: &Program, constants: &[Constant]) -> LinearSystem {
    let unknown_count = program.state_count + constants.len();
    let create_scale = |unknown: Option<usize>| {
        LogScale::from_iter((0..unknown_count).map(|index| f64::from(Some(index) == unknown)))
    };
    let mut system = LinearSystem {
        rows: vec![None; unknown_count],
    };
    let mut scales = vec![create_scale(None); program.variable_count()];
    for (index, state) in program.states().enumerate() {
        scales[state.index()] = create_scale(Some(index));
    }
    for (statement_index, statement) in program.statements.iter().enumerate() {
        let args = statement.expr.args();
        let arg_scales = std::array::from_fn(|arg_index| match args.get(arg_index) {
            Some(Arg::Var(var)) => scales[var.index()].clone(),
            _ => {
                let index = constants.iter().position(|constant| {
                    (constant.statement_index, constant.arg_index) == (statement_index, arg_index)
                });
                create_scale(index.map(|index| program.state_count + index))
            }
        });
        scales[statement.target.index()] = match statement.expr {
            Expr::Call(func, [_, y, _]) => {
                system.propagate_scale(func, arg_scales, resolve_copies(program, y))
            }
            Expr::Copy(_) => arg_scales[0].clone(),
        };
    }
    for output in program.outputs() {
        system.require_zero(scales[output.index()].clone());
    }
    for (index, state) in program.states().enumerate() {
        system.require_equal(
            scales[state.index()].clone(),
            &scales[program.state_result(index).index()],
        );
    }
    system
}
