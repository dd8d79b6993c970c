//! The handle by which programs refer to a function.

use super::definition::Function;
use super::table::TABLE;
use crate::ir::error::IrError;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Deref;

/// The rows of the table, indexed by opcode.
static FUNCTIONS_BY_OPCODE: [&Function; TABLE.len()] = {
    let mut functions = [&TABLE[0]; TABLE.len()];
    let mut opcode = 0;
    while opcode < TABLE.len() {
        // The search fails to compile if an opcode is missing, and therefore if one is repeated.
        let mut row_index = 0;
        while TABLE[row_index].opcode as usize != opcode {
            row_index += 1;
        }
        functions[opcode] = &TABLE[row_index];
        opcode += 1;
    }
    functions
};

/// A function of the language. It is identified, ordered and serialized by its opcode, and
/// dereferences to its [`Function`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u8")]
pub struct Func(u8);

macro_rules! function_constants {
    ($($constant:ident = $name:literal,)*) => {
        $(
            #[doc = concat!("The function `", $name, "`.")]
            pub const $constant: Func = Func::from_const_name($name);
        )*
    };
}

impl Func {
    // The functions that algebraic identities, mutations or exports refer to.
    function_constants! {
        ADD = "add",
        SUBTRACT = "subtract",
        MULTIPLY = "multiply",
        DIVIDE = "divide",
        POWER = "power",
        NEGATIVE = "negative",
        ABS = "abs",
        SIGN = "sign",
        SQRT = "sqrt",
        SQUARE = "square",
        RECIPROCAL = "reciprocal",
        MAXIMUM = "maximum",
        MINIMUM = "minimum",
        INTERPOLATE = "interpolate",
        CLIP = "clip_by_global_norm",
        STEP = "step",
        IF_MATRIX = "if_matrix",
        IF_EMBEDDING = "if_embedding",
        IF_OUTPUT = "if_output",
        IF_FIRST_STEP = "if_first_step",
        IF_EVERY = "if_every",
        PROGRESS = "progress",
        NORM = "norm",
        MEAN = "mean",
        RMS = "rms",
        FAN_OUT = "fan_out",
        FAN_IN = "fan_in",
        ROW_MEAN = "row_mean",
        COL_MEAN = "col_mean",
        ORTHOGONALIZE = "orthogonalize",
        MATMUL = "matmul",
        TRANSPOSE = "transpose",
        LEFT_IDENTITY = "left_identity",
        RIGHT_IDENTITY = "right_identity",
        MATRIX_POWER = "matrix_power",
        REFINE_BASIS = "refine_basis",
    }

    /// Returns the function called `name`. In a constant, an unknown `name` is a compile error.
    pub(crate) const fn from_const_name(name: &str) -> Func {
        let mut row_index = 0;
        while !TABLE[row_index].name.eq_ignore_ascii_case(name) {
            row_index += 1;
        }
        Func(TABLE[row_index].opcode)
    }

    /// Returns the function whose name, alias or operator is `name`.
    pub fn from_name(name: &str) -> Option<Func> {
        Func::all().find(|func| {
            func.name == name || func.alias == Some(name) || func.operator == Some(name)
        })
    }

    /// Returns the function whose opcode is `opcode`, or an error if there is none.
    pub fn from_opcode(opcode: u8) -> Result<Func, IrError> {
        if usize::from(opcode) < TABLE.len() {
            Ok(Func(opcode))
        } else {
            Err(IrError(format!(
                "an opcode must be less than {}, got {opcode}",
                TABLE.len()
            )))
        }
    }

    /// Iterates over all functions in the order of their opcodes.
    pub fn all() -> impl Iterator<Item = Func> + Clone {
        (0..TABLE.len() as u8).map(Func)
    }

    /// Iterates over the names and aliases of all functions.
    pub fn all_names() -> impl Iterator<Item = &'static str> {
        Func::all()
            .flat_map(|func| [Some(func.name), func.alias])
            .flatten()
    }

    /// Returns the stable identifier that hashes and stored programs use.
    pub fn opcode(self) -> u8 {
        self.0
    }
}

impl TryFrom<u8> for Func {
    type Error = IrError;

    fn try_from(opcode: u8) -> Result<Func, IrError> {
        Func::from_opcode(opcode)
    }
}

impl Deref for Func {
    type Target = Function;

    fn deref(&self) -> &'static Function {
        FUNCTIONS_BY_OPCODE[self.0 as usize]
    }
}

impl fmt::Debug for Func {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name)
    }
}
