//! The commands `simplify`, `ablate` and `funnel`, and `discover`, which runs all stages.

use crate::result_checks::collect_numbers;
use crate::sandbox::{Sandbox, get_items, get_number, parse_program};
use dsl::Graph;
use dsl::transform::get_weight_decay;
use optforge::config::PipelineConfig;

const LARGER_SUITE: &str = r#"(name: "larger", tier: Funnel, tasks: [(
    name: "signals", data: "mnist1d", model: Mlp(hidden: [24, 24]),
    batch: 32, steps: 150, scored_examples: 256,
)])"#;

/// Lion, with twenty more lines that are dead or have a negligible effect.
const OBFUSCATED_LION: &str = "
    step_size = 1e-4
    weight_decay = 0.1
    noise = sin(w) * cos(g)
    v2 = interpolate(v2, square(g), 0.001)
    g = g * 1.0001
    g = g + 1e-12
    g = clip_by_global_norm(g, 1000)
    spare = exp(noise)
    half = interpolate(v1, g, 0.05)
    blend = interpolate(half, g, 0.0526)
    blend = arcsinh(blend)
    blend = -(-blend)
    direction = blend / sqrt(blend * blend)
    direction = direction * 2
    direction = direction * 0.5
    direction = maximum(direction, -50)
    direction = direction + 1e-9 * v2
    v1 = interpolate(v1, g, 0.01)
    v1 = tanh(v1)
    unused = orthogonalize(spare)
    w = w * cos(1e-4)
    update = (direction + weight_decay * w) * (step_size * lr)
    update = update / 1.00001
    update = interpolate(update, g, 1e-9)
    update = sin(update)
    update = minimum(update, 10)";

#[test]
fn simplify_reduces_obfuscated_lion_to_at_most_nine_statements() {
    let sandbox = Sandbox::new();
    sandbox.write_program("obfuscated.opt", OBFUSCATED_LION);
    let result = sandbox.run_json("simplify obfuscated.opt");
    let simplified = parse_program(&result["program"]);
    assert!(simplified.call_count() <= 9, "{result:#}");
    assert_eq!(result["statements"], simplified.call_count());
    assert!(get_weight_decay(&simplified).is_some(), "{simplified}");
    assert_eq!(Graph::new(&simplified).state_count(), 1, "{simplified}");
    assert!(
        simplified
            .functions()
            .any(|function| function.name == "sign"),
        "{simplified}"
    );
    // Lion has two interpolation rates, whereas a retuned Signum has one.
    let interpolation_count = simplified
        .to_string()
        .matches("interpolate(v1, g, ")
        .count();
    assert_eq!(interpolation_count, 2, "{simplified}");

    let removals = get_items(&result["removed"]);
    for kind in ["dead", "algebra", "bypass"] {
        assert!(
            removals.iter().any(|removal| removal["kind"] == kind),
            "no removal is of kind {kind}"
        );
    }
    for removal in removals {
        assert!(get_number(&removal["effect"]["mean"]) <= 0.01, "{removal}");
    }
    assert_eq!(
        get_items(&result["confirmations"]).last().unwrap()["passed"],
        true
    );
}

#[test]
fn simplify_keeps_weight_decay_without_measurable_effect() {
    let sandbox = Sandbox::new();
    sandbox.write_program("p.opt", "update = (g + 1e-6 * w) * (0.3 * lr)");
    let simplified = dsl::parse(&sandbox.run_text("simplify p.opt --suite tiny")).unwrap();
    assert!(get_weight_decay(&simplified).is_some(), "{simplified}");
}

#[test]
fn simplify_keeps_statement_that_only_longer_horizons_need() {
    const SUITE: &str = r#"(tasks: [(
        name: "noisy", data: "digits", model: Mlp(hidden: []),
        batch: 1, steps: 100, schedule: (warmup: 0, decay: Constant),
    )])"#;
    let sandbox = Sandbox::new();
    sandbox.write_file("short.ron", SUITE);
    // The program anneals from step 200, which only the confirmation task reaches.
    sandbox.write_program("p.opt", "update = g * 0.05 * minimum(1, 3 - step() * 0.01)");
    let result = sandbox.run_json("simplify p.opt --suite short.ron");
    let confirmations = get_items(&result["confirmations"]);
    let pass_flags: Vec<bool> = confirmations
        .iter()
        .map(|attempt| attempt["passed"] == true)
        .collect();
    assert_eq!(pass_flags, [false, true], "{result:#}");
}

