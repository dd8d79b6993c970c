//! The types of values. Shapes are symbolic: a tensor has R rows and C columns, and R is never C.

use serde::Serialize;
use std::fmt;

/// One of the two dimensions of a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Axis {
    /// R, the number of output units.
    Rows,
    /// C, the number of inputs of each unit.
    Columns,
}

/// The type of a value. A scalar or per-tensor value is broadcast where it is combined with a
/// matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Type {
    /// One number.
    Scalar,
    /// One number for each tensor.
    PerTensor,
    /// R x C: one number for each weight.
    Full,
    /// C x R
    Transposed,
    /// R x R
    Left,
    /// C x C
    Right,
}

impl Type {
    /// Whether this is one of the four types that have rows and columns.
    pub fn is_matrix(self) -> bool {
        self >= Type::Full
    }

    /// Whether this is [`Type::Left`] or [`Type::Right`].
    pub fn is_square(self) -> bool {
        self >= Type::Left
    }

    /// Returns the lengths of the rows and columns. A type that is not a matrix counts as full.
    pub(crate) fn axes(self) -> [Axis; 2] {
        match self {
            Type::Scalar | Type::PerTensor | Type::Full => [Axis::Rows, Axis::Columns],
            Type::Transposed => [Axis::Columns, Axis::Rows],
            Type::Left => [Axis::Rows; 2],
            Type::Right => [Axis::Columns; 2],
        }
    }

    /// The inverse of [`Type::axes`].
    pub(crate) fn from_axes(axes: [Axis; 2]) -> Type {
        match axes {
            [Axis::Rows, Axis::Columns] => Type::Full,
            [Axis::Columns, Axis::Rows] => Type::Transposed,
            [Axis::Rows, Axis::Rows] => Type::Left,
            [Axis::Columns, Axis::Columns] => Type::Right,
        }
    }

    /// Whether a value of the type `other` can be broadcast to this type.
    pub(crate) fn can_hold(self, other: Type) -> bool {
        self == other || (other < self && !other.is_matrix())
    }

    /// Returns the name, with the shape if it is a matrix, as in `left (R x R)`.
    pub fn format_with_shape(self) -> String {
        if !self.is_matrix() {
            return self.to_string();
        }
        let [rows, columns] = self.axes().map(|axis| match axis {
            Axis::Rows => 'R',
            Axis::Columns => 'C',
        });
        format!("{self} ({rows} x {columns})")
    }
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Type::Scalar => "scalar",
            Type::PerTensor => "per-tensor",
            Type::Full => "full",
            Type::Transposed => "transposed",
            Type::Left => "left",
            Type::Right => "right",
        })
    }
}

/// The values that a function's parameter accepts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TypeSet {
    Any,
    /// A scalar that depends only on literals.
    Constant,
    Scalar,
    /// A scalar or per-tensor value.
    NotMatrix,
    /// Any of the four matrix types.
    Matrix,
    Full,
    Square,
}

impl TypeSet {
    pub fn contains(self, value_type: Type) -> bool {
        match self {
            TypeSet::Any => true,
            TypeSet::Constant | TypeSet::Scalar => value_type == Type::Scalar,
            TypeSet::NotMatrix => !value_type.is_matrix(),
            TypeSet::Matrix => value_type.is_matrix(),
            TypeSet::Full => value_type == Type::Full,
            TypeSet::Square => value_type.is_square(),
        }
    }

    pub fn requires_matrix(self) -> bool {
        !self.contains(Type::Scalar)
    }

    pub fn excludes_matrices(self) -> bool {
        self != TypeSet::Any && self.contains(Type::Scalar)
    }
}

/// The stored shape of a matrix. An axis along which the value is constant is `None`, and has
/// length 1 in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Extent {
    pub rows: Option<Axis>,
    pub columns: Option<Axis>,
}

impl Extent {
    /// One number for each tensor.
    pub const SINGLE: Extent = Extent {
        rows: None,
        columns: None,
    };
    /// The shape of the weights.
    pub const FULL: Extent = Extent {
        rows: Some(Axis::Rows),
        columns: Some(Axis::Columns),
    };

    /// Returns the extent of a value of `matrix_type` that is constant along no axis.
    pub fn from_type(matrix_type: Type) -> Extent {
        let [rows, columns] = matrix_type.axes().map(Some);
        Extent { rows, columns }
    }

    /// Returns the smallest extent to which both `self` and `other` can be broadcast.
    pub fn union(self, other: Extent) -> Extent {
        Extent {
            rows: self.rows.or(other.rows),
            columns: self.columns.or(other.columns),
        }
    }

    pub fn transpose(self) -> Extent {
        Extent {
            rows: self.columns,
            columns: self.rows,
        }
    }
}
