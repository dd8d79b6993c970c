//! Tests of comments, of the notes that the printer adds, and of frozen lines.

use crate::helpers::{compute_hash, create_mutator, create_rng, parse_body};
use optforge_dsl::analysis::{find_live_calls, is_frozen, keeps_frozen_lines};
use optforge_dsl::export::format_equations;
use optforge_dsl::syntax::check_frozen_lines;
use optforge_dsl::transform::{
    apply_all_identities, assign_descriptive_names, convert_to_ssa, ensure_weight_decay,
    inherit_annotations, list_bypasses, normalize_program, remove_warmup_and_clipping,
};
use optforge_dsl::{Program, builtin, parse};

const COMMENTED: &str = "# Not about the program.

# My idea.
def train(w, g, m, lr):
    \"\"\"In one line.\"\"\"
    rate = 0.1  # 1 - beta
    # Clip first.
    g = clip(g, 1)
    unused = g * g  # dead
    m = interpolate(  # the average
        m, g, rate)
    update = sign(m) * lr  # the step
    return update, m  # done
";

fn freeze_line(name: &str, line_start: &str) -> Program {
    let freeze = |line: &str| {
        let mark = if line.trim().starts_with(line_start) {
            "  # frozen"
        } else {
            ""
        };
        format!("{line}{mark}\n")
    };
    parse(
        &builtin::get_source(name)
            .unwrap()
            .lines()
            .map(freeze)
            .collect::<String>(),
    )
    .unwrap()
}

#[test]
fn comments_stay_with_their_lines_through_normalization() {
    let expected = "def train(w, g, m, v2, lr):
    # My idea.
    # In one line.

    rate = 0.1  # 1 - beta
    # Clip first.
    m = interpolate(m, clip_by_global_norm(g, 1), rate)  # the average
    update = sign(m) * lr  # the step
    return update, m, v2  # done
";
    for line_end in ["\n", "\r\n"] {
        let program = parse(&COMMENTED.replace('\n', line_end)).unwrap();
        assert_eq!(normalize_program(&program).to_string(), expected);
    }
    assert_eq!(parse(expected).unwrap().to_string(), expected);
}

#[test]
fn comment_follows_a_constant_that_becomes_the_step_size() {
    let program = ensure_weight_decay(&parse_body(
        "alpha = 0.1  # tuned by hand\nupdate = g * alpha",
    ));
    assert!(
        program
            .to_string()
            .contains("step_size = 0.1  # tuned by hand"),
        "{program}"
    );
}

#[test]
fn source_and_equations_show_the_epsilon_and_only_necessary_absolute_values() {
    let program = parse_body("v1 = v1 + square(g)\nroot = sqrt(g)\nupdate = root / sqrt(v1)");
    let source = program.to_string();
    assert!(source.contains("can be negative.\n    root ="), "{source}");
    assert!(source.contains("(b + 1e-8).\n    update ="), "{source}");
    assert_eq!(source.matches('#').count(), 2, "{source}");
    assert_eq!(parse(&source).unwrap().to_string(), source);
    assert_eq!(
        format_equations(&program)[1],
        "update = sqrt(abs(g)) / (sqrt(v1') + 1e-8)"
    );
    assert!(
        !builtin::get_program("muon")
            .unwrap()
            .to_string()
            .contains("negative")
    );
}

#[test]
fn frozen_mark_has_several_spellings_and_must_mark_a_live_line() {
    for comment in [
        "# frozen",
        "#frozen ",
        "# Frozen",
        "# 1 - beta  # frozen",
        "# frozen: my idea",
        "# keep this, frozen.",
    ] {
        assert!(
            parse_body(&format!("update = sign(g)  {comment}")).has_frozen_lines(),
            "{comment}"
        );
    }
    assert!(!parse_body("update = sign(g)  # not frozen").has_frozen_lines());
    for (body, cause) in [
        ("# frozen\nu = g * lr", "ends no line"),
        ("u = g  # frozen", "ends no line"),
        ("x = g * g  # frozen\nu = g * lr", "is dead"),
    ] {
        let source = format!("def train(w, g, lr):\n{body}\nreturn u");
        let message = check_frozen_lines(&source)
            .unwrap_err()
            .render("f.opt", &source);
        assert!(
            message.contains(cause) && message.contains("f.opt:2"),
            "{message}"
        );
    }
}

