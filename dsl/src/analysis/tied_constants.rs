//! Finds constants that encode one hyperparameter several times, as in `0.9 * m + 0.1 * g`.

use super::dataflow::find_defining_expr;
use super::hyperparameters::is_used_as_fraction;
use crate::ir::{Arg, Constant, Expr, Func, Program, Var};

/// The error within which two float32 values are equal, or add up to 1.
const TOLERANCE: f64 = 1e-7;
/// Limits the search for the factors of a term, whose paths can multiply.
const MAX_DEPTH: usize = 6;

/// A constant whose value follows from another's.
#[derive(Clone, Debug, PartialEq)]
pub struct TiedConstant {
    /// The dependent constant.
    pub dependent: Constant,
    /// The constant that it depends on, which depends on no other, and is between 0 and 1.
    pub source: Constant,
    /// Whether `dependent` is `1 - source`. Otherwise they are equal.
    pub is_complement: bool,
}

fn are_complements(a: &Constant, b: &Constant) -> bool {
    (f64::from(a.value) + f64::from(b.value) - 1.0).abs() < TOLERANCE
}

/// Returns the constants from 0 to 1 that an argument is a multiple of, also through selectors.
fn list_factors(
    program: &Program,
    constants: &[Constant],
    location: (usize, usize),
    depth: usize,
) -> Vec<Constant> {
    let (statement_index, arg_index) = location;
    let Arg::Var(var) = program.statements[statement_index].expr.args()[arg_index] else {
        let literals = constants
            .iter()
            .filter(|constant| (constant.statement_index, constant.arg_index) == location);
        return literals
            .filter(|constant| constant.value > 0.0 && constant.value < 1.0)
            .filter(|constant| !constant.is_step_size_or_weight_decay())
            .cloned()
            .collect();
    };
    // A state's variable is also assigned its new value, later in the program.
    let Some(index) = program
        .find_definition(var)
        .filter(|&index| index < statement_index && depth < MAX_DEPTH)
    else {
        return Vec::new();
    };
    let expr = &program.statements[index].expr;
    match expr.func() {
        None | Some(Func::MULTIPLY | Func::IF_MATRIX | Func::IF_EMBEDDING | Func::IF_OUTPUT) => (0
            ..expr.args().len())
            .flat_map(|arg_index| list_factors(program, constants, (index, arg_index), depth + 1))
            .collect(),
        _ => Vec::new(),
    }
}

/// If the statement is `b ** n` or `(1 - b) ** n` for a computed `n`, such as `step()`, returns where `b` is.
fn find_correction_base(program: &Program, statement_index: usize) -> Option<(usize, usize)> {
    let Expr::Call(Func::POWER, [base, exponent, _]) = program.statements[statement_index].expr
    else {
        return None;
    };
    exponent
        .as_var()
        .and_then(|var| find_defining_expr(program, var))
        .filter(|expr| expr.is_call())?;
    let subtraction_index = (base.as_var().and_then(|var| program.find_definition(var)))
        .filter(|&index| program.statements[index].expr.func() == Some(Func::SUBTRACT));
    Some(subtraction_index.map_or((statement_index, 0), |index| (index, 1)))
}

/// Whether `constant` is read once, so that a tie cannot change another use of it.
fn has_one_use(program: &Program, constant: &Constant) -> bool {
    let statement = &program.statements[constant.statement_index];
    statement.expr.is_call() || program.is_used_once(statement.target)
}

/// Whether an argument is `var`, or a product with it.
fn is_multiple_of(program: &Program, arg: Arg, var: Var) -> bool {
    let product = (arg
        .as_var()
        .and_then(|var| find_defining_expr(program, var)))
    .filter(|expr| expr.func() == Some(Func::MULTIPLY));
    arg == Arg::Var(var) || product.is_some_and(|expr| expr.vars().any(|factor| factor == var))
}

#[derive(Default)]
struct Ties(Vec<TiedConstant>);

impl Ties {
    fn find_tie(&self, dependent: &Constant) -> Option<&TiedConstant> {
        self.0.iter().find(|tie| tie.dependent == *dependent)
    }

