//! How messages name options and commands for a user of the Python package.

use optforge::{CommandLineSpelling, Spelling};

/// Spells options as keyword arguments, and commands as calls.
pub struct PythonSpelling;

impl Spelling for PythonSpelling {
    fn spell_option(&self, name: &str, value: Option<&str>) -> String {
        let literal = value.map(format_string_literal).unwrap_or_default();
        format!("{name}={literal}")
    }

    fn spell_command(&self, name: &str, run: Option<&str>) -> String {
        let run_literal = run.map(format_string_literal).unwrap_or_default();
        match name {
            "resume" | "funnel" | "top" | "report" if run.is_some() => {
                format!("`Run({run_literal}).{name}()`")
            }
            "resume" | "funnel" | "top" | "report" => format!("`Run.{name}()`"),
            "inspect" | "export" if run.is_some() => format!("`Program({run_literal}).{name}()`"),
            "inspect" | "export" => format!("`Program.{name}()`"),
            "eval" => format!("`optforge.evaluate({run_literal})`"),
            "search" | "discover" | "merge" | "tune" | "simplify" | "ablate" | "validate" => {
                format!("`optforge.{name}({run_literal})`")
            }
            _ => CommandLineSpelling.spell_command(name, run),
        }
    }
}

/// Every escape that `serde_json` writes has the same meaning in Python.
fn format_string_literal(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
