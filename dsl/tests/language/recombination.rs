//! Tests of grafts and crossover.

use crate::helpers::{compute_hash, create_mutator, create_rng};
use optforge_dsl::analysis::{CostClass, compute_structure_hash, estimate_cost};
use optforge_dsl::transform::normalize_program;
use optforge_dsl::{Graph, Mutant, Mutation, Program, SearchSpace, builtin, parse};
use std::collections::HashSet;

fn edit_builtin(name: &str, replacements: &[(&str, &str)]) -> Program {
    let mut source = builtin::get_source(name).unwrap().to_owned();
    for (old, new) in replacements {
        assert!(source.contains(old), "{old}");
        source = source.replace(old, new);
    }
    parse(&source).unwrap()
}

fn fix_scale(child: Mutant) -> Program {
    normalize_program(&child.with_scale_factor(1.0).program)
}

#[test]
fn grafts_build_known_optimizers_from_their_parts() {
    let mutator = create_mutator();
    let rng = &mut create_rng(1);
    let parent = parse("def train(w, g, v, lr):\nv = v * 0.9 + g\nreturn sign(v) * lr, v").unwrap();
    let hashes: HashSet<_> = (0..20_000)
        .map(|_| compute_structure_hash(&fix_scale(mutator.graft_block(&parent, rng))))
        .collect();
    for (states, lines) in [
        // Muon's block.
        (
            "",
            "x = if_matrix(orthogonalize(interpolate(v, g, 0.05)), v)",
        ),
        // Shampoo's, with its two states.
        (
            ", left, right",
            "rate = 0.05\npower = -0.25\ndamping = 1e-6
left = interpolate(left, g @ g.T, rate)
right = interpolate(right, g.T @ g, rate)
x = if_matrix(matrix_power(left, power, damping) @ v @ matrix_power(right, power, damping), v)",
        ),
        // One from the library of blocks.
        (
            "",
            "rows = v / sqrt(row_mean(square(v)))\nx = rows / sqrt(col_mean(square(rows)))",
        ),
    ] {
        let source = format!(
            "def train(w, g, v{states}, lr):\nv = v * 0.9 + g\n{lines}\nreturn sign(x) * lr, v{states}"
        );
        let expected = normalize_program(&parse(&source).unwrap());
        assert!(
            hashes.contains(&compute_structure_hash(&expected)),
            "{source}"
        );
    }
}

#[test]
fn crossover_combines_the_changes_of_two_relatives() {
    let first_change = ("average / sqrt(variance)", "tanh(average / sqrt(variance))");
    let second_change = (
        "orthogonalize(interpolate(v1, g, matrix_rate))",
        "orthogonalize(cbrt(v1))",
    );
    let new_constant = ("rate2 = 0.001", "rate2 = 0.02");
    let parent = edit_builtin("muon", &[first_change]);
    let donor = edit_builtin("muon", &[second_change, new_constant]);
    let mutator = create_mutator();
    let rng = &mut create_rng(2);
    let hashes: HashSet<_> = (0..300)
        .map(|_| compute_hash(&fix_scale(mutator.cross_programs(&parent, &donor, rng))))
        .collect();
    for changes in [
        &[first_change, second_change][..],
        &[first_change, new_constant],
        &[],
    ] {
        assert!(
            hashes.contains(&compute_hash(&edit_builtin("muon", changes))),
            "{changes:?}"
        );
    }
    assert!(!hashes.contains(&compute_hash(&parent)));
    assert_eq!(
        mutator.cross_programs(&parent, &parent, rng).mutation,
        Mutation::None
    );
}

#[test]
fn recombined_programs_stay_in_the_space_and_print_as_themselves() {
    let donors: Vec<Program> = builtin::names()
        .map(|name| builtin::get_program(name).unwrap())
        .collect();
    for (max_cost_class, max_state_count) in std::iter::zip(CostClass::ALL, [2, 4, 12]) {
        let mut mutator = create_mutator();
        mutator.space.functions =
            SearchSpace::resolve_function_names(&["extended".into()]).unwrap();
        mutator.space.max_cost_class = max_cost_class;
        mutator.space.max_state_count = max_state_count;
        mutator.space.max_cost = 150.0;
        let rng = &mut create_rng(3);
        let mut classes = Vec::new();
        for (index, donor) in donors.iter().cycle().enumerate().take(200) {
            let mut parent = builtin::get_program(["lion", "adamw"][index % 2]).unwrap();
            for generation in 0..6 {
                let child = match generation % 3 {
                    0 => mutator.cross_programs(&parent, donor, rng),
                    1 => mutator.graft_block(&parent, rng),
                    _ => mutator.mutate(&parent, rng),
                };
                parent = child.with_scale_factor(2.0).program;
                let graph = Graph::new(&parent);
                assert!(mutator.space.contains_functions_of(&parent), "{parent}");
                assert!(SearchSpace::count_lines(&parent) <= mutator.space.max_statement_count);
                assert!(graph.state_count() <= max_state_count && estimate_cost(&graph) <= 160.0);
                assert_eq!(
                    compute_hash(&parse(&parent.to_string()).unwrap()),
                    graph.hash(),
                    "{parent}"
                );
                classes.push(CostClass::new(&graph));
            }
        }
        assert_eq!(classes.into_iter().max(), Some(max_cost_class));
    }
}

#[test]
fn builtins_have_their_cost_classes() {
    let classify = |name| CostClass::new(&Graph::new(&builtin::get_program(name).unwrap()));
    assert_eq!(
        ["adafactor", "normuon", "soap_muon"].map(classify),
        CostClass::ALL
    );
}
