//! The error type of the library, and checks of input that several modules share.

use proxy_tasks::error::{CommandLineSpelling, InputError, Spelling, render_message};
use proxy_tasks::require;
use std::fmt::{self, Display};
use std::ops::RangeInclusive;

/// The result of any operation of the library.
pub type Result<T> = std::result::Result<T, Error>;

/// Why an operation ended without a result.
///
/// `Display` spells options as the command line does. [`Error::render`] takes another spelling.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request, or a file that it names, cannot be used.
    InvalidInput(#[from] InputError),
    /// The operation was cancelled. A run can be resumed.
    Interrupted,
    /// A user's evaluator fails with every program.
    Evaluator(String),
    /// Anything else, such as a full disk.
    Failure(String),
}

impl Error {
    pub(crate) fn invalid_input(message: impl Into<String>) -> Error {
        Error::InvalidInput(InputError(message.into()))
    }

    /// Prefixes the message of an input error with `location`.
    pub(crate) fn with_location(self, location: impl Display) -> Error {
        match self {
            Error::InvalidInput(error) => error.with_location(location).into(),
            other => other,
        }
    }

    /// Returns the message, with options and commands in `spelling`.
    pub fn render(&self, spelling: &dyn Spelling) -> String {
        let message = match self {
            Error::InvalidInput(InputError(message))
            | Error::Evaluator(message)
            | Error::Failure(message) => message,
            Error::Interrupted => "interrupted",
        };
        render_message(message, spelling)
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.render(&CommandLineSpelling))
    }
}

/// Checks that the setting or option `name` has a `value` in `range`.
pub(crate) fn check_range<T: PartialOrd + Display>(
    name: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    require!(
        range.contains(&value),
        "{name} is {value}; use {} to {}",
        range.start(),
        range.end()
    );
    Ok(())
}
