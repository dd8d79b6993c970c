//! The commands that read a program without a run: `replay`, `inspect`, `export` and `list`.

use crate::sandbox::{Sandbox, get_items, get_number, parse_program};
use serde_json::{Value, json};

/// The first statement is dead, and so is its `square`.
const BODY_WITH_DEAD_STATEMENTS: &str = "v2 = v2 + square(g)\nv1 = v1 + g\nupdate = sign(v1) * lr";

#[test]
fn replay_prints_non_finite_numbers_as_strings() {
    let sandbox = Sandbox::new();
    sandbox.write_program("p.opt", "update = reciprocal(g) + sign(w)");
    sandbox.write_file(
        "input.json",
        r#"{
            "shapes": [[4]],
            "weights": [[0, 0, 0, 1e-40]],
            "steps": [{"lr": 1, "gradients": [[0, -0.0, "NaN", 2]]}]
        }"#,
    );
    assert_eq!(
        sandbox.run_json("replay p.opt input.json"),
        json!({"updates": [[["inf", "-inf", "NaN", 0.5]]]})
    );
}

#[test]
fn inspect_reports_dead_statements_state_and_hash() {
    let sandbox = Sandbox::new();
    sandbox.write_program("p.opt", BODY_WITH_DEAD_STATEMENTS);
    let report = sandbox.run_json("inspect p.opt");
    assert_eq!(report["statements"], 5);
    assert_eq!(report["live_statements"], 3);
    assert_eq!(report["state_tensors"], 1);
    let pruned_graph = dsl::Graph::new(&parse_program(&report["pruned"]));
    assert_eq!(report["hash"], pruned_graph.hash().to_string());
    assert_eq!(
        report["formula"],
        json!(["v1' = v1 + g", "update = sign(v1') * lr"])
    );
    let text = sandbox.run_text("inspect p.opt");
    assert!(
        text.lines()
            .any(|line| line.contains("square") && line.contains("DEAD")),
        "{text}"
    );
}

#[test]
fn inspect_reads_stdin_and_utf16_files() {
    let sandbox = Sandbox::new();
    sandbox.write_program("p.opt", BODY_WITH_DEAD_STATEMENTS);
    let expected = sandbox.run_json("inspect p.opt");

    let file = std::fs::File::open(sandbox.get_path("p.opt")).unwrap();
    let output = sandbox
        .create_command("inspect - --json")
        .stdin(file)
        .output()
        .unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&output.stdout).unwrap(),
        expected
    );

    let source = expected["program"].as_str().unwrap();
    let windows_text = format!("\u{feff}{}", source.replace('\n', "\r\n"));
    let bytes: Vec<u8> = windows_text
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    sandbox.write_file("windows.opt", bytes);
    assert_eq!(sandbox.run_json("inspect windows.opt"), expected);
}

#[test]
fn inspect_identifies_rewritten_builtin() {
    let sandbox = Sandbox::new();
    for (body, expected_name) in [
        ("v2 = 0.9 * v2 + g\nupdate = tanh(1e6 * v2) * 7", "signum"),
        (
            "v1 = interpolate(v1, g, 0.2)\nupdate = orthogonalize(v1) * lr",
            "muon",
        ),
        ("update = g * 3", "sgd"),
    ] {
        sandbox.write_program("p.opt", body);
        assert_eq!(
            sandbox.run_json("inspect p.opt")["resembles"][0]["name"],
            expected_name
        );
    }
    sandbox.write_program(
        "p.opt",
        "v1 = interpolate(v1, g, 0.05)\nupdate = orthogonalize(interpolate(v1, g, 0.05))",
    );
    for (program, expected_phrase) in [
        ("p.opt", "so there it is essentially muon"),
        ("lion", "essentially lion"),
    ] {
        let text = sandbox.run_text(&format!("inspect {program}"));
        assert!(text.replace('\n', " ").contains(expected_phrase), "{text}");
    }
}

#[test]
fn inspect_lists_calls_whose_arguments_can_leave_their_domain() {
    let sandbox = Sandbox::new();
    let list_hazards = |program: &str| -> Vec<Value> {
        let report = sandbox.run_json(&format!("inspect {program}"));
        get_items(&report["hazards"])
            .iter()
            .map(|hazard| hazard["line"].clone())
            .collect()
    };
    for name in ["adamw", "lion", "muon", "rmsprop"] {
        assert!(list_hazards(name).is_empty(), "{name}");
    }
    sandbox.write_program(
        "p.opt",
        "v1 = interpolate(v1, sign(g), 0.25)\n\
         update = arcsin(v1) + arccos(g) + log(w) + log(abs(w) + 1) + g ** 0.5 + g / w \
         + exp(-square(g))",
    );
    assert_eq!(
        list_hazards("p.opt"),
        ["arccos(g)", "log(w)", "g ** 0.5", "g / w"]
    );
}

#[test]
fn inspect_with_two_programs_shows_diff_of_equations() {
    let text = Sandbox::new().run_text("inspect nesterov momentum");
    assert!(text.contains("  v1' = (1 - 0.1) * v1 + g"), "{text}");
    assert!(text.contains("- update = v1' * (0.001 * lr)"), "{text}");
}

#[test]
fn latex_export_has_update_equations() {
    let latex = Sandbox::new().run_text("export rmsprop --to latex");
    assert!(
        latex.contains(r"\frac{g}{\sqrt{\left|v'_{1}\right|} + \epsilon}"),
        "{latex}"
    );
    assert!(latex.contains(r"w' &= w - \text{update}"), "{latex}");
}

#[test]
fn export_refuses_name_that_is_reserved_or_no_identifier() {
    let sandbox = Sandbox::new();
    for name in ["class", "a-b", "x;import", "torch"] {
        sandbox.assert_refused(
            &format!("export lion --to torch --name {name}"),
            "cannot name",
        );
    }
}

#[test]
fn list_has_all_functions_and_every_listed_program_learns() {
    let sandbox = Sandbox::new();
    let list = sandbox.run_json("list");
    assert_eq!(get_items(&list["functions"]).len(), 64);
    for entry in get_items(&list["programs"]) {
        let name = entry["name"].as_str().unwrap();
        // Prodigy's distance estimate needs more steps to grow from 1e-6 than `tiny` has. On the
        // default suite, a program that does not learn scores 0.9.
        let options = match name {
            "prodigy" => "--suite default",
            _ => "--suite tiny",
        };
        let tuned = sandbox.run_json(&format!("tune {name} {options} --trials 10 --seeds 1"));
        assert!(
            get_number(&tuned["fitness"]) < 0.2,
            "{name} does not learn: {tuned}"
        );
    }
}