#[test]
fn ablate_distinguishes_necessary_from_redundant_statements() {
    let sandbox = Sandbox::new();
    sandbox.write_program(
        "p.opt",
        "unused = exp(g)\nupdate = sign(cube(g)) * sign(w) * sign(w) * (0.01 * lr)",
    );
    let result = sandbox.run_json("ablate p.opt --suite tiny");
    let entries = get_items(&result["lines"]);
    let get_fitness_delta =
        |line: &str| &entries.iter().find(|entry| entry["line"] == line).unwrap()["worth"];
    assert_eq!(entries.len(), 8);
    assert!(
        get_number(&get_fitness_delta("cube(g)")["mean"]).abs() < 0.02,
        "{result:#}"
    );
    assert!(
        get_number(&get_fitness_delta("sign(w)")["low"]) > 0.1,
        "{result:#}"
    );
}

#[test]
fn funnel_retunes_diverse_candidates_and_keeps_those_that_beat_threshold() {
    let sandbox = Sandbox::new();
    sandbox.write_file("larger.ron", LARGER_SUITE);
    sandbox.run_search("run", "--programs 3000");
    let result = sandbox
        .run_json("funnel run --suite larger.ron --suite tiny --entrants 12 --threshold sgd");
    let [first_stage, second_stage] = get_items(&result["stages"]) else {
        panic!("expected two stages: {result:#}")
    };
    assert_eq!(first_stage["entered"], 12);
    assert_eq!(
        get_number(&second_stage["entered"]),
        get_number(&first_stage["survived"]).min(3.0)
    );

    // The candidates come from the first and the last quarter of the search, and from both islands.
    let proposal_indices = collect_numbers(&first_stage["programs"], "born");
    assert!(
        proposal_indices.iter().any(|&index| index < 750.0),
        "{proposal_indices:?}"
    );
    assert!(
        proposal_indices.iter().any(|&index| index > 2250.0),
        "{proposal_indices:?}"
    );
    let island_indices = collect_numbers(&first_stage["programs"], "island");
    assert!(
        island_indices.contains(&0.0) && island_indices.contains(&1.0),
        "{island_indices:?}"
    );

    let threshold_fitness = get_number(&first_stage["threshold"]["fitness"]);
    for entry in get_items(&first_stage["programs"]) {
        let beats_threshold = entry["fitness"]
            .as_f64()
            .is_some_and(|fitness| fitness < threshold_fitness);
        assert_eq!(entry["survived"], beats_threshold, "{entry}");
        assert!(entry["proxy_fitness"].is_number(), "{entry}");
        assert!(
            parse_program(&entry["program"])
                .find_constant(dsl::WEIGHT_DECAY)
                .is_some(),
            "{entry}"
        );
    }
    assert_eq!(
        sandbox.run_json("inspect run")["hash"],
        result["best"]["hash"]
    );
    sandbox.assert_refused("funnel run --suite quick", "held out");
}

#[test]
fn funnel_without_survivors_reports_no_best_program() {
    let sandbox = Sandbox::new();
    sandbox.write_file("larger.ron", LARGER_SUITE);
    sandbox.run_search(
        "run",
        "--programs 50 --start sgd --functions multiply --max-state 0",
    );
    let arguments = "funnel run --suite larger.ron --threshold muon";
    assert!(sandbox.run_text(arguments).contains("No program survived"));
    let result = sandbox.run_json(arguments);
    assert!(result["best"].is_null());
    assert_eq!(result["stages"][0]["survived"], 0);
}

