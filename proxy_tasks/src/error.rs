//! The error for invalid input, and the spelling of the options and commands that messages name.
//!
//! A message is written once. It names options and commands through [`format_option`],
//! [`format_option_value`] and [`format_command`], which insert placeholders. Each interface then
//! replaces the placeholders with its own spelling, in [`render_message`].

use std::fmt::{self, Display};

// Unicode reserves these noncharacters for internal use, so users' text does not contain them.
const OPTION_START: char = '\u{FDD0}';
const COMMAND_START: char = '\u{FDD1}';
const SEPARATOR: char = '\u{FDD2}';
const END: char = '\u{FDD3}';

/// How an interface spells options and commands.
pub trait Spelling {
    /// Spells the option `name`, which is in snake case, with `value` if the message suggests one.
    fn spell_option(&self, name: &str, value: Option<&str>) -> String;

    /// Spells the command `name`, with the path of the run that it is to be applied to, if any.
    fn spell_command(&self, name: &str, run: Option<&str>) -> String;
}

/// The spelling of the command line: `--max-state 1` and `optforge resume RUN`.
pub struct CommandLineSpelling;

impl Spelling for CommandLineSpelling {
    fn spell_option(&self, name: &str, value: Option<&str>) -> String {
        let flag = format!("--{}", name.replace('_', "-"));
        match value {
            Some(value) => format!("{flag} {}", quote_for_shell(value)),
            None => flag,
        }
    }

    fn spell_command(&self, name: &str, run: Option<&str>) -> String {
        match run {
            Some(run) => format!("`optforge {name} {}`", quote_for_shell(run)),
            None => format!("`optforge {name}`"),
        }
    }
}

fn quote_for_shell(word: &str) -> String {
    shlex::try_quote(word).unwrap_or(word.into()).into_owned()
}

/// Returns the placeholder for the option `name`, such as `max_state`.
pub fn format_option(name: &str) -> String {
    format!("{OPTION_START}{name}{END}")
}

/// Returns the placeholder for the option `name` set to `value`.
pub fn format_option_value(name: &str, value: impl Display) -> String {
    format!("{OPTION_START}{name}{SEPARATOR}{value}{END}")
}

/// Returns the placeholder for the command `name`.
pub fn format_command(name: &str) -> String {
    format!("{COMMAND_START}{name}{END}")
}

/// Returns the placeholder for the command `name` applied to the run directory `run`.
pub fn format_run_command(name: &str, run: impl Display) -> String {
    format!("{COMMAND_START}{name}{SEPARATOR}{run}{END}")
}

/// Replaces the placeholders in `message`.
pub fn render_message(message: &str, spelling: &dyn Spelling) -> String {
    let mut rendered = String::new();
    for part in message.split(END) {
        let Some((text, placeholder)) = part.split_once([OPTION_START, COMMAND_START]) else {
            rendered += part;
            continue;
        };
        let (name, value) = match placeholder.split_once(SEPARATOR) {
            Some((name, value)) => (name, Some(value)),
            None => (placeholder, None),
        };
        rendered += text;
        rendered += &if part.contains(OPTION_START) {
            spelling.spell_option(name, value)
        } else {
            spelling.spell_command(name, value)
        };
    }
    rendered
}

/// Input that cannot be used. The message names the location, the cause and the fix.
///
/// `Display` uses [`CommandLineSpelling`].
#[derive(Clone, Debug, thiserror::Error)]
pub struct InputError(pub String);

impl InputError {
    /// Prefixes the message with `location`.
    pub fn with_location(self, location: impl Display) -> InputError {
        InputError(format!("{location}: {}", self.0))
    }
}

impl Display for InputError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&render_message(&self.0, &CommandLineSpelling))
    }
}

/// Returns an [`InputError`] with a formatted message unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::InputError(format!($($message)+)).into());
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn display_spells_placeholders_as_flags_and_keeps_other_text() {
        let error = InputError(format!(
            "a--b: omit {}, pass {}, or run {} or {}.",
            format_option("max_state"),
            format_option_value("drop", "unit price"),
            format_command("list"),
            format_run_command("resume", "runs/a"),
        ));
        assert_eq!(
            error.to_string(),
            "a--b: omit --max-state, pass --drop 'unit price', or run `optforge list` or \
             `optforge resume runs/a`."
        );
    }
}
