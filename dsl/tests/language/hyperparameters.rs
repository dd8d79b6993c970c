//! Tests of the detection and insertion of the step size and the weight decay.

use crate::helpers::{compute_hash, parse_body};
use optforge_dsl::transform::{
    assign_descriptive_names, ensure_step_size, ensure_weight_decay, normalize_program,
    scale_step_size,
};
use optforge_dsl::{Program, STEP_SIZE, WEIGHT_DECAY, builtin};

fn get_constant_value(program: &Program, name: &str) -> Option<f32> {
    program.find_constant(name).map(|constant| constant.value)
}

#[test]
fn builtins_keep_their_step_size_and_weight_decay() {
    for name in builtin::names() {
        let original = builtin::get_program(name).unwrap();
        let original_hash = compute_hash(&original);
        assert_eq!(
            compute_hash(&ensure_step_size(&original)),
            original_hash,
            "{name}"
        );
        let with_decay = ensure_weight_decay(&original);
        let original_decay = get_constant_value(&original, WEIGHT_DECAY);
        assert_eq!(
            get_constant_value(&with_decay, STEP_SIZE),
            get_constant_value(&original, STEP_SIZE)
        );
        assert_eq!(
            get_constant_value(&with_decay, WEIGHT_DECAY),
            original_decay.or(Some(0.0))
        );
        assert_eq!(
            compute_hash(&with_decay) == original_hash,
            original_decay.is_some(),
            "{name}"
        );
    }
}

#[test]
fn ensure_step_size_finds_or_adds_a_factor() {
    for (body, expected) in [
        ("update = sign(g) * (0.02 * lr)", 0.02),
        ("update = tanh(g * 0.02)", 1.0),
        ("step_size = 0.5; update = (g + step_size) * step_size", 0.5),
        (
            "step_size = 0.5; step_size *= lr; v1 += step_size * g; update = 2 * v1",
            0.5,
        ),
        (
            "v1 = g * 0.5; update = v1 * lr; v2 = v2 + v1; update *= v2",
            1.0,
        ),
    ] {
        let program = ensure_step_size(&parse_body(body));
        assert_eq!(
            get_constant_value(&program, STEP_SIZE),
            Some(expected),
            "{body}"
        );
    }
}

#[test]
fn added_weight_decay_reads_the_incoming_w_and_lr() {
    let actual = ensure_weight_decay(&parse_body(
        "w = sign(g); lr = lr * lr; update = w * (0.5 * lr)",
    ));
    let expected = parse_body("update = (sign(g) * (lr * lr) + 0 * lr * w) * 0.5");
    assert_eq!(compute_hash(&actual), compute_hash(&expected), "{actual}");
}

#[test]
fn normalize_program_renames_misnamed_hyperparameters() {
    for (body, name) in [
        (
            "weight_decay = 2; update = tanh(g) ** weight_decay",
            WEIGHT_DECAY,
        ),
        ("step_size = lr * 2; update = g * step_size", STEP_SIZE),
    ] {
        let normalized = normalize_program(&parse_body(body));
        assert!(!normalized.names().contains(&name.into()), "{normalized}");
    }
}

const MOMENTUM_WITH_INTERNAL_STEP_SIZE: &str =
    "v1 = 0.9 * v1 + step_size * lr * tanh(g); update = tanh(v1)";

#[test]
fn step_size_inside_a_state_is_scaled_and_keeps_its_name() {
    let create_program = |value| {
        parse_body(&format!(
            "step_size = {value}; {MOMENTUM_WITH_INTERNAL_STEP_SIZE}"
        ))
    };
    let program = create_program(0.25);
    assert_eq!(
        compute_hash(&scale_step_size(&program, 2.0)),
        compute_hash(&create_program(0.5))
    );
    for transform in [
        ensure_step_size,
        normalize_program,
        assign_descriptive_names,
    ] {
        assert_eq!(compute_hash(&transform(&program)), compute_hash(&program));
        assert_eq!(
            get_constant_value(&transform(&program), STEP_SIZE),
            Some(0.25)
        );
    }
    let expected =
        format!("step_size = 0.25; {MOMENTUM_WITH_INTERNAL_STEP_SIZE} + 0 * lr * step_size * w");
    assert_eq!(
        compute_hash(&ensure_weight_decay(&program)),
        compute_hash(&parse_body(&expected))
    );
}

#[test]
fn constants_that_encode_one_rate_are_tied() {
    let list_ties = |body: &str| {
        let source = format!("def train(w, g, m, v, lr):\n{body}\nreturn update, m, v");
        let program =
            optforge_dsl::transform::ensure_weight_decay(&optforge_dsl::parse(&source).unwrap());
        let ties = optforge_dsl::analysis::find_tied_constants(&program).into_iter();
        ties.map(|tie| (tie.source.value, tie.dependent.value, tie.is_complement))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        list_ties(
            "m = 0.9 * m + 0.1 * g\nv = 0.999 * v + 0.001 * g * g\n\
             update = 0.1 * lr * (m / (1 - 0.9 ** step()) / sqrt(v / (1 - 0.999 ** step())) + 0.1 * w)"
        ),
        [
            (0.9, 0.1, true),
            (0.999, 0.001, true),
            (0.9, 0.9, false),
            (0.999, 0.999, false)
        ]
    );
    assert_eq!(
        list_ties("m = if_matrix(0.95, 0.9) * m + if_matrix(0.05, 0.1) * g\nupdate = m"),
        [(0.95, 0.05, true), (0.9, 0.1, true)]
    );
    assert_eq!(
        list_ties("m = interpolate(m, g, 0.1)\nupdate = m / (1 - 0.9 ** step())"),
        [(0.1, 0.9, true)]
    );
    assert_eq!(
        list_ties("m = 0.95 * m + 0.05 * g\nupdate = sign(0.05 * g + 0.95 * m)"),
        [(0.95, 0.05, true), (0.95, 0.05, true), (0.95, 0.95, false)]
    );
    assert_eq!(
        list_ties("update = (0.9 * sign(g) + 0.1 * w) * (0.01 * lr)"),
        []
    );
    // Equal values are not enough.
    assert_eq!(
        list_ties(
            "m = interpolate(m, g, 0.1)\nv = interpolate(v, g * g, 0.1)\nupdate = tanh(0.9 * m / v)"
        ),
        []
    );
    for name in optforge_dsl::builtin::names() {
        let program = optforge_dsl::transform::ensure_weight_decay(
            &optforge_dsl::builtin::get_program(name).unwrap(),
        );
        assert_eq!(
            optforge_dsl::analysis::find_tied_constants(&program),
            [],
            "{name}"
        );
    }
}
