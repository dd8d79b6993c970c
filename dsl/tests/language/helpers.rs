//! Helpers that several test modules share.

use optforge_dsl::{Graph, Mutator, Program, ProgramHash, SearchSpace, parse};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

/// Parses `body` under the default signature. Adds `return update, v1, v2` if it has no `return`.
pub fn parse_body(body: &str) -> Program {
    parse_with_states("v1, v2", body)
}

/// The same as [`parse_body`], with the comma-separated `states`.
pub fn parse_with_states(states: &str, body: &str) -> Program {
    let states = if states.is_empty() {
        String::new()
    } else {
        format!("{states}, ")
    };
    let return_line = if body.contains("return") {
        String::new()
    } else {
        format!("return update, {states}")
    };
    let source = format!("def train(w, g, {states}lr):\n{body}\n{return_line}");
    parse(&source).unwrap_or_else(|error| panic!("{}", error.render("test", &source)))
}

pub fn compute_hash(program: &Program) -> ProgramHash {
    Graph::new(program).hash()
}

/// Prints `program`, parses the text, and returns the hash of the result.
pub fn compute_reparsed_hash(program: &Program) -> ProgramHash {
    compute_hash(&parse(&program.to_string()).unwrap())
}

/// Creates a mutator that may use every function, with a cost limit that is rarely reached.
pub fn create_mutator() -> Mutator {
    Mutator {
        space: SearchSpace {
            allows_evaluation_weights: true,
            max_cost: 1e3,
            max_statement_count: 80,
            ..SearchSpace::create_unlimited()
        },
    }
}

pub fn create_rng(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}