#[test]
fn frozen_line_pins_the_constants_that_it_depends_on_except_the_rates() {
    let list_frozen = |program: Program| {
        let constants = program
            .constants()
            .into_iter()
            .filter(|constant| is_frozen(&program, constant));
        constants
            .filter_map(|constant| constant.name)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        list_frozen(freeze_line("ademamix", "slow =")),
        ["slow_rate", "rate1"]
    );
    assert!(list_frozen(freeze_line("lion", "update =")).is_empty());
    assert_eq!(
        list_frozen(freeze_line("lion", "step_size =")),
        ["step_size"]
    );
}

#[test]
fn frozen_average_survives_every_mutation_and_rewrite() {
    let source = builtin::get_source("adamw").unwrap().replace(
        "v1 = interpolate(v1, g, rate1)",
        "v1 = interpolate(v1, g * 2 * 0.5, 0.0125)  # frozen",
    );
    let start = parse(&source).unwrap();
    let donor = builtin::get_program("mars").unwrap();
    let mutator = create_mutator();
    for seed in 0..30 {
        let rng = &mut create_rng(seed);
        let mut program = start.clone();
        for generation in 0..60 {
            program = match generation % 6 {
                0 => mutator.mutate(&program, rng),
                1 => mutator.mutate_without_insertion(&program, rng),
                2 if generation % 20 == 2 => mutator.graft_block(&program, rng),
                3 => mutator.cross_programs(&program, &donor, rng),
                _ => mutator.mutate_targeted(&program, true, rng),
            }
            .with_scale_factor(1.0)
            .program;
        }
        assert_ne!(compute_hash(&program), compute_hash(&start));
        let rewritten =
            assign_descriptive_names(&ensure_weight_decay(&apply_all_identities(&program)));
        let text = rewritten.to_string();
        let frozen = Vec::from_iter(text.lines().filter(|line| line.ends_with("# frozen")));
        for part in ["interpolate(v1, ", " * 2", " * 0.5", ", 0.0125)"] {
            assert!(frozen.iter().any(|line| line.contains(part)), "{text}");
        }
        let reparsed = convert_to_ssa(&parse(&text).unwrap());
        assert!(keeps_frozen_lines(&reparsed, &start), "{text}");
        for index in find_live_calls(&reparsed) {
            assert!(
                !reparsed.statements()[index].is_frozen
                    || list_bypasses(&reparsed, index).is_empty()
            );
        }
    }
}

#[test]
fn literal_of_a_frozen_update_does_not_become_the_step_size() {
    let tunable =
        ensure_weight_decay(&parse_body("update = sign(g) * (0.01 * lr)  # frozen")).to_string();
    assert!(
        tunable.contains("sign(g) * (0.01 * lr)  # frozen") && tunable.contains("step_size = 1\n"),
        "{tunable}"
    );
}

#[test]
fn evolved_program_has_the_comments_of_its_start_and_no_numbered_names() {
    let starts = ["muon", "soap"].map(|name| builtin::get_program(name).unwrap());
    let mutator = create_mutator();
    for seed in 0..100 {
        let rng = &mut create_rng(seed);
        let mut program = mutator.graft_block(&starts[0], rng).program;
        for _ in 0..4 {
            program = mutator.mutate_targeted(&program, true, rng).program;
        }
        let stored = parse(&optforge_dsl::syntax::format_code(&program)).unwrap();
        let inherited = inherit_annotations(&stored, &starts[..1]);
        for named in [assign_descriptive_names(&inherited), inherited] {
            let named = parse(&named.to_string()).unwrap();
            assert_eq!(compute_hash(&named), compute_hash(&program));
            for name in named
                .names()
                .iter()
                .filter(|name| name.ends_with(|last: char| last.is_ascii_digit()))
            {
                assert!(
                    starts[0]
                        .names()
                        .iter()
                        .any(|own| !own.is_empty() && name.ends_with(own)),
                    "{name}: {named}"
                );
            }
            let text = named.to_string();
            assert!(
                text.contains("# Evolved from") && text.contains("Jordan et al."),
                "{text}"
            );
            assert_eq!(
                text.contains("    rate2 = "),
                text.contains("# 1 - beta2\n"),
                "{text}"
            );
        }
    }
    let soap = inherit_annotations(&starts[1], &starts).to_string();
    assert!(soap.contains("Vyas") && !soap.contains("Evolved"), "{soap}");
}

#[test]
fn warmup_that_a_frozen_line_reads_is_not_removed() {
    let program = parse_body(
        "warmup_steps = 50\nrate = minimum(0.1, step() / warmup_steps)
        v1 = interpolate(v1, g, rate)  # frozen\nupdate = v1 * lr",
    );
    assert_eq!(remove_warmup_and_clipping(&program), program);
}