#[cfg(unix)]
#[test]
fn discover_runs_every_stage_and_resumes_from_each() {
    use crate::result_checks::assert_same_discovery;
    use crate::sandbox::send_signal;

    let sandbox = Sandbox::new();
    let config = format!(
        r#"(
            population: 50, window: 16, tuning_trials: 12,
            budget: (programs: 1500),
            suite: (name: "tiny"),
            funnel: (stages: [(suite: {LARGER_SUITE}, entrants: 6, trials: 12, seeds: 4)]),
            simplify: (larger: {LARGER_SUITE}),
            validation: (suite: (name: "tiny"), seeds: 40),
        )"#
    );
    sandbox.write_file("small.ron", config);
    let mut arguments = "discover --config small.ron --out stopped --threads 1";
    for (stage, signal) in [
        ("Funnel", "KILL"),
        ("Simplifying", "INT"),
        ("Validating", "KILL"),
        ("Measuring", "INT"),
    ] {
        let mut child = sandbox.spawn_until(arguments, stage);
        std::thread::sleep(std::time::Duration::from_millis(20));
        send_signal(&mut child, signal);
        arguments = "resume stopped --threads 1";
        let report = sandbox.run_json("report stopped");
        assert!(sandbox.get_path(report["path"].as_str().unwrap()).is_file());
    }
    let resumed = sandbox.run_json("resume stopped");
    let expected =
        sandbox.run_json("discover --config stopped/settings.ron --out uninterrupted --threads 8");
    assert_same_discovery(&resumed, &expected);
    assert_eq!(
        expected["validation"]["verdict"].as_object().unwrap().len(),
        6
    );
    assert_eq!(
        sandbox.run_json("inspect uninterrupted/best.opt")["hash"],
        expected["best"]["hash"]
    );
    let text = sandbox.run_text("resume uninterrupted");
    assert!(
        text.contains("only the first stage of the funnel"),
        "{text}"
    );
}

/// Returns the configuration that `discover` plans for `options`, without running its stages.
fn plan_discovery(options: &str) -> PipelineConfig {
    let sandbox = Sandbox::new();
    let mut child = sandbox.spawn_until(&format!("discover --out run {options}"), "Tuning");
    child.kill().unwrap();
    child.wait().unwrap();
    proxy_tasks::files::read_ron(&sandbox.get_path("run/settings.ron")).unwrap()
}

#[test]
fn exhausted_time_budget_shrinks_the_stages_that_the_user_has_not_sized() {
    let sandbox = Sandbox::new();
    sandbox.write_file("funnel.ron", r#"(tuning_trials: 6, fresh_seeds: 2, funnel: (stages: [(suite: (name: "tiny"), entrants: 2, trials: 3, seeds: 2)]))"#);
    let result = sandbox
        .run_json("discover --suite tiny --larger tiny --config funnel.ron --time 1ms --out run");
    let config: PipelineConfig =
        proxy_tasks::files::read_ron(&sandbox.get_path("run/settings.ron")).unwrap();
    assert_eq!(config.funnel.unwrap().stages[0].max_candidate_count, 2);
    assert!(config.simplify.unwrap().is_skipped() && result["simplify"].is_null());
    let validation = config.validation.unwrap();
    assert_eq!(validation.baselines, ["adamw", "muon", "start"]);
    assert_eq!(
        [validation.trial_count, validation.extra_tuning_count],
        [2, 0]
    );
    assert!(sandbox.run_text("resume run").contains("no simplification"));
    let repeated = sandbox.run_json("discover --config run/settings.ron --out repeated");
    assert_eq!(repeated["best"], result["best"]);
    assert_eq!(
        repeated["validation"]["comparisons"],
        result["validation"]["comparisons"]
    );
}

#[test]
fn default_discovery_has_smaller_stages_but_every_baseline_and_trial() {
    let [default_plan, larger_plan] = ["", "--programs 20000"].map(plan_discovery);
    let count_entrants =
        |plan: &PipelineConfig| plan.funnel.as_ref().unwrap().stages[0].max_candidate_count;
    assert_eq!([&default_plan, &larger_plan].map(count_entrants), [4, 9]);
    let [mut default, larger] = [default_plan, larger_plan].map(|plan| plan.validation.unwrap());
    assert_eq!(
        [default.extra_tuning_count, larger.extra_tuning_count],
        [3, 10]
    );
    default.extra_tuning_count = larger.extra_tuning_count;
    assert_eq!(default, larger);
}

#[test]
fn long_time_budget_enlarges_every_stage() {
    let default_plan = plan_discovery("");
    // With this budget, even a slow machine reaches the largest size of every stage.
    let long_plan = plan_discovery("--time 200h");

    let default_stages = default_plan.funnel.unwrap().stages;
    let long_stages = long_plan.funnel.unwrap().stages;
    assert_eq!(default_stages.len(), 1);
    assert_eq!(long_stages.len(), 2);
    assert!(long_stages[0].max_candidate_count > 5 * default_stages[0].max_candidate_count);

    assert!(long_plan.simplify.unwrap().seed_count > default_plan.simplify.unwrap().seed_count);

    let default_validation = default_plan.validation.unwrap();
    let long_validation = long_plan.validation.unwrap();
    assert_eq!(default_validation.suite.name, "quick");
    assert_eq!(long_validation.suite.name, "large");
    assert!(long_validation.trial_count > default_validation.trial_count);
}
