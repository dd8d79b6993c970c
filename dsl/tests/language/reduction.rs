//! Tests of the algebra that spans several statements.

use crate::helpers::{create_mutator, create_rng, parse_body};
use crate::reference::compute_reference_updates;
use optforge_dsl::analysis::{compute_structure_hash, find_live_calls};
use optforge_dsl::transform::{
    assign_descriptive_names, convert_to_ssa, find_reduction, get_weight_decay,
};
use optforge_dsl::{Program, STEP_SIZE, builtin, parse};

fn reduce_fully(program: &Program) -> Program {
    let mut program = convert_to_ssa(program);
    while let Some(rewrite) = find_live_calls(&program)
        .into_iter()
        .find_map(|index| find_reduction(&program, index))
    {
        program = convert_to_ssa(&rewrite.program);
    }
    program
}

/// Returns the fraction of the entries of all updates that differ by more than 1%.
fn measure_disagreement(a: &Program, b: &Program) -> f64 {
    let [a, b] = [a, b].map(compute_reference_updates);
    let differing = std::iter::zip(&a, &b).filter(|&(&a, &b)| {
        let [a, b] = [a, b].map(f32::from_bits);
        (a - b).abs() > 0.01 * a.abs() + 1e-12
    });
    differing.count() as f64 / a.len() as f64
}

#[test]
fn hidden_algebra_is_found_and_keeps_the_updates() {
    for (original, expected_count) in [
        ("update = g * 3 / abs(g)", 2),
        (
            "c = 0.3; update = (c * g) * reciprocal(sqrt(square(g * c)))",
            1,
        ),
        ("update = abs(g) * w * sign(g)", 1),
        ("update = sign(tanh(0.2 * arcsinh(g)))", 1),
        ("update = sign(g / sqrt(abs(w) + 1))", 1),
        ("update = sin(tanh(0.5 * sign(g))) * 0.1", 2),
        ("update = maximum(minimum(sign(g), 2), -1)", 1),
        ("update = sinh(arcsinh(g)) * lr", 1),
        ("update = g * lr + w * lr * 0.1", 3),
        ("update = 0.9 * square(w) + 0.1 * g", 2),
        ("v1 = 0.9 * v1 + 0.1 * g; update = v1", 1),
        ("b = 0.9; v1 = b * v1 + (1 - b) * g; update = v1", 1),
        ("v1 = 0.9 * v1 + g; update = sign(v1)", 2),
        (
            "v1 = interpolate(v1, 7 * g, 0.1); update = orthogonalize(v1 / 3) * 0.1",
            3,
        ),
        (
            "v1 = interpolate(v1, square(4 * g), 0.1); update = (g * 2) / sqrt(v1) * 0.1",
            5,
        ),
        ("update = tanh(3 * g) * 0.1", 3),
        ("update = g + sin(w) * -1", 2),
        ("update = g - -sin(w)", 2),
        ("update = if_output(g, if_matrix(sign(g), g))", 2),
        ("update = if_matrix(tanh(if_embedding(w, g)), g)", 2),
        ("update = if_matrix(g * global_norm(if_output(w, g)), g)", 4),
    ] {
        let original = parse_body(original);
        let reduced = reduce_fully(&original);
        assert_eq!(reduced.call_count(), expected_count, "{original}{reduced}");
        assert!(
            measure_disagreement(&original, &reduced) < 0.01,
            "{original}{reduced}"
        );
    }
}

#[test]
fn cluttered_lion_becomes_lion_with_its_factors_in_the_step_size() {
    let reduced = reduce_fully(&parse_body(
        "step_size = 1e-4
        weight_decay = 0.1
        g = g * 1.7
        blend = 0.9 * v1 + 0.1 * g
        v1 = interpolate(v1, g, 0.01)
        stretched = arctan(blend) * 0.3
        direction = stretched * 4 / abs(stretched)
        direction = maximum(direction * 0.5, -9)
        update = (direction * lr + weight_decay * lr * w) * step_size * 3",
    ));
    let reduced = assign_descriptive_names(&reduced);
    let lion = builtin::get_program("lion").unwrap();
    assert_eq!(reduced.call_count(), lion.call_count(), "{reduced}");
    assert!(
        (reduced.find_constant(STEP_SIZE).unwrap().value - 6e-4).abs() < 1e-9,
        "{reduced}"
    );
    assert!(
        (get_weight_decay(&reduced).unwrap() - 0.05).abs() < 1e-7,
        "{reduced}"
    );
}

#[test]
fn guards_against_division_by_zero_stay() {
    for name in [
        "adafactor",
        "adamw",
        "cautious_adamw",
        "lamb",
        "lion",
        "muon",
        "shampoo",
    ] {
        let program = builtin::get_program(name).unwrap();
        let count_guards = |program: &Program| {
            program
                .functions()
                .filter(|function| ["reciprocal", "sign"].contains(&function.name))
                .count()
        };
        let reduced = reduce_fully(&program);
        assert_eq!(count_guards(&reduced), count_guards(&program), "{reduced}");
    }
    let muon = builtin::get_program("muon").unwrap();
    assert_eq!(
        compute_structure_hash(&reduce_fully(&muon)),
        compute_structure_hash(&muon)
    );
}

#[test]
fn reductions_of_mutants_are_valid_programs_with_nearly_the_same_updates() {
    let mutator = create_mutator();
    let mut disagreeing = Vec::new();
    let mut shortened_count = 0;
    for seed in 0..300 {
        let rng = &mut create_rng(seed);
        let mut program =
            builtin::get_program(["lion", "adamw", "momentum"][seed as usize % 3]).unwrap();
        for _ in 0..5 {
            program = mutator
                .mutate_targeted(&program, true, rng)
                .with_scale_factor(0.7)
                .program;
        }
        let reduced = parse(&reduce_fully(&program).to_string()).unwrap();
        shortened_count +=
            usize::from(reduced.call_count() < convert_to_ssa(&program).call_count());
        if measure_disagreement(&program, &reduced) > 0.2 {
            disagreeing.push(format!("{}{reduced}", convert_to_ssa(&program)));
        }
    }
    assert!(shortened_count > 100, "{shortened_count}");
    // The rules ignore the epsilon of `/`, and 3% of these mutants divide by a state that is 0.
    assert!(disagreeing.len() <= 10, "{}", disagreeing.join("\n"));
}
