//! The error of the checked constructors.

/// Data that does not describe a valid program, function, variable or mutation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct IrError(pub(crate) String);
