//! Adds the options that practitioners tune beside an optimizer's own constants, as lines.

use super::constant_names::prepend_constant;
use super::hyperparameters::tune_constant;
use super::normalize::normalize_program;
use super::ssa::convert_to_unpruned_ssa;
use crate::analysis::dataflow::find_defining_expr;
use crate::analysis::keeps_frozen_lines;
use crate::analysis::type_check::check_program;
use crate::analysis::type_inference::infer_state_types;
use crate::ir::{
    Arg, Expr, Func, MAX_NORM, Program, STEP_SIZE, Statement, TensorRole, Var, WEIGHT_DECAY,
};
use crate::syntax::MAX_STATEMENT_COUNT;

/// An option, which a program has if it has a constant with the option's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TrainingOption {
    /// A factor on the step size for one role other than hidden matrices.
    StepFactor(TensorRole),
    /// A factor on the weight decay for one role other than hidden matrices.
    DecayFactor(TensorRole),
    /// The minimum number of steps over which the schedule rises to 1.
    WarmupSteps,
    /// An exponent on the schedule. Below 1, a linear decay becomes concave.
    SchedulePower,
    /// The global norm to which the gradient is clipped.
    MaxNorm,
}

impl TrainingOption {
    /// The roles that have factors. The step size and the weight decay are those of hidden matrices.
    pub const FACTOR_ROLES: [TensorRole; 3] = [
        TensorRole::Embedding,
        TensorRole::Output,
        TensorRole::Vector,
    ];

    /// The functions that the options' lines call, beside multiplication and division.
    pub const FUNCTIONS: [Func; 7] = [
        Func::IF_MATRIX,
        Func::IF_EMBEDDING,
        Func::IF_OUTPUT,
        Func::STEP,
        Func::MINIMUM,
        Func::POWER,
        Func::CLIP,
    ];

    /// Iterates over the factors on the step size and on the weight decay.
    pub fn list_role_factors() -> impl Iterator<Item = TrainingOption> {
        let roles = TrainingOption::FACTOR_ROLES.into_iter();
        roles.flat_map(|role| {
            [
                TrainingOption::StepFactor(role),
                TrainingOption::DecayFactor(role),
            ]
        })
    }

    /// Returns the name of the option's constant.
    pub fn format_name(self) -> String {
        match self {
            TrainingOption::StepFactor(role) => format!("{}_step_factor", role.name()),
            TrainingOption::DecayFactor(role) => format!("{}_decay_factor", role.name()),
            TrainingOption::WarmupSteps => "warmup_steps".into(),
            TrainingOption::SchedulePower => "schedule_power".into(),
            TrainingOption::MaxNorm => MAX_NORM.into(),
        }
    }

    /// Returns the value with which the option has no effect.
    pub fn get_neutral_value(self) -> f32 {
        match self {
            TrainingOption::WarmupSteps => 0.0,
            TrainingOption::MaxNorm => 1e9,
            _ => 1.0,
        }
    }

    /// Returns the option's value in `program`, or its neutral value if `program` lacks it.
    pub fn get_value(self, program: &Program) -> f32 {
        let constant = program.find_constant(&self.format_name());
        constant.map_or(self.get_neutral_value(), |constant| constant.value)
    }
}

/// Returns `program` with these options set. An option that it lacks is added unless its value is
/// neutral. `program` must come from [`ensure_weight_decay`](super::ensure_weight_decay).
///
/// Returns `None` if the result is too long to parse, or does not type-check, as when a step size
/// that must be a scalar would differ between roles.
pub fn set_training_options(
    program: &Program,
    options: &[(TrainingOption, f32)],
) -> Option<Program> {
    let mut program = convert_to_unpruned_ssa(program);
    for &(option, value) in options {
        let name = option.format_name();
        if value != option.get_value(&program) && program.find_constant(&name).is_none() {
            add_option(&mut program, option);
        }
        if let Some(constant) = program.find_constant(&name) {
            tune_constant(&mut program, &constant, value);
        }
    }
    check_program(&program, &infer_state_types(&program)).ok()?;
    (program.statements.len() <= MAX_STATEMENT_COUNT).then(|| normalize_program(&program))
}

