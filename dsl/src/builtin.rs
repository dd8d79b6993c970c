//! The built-in programs, which can be used by name.

use crate::ir::Program;
use crate::syntax::parse;

macro_rules! builtins {
    ($($name:literal)*) => {
        /// Maps the name of each built-in program to its source.
        pub const SOURCES: &[(&str, &str)] =
            &[$(($name, include_str!(concat!("../programs/", $name, ".opt")))),*];
    };
}

builtins! {
    "adamw" "adamw_start" "lion" "muon" "sgd" "momentum" "nesterov" "adagrad" "rmsprop" "adam"
    "nadamw" "signum" "adabelief" "lamb" "cautious_adamw" "normuon" "soap" "soap_muon" "kl_shampoo"
    "shampoo" "adafactor" "ademamix" "mars" "schedule_free" "prodigy" "forged" "forged2" "forged_lite"
}

/// The built-in programs that a search found, as opposed to the published ones.
pub const DISCOVERED_NAMES: [&str; 3] = ["forged", "forged2", "forged_lite"];

/// Iterates over the names of the built-in programs.
pub fn names() -> impl Iterator<Item = &'static str> {
    SOURCES.iter().map(|(name, _)| *name)
}

/// Returns the source of the built-in program `name`, if there is one.
pub fn get_source(name: &str) -> Option<&'static str> {
    SOURCES
        .iter()
        .find(|(builtin_name, _)| *builtin_name == name)
        .map(|(_, source)| *source)
}

/// Parses the built-in program `name`, if there is one.
pub fn get_program(name: &str) -> Option<Program> {
    get_source(name).map(|source| parse(source).expect("built-in programs are valid"))
}

/// Returns the first line of the comment at the start of `source`.
pub fn get_summary(source: &str) -> &str {
    source
        .lines()
        .next()
        .unwrap_or_default()
        .trim_start_matches("# ")
}
