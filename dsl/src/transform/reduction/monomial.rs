//! A normal form for products, quotients, powers, roots, signs and absolute values, in which their
//! factors cancel wherever they stand.

use super::emitter::Emitter;
use crate::analysis::dataflow::find_defining_expr;
use crate::ir::{Arg, Expr, Func, Var};

/// Limits the expansion, whose paths through shared values can multiply.
const MAX_DEPTH: usize = 8;
const CUBE: Func = Func::from_const_name("cube");

/// `abs(var) ** exponent`, times `sign(var)` if it is odd.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Factor {
    var: Var,
    exponent: f32,
    is_odd: bool,
    /// Whether `var` stood in the divisor of `/`, so that its value at 0 is arbitrary anyway.
    was_divisor: bool,
    /// Whether it stood in a `reciprocal`, which avoids the epsilon of `/` on purpose.
    was_inverted: bool,
}

#[derive(Clone)]
pub(super) struct Monomial {
    pub coefficient: f32,
    pub factors: Vec<Factor>,
}

impl Monomial {
    /// Expands `arg` through the calls that have no other use, or through all if `expands_all`.
    pub fn new(emitter: &Emitter, arg: Arg, expands_all: bool) -> Monomial {
        Monomial::expand_arg(emitter, arg, expands_all, 0)
    }

    fn expand_arg(emitter: &Emitter, arg: Arg, expands_all: bool, depth: usize) -> Monomial {
        let var = match arg {
            Arg::Var(var) => var,
            Arg::Number(coefficient) => {
                return Monomial {
                    coefficient,
                    factors: Vec::new(),
                };
            }
        };
        let is_expandable = depth < MAX_DEPTH && (expands_all || emitter.program.is_used_once(var));
        let expanded = match find_defining_expr(emitter.program, var) {
            Some(expr) if is_expandable => Monomial::expand_call(emitter, expr, expands_all, depth),
            _ => None,
        };
        expanded.unwrap_or_else(|| Monomial {
            coefficient: 1.0,
            factors: vec![Factor {
                var,
                exponent: 1.0,
                is_odd: emitter.get_range(arg).low < 0.0,
                was_divisor: false,
                was_inverted: false,
            }],
        })
    }

    fn expand_call(
        emitter: &Emitter,
        expr: &Expr,
        expands_all: bool,
        depth: usize,
    ) -> Option<Monomial> {
        let &Expr::Call(func, [x, y, _]) = expr else {
            return None;
        };
        let expand = |arg| Monomial::expand_arg(emitter, arg, expands_all, depth + 1);
        Some(match (func, y) {
            (Func::MULTIPLY, _) => expand(x).multiply(expand(y)),
            (Func::DIVIDE, _) => {
                let mut divisor = expand(y).raise(-1.0, true);
                divisor
                    .factors
                    .iter_mut()
                    .for_each(|factor| factor.was_divisor = true);
                expand(x).multiply(divisor)
            }
            (Func::RECIPROCAL, _) => {
                let mut inverse = expand(x).raise(-1.0, true);
                inverse
                    .factors
                    .iter_mut()
                    .for_each(|factor| factor.was_inverted = true);
                inverse
            }
            (Func::NEGATIVE, _) => expand(x).multiply(expand(Arg::Number(-1.0))),
            (Func::SIGN, _) => expand(x).raise(0.0, true),
            (Func::SQRT, _) => expand(x).raise(0.5, false),
            (Func::ABS, _) => expand(x).raise(1.0, false),
            (Func::SQUARE, _) => expand(x).raise(2.0, false),
            (CUBE, _) => expand(x).raise(3.0, true),
            (Func::POWER, Arg::Number(exponent @ 0.01..)) => {
                let has_real_value = exponent.fract() == 0.0 || emitter.get_range(x).low >= 0.0;
                has_real_value.then(|| expand(x).raise(exponent, exponent % 2.0 == 1.0))?
            }
            _ => return None,
        })
    }

