//! A user's own program through every command: frozen lines, names, changes and comparisons.

use crate::example_inputs::generate_table;
use crate::sandbox::{Sandbox, get_items, get_number, parse_program};
use dsl::analysis::keeps_frozen_lines;
use serde_json::Value;

const IDEA: &str = "# Two averages of the gradient.
def train(w, g, fast, slow, variance, lr):
    step_size = 0.003
    weight_decay = 0.1
    slow_rate = 0.0123
    fast = interpolate(fast, g, 0.1)
    # Old gradients are still useful.
    slow = interpolate(slow, g, slow_rate)  # frozen
    variance = interpolate(variance, square(g), 0.01)
    mixture = fast + 2.125 * slow  # frozen
    update = (mixture / sqrt(variance) + weight_decay * w) * (step_size * lr)
    return update, fast, slow, variance
";
const SMALL_CONFIG: &str = r#"(
    population: 20, window: 8, tuning_trials: 6, fresh_seeds: 4,
    funnel: (stages: [(suite: (name: "tiny"), entrants: 2, trials: 3, seeds: 2)]),
    simplify: (seeds: 2, programs: 20, larger: (name: "tiny"), larger_seeds: 2),
    validation: (suite: (name: "tiny"), trials: 3, tunings: 2, extra_tunings: 0, seeds: 2, baselines: ["lion"]),
)"#;

fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_file("idea.opt", IDEA);
    sandbox.write_file("small.ron", SMALL_CONFIG);
    sandbox
}

fn assert_keeps_idea(source: &str) {
    let [idea, program] = [IDEA, source].map(|source| dsl::parse(source).unwrap());
    assert!(keeps_frozen_lines(&program, &idea), "{source}");
    for text in ["0.0123", "2.125", "# frozen"] {
        assert!(source.contains(text), "`{text}` is not in {source}");
    }
}

/// Removes the values that depend on a clock or on a path.
fn remove_variable_values(mut result: Value) -> Value {
    let is_variable = |key: &str| {
        key == "run"
            || ["second", "time", "wall_clock"]
                .iter()
                .any(|word| key.contains(word))
    };
    let mut pending = vec![&mut result];
    while let Some(value) = pending.pop() {
        match value {
            Value::Object(fields) => {
                fields.retain(|key, _| !is_variable(key));
                pending.extend(fields.values_mut());
            }
            Value::Array(items) => pending.extend(items),
            _ => {}
        }
    }
    result
}

#[test]
fn discover_keeps_frozen_lines_names_and_comments_in_every_stage() {
    let sandbox = create_sandbox();
    let result = sandbox.run_json(
        "discover --start idea.opt --suite tiny --config small.ron --programs 400 --out run",
    );
    let best = sandbox.read_file("run/best.opt");
    assert_keeps_idea(&best);
    for text in [
        "# Two averages of the gradient.",
        "# Old gradients are still useful.",
        "slow_rate = 0.0123",
    ] {
        assert!(best.contains(text), "`{text}` is not in {best}");
    }
    for line in best.lines().filter_map(|line| line.split_once(" = ")) {
        assert!(
            !line
                .0
                .ends_with(|character: char| character.is_ascii_digit()),
            "{best}"
        );
    }
    for program in get_items(&sandbox.run_json("top run")["programs"]) {
        let hash = program["hash"].as_str().unwrap();
        assert_keeps_idea(
            sandbox.run_json(&format!("inspect run:{hash}"))["program"]
                .as_str()
                .unwrap(),
        );
    }
    for row in get_items(&result["validation"]["results"]) {
        if row["program"] == "best" || row["program"] == "start" {
            assert_keeps_idea(row["tuned_program"].as_str().unwrap());
        }
    }
    let changes = get_items(&result["from_start"]["changes"]);
    assert!(
        changes
            .iter()
            .any(|change| change["worth"]["mean"].is_number()),
        "{changes:?}"
    );
}

#[test]
fn tune_and_simplify_keep_frozen_lines() {
    let sandbox = create_sandbox();
    for command in ["tune idea.opt --trials 8", "simplify idea.opt --seeds 2"] {
        assert_keeps_idea(&sandbox.run_text(&format!("{command} --suite tiny")));
    }
}

#[test]
fn report_has_no_path_and_its_instructions_repeat_the_run() {
    let sandbox = create_sandbox();
    let directory = sandbox.get_path("").display().to_string();
    let expected = sandbox.run_json(&format!(
        "discover --start {directory}idea.opt --suite tiny --config {directory}small.ron --programs 100 --seed 3 \
         --out {directory}run"
    ));
    let page = sandbox.read_file("run/report.html");
    assert!(!page.contains(directory.trim_end_matches('/')));
    let command = "discover --config settings.ron --out run";
    assert!(page.contains(&format!("optforge {command}")));

    let reader = Sandbox::new();
    reader.write_file(
        "settings.ron",
        sandbox.read_file("run/report-files/settings.ron"),
    );
    assert_eq!(
        remove_variable_values(reader.run_json(command)),
        remove_variable_values(expected)
    );
}

