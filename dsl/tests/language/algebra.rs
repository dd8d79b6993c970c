//! Tests of algebraic simplification and of descriptive names.

use crate::helpers::{compute_hash, parse_body, parse_with_states};
use crate::model::FIRST_STEP_PREFIX_LENGTH;
use crate::reference::compute_reference_updates;
use optforge_dsl::analysis::find_live_calls;
use optforge_dsl::transform::{
    apply_all_identities, assign_descriptive_names, convert_to_ssa, inherit_annotations,
    list_bypasses,
};

#[test]
fn identities_shorten_program_and_preserve_updates() {
    for (original, expected) in [
        ("g / sqrt(g * g)", "sign(g)"),
        ("abs(w) / w + square(sqrt(-g))", "sign(w) + abs(g)"),
        ("(g * 2) * 0.25 / 0.5 + 0 * w", "g"),
        ("2 * (g * (lr * 3)) * w", "6 * (g * lr) * w"),
        ("g / v2 * 1e-8 + v1", "g"),
        ("((g + 1) - 0.25) + (1 - 0.5)", "g + 1.25"),
        (
            "interpolate(interpolate(w, g, 0.5), g, 0.5)",
            "interpolate(w, g, 0.75)",
        ),
        (
            "interpolate(w, interpolate(w, g, 0.5), 0.25)",
            "interpolate(w, g, 0.125)",
        ),
        (
            "interpolate(g, interpolate(w, g, 0.5), 0.25)",
            "interpolate(w, g, 0.875)",
        ),
        (
            "maximum(tanh(g), tanh(g)) ** 1 * sign(sign(-(-w)))",
            "tanh(g) * sign(w)",
        ),
        ("left_identity().T @ g @ right_identity()", "g"),
        (
            "if_every(1.2, g, w) + if_output(w, w) + if_first_step(g, g)",
            "g + w + g",
        ),
    ] {
        let original = parse_body(&format!("update = {original}"));
        let expected = parse_body(&format!("update = {expected}"));
        let actual = apply_all_identities(&original);
        assert_eq!(compute_hash(&actual), compute_hash(&expected), "{actual}");
        let original_bits = compute_reference_updates(&original);
        let expected_bits = compute_reference_updates(&expected);
        for index in 0..FIRST_STEP_PREFIX_LENGTH {
            let error = f32::from_bits(original_bits[index]) - f32::from_bits(expected_bits[index]);
            assert!(error.abs() < 1e-4, "{original}");
        }
    }
}

#[test]
fn naming_keeps_chosen_names_and_describes_the_other_values() {
    let body = "beta_1 = 0.9; beta_2 = 0.99; scale_3 = 0.5
        v1 = interpolate(v1, g, 0.1)
        t1 = v1 / rms(v1)
        update = (t1 * if_embedding(scale_3, beta_1) + tanh(t1) * beta_2) * 0.01";
    let source = assign_descriptive_names(&parse_body(body)).to_string();
    for expected_text in [
        "def train(w, g, v1, v2, lr):\n    step_size = 0.01\n",
        "beta_1 = 0.9\n    beta_2 = 0.99",
        "v1_rate = 0.1",
        "normalized_v1 = v1 / rms(v1)",
        "embedding_update_scale = 0.5",
    ] {
        assert!(source.contains(expected_text), "{source}");
    }
}

#[test]
fn equal_products_are_computed_once() {
    let program = parse_body("update = g @ g.T @ w + g @ g.T @ g");
    assert_eq!(
        apply_all_identities(&program).call_count(),
        program.call_count() - 1
    );
}

#[test]
fn bypass_of_a_square_without_a_square_argument_is_the_identity() {
    let program = convert_to_ssa(&parse_body(
        "update = matrix_power(g @ g.T, -1, 0.1) @ if_every(3, g, w)",
    ));
    let list_replacements = |index| {
        let bypasses = list_bypasses(&program, index).into_iter();
        bypasses
            .map(|bypass| bypass.replacement)
            .collect::<Vec<_>>()
            .join(" | ")
    };
    let replacements: Vec<String> = find_live_calls(&program)
        .into_iter()
        .map(list_replacements)
        .collect();
    assert_eq!(
        replacements,
        ["left_identity()", "g @ g.T", "g | w", "if_every(3, g, w)"]
    );
}

#[test]
fn rates_that_lost_their_names_in_a_search_regain_them() {
    let program = parse_body("t1 = 0.003; t2 = 0.02; update = (sign(g) + t1 * w) * (t2 * lr)");
    let named = inherit_annotations(&program, &[parse_body("update = g")]).to_string();
    assert!(
        named.contains("weight_decay = 0.003") && named.contains("step_size = 0.02"),
        "{named}"
    );
}

#[test]
fn naming_drops_dead_states_and_names_squares_by_their_side() {
    let body = "v4 = v4 + g.T @ g; v6 = refine_basis(v6, v4); v7 = v7 + g; update = v7 @ v6";
    let program = parse_with_states("v3, v4, v5, v6, v7, v8", body);
    let named = inherit_annotations(&program, &[parse_body("update = g")]).to_string();
    assert!(
        named.starts_with("def train(w, g, right, right_basis, momentum, lr):"),
        "{named}"
    );
}
