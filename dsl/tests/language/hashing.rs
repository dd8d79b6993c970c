//! Tests of the canonical graph: its hash, its live states and its cost.

use crate::helpers::{compute_hash, create_rng, parse_body, parse_with_states};
use crate::reference::compute_reference_updates;
use optforge_dsl::analysis::estimate_cost;
use optforge_dsl::transform::prune;
use optforge_dsl::{Graph, builtin, parse};
use rand::seq::SliceRandom;

const REFERENCE_BODY: &str =
    "v1 = interpolate(v1, g, 0.1); v2 = v2 + g * g; update = v1 / sqrt(v2) * (0.5 * lr)";

#[test]
fn hash_ignores_names_order_and_dead_code() {
    let renamed_source = "def f(p, d, m, s, t):\n m = interp(m, d, 0.1); s += d * d\n return m / sqrt(s) * (0.5 * t), m, s";
    let equivalent_bodies = [
        "x = exp(w); v1 = interpolate(v1, g, 0.1); v2 = v2 + g * g; update = v1 / sqrt(v2) * (0.5 * lr); g = x",
        "rate = 0.5 * lr; v2 = v2 + g * g; v1 = interpolate(v1, g, 0.1); update = v1 / sqrt(v2) * rate",
        "v1 = interpolate(v1, g, 0.1); v2 = g * g + v2; update = (lr * 0.5) * (v1 / sqrt(v2))",
        "v1 = interpolate(v1, g, 0.1); update = v1 / sqrt(v2 + g * g) * (0.5 * lr); v2 = v2 + g * g",
        "v1 = interpolate(v1, g, 0.1); v2 = v2 + g * g; update = v1 / sqrt(v2) * (sqrt(1 - 0.75) * lr)",
        "v2 = interpolate(v2, g, 0.1); v1 = v1 + g * g; update = v2 / sqrt(v1) * (0.5 * lr)",
    ];
    for equivalent in equivalent_bodies
        .map(parse_body)
        .into_iter()
        .chain(parse(renamed_source))
    {
        assert_eq!(
            compute_hash(&equivalent),
            compute_hash(&parse_body(REFERENCE_BODY)),
            "{equivalent}"
        );
        assert_eq!(
            compute_reference_updates(&equivalent),
            compute_reference_updates(&parse_body(REFERENCE_BODY))
        );
    }
    let parse_single_state =
        |state| parse_body(&format!("{state} = {state} + g; update = sign({state})"));
    assert_eq!(
        compute_hash(&parse_single_state("v1")),
        compute_hash(&parse_single_state("v2"))
    );
}

#[test]
fn hash_differs_when_updates_can_differ() {
    for (a, b) in [
        ("update = g - w", "update = w - g"),
        ("update = (g + w) + v1", "update = g + (w + v1)"),
        ("update = g * 0", "update = g * -0"),
        ("update = g * 0.1", "update = g * 0.10000001"),
        ("update = g * (1 / 1e-8)", "update = g * 1e8"),
        ("update = v1; v1 = g", "update = v1; v1 = w"),
        (
            "update = g * if_matrix(1, 2)",
            "update = g * if_matrix(2, 1)",
        ),
        ("return v1 - v2, g, w", "return v1 - v2, w, g"),
        ("return g, v1, v2", "return g, v1, v2, w"),
        ("return g + v1, w, v2", "return w, g + v1, v2, g + v1"),
        ("update = if_every(2, g, w)", "update = if_every(3, g, w)"),
        ("update = if_embedding(g, w)", "update = if_output(g, w)"),
    ] {
        assert_ne!(
            compute_hash(&parse_body(a)),
            compute_hash(&parse_body(b)),
            "{a}"
        );
    }
}

