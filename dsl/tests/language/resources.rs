//! Tests of what a program stores and costs, and of the limit on square values.

use crate::helpers::parse_with_states;
use crate::model::{create_layout, create_tensor};
use optforge_dsl::analysis::{
    REFERENCE_MODEL, estimate_cost, estimate_resources, find_oversized_reference_tensor,
};
use optforge_dsl::syntax::format_statement;
use optforge_dsl::transform::convert_to_ssa;
use optforge_dsl::{Graph, Optimizer, TensorRole, builtin, check_square_sizes};

#[test]
fn states_are_allocated_by_role_and_only_along_varying_axes() {
    let tensors = [
        create_tensor(100, 30, TensorRole::Matrix),
        create_tensor(50, 30, TensorRole::Embedding),
        create_tensor(7, 100, TensorRole::Output),
        create_tensor(100, 1, TensorRole::Vector),
    ];
    let parameter_count = 3000 + 1500 + 700 + 100;
    for (body, expected_count) in [
        ("s = s + g; update = s", parameter_count),
        ("s = s + g; update = if_embedding(s, g)", 1500),
        (
            "s = s + g; update = if_matrix(g, if_embedding(g, if_output(g, s)))",
            100,
        ),
        // A sum over all tensors reads every role's state.
        (
            "s = s + g; update = if_output(g * dot(s, g), g)",
            parameter_count,
        ),
        ("s = s + g @ g.T; update = if_matrix(s @ g, g)", 100 * 100),
        ("s = s + g.T @ g; update = if_matrix(g @ s, g)", 30 * 30),
        ("s = s + row_mean(g); update = g / s", 100 + 50 + 7 + 100),
        ("s = s + row_mean(g.T).T; update = g / s", 30 + 30 + 100 + 1),
        (
            "s = s + if_matrix(row_mean(g), g); update = g / s",
            100 + 1500 + 700 + 100,
        ),
        (
            "s = s + if_every(2, row_mean(g), col_mean(g)); update = g / s",
            parameter_count,
        ),
        ("s = s + rms(g); update = g / s", 4),
        (
            "s = interpolate(s, w, 0.1); return g, s, s",
            parameter_count,
        ),
        (
            "s = interpolate(s, w, 0.1); return g, s, s * 2",
            2 * parameter_count,
        ),
    ] {
        let graph = Graph::new(&parse_with_states("s", body));
        let optimizer = Optimizer::new(&graph, create_layout(&tensors), 10);
        assert_eq!(optimizer.state_element_count(), expected_count, "{body}");
        let expected_bytes = 4.0 * expected_count as f64 / parameter_count as f64;
        assert_eq!(
            estimate_resources(&graph, &tensors).state_bytes_per_parameter,
            expected_bytes,
            "{body}"
        );
    }
}

#[test]
fn memory_grows_only_by_the_states_that_are_needed() {
    let tensors = [create_tensor(512, 512, TensorRole::Matrix); 8];
    let measure_model_copies = |name| {
        let graph = Graph::new(&builtin::get_program(name).unwrap());
        Optimizer::estimate_memory_bytes(&graph, create_layout(&tensors)) as f64
            / (8.0 * 512.0 * 512.0 * 4.0)
    };
    // The weights, the gradients and the states, and working memory for one tensor at a time.
    assert!((4.0..4.01).contains(&measure_model_copies("adamw")));
    assert!((3.0..3.8).contains(&measure_model_copies("muon")));
}

#[test]
fn reference_model_has_the_size_of_gpt_2_with_a_padded_vocabulary() {
    let parameter_count: usize = REFERENCE_MODEL
        .iter()
        .map(|tensor| tensor.shape().element_count())
        .sum();
    assert_eq!(parameter_count, 124_439_808 + (50_304 - 50_257) * 768);
}

#[test]
fn operations_are_counted_by_role_and_averaged_over_steps() {
    let tensors = [
        create_tensor(10, 40, TensorRole::Matrix),
        create_tensor(400, 1, TensorRole::Vector),
    ];
    let build_graph = |update| Graph::new(&parse_with_states("", &format!("update = {update}")));
    // The two products take 2 * 10 operations each for a weight of the matrix.
    for (update, expected_flops) in [
        ("g * lr", 2.0),
        ("if_matrix(g @ w.T @ g, g)", 1.0 + 40.0 / 2.0),
        (
            "if_matrix(if_every(4, g @ w.T @ g, g), g)",
            1.0 + 10.0 / 2.0,
        ),
        ("if_first_step(g @ w.T @ g, g)", 1.0),
    ] {
        let actual = estimate_resources(&build_graph(update), &tensors).flops_per_parameter;
        assert!((actual - expected_flops).abs() < 1e-9, "{update}: {actual}");
    }
    let costs = ["g", "if_every(4, orthogonalize(g), g)", "orthogonalize(g)"]
        .map(|update| estimate_cost(&build_graph(update)));
    assert!((4.0 * (costs[1] - costs[0]) - (costs[2] - costs[0])).abs() < 1e-4);
}

#[test]
fn gram_matrix_over_the_vocabulary_does_not_fit_the_reference_model() {
    for (update, expected_role) in [
        ("g @ g.T @ g", Some(TensorRole::Embedding)),
        ("if_output(g @ g.T @ g, g)", Some(TensorRole::Output)),
        ("if_matrix(g @ g.T @ g, g)", None),
        ("g @ (g.T @ g)", None),
    ] {
        let graph = Graph::new(&parse_with_states("", &format!("update = {update}")));
        assert_eq!(
            find_oversized_reference_tensor(&graph).map(|tensor| tensor.role),
            expected_role,
            "{update}"
        );
    }
    for name in builtin::names() {
        assert_eq!(
            find_oversized_reference_tensor(&Graph::new(&builtin::get_program(name).unwrap())),
            None,
            "{name}"
        );
    }
}

#[test]
fn oversized_square_is_refused_with_its_tensor_and_statement() {
    let program = convert_to_ssa(&parse_with_states(
        "",
        "update = if_matrix(w @ w.T @ g, g @ w.T @ g)",
    ));
    let check_side = |side| {
        let tensors = [
            create_tensor(4, 4, TensorRole::Matrix),
            create_tensor(side, 1, TensorRole::Vector),
        ];
        check_square_sizes(&program, &create_layout(&tensors))
    };
    assert!(check_side(16_384).is_ok());
    let error = check_side(16_385).unwrap_err();
    assert!(
        error
            .message
            .contains("side of 16385 for the tensor `tensor 1`"),
        "{}",
        error.message
    );
    assert_eq!(
        format_statement(&program, error.statement_index.unwrap()),
        "g @ w.T"
    );
}

#[test]
fn oversized_state_is_blamed_on_the_call_that_reads_it_for_that_role() {
    let body = "s = if_matrix(s + g @ g.T, 0); update = g + s @ g";
    let program = convert_to_ssa(&parse_with_states("s", body));
    let layout = create_layout(&[create_tensor(17_000, 1, TensorRole::Vector)]);
    let error = check_square_sizes(&program, &layout).unwrap_err();
    assert_eq!(
        format_statement(&program, error.statement_index.unwrap()),
        "s @ g"
    );
}
