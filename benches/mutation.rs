//! Measures the mutants per second on one thread, including type checking, pruning and hashing.

use dsl::{Mutator, Program, builtin};
use optforge::evolution::EvolutionConfig;
use proxy_tasks::rng::create_rng;
use std::hint::black_box;
use std::time::Instant;

const MUTANT_COUNT: u64 = 500_000;

/// Mutates `program` until it nearly reaches `max_statement_count`. Like a genome late in a search,
/// the result consists mostly of dead statements.
fn grow_genome(mutator: &Mutator, program: &Program) -> Program {
    let rng = &mut create_rng("bench", &[]);
    let mut genome = program.clone();
    while genome.statements().len() < mutator.space.max_statement_count - 1 {
        let child = mutator.mutate(&genome, rng);
        if child.live_call_count >= program.call_count() {
            genome = child.program;
        }
    }
    genome
}

fn main() {
    let space = EvolutionConfig::default()
        .build_space()
        .expect("the default settings are valid");
    let mutator = Mutator { space };
    let adamw = builtin::get_program("adamw").expect("`adamw` is built in");
    let long_genome = grow_genome(&mutator, &adamw);
    for (name, parent) in [("adamw", adamw), ("full-length genome", long_genome)] {
        let start_time = Instant::now();
        for index in 0..MUTANT_COUNT {
            let rng = &mut create_rng("bench", &[index]);
            black_box(mutator.mutate(&parent, rng).graph.hash());
        }
        let mutants_per_second = MUTANT_COUNT as f64 / start_time.elapsed().as_secs_f64();
        println!("{name}: {mutants_per_second:.0} mutants per second");
    }
}
