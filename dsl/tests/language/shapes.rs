//! Tests of type inference, and of the messages for shapes that do not fit.

use crate::helpers::{compute_hash, parse_with_states};
use optforge_dsl::Type::{Full, Left, PerTensor, Right, Scalar, Transposed};
use optforge_dsl::analysis::infer_state_types;
use optforge_dsl::parse;
use optforge_dsl::transform::prune;

#[test]
fn each_state_gets_the_smallest_type_that_fits() {
    for (body, expected_types) in [
        (
            "a = a + dot(g, g); b = b + rms(g); update = g / a / b",
            [Scalar, PerTensor],
        ),
        (
            "a = a + 1; b = interpolate(b, g, 1 / a); update = clip(b, a)",
            [Scalar, Full],
        ),
        ("update = b.T + g; b = a; a = g.T", [Transposed, Transposed]),
        (
            "a = a + g @ g.T; b = refine_basis(b, a); update = b @ g",
            [Left, Left],
        ),
        // Only their uses give these states a shape.
        ("a = a + 1; update = a @ g @ b; b = 2", [Left, Right]),
        ("update = g * norm(a) * norm(a * b)", [Full, Scalar]),
        ("update = clip(g, b) * norm(a * b)", [Full, Scalar]),
        (
            "update = g * mean(matrix_power(a, -1, 0.1)) + b.T",
            [Left, Transposed],
        ),
        ("update = a; b = b * 2", [Full, Scalar]),
    ] {
        let program = parse_with_states("a, b", body);
        assert_eq!(infer_state_types(&program)[..2], expected_types, "{body}");
    }
}

#[test]
fn dead_statements_cannot_change_a_live_shape() {
    let live = "a = a + 1; update = g * norm(a)";
    let source = format!("def train(w, g, a, lr):\n{live}\nunused = a + g @ g.T\nreturn update, a");
    assert!(
        parse(&source)
            .unwrap_err()
            .message
            .contains("full (R x C) and left (R x R)")
    );
    let widened = parse_with_states(
        "a",
        "a = a + 1; update = g * a; unused = a + g @ g.T; update = update",
    );
    assert_eq!(compute_hash(&prune(&widened)), compute_hash(&widened));
}

#[test]
fn shape_errors_name_the_line_both_shapes_and_the_fix() {
    for (body, expected_location, expected_texts) in [
        (
            "u = g @ w",
            "2:5",
            ["full (R x C) and full (R x C)", "transpose one operand"],
        ),
        (
            "u = g @ (g @ g.T)",
            "2:5",
            ["full (R x C) and left (R x R)", "swap or transpose"],
        ),
        (
            "u = w + g.T",
            "2:5",
            ["full (R x C) and transposed (C x R)", "transpose one"],
        ),
        (
            "u = g * (g @ g.T)",
            "2:5",
            ["full (R x C) and left (R x R)", "a matrix product with `@`"],
        ),
        (
            "u = if_matrix(g @ g.T, g.T @ g)",
            "2:5",
            ["left (R x R) and right (C x C)", "is right"],
        ),
        (
            "m = m + g.T @ g\nu = m @ g",
            "3:5",
            ["right (C x C) and full (R x C)", "swap"],
        ),
        (
            "u = refine_basis(left_identity(), g.T @ g)",
            "2:5",
            ["left (R x R) and right (C x C)", "one shape"],
        ),
        (
            "u = matrix_power(g, -1, 0)",
            "2:18",
            ["or right (C x C), got full (R x C)", "`g @ g.T`"],
        ),
        (
            "u = matrix_power(g @ g.T, rms(g), 0) @ g",
            "2:27",
            ["must be scalar, got per-tensor", "constant"],
        ),
        (
            "u = g * global_norm(g @ g.T)",
            "2:21",
            ["full (R x C), got left (R x R)", "use `norm`"],
        ),
        (
            "u = 2 @ g",
            "2:5",
            ["must be a matrix, got scalar", "with `*`"],
        ),
        (
            "u = if_every(step(), g, w)",
            "2:14",
            ["must be a constant", "named constant"],
        ),
        (
            "u = g.T",
            "3:8",
            ["full (R x C), got transposed (C x R)", "`.T`"],
        ),
        (
            "u = m + g; m = g @ g.T",
            "3:11",
            ["used as full (R x C), but left (R x R)", "order"],
        ),
        ("u = g.t().T", "2:7", ["expected `T`", "`x.T`"]),
    ] {
        let source = format!("def train(w, g, m, lr):\n{body}\nreturn u, m\n");
        let message = parse(&source).unwrap_err().render("my.opt", &source);
        assert!(
            message.contains(&format!("my.opt:{expected_location}")),
            "{message}"
        );
        assert!(
            expected_texts.iter().all(|text| message.contains(text)),
            "{message}"
        );
    }
}

#[test]
fn a_program_has_0_to_12_states() {
    for state_count in 0..=13 {
        let states: String = (0..state_count)
            .map(|index| format!("s{index}, "))
            .collect();
        let result = parse(&format!(
            "def train(w, g, {states}lr):\n return g, {states}"
        ));
        match result {
            Ok(program) => assert_eq!(program.state_count(), state_count.clamp(2, 12)),
            Err(error) => assert_eq!(
                (state_count, error.message.as_str()),
                (13, "a program has at most 12 states, got 13")
            ),
        }
    }
}

#[test]
fn transposes_are_printed_inline_and_are_not_counted() {
    let source = "def train(w, g, a, b, c, lr):\n    c = (c + g).T.T\n    update = -g @ (w.T * 2) @ c ** 2 * lr\n    return update, a, b, c, w\n";
    let program = parse(source).unwrap();
    assert_eq!(program.to_string(), source);
    assert_eq!(program.call_count(), 7);
}