/// Returns `program` without the warm-up and the clipping that [`set_training_options`] adds. Any
/// other use of their constants stays.
pub fn remove_warmup_and_clipping(program: &Program) -> Program {
    let mut ssa = convert_to_unpruned_ssa(program);
    let find_option =
        |option: TrainingOption| ssa.find_variable(&option.format_name()).map(Arg::Var);
    let [warmup_steps, max_norm] =
        [TrainingOption::WarmupSteps, TrainingOption::MaxNorm].map(find_option);
    let find_expr = |arg: Arg| find_defining_expr(&ssa, arg.as_var()?).copied();
    let is_warmup = |limit| match find_expr(limit) {
        Some(Expr::Call(Func::DIVIDE, [step, divisor, _])) => {
            matches!(find_expr(step), Some(Expr::Call(Func::STEP, _)))
                && Some(divisor) == warmup_steps
        }
        _ => false,
    };
    let bypass_option = |mut statement: Statement| {
        statement.expr = match statement.expr {
            frozen if statement.is_frozen => frozen,
            Expr::Call(Func::MINIMUM, [schedule, limit, _]) if is_warmup(limit) => {
                Expr::Copy(schedule)
            }
            Expr::Call(Func::CLIP, [gradient @ Arg::Var(Var::G), limit, _])
                if Some(limit) == max_norm && ssa.is_used_once(Var::G) =>
            {
                Expr::Copy(gradient)
            }
            other => other,
        };
        statement
    };
    let statements: Vec<Statement> = ssa.statements.iter().copied().map(bypass_option).collect();
    if statements == ssa.statements {
        return program.clone();
    }
    ssa.statements = statements;
    if !keeps_frozen_lines(&ssa, program) {
        return program.clone();
    }
    normalize_program(&ssa)
}

fn add_option(program: &mut Program, option: TrainingOption) {
    let mut lines = LineInserter::new(program);
    match option {
        TrainingOption::StepFactor(_) => {
            lines.scale_by_role(STEP_SIZE, "step_factor", TrainingOption::StepFactor)
        }
        TrainingOption::DecayFactor(_) => {
            lines.scale_by_role(WEIGHT_DECAY, "decay_factor", TrainingOption::DecayFactor)
        }
        TrainingOption::WarmupSteps => {
            let step_count = lines.declare_option(option);
            let step = lines.add_call("", Func::STEP, &[]);
            let limit = lines.add_call("", Func::DIVIDE, &[step, step_count]);
            lines.replace_uses(Var::LR, "schedule", Func::MINIMUM, limit);
        }
        TrainingOption::SchedulePower => {
            let exponent = lines.declare_option(option);
            let is_inlined = lines.program.count_reads(Var::LR) == 1;
            let name = if is_inlined { "" } else { "schedule" };
            lines.replace_uses(Var::LR, name, Func::POWER, exponent);
        }
        TrainingOption::MaxNorm => {
            let max_norm = lines.declare_option(option);
            lines.replace_uses(Var::G, "clipped", Func::CLIP, max_norm);
        }
    }
}

/// Inserts calls between the constants and the other statements of a program in SSA form.
struct LineInserter<'a> {
    program: &'a mut Program,
    calls: Vec<Statement>,
}

impl<'a> LineInserter<'a> {
    fn new(program: &'a mut Program) -> Self {
        (program.statements).sort_by_key(|statement| statement.expr.is_call());
        LineInserter {
            program,
            calls: Vec::new(),
        }
    }

    fn count_constants(&self) -> usize {
        (self.program.statements).partition_point(|statement| !statement.expr.is_call())
    }

    /// Appends the constant of `option`, with its neutral value, to the constants.
    fn declare_option(&mut self, option: TrainingOption) -> Arg {
        let name = option.format_name();
        let var = prepend_constant(self.program, &name, option.get_neutral_value());
        let constant_count = self.count_constants();
        self.program.statements[..constant_count].rotate_left(1);
        Arg::Var(var)
    }

    fn add_call(&mut self, name: &str, func: Func, args: &[Arg]) -> Arg {
        let target = self.program.declare_variable(name);
        self.calls
            .push(Statement::new(target, Expr::call(func, args)));
        Arg::Var(target)
    }

    /// Replaces every use of `var` with `func(var, operand)`, and inserts the calls.
    fn replace_uses(mut self, var: Var, name: &str, func: Func, operand: Arg) {
        let replacement = self.add_call(name, func, &[Arg::Var(var), operand]);
        let replacement = replacement.as_var().expect("a call has a target");
        let substitute = |used| if used == var { replacement } else { used };
        for statement in &mut self.program.statements {
            statement.expr.map_vars(substitute);
        }
        for result in &mut self.program.results {
            *result = substitute(*result);
        }
        let index = self.count_constants();
        self.program.statements.splice(index..index, self.calls);
    }

    fn scale_by_role(
        mut self,
        constant_name: &str,
        factor_name: &str,
        create_option: fn(TensorRole) -> TrainingOption,
    ) {
        let scaled = self.program.find_variable(constant_name);
        let scaled = scaled.expect("`ensure_weight_decay` names the constant");
        let [embedding, output, vector] = TrainingOption::FACTOR_ROLES.map(|role| {
            // A role whose factor the program already applies is not scaled again.
            let option = create_option(role);
            match self.program.find_constant(&option.format_name()) {
                Some(_) => Arg::Number(1.0),
                None => self.declare_option(option),
            }
        });
        let factor = self.add_call("", Func::IF_OUTPUT, &[output, vector]);
        let factor = self.add_call("", Func::IF_EMBEDDING, &[embedding, factor]);
        let factor = self.add_call(factor_name, Func::IF_MATRIX, &[Arg::Number(1.0), factor]);
        self.replace_uses(scaled, "", Func::MULTIPLY, factor);
    }
}
