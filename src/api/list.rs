//! The command `list`.

use crate::report::format_columns;
use dsl::{Func, FunctionSet, builtin};
use proxy_tasks::data;
use proxy_tasks::spec::Suite;
use serde::Serialize;
use std::fmt::{self, Display};

/// A built-in optimizer.
#[derive(Clone, Debug, Serialize)]
pub struct BuiltinProgram {
    /// Its name.
    pub name: &'static str,
    /// One line about it.
    #[serde(rename = "about")]
    pub description: &'static str,
}

/// A function of the language.
#[derive(Clone, Debug, Serialize)]
pub struct FunctionDescription {
    /// Its name.
    pub name: &'static str,
    /// Another name for it.
    pub alias: Option<&'static str>,
    /// Its infix operator.
    pub operator: Option<&'static str>,
    /// The smallest set that has it.
    pub set: FunctionSet,
    /// The number of its arguments.
    pub arity: usize,
    /// What it computes.
    pub meaning: &'static str,
    /// How a call is written.
    #[serde(skip)]
    pub signature: String,
}

/// The report of [`list_builtins`].
#[derive(Clone, Debug, Serialize)]
pub struct ListReport {
    /// The built-in optimizers.
    pub programs: Vec<BuiltinProgram>,
    /// The built-in suites.
    pub suites: Vec<Suite>,
    /// The names of the built-in data sets.
    #[serde(rename = "data")]
    pub dataset_names: Vec<&'static str>,
    /// The functions of the language.
    pub functions: Vec<FunctionDescription>,
}

/// Lists the built-in programs, suites, data sets and functions.
pub fn list_builtins() -> ListReport {
    let describe_function = |function: Func| FunctionDescription {
        name: function.name,
        alias: function.alias,
        operator: function.operator,
        set: function.set,
        arity: function.arity(),
        meaning: function.description,
        signature: function.format_signature(),
    };
    ListReport {
        programs: builtin::SOURCES
            .iter()
            .map(|&(name, source)| BuiltinProgram {
                name,
                description: builtin::get_summary(source),
            })
            .collect(),
        suites: Suite::list_builtins().collect(),
        dataset_names: data::list_builtin_names().collect(),
        functions: Func::all().map(describe_function).collect(),
    }
}

impl Display for ListReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let programs = self
            .programs
            .iter()
            .map(|program| [program.name, program.description].map(String::from));
        let suites = self
            .suites
            .iter()
            .map(|suite| [suite.name.clone(), suite.description.clone()]);
        writeln!(formatter, "Programs:\n{}", format_columns(programs))?;
        writeln!(formatter, "Suites:\n{}", format_columns(suites))?;
        writeln!(
            formatter,
            "Data sets:\n  {}\n",
            self.dataset_names.join(", ")
        )?;
        for (title, set) in [
            ("Paper", FunctionSet::Paper),
            ("Extended", FunctionSet::Extended),
            ("Explicit", FunctionSet::Explicit),
        ] {
            let rows = self
                .functions
                .iter()
                .filter(|function| function.set == set)
                .map(|function| {
                    let other_spelling = function.operator.or(function.alias).unwrap_or_default();
                    [&function.signature, other_spelling, function.meaning].map(String::from)
                });
            writeln!(formatter, "{title} functions:\n{}", format_columns(rows))?;
        }
        Ok(())
    }
}
