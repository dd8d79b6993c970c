//! Renders a Python file: a framework's templates around the rules of a program.
//!
//! The templates define every helper, separated by two blank lines. Those that the program does not
//! need are removed after rendering.

mod framework;
mod variables;

pub(super) use framework::Framework;

use super::names::split_words;
use crate::ir::Program;
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, UndefinedBehavior};
use std::collections::HashMap;
use std::sync::LazyLock;

macro_rules! templates {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!($name, ".py.jinja")))),*] };
}

static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = Environment::empty();
    let syntax = SyntaxConfig::builder()
        .trim_blocks(true)
        .keep_trailing_newline(true)
        .build();
    environment.set_syntax(syntax.expect("the delimiters are the defaults"));
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    for (name, source) in templates![
        "optax/arithmetic",
        "optax/evaluation",
        "optax/layouts",
        "optax/linalg",
        "optax/roles",
        "optax/transformation",
        "optax/tree",
        "shared/header",
        "shared/output_layers",
        "shared/overrides",
        "shared/rules",
        "shared/shapes",
        "torch/arithmetic",
        "torch/calls",
        "torch/catalog",
        "torch/checkpoint",
        "torch/evaluation",
        "torch/heads",
        "torch/layers",
        "torch/linalg",
        "torch/operands",
        "torch/optimizer",
        "torch/sharding",
        "torch/sums",
    ] {
        environment
            .add_template(name, source)
            .expect("the templates are valid");
    }
    environment
});

/// The Python file that exports `program` as the class or function `name`.
pub(super) fn render_file(framework: &Framework, program: &Program, name: &str) -> String {
    let variables = variables::describe_program(framework, program, name);
    let source = ENVIRONMENT
        .get_template(framework.template)
        .and_then(|template| template.render(variables))
        .expect("the templates use only these variables");
    remove_unused_helpers(&source)
}

/// Removes the top-level definitions with private names that the rest of `source` never reaches.
fn remove_unused_helpers(source: &str) -> String {
    let blocks: Vec<&str> = source.trim_end().split("\n\n\n").collect();
    let mut unused: HashMap<&str, &str> = HashMap::new();
    let mut pending = Vec::new();
    for &block in &blocks {
        match find_private_name(block) {
            Some(name) => {
                let previous = unused.insert(name, block);
                assert!(previous.is_none(), "`{name}` is defined twice");
            }
            None => pending.push(block),
        }
    }
    while let Some(block) = pending.pop() {
        pending.extend(split_words(block).filter_map(|word| unused.remove(word)));
    }
    let used: Vec<&str> = (blocks.into_iter())
        .filter(|block| find_private_name(block).is_none_or(|name| !unused.contains_key(name)))
        .collect();
    used.join("\n\n\n") + "\n"
}

/// The name that a top-level `block` defines, if it starts with `_`.
fn find_private_name(block: &str) -> Option<&str> {
    let line = block.lines().find(|line| !line.starts_with(['#', '@']))?;
    let name = split_words(line).find(|word| !matches!(*word, "def" | "class"))?;
    name.starts_with('_').then_some(name)
}
