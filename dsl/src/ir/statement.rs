//! Variables, expressions and statements.

use super::error::IrError;
use super::function::{Func, MAX_ARITY};
use serde::{Deserialize, Serialize};

/// The maximum number of states of a program.
pub const MAX_STATE_COUNT: usize = 12;

/// A variable, identified by its index. The program's parameters come first, in the order `w`, `g`,
/// the first two states, `lr`, the other states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Var(pub(crate) u16);

impl Var {
    /// The weights.
    pub const W: Var = Var(0);
    /// The gradients.
    pub const G: Var = Var(1);
    /// The value of the learning-rate schedule.
    pub const LR: Var = Var(4);
    /// The number of parameters that are not states.
    pub(crate) const FIXED_PARAMETER_COUNT: usize = 3;
    /// The number of states that every program has, even if its source declares fewer.
    pub(crate) const MIN_STATE_COUNT: usize = 2;

    /// Half the range of the index, so that transformations can always add variables.
    const MAX_COUNT: usize = 1 << 15;

    /// Returns the variable at `index`, or an error if `index` exceeds the limit.
    pub fn from_index(index: usize) -> Result<Var, IrError> {
        if index < Var::MAX_COUNT {
            Ok(Var(index as u16))
        } else {
            Err(IrError(format!(
                "a variable's index must be less than {}, got {index}",
                Var::MAX_COUNT
            )))
        }
    }

    /// Returns the variable's index.
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// Returns the parameter that holds a state, as the previous step returned it.
    pub const fn from_state_index(state_index: usize) -> Var {
        let offset = if state_index < Var::MIN_STATE_COUNT {
            2
        } else {
            3
        };
        Var((state_index + offset) as u16)
    }

    /// The inverse of [`Var::from_state_index`]. `self` must be a parameter.
    pub(crate) fn state_index(self) -> Option<usize> {
        match self.index() {
            0 | 1 | 4 => None,
            index @ (2 | 3) => Some(index - 2),
            index => Some(index - 3),
        }
    }

    /// Returns the name that the parameter `self` has in a generated program.
    pub(crate) fn format_default_name(self) -> String {
        match self.state_index() {
            Some(state_index) => format!("v{}", state_index + 1),
            None if self == Var::W => "w".into(),
            None if self == Var::G => "g".into(),
            None => "lr".into(),
        }
    }
}

/// An argument of a call.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Arg {
    /// A variable.
    Var(Var),
    /// A literal, which is finite in every program.
    Number(f32),
}

impl Arg {
    /// The value of the arguments past a function's arity.
    pub(crate) const UNUSED: Arg = Arg::Number(0.0);

    /// Returns the variable, or `None` for a literal.
    pub fn as_var(self) -> Option<Var> {
        match self {
            Arg::Var(var) => Some(var),
            Arg::Number(_) => None,
        }
    }
}

/// The right-hand side of a statement.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Expr {
    /// A named constant, or a copy of a variable.
    Copy(Arg),
    /// A call. Arguments past the function's arity are `Arg::Number(0.0)`.
    Call(Func, [Arg; MAX_ARITY]),
}

impl Expr {
    /// Creates the call `func(args)`.
    ///
    /// # Panics
    /// If the length of `args` is not the arity of `func`.
    pub fn call(func: Func, args: &[Arg]) -> Expr {
        assert_eq!(args.len(), func.arity());
        let mut padded_args = [Arg::UNUSED; MAX_ARITY];
        padded_args[..args.len()].copy_from_slice(args);
        Expr::Call(func, padded_args)
    }

    /// Whether this is an [`Expr::Call`].
    pub fn is_call(&self) -> bool {
        matches!(self, Expr::Call(..))
    }

    /// Whether this counts toward a program's length: any call except `.T`.
    pub fn is_counted_call(&self) -> bool {
        self.func().is_some_and(|func| func != Func::TRANSPOSE)
    }

    /// Returns the called function, or `None` for a copy.
    pub fn func(&self) -> Option<Func> {
        match self {
            Expr::Copy(_) => None,
            Expr::Call(func, _) => Some(*func),
        }
    }

    /// Returns the arguments, without padding. A copy has one.
    pub fn args(&self) -> &[Arg] {
        match self {
            Expr::Copy(arg) => std::slice::from_ref(arg),
            Expr::Call(func, args) => &args[..func.arity()],
        }
    }

    /// The mutable form of [`Expr::args`].
    pub fn args_mut(&mut self) -> &mut [Arg] {
        match self {
            Expr::Copy(arg) => std::slice::from_mut(arg),
            Expr::Call(func, args) => &mut args[..func.arity()],
        }
    }

    /// Iterates over the arguments that are variables.
    pub fn vars(&self) -> impl Iterator<Item = Var> {
        self.args().iter().filter_map(|arg| arg.as_var())
    }

    /// Replaces each variable `var` among the arguments with `map(var)`.
    pub(crate) fn map_vars(&mut self, map: impl Fn(Var) -> Var) {
        for arg in self.args_mut() {
            if let Arg::Var(var) = arg {
                *var = map(*var);
            }
        }
    }
}

/// The assignment `target = expr`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    /// The assigned variable.
    pub target: Var,
    /// The assigned value.
    pub expr: Expr,
    /// Whether its line ends in `# frozen`.
    pub is_frozen: bool,
}

impl Statement {
    /// Creates a statement that is not frozen.
    pub fn new(target: Var, expr: Expr) -> Statement {
        Statement {
            target,
            expr,
            is_frozen: false,
        }
    }
}