#[test]
fn report_omits_the_directories_of_relative_paths() {
    let sandbox = create_sandbox();
    sandbox.write_file("private/idea.opt", IDEA);
    sandbox.write_file("private/my.csv", generate_table(400, 2, 0.3));
    let options = "--data private/my.csv --steps 20 --hidden 4 --config small.ron --out run";
    sandbox.run_text(&format!("validate private/idea.opt {options}"));
    let page = sandbox.read_file("run/report.html");
    assert!(page.contains("idea.opt") && page.contains("my.csv") && !page.contains("private/"));
}

#[test]
fn search_starts_from_a_run_and_from_a_file() {
    let sandbox = create_sandbox();
    sandbox.run_search("first", "--start lion --programs 60");
    sandbox.run_search("second", "--start first --start idea.opt --programs 60");
    let settings = sandbox.read_file("second/settings.ron");
    let first_line = sandbox
        .read_file("first/best.opt")
        .lines()
        .find(|line| line.contains("step_size ="))
        .map(String::from);
    assert!(
        settings.contains(&first_line.unwrap()) && settings.contains("slow_rate = 0.0123"),
        "{settings}"
    );
}

#[test]
fn ablate_from_start_gives_each_change_its_worth_and_roles() {
    let sandbox = Sandbox::new();
    let format_body = |matrix_direction: &str, scale: &str| {
        format!(
            "step_size = 0.02\nv1 = interpolate(v1, g, 0.1)\n\
             direction = if_output({matrix_direction}, sign(v1))\nscaled = {scale} * step_size\n\
             update = direction * scaled"
        )
    };
    sandbox.write_program("start.opt", &format_body("-sign(v1)", "lr"));
    sandbox.write_program("changed.opt", &format_body("sign(v1)", "abs(lr)"));
    let result = sandbox.run_json("ablate changed.opt --start start.opt --suite tiny --seeds 4");
    let changes = get_items(&result["from_start"]["changes"]);
    let find_change = |name: &str| {
        let change = changes.iter().find(|change| change["value"] == name);
        change.unwrap_or_else(|| panic!("no `{name}` in {changes:?}"))
    };
    assert_eq!(
        find_change("direction")["roles"],
        serde_json::json!(["output"])
    );
    assert!(
        get_number(&find_change("direction")["worth"]["low"]) > 0.0,
        "{changes:?}"
    );
    assert_eq!(get_number(&find_change("scaled")["worth"]["mean"]), 0.0);
}

#[test]
fn simplify_finds_lion_in_clutter() {
    let sandbox = Sandbox::new();
    sandbox.write_program(
        "cluttered.opt",
        "t1 = interpolate(g, v1, 0.9)\nt2 = sin(w)\nv1 = interpolate(g, v1, 0.99)\n\
         t3 = t1 * 3 / abs(t1)\nt4 = minimum(clip(t3, 1000), 7)\nt5 = t4 * 0.5 + w * 0.3\n\
         t6 = t5 * 0.1\nupdate = t6 * abs(lr) * 0.1",
    );
    let result = sandbox.run_json("simplify cluttered.opt --suite tiny");
    let program = parse_program(&result["program"]);
    sandbox.write_file("simple.opt", program.to_string());
    assert_eq!(
        sandbox.run_json("inspect simple.opt")["essentially"]["name"],
        "lion"
    );
    assert_eq!(
        program.call_count(),
        dsl::builtin::get_program("lion").unwrap().call_count(),
        "{program}"
    );
    assert!(
        program
            .to_string()
            .contains("blend = interpolate(g, v1, blend_rate)\n    v1 = "),
        "{program}"
    );
    assert_eq!(result["statements_before"], 14);
}

#[test]
fn compare_puts_runs_and_programs_side_by_side() {
    let sandbox = create_sandbox();
    sandbox.run_search("run", "--start idea.opt --programs 60");
    sandbox.write_file("copy.opt", sandbox.read_file("run/best.opt"));
    let result = sandbox.run_json("compare run copy.opt adagrad --seeds 4");
    assert_eq!(result["suite"], "tiny");
    let [run, copy, adagrad] = get_items(&result["programs"]) else {
        panic!("{result}");
    };
    assert_eq!(run["run"]["programs"], 60);
    assert_eq!(get_number(&copy["difference"]["mean"]), 0.0);
    assert!(get_items(&copy["changes"]).is_empty() && !get_items(&adagrad["changes"]).is_empty());
    assert_eq!(adagrad["essentially"]["name"], "adagrad");
    let expected_difference = get_number(&adagrad["fitness"]) - get_number(&run["fitness"]);
    assert!((get_number(&adagrad["difference"]["mean"]) - expected_difference).abs() < 1e-9);
}

#[test]
fn validate_judges_programs_against_each_other() {
    let sandbox = create_sandbox();
    sandbox.write_program("blind.opt", "update = sign(w) * (0.001 * lr)");
    let result = sandbox.run_json("validate idea.opt blind.opt --config small.ron --seeds 6");
    let comparisons = get_items(&result["comparisons"]);
    let comparison = comparisons
        .iter()
        .find(|item| item["program"] == "idea.opt" && item["baseline"] == "blind.opt");
    assert!(
        get_number(&comparison.unwrap()["difference"]["mean"]) < -0.2,
        "{comparison:?}"
    );
}
