//! Programs with matrix products, many states, four roles or evaluation weights, in every command.

use crate::sandbox::{Sandbox, get_items, get_number, parse_program};
use dsl::Graph;
use dsl::analysis::{REFERENCE_MODEL, estimate_resources, find_oversized_reference_tensor};
use serde_json::{Value, json};

const VOCABULARY_GRAM: &str = "def train(w, g, left, lr):
    step_size = 0.1
    left = interpolate(left, g @ g.T, 0.1)
    return matrix_power(left, -0.25, 0.01) @ g * (step_size * lr), left
";

#[test]
fn replay_reads_roles_and_prints_the_last_evaluation_weights() {
    let sandbox = Sandbox::new();
    let body = "update = if_output(g, 2 * g) * progress()\nreturn update, w - 0.5 * update";
    sandbox.write_file("average.opt", format!("def train(w, g, lr):\n{body}"));
    let step = json!({"lr": 1, "gradients": [[1], [1]]});
    let mut input = json!({"shapes": [[1], [1]], "weights": [[8], [8]], "steps": [step, step]});
    input["roles"] = json!(["output", "embedding"]);
    sandbox.write_file("input.json", input.to_string());
    let expected =
        json!({"updates": [[[0.5], [1.0]], [[1.0], [2.0]]], "evaluation_weights": [[7.0], [6.0]]});
    assert_eq!(sandbox.run_json("replay average.opt input.json"), expected);
    assert!(
        sandbox
            .run_json("replay sgd input.json")
            .get("evaluation_weights")
            .is_none()
    );
    for (roles, cause) in [
        (json!(["output"]), "give one role for each shape"),
        (
            json!(["output", "bias"]),
            "`matrix`, `embedding`, `output`, `vector`",
        ),
    ] {
        input["roles"] = roles;
        sandbox.write_file("input.json", input.to_string());
        sandbox.assert_refused("replay sgd input.json", cause);
    }
}

#[test]
fn losses_are_measured_at_the_evaluation_weights() {
    let sandbox = Sandbox::new();
    let evaluate = |results: &str| {
        let body = "start = if_first_step(w, start); update = sign(g) * (0.003 * lr)";
        sandbox.write_file(
            "p.opt",
            format!("def train(w, g, start, lr):\n{body}\nreturn {results}"),
        );
        get_number(&sandbox.run_json("eval p.opt --suite tiny")["fitness"])
    };
    let trained = evaluate("update, start");
    let untrained = evaluate("0 * update, start");
    assert!(trained < untrained - 0.1);
    assert_eq!(evaluate("update, start, w - update"), trained);
    assert_eq!(evaluate("update, start, start"), untrained);
}

#[test]
fn inspect_gives_operations_and_memory_on_the_reference_model() {
    let sandbox = Sandbox::new();
    let get_value =
        |name: &str, key: &str| get_number(&sandbox.run_json(&format!("inspect {name}"))[key]);
    let bytes = ["sgd", "lion", "adamw"].map(|name| get_value(name, "state_bytes_per_parameter"));
    assert_eq!(bytes, [0.0, 4.0, 8.0]);
    // The hidden matrices have 12 * 12 * 768² of the 124,475,904 parameters, and one state less.
    let matrix_fraction = 84_934_656.0 / 124_475_904.0;
    assert!(
        (get_value("muon", "state_bytes_per_parameter") - (8.0 - 4.0 * matrix_fraction)).abs()
            < 1e-9
    );
    assert!((get_value("sgd", "flops_per_parameter") - 2.0).abs() < 1e-4);
    assert!((10_000.0..13_000.0).contains(&get_value("muon", "flops_per_parameter")));
}

#[test]
fn inspect_flags_what_changes_with_the_size_of_the_model() {
    let sandbox = Sandbox::new();
    let list_flags = |program: &str| {
        sandbox.run_json(&format!("inspect {program}"))["size_dependence"].to_string()
    };
    for name in ["adamw", "lion", "lamb", "adafactor"] {
        assert_eq!(list_flags(name), "[]", "{name}");
    }
    for name in ["muon", "soap", "kl_shampoo"] {
        let flags = list_flags(name);
        assert!(
            flags.contains("grow with the width") && !flags.contains("its steps"),
            "{flags}"
        );
    }
    for (update, expected) in [
        (
            "if_matrix(sign(g), clip(sign(g), 1))",
            "smaller than on a proxy on embeddings, the output layer, biases",
        ),
        (
            "sign(g) / if_matrix(fan_in(), 1)",
            "20 times smaller than on a proxy on hidden matrices.",
        ),
        (
            "g * global_norm(w)",
            "200 times larger than on a proxy on all tensors.",
        ),
        (
            "if_embedding(g / fan_out(), g)",
            "500 times smaller than on a proxy on embeddings.",
        ),
        (
            "if_matrix(orthogonalize(g @ g.T) @ g, g)",
            "5 times larger than on a proxy on hidden matrices.",
        ),
        ("sign(clip(g, 0.001))", "[]"),
        ("g * norm(w) / norm(g)", "[]"),
    ] {
        sandbox.write_program("p.opt", &format!("update = {update} * lr"));
        assert!(
            list_flags("p.opt").contains(expected),
            "{update}: {}",
            list_flags("p.opt")
        );
    }
    sandbox.write_file("gram.opt", VOCABULARY_GRAM);
    assert!(sandbox.run_text("inspect gram.opt").contains("cannot"));
    sandbox.assert_refused("search --start gram.opt", "if_matrix");
}