    /// Returns `abs(self) ** exponent`, times `sign(self)` if `keeps_sign`.
    fn raise(mut self, exponent: f32, keeps_sign: bool) -> Monomial {
        let magnitude = match self.coefficient {
            0.0 if exponent == 0.0 => 0.0,
            coefficient => f64::from(coefficient.abs()).powf(exponent.into()) as f32,
        };
        self.coefficient = if keeps_sign {
            magnitude.copysign(self.coefficient)
        } else {
            magnitude
        };
        for factor in &mut self.factors {
            factor.exponent *= exponent;
            factor.is_odd &= keeps_sign;
        }
        self
    }

    fn multiply(mut self, other: Monomial) -> Monomial {
        self.coefficient *= other.coefficient;
        for new in other.factors {
            match self.factors.iter_mut().find(|factor| factor.var == new.var) {
                Some(factor) => {
                    factor.exponent += new.exponent;
                    factor.is_odd ^= new.is_odd;
                    factor.was_divisor |= new.was_divisor;
                    factor.was_inverted |= new.was_inverted;
                }
                None => self.factors.push(new),
            }
        }
        self
    }

    /// Returns `None` if statements cannot compute it with the same behavior at 0.
    pub fn emit(&self, emitter: &mut Emitter) -> Option<Arg> {
        if !self.coefficient.is_normal() {
            return None;
        }
        // Scalars are multiplied with each other first, which takes no pass over a tensor.
        let mut products = [Arg::Number(1.0); 2];
        let mut factors = self.factors.clone();
        factors.sort_by_key(|factor| factor.exponent < 0.0);
        for factor in factors {
            let is_matrix = emitter.is_matrix(factor.var);
            let value = factor.emit_without_inversion(emitter)?;
            let (func, index) = if factor.exponent < 0.0 {
                (
                    Func::DIVIDE,
                    usize::from(!is_matrix && products[1] != Arg::Number(1.0)),
                )
            } else {
                (Func::MULTIPLY, usize::from(!is_matrix))
            };
            products[index] = emitter.emit_call(func, &[products[index], value]);
        }
        let scalar = match products[1] {
            Arg::Number(_) => Arg::Number(self.coefficient),
            scalar => emitter.emit_call(Func::MULTIPLY, &[scalar, Arg::Number(self.coefficient)]),
        };
        Some(emitter.emit_call(Func::MULTIPLY, &[products[0], scalar]))
    }
}

impl Factor {
    fn emit_without_inversion(self, emitter: &mut Emitter) -> Option<Arg> {
        let x = Arg::Var(self.var);
        let range = emitter.get_range(x);
        let exponent = self.exponent.abs();
        if self.exponent < 0.0 && self.was_inverted || !exponent.is_finite() {
            return None;
        }
        let is_nonzero = self.was_divisor || self.was_inverted || !range.contains(0.0);
        let mut emit_unary = |func| Some(emitter.emit_call(func, &[x]));
        match (exponent, self.is_odd) {
            (0.0, false) if is_nonzero => Some(Arg::Number(1.0)),
            (0.0, _) if self.is_odd || range.low >= 0.0 => emit_unary(Func::SIGN),
            (1.0, _) if self.is_odd || range.low >= 0.0 => Some(x),
            (3.0, _) if self.is_odd || range.low >= 0.0 => emit_unary(CUBE),
            (0.5, false) => emit_unary(Func::SQRT),
            (1.0, false) => emit_unary(Func::ABS),
            (2.0, false) => emit_unary(Func::SQUARE),
            (0.5, true) => {
                let root = emit_unary(Func::SQRT)?;
                Some(emitter.emit_call(Func::DIVIDE, &[x, root]))
            }
            _ if range.low >= 0.0 => {
                Some(emitter.emit_call(Func::POWER, &[x, Arg::Number(exponent)]))
            }
            _ => None,
        }
    }
}

fn collect_factors(emitter: &mut Emitter, expands_all: bool) -> Option<Arg> {
    Monomial::expand_call(emitter, &emitter.get_statement().expr, expands_all, 0)?.emit(emitter)
}

/// Rebuilds a product from the calls that only it uses.
pub(super) fn collect_own_factors(emitter: &mut Emitter) -> Option<Arg> {
    collect_factors(emitter, false)
}

/// Rebuilds a product, also from values that have other uses.
pub(super) fn collect_all_factors(emitter: &mut Emitter) -> Option<Arg> {
    collect_factors(emitter, true)
}
