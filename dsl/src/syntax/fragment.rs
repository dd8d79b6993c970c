//! Formats single expressions, with the parentheses that their precedence requires.

use crate::ir::{Expr, Func};

/// The precedence of an expression's outermost operator, from lowest to highest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Precedence {
    Sum,
    Product,
    Unary,
    Power,
    Atom,
}

/// The text of an expression.
#[derive(Clone)]
pub(crate) struct Fragment {
    pub text: String,
    pub precedence: Precedence,
}

impl Fragment {
    pub fn new(text: impl Into<String>, precedence: Precedence) -> Fragment {
        Fragment {
            text: text.into(),
            precedence,
        }
    }

    /// Creates a fragment that never needs parentheses.
    pub fn atom(text: impl Into<String>) -> Fragment {
        Fragment::new(text, Precedence::Atom)
    }

    /// Returns the text, in parentheses if its precedence is below `min_precedence`.
    fn into_operand(self, min_precedence: Precedence) -> String {
        if self.precedence < min_precedence {
            format!("({})", self.text)
        } else {
            self.text
        }
    }
}

/// Returns the shortest text that parses as `value`.
pub(crate) fn format_number(value: f32) -> Fragment {
    let is_fixed_point = value == 0.0 || (1e-3..1e7).contains(&value.abs());
    let text = if is_fixed_point {
        format!("{value}")
    } else {
        format!("{value:e}")
    };
    if value.is_sign_negative() {
        Fragment::new(text, Precedence::Unary)
    } else {
        Fragment::atom(text)
    }
}

/// The same as [`format_expr`], but with the epsilon of `/`, and with `abs` if `takes_absolute_value`.
/// The text has the meaning that it has in NumPy.
pub(crate) fn format_explicit_expr(
    expr: &Expr,
    mut args: Vec<Fragment>,
    takes_absolute_value: bool,
) -> Fragment {
    match expr.func() {
        Some(Func::DIVIDE) => {
            args[1] = Fragment::new(format!("{} + 1e-8", args[1].text), Precedence::Sum);
        }
        Some(func) if takes_absolute_value && func.name == "log1p" => {
            return Fragment::atom(format!("log(abs({} + 1))", args[0].text));
        }
        _ if takes_absolute_value => args[0] = Fragment::atom(format!("abs({})", args[0].text)),
        _ => {}
    }
    format_expr(expr, args)
}

/// Formats `expr`, given the fragments of its `args`.
pub(crate) fn format_expr(expr: &Expr, mut args: Vec<Fragment>) -> Fragment {
    use Precedence::{Atom, Power, Product, Sum, Unary};
    let Some(func) = expr.func() else {
        return args.remove(0);
    };
    let mut format_infix = |precedence, min_left, min_right| {
        let operator = func.operator.expect("the function has an operator");
        let left = args.remove(0).into_operand(min_left);
        let right = args.remove(0).into_operand(min_right);
        Fragment::new(format!("{left} {operator} {right}"), precedence)
    };
    match func {
        Func::ADD | Func::SUBTRACT => format_infix(Sum, Sum, Product),
        Func::MULTIPLY | Func::DIVIDE | Func::MATMUL => format_infix(Product, Product, Unary),
        Func::POWER => format_infix(Power, Atom, Unary),
        Func::TRANSPOSE => Fragment::atom(format!("{}.T", args.remove(0).into_operand(Atom))),
        // The negation of a literal is written as a call, because `-3` would parse as a literal.
        Func::NEGATIVE if expr.vars().count() == 1 => {
            Fragment::new(format!("-{}", args.remove(0).into_operand(Power)), Unary)
        }
        _ => {
            let args: Vec<String> = args.into_iter().map(|arg| arg.text).collect();
            Fragment::atom(format!("{}({})", func.name, args.join(", ")))
        }
    }
}