#[test]
fn liveness_follows_states_across_steps() {
    for (body, expected_state_count, expected_call_count) in [
        ("v1 = v1 + g; v2 = v2 + v1; update = g * lr", 0, 1),
        ("update = v1 * lr; v1 = v1 + g; v2 = v2 + v1", 1, 2),
        ("update = v1 * lr; v1 = v1 + v2; v2 = v2 + g", 2, 3),
        ("v1 = g * 2; update = v1 * lr", 0, 2),
        ("v2 = lr * 2; update = g * v2; v2 = g + w", 0, 2),
    ] {
        let program = parse_body(body);
        let pruned = prune(&program);
        assert_eq!(
            Graph::new(&program).state_count(),
            expected_state_count,
            "{body}"
        );
        assert_eq!(pruned.call_count(), expected_call_count, "{body}");
        assert!(parse(&pruned.to_string()).is_ok());
    }
}

#[test]
fn builtins_have_expected_state_counts_and_costs() {
    let build_graph = |name| Graph::new(&builtin::get_program(name).unwrap());
    assert_eq!(
        ["sgd", "lion", "adamw", "muon"].map(|name| build_graph(name).state_count()),
        [0, 1, 2, 2]
    );
    assert_eq!(estimate_cost(&build_graph("adamw")), 1.0);
    assert!(estimate_cost(&build_graph("lion")) < 1.0);
    assert!(estimate_cost(&build_graph("muon")) > 5.0);
    assert_eq!(builtin::get_program("lion").unwrap().call_count(), 7);
}

/// Returns the body that sets each of 12 states `s{i}` to `format_result(i)` at once, and sums them.
fn format_twelve_state_body(format_result: impl Fn(usize) -> String) -> String {
    let join = |format_item: &dyn Fn(usize) -> String, separator| {
        (0..12).map(format_item).collect::<Vec<_>>().join(separator)
    };
    [
        join(
            &|index| format!("n{index} = {}", format_result(index)),
            "; ",
        ),
        join(&|index| format!("s{index} = n{index}"), "; "),
        format!(
            "update = g + {}",
            join(&|index| format!("s{index} * s{}", (index + 5) % 12), " + ")
        ),
    ]
    .join("; ")
}

#[test]
fn hash_ignores_the_order_of_twelve_states() {
    let bodies = [
        format_twelve_state_body(|index| format!("interpolate(s{index}, g, 0.{})", index + 11)),
        // All states are equivalent, so there are 12! orders to choose from.
        format_twelve_state_body(|index| format!("s{index} + g")),
        format_twelve_state_body(|index| {
            format!("s{} * s{} + g", (index + 1) % 12, (index + 11) % 12)
        }),
        // The states differ only by their distance from the first, or from every fourth.
        format_twelve_state_body(|index| {
            format!(
                "s{} + {}",
                (index + 1) % 12,
                if index == 0 { "w" } else { "g" }
            )
        }),
        format_twelve_state_body(|index| {
            format!(
                "s{} + {}",
                (index + 1) % 12,
                if index % 4 == 0 { "w" } else { "g" }
            )
        }),
    ];
    let rng = &mut create_rng(0);
    let mut states: Vec<String> = (0..12).map(|index| format!("s{index}")).collect();
    let mut hashes = Vec::new();
    for body in bodies {
        let original = parse_with_states(&states.join(", "), &body);
        assert_eq!(Graph::new(&original).state_count(), 12);
        for _ in 0..20 {
            states.shuffle(rng);
            let permuted = parse_with_states(&states.join(", "), &body);
            assert_eq!(
                compute_hash(&permuted),
                compute_hash(&original),
                "{permuted}"
            );
        }
        assert!(!hashes.contains(&compute_hash(&original)));
        hashes.push(compute_hash(&original));
    }
}

#[test]
fn hash_ignores_unused_states_and_the_rounding_of_a_period() {
    let expected = compute_hash(&parse_body("v1 = v1 + g; update = if_every(3, v1, g)"));
    let program = parse_with_states(
        "a, b, c, d",
        "c = c + g; a = a + c; update = if_every(2.8, c, g)",
    );
    assert_eq!(compute_hash(&program), expected);
}