#[test]
fn oversized_square_is_refused_before_training_with_its_line_and_tensor() {
    let sandbox = Sandbox::new();
    let source = VOCABULARY_GRAM
        .replace("@ g * (", "@ g, g) * (")
        .replace("return ", "return if_matrix(");
    sandbox.write_file("gram.opt", source);
    sandbox.write_file(
        "wide.ron",
        r#"(tasks: [(name: "wide", data: "digits", model: Mlp(hidden: [16385]), batch: 2, steps: 2)])"#,
    );
    for command in [
        "eval",
        "tune",
        "simplify",
        "ablate",
        "validate",
        "search --start",
        "discover --start",
    ] {
        for cause in [
            "gram.opt:3:30",
            "side of 16385 for the tensor `hidden weight 1`",
        ] {
            sandbox.assert_refused(&format!("{command} gram.opt --suite wide.ron"), cause);
        }
    }
    let input = json!({"shapes": [[16385, 1]], "weights": [vec![0; 16385]], "steps": []});
    sandbox.write_file("input.json", input.to_string());
    sandbox.assert_refused("replay gram.opt input.json", "`shapes[0]`");
}

#[test]
fn tune_changes_a_step_size_that_acts_inside_a_state() {
    let sandbox = Sandbox::new();
    let mut program = dsl::builtin::get_program("schedule_free").unwrap();
    let step_size = program.find_constant(dsl::STEP_SIZE).unwrap();
    program.set_constant(&step_size, 1e-6);
    sandbox.write_file("slow.opt", program.to_string());
    let tuned = dsl::parse(&sandbox.run_text("tune slow.opt --suite tiny --trials 16")).unwrap();
    assert_eq!(
        dsl::analysis::compute_structure_hash(&tuned),
        dsl::analysis::compute_structure_hash(&program)
    );
    assert!(
        tuned.find_constant(dsl::STEP_SIZE).unwrap().value > 1e-3,
        "{tuned}"
    );
}

#[test]
fn simplify_keeps_the_selector_that_excludes_the_vocabulary_and_ablate_scores_products() {
    let sandbox = Sandbox::new();
    let body = "step_size = 0.01; v1 = v1 + g @ g.T; update = sign(if_matrix(v1 @ g, g))";
    sandbox.write_program("p.opt", &format!("{body} * (step_size * lr)"));
    let lines = sandbox.run_json("ablate p.opt --suite tiny --seeds 2")["lines"].clone();
    let is_gram = |line: &&Value| line["line"] == "g @ g.T";
    let gram = get_items(&lines).iter().find(is_gram).unwrap();
    assert_eq!(gram["replaced_by"], "left_identity()");
    assert!(gram["fitness"].is_number());
    let simplified = dsl::parse(&sandbox.run_text("simplify p.opt --suite tiny")).unwrap();
    assert_eq!(
        find_oversized_reference_tensor(&Graph::new(&simplified)),
        None,
        "{simplified}"
    );
}

#[test]
fn search_from_soap_is_extended_from_its_checkpoint() {
    let sandbox = Sandbox::new();
    let options = "--start soap --functions extended,evaluation_weights";
    sandbox.run_search("whole", &format!("{options} --programs 160"));
    sandbox.run_search("extended", &format!("{options} --programs 80"));
    sandbox.run_text("resume extended --programs 160");
    let rows = sandbox.select_programs("whole", "source, losses");
    assert_eq!(sandbox.select_programs("extended", "source, losses"), rows);
    let programs: Vec<dsl::Program> = rows.iter().map(|row| parse_program(&row[0])).collect();
    assert!(
        programs
            .iter()
            .any(|program| program.evaluation_result().is_some())
    );
    assert!(
        programs
            .iter()
            .all(|program| find_oversized_reference_tensor(&Graph::new(program)).is_none())
    );
    sandbox.run_text("report whole");
    assert!(
        sandbox
            .read_file("whole/report.html")
            .contains("bytes of state for each parameter")
    );
}

#[test]
fn max_memory_limits_the_start_and_every_child() {
    let sandbox = Sandbox::new();
    sandbox.run_search("run", "--max-memory 4.5 --programs 300");
    for row in sandbox.select_programs("run", "source") {
        let program = parse_program(&row[0]);
        let resources = estimate_resources(&Graph::new(&program), &REFERENCE_MODEL);
        assert!(resources.state_bytes_per_parameter <= 4.5, "{program}");
        assert!(
            program.evaluation_result().is_none()
                && program.functions().all(|func| func != dsl::Func::PROGRESS)
        );
    }
    sandbox.assert_refused("search --start soap --max-memory 8", "raise --max-memory");
    sandbox.assert_refused("search --max-memory nan", "max_memory");
}