    fn is_source(&self, constant: &Constant) -> bool {
        self.0.iter().any(|tie| tie.source == *constant)
    }

    /// Ties `dependent` to `other`, or to the source of `other`, unless `dependent` is already tied.
    fn add_tie(&mut self, dependent: &Constant, other: &Constant, is_complement: bool) {
        let tie = self.find_tie(other);
        let source = tie.map_or(other, |tie| &tie.source).clone();
        let is_complement = is_complement != tie.is_some_and(|tie| tie.is_complement);
        // A tiny constant and a 1 also add up to 1, within the tolerance.
        let is_fraction = source.value > 0.0 && source.value < 1.0;
        if is_fraction
            && source != *dependent
            && self.find_tie(dependent).is_none()
            && !self.is_source(dependent)
        {
            self.0.push(TiedConstant {
                dependent: dependent.clone(),
                source,
                is_complement,
            });
        }
    }
}

/// Ties the weights of each sum that add up to 1, and the literal weights of an average of an
/// average that repeat its weights, as in Nesterov momentum.
fn tie_averages(program: &Program, constants: &[Constant], ties: &mut Ties) {
    let mut averages: Vec<(Var, Vec<Constant>)> = Vec::new();
    for (index, statement) in program.statements.iter().enumerate() {
        let get_factors = |arg_index| list_factors(program, constants, (index, arg_index), 0);
        let (first_weights, second_weights) = match statement.expr.func() {
            Some(Func::ADD) => (get_factors(0), get_factors(1)),
            Some(Func::INTERPOLATE) => (get_factors(2), Vec::new()),
            _ => continue,
        };
        let is_complete = |first: &Constant| {
            statement.expr.func() == Some(Func::INTERPOLATE)
                || second_weights
                    .iter()
                    .any(|second| are_complements(first, second))
        };
        let mut weights: Vec<Constant> = first_weights.into_iter().filter(is_complete).collect();
        let is_operand = |var: Var| {
            statement
                .expr
                .args()
                .iter()
                .any(|&arg| is_multiple_of(program, arg, var))
        };
        let inner_weights = averages
            .iter()
            .filter(|(var, _)| is_operand(*var))
            .flat_map(|(_, weights)| weights);
        for inner in inner_weights {
            for weight in weights
                .iter()
                .filter(|weight| weight.name.is_none() && weight.value == inner.value)
            {
                ties.add_tie(weight, inner, false);
            }
        }
        for second in second_weights {
            if let Some(first) = weights.iter().find(|first| are_complements(first, &second)) {
                ties.add_tie(&second, first, true);
                weights.push(second);
            }
        }
        averages.push((statement.target, weights));
    }
}

/// Ties the base of each bias correction that repeats another constant.
fn tie_bias_corrections(program: &Program, constants: &[Constant], ties: &mut Ties) {
    let locations =
        (0..program.statements.len()).filter_map(|index| find_correction_base(program, index));
    let mut bases: Vec<Constant> = locations
        .flat_map(|location| list_factors(program, constants, location, 0))
        .collect();
    bases.retain(|base| has_one_use(program, base));
    let mut corrected_sources: Vec<&Constant> = Vec::new();
    for base in &bases {
        let candidates = constants.iter().filter(|source| {
            let is_related = source.value == base.value || are_complements(source, base);
            is_related
                && !bases.contains(source)
                && ties.find_tie(source).is_none()
                && !source.is_step_size_or_weight_decay()
        });
        // Of several averages with one rate, each gets the correction in the same position.
        let source = candidates.min_by_key(|source| {
            (
                !is_used_as_fraction(program, source) && !ties.is_source(source),
                corrected_sources.contains(source),
            )
        });
        if let Some(source) = source {
            corrected_sources.push(source);
            ties.add_tie(base, source, source.value != base.value);
        }
    }
}

/// Returns the constants of `program`, which must be normalized, that follow from others.
pub fn find_tied_constants(program: &Program) -> Vec<TiedConstant> {
    let constants = program.constants();
    let mut ties = Ties::default();
    tie_averages(program, &constants, &mut ties);
    tie_bias_corrections(program, &constants, &mut ties);
    ties.0
}
