//! The commands `search`, `top` and `merge`, and the programs that a search stores.

use crate::result_checks::collect_numbers;
use crate::sandbox::{Sandbox, get_items, get_number};
use dsl::analysis::estimate_cost;
use dsl::{FunctionSet, Graph, Program};
use serde::Deserialize;
use std::collections::HashSet;

/// A row of the table `programs`.
#[derive(Debug, Deserialize, PartialEq)]
struct ProgramRow {
    hash: String,
    parent: Option<String>,
    source: String,
    losses: Vec<Option<f64>>,
    fitness: Option<f64>,
    mutation: String,
}

impl ProgramRow {
    fn parse_program(&self) -> Program {
        dsl::parse(&self.source).unwrap()
    }
}

fn select_program_rows(sandbox: &Sandbox, run: &str) -> Vec<ProgramRow> {
    let rows =
        sandbox.select_programs(run, "hash, parent, source, json(losses), fitness, mutation");
    assert!(!rows.is_empty(), "{run} has no programs");
    rows.into_iter()
        .map(|row| serde_json::from_value(row).unwrap())
        .collect()
}

#[test]
fn search_beats_tuned_adamw_and_start_program_on_fresh_seeds() {
    let sandbox = Sandbox::new();
    let result = sandbox.run_json("search --out run --programs 2000");
    assert_eq!(result["programs"], 2000);
    for key in ["difference", "difference_from_start"] {
        assert!(get_number(&result[key]["high"]) < 0.0, "{key}: {result}");
    }
    for key in ["cache_hit_rate", "redundant_fraction"] {
        assert!(
            (0.001..1.0).contains(&get_number(&result[key])),
            "{key}: {result}"
        );
    }

    // `eval` reproduces the reported fitness on the reported seeds.
    let first_seed = &result["fresh_seeds"][0];
    let evaluation = sandbox.run_json(&format!("eval run --seeds 16 --seed {first_seed}"));
    assert_eq!(evaluation["fitness"], result["best"]["fitness"]);

    // The advantage holds on other seeds.
    sandbox.write_file("adamw.opt", sandbox.run_text("tune adamw"));
    let evaluate_fitness =
        |name| get_number(&sandbox.run_json(&format!("eval {name} --seeds 16"))["fitness"]);
    assert!(evaluate_fitness("run/best.opt") < evaluate_fitness("adamw.opt"));
}

#[test]
fn database_holds_every_trained_program_after_its_parent() {
    let sandbox = Sandbox::new();
    let result = sandbox.run_search("run", "--programs 1500");
    let rows = select_program_rows(&sandbox, "run");
    let mut seen_hashes = HashSet::new();
    for row in &rows {
        assert_eq!(
            row.hash,
            Graph::new(&row.parse_program()).hash().to_string()
        );
        match &row.parent {
            Some(parent) => assert!(seen_hashes.contains(parent), "{row:?}"),
            None => assert!(
                seen_hashes.is_empty() || seen_hashes.contains(&row.hash),
                "{row:?}"
            ),
        }
        let has_finished_all_tasks = matches!(row.losses[..], [_, Some(_)]);
        assert_eq!(row.fitness.is_some(), has_finished_all_tasks, "{row:?}");
        seen_hashes.insert(&row.hash);
    }
    // The start program is not a child.
    assert_eq!(result["unique"], seen_hashes.len() - 1);

    let trained_count = rows.iter().filter(|row| row.mutation != "none").count() as f64;
    let cache_hit_count = (1500.0 * get_number(&result["cache_hit_rate"])).round();
    assert_eq!(
        cache_hit_count + get_number(&result["screened_out"]) + trained_count,
        1500.0
    );
    assert!(
        rows.iter().any(|row| matches!(row.losses[..], [Some(_)])),
        "racing eliminated no program"
    );
}

#[test]
fn top_ranks_programs_that_inspect_finds_by_hash_prefix() {
    let sandbox = Sandbox::new();
    let result = sandbox.run_search("run", "--programs 1500");
    let top = sandbox.run_json("top run -n 5");
    let fitnesses = collect_numbers(&top["programs"], "fitness");
    assert!(
        fitnesses.len() == 5 && fitnesses.is_sorted(),
        "{fitnesses:?}"
    );
    let front_fitnesses = collect_numbers(&top["by_length"], "fitness");
    assert!(
        front_fitnesses.is_sorted_by(|shorter, longer| shorter > longer),
        "{front_fitnesses:?}"
    );
    let hash = top["programs"][2]["hash"].as_str().unwrap();
    assert_eq!(
        sandbox.run_json(&format!("inspect run:{}", &hash[..8]))["hash"],
        hash
    );
    assert_eq!(
        sandbox.run_json("inspect run")["hash"],
        result["best"]["hash"]
    );
}

#[test]
fn paper_preset_has_its_own_limits_unless_the_file_gives_others() {
    let sandbox = Sandbox::new();
    for (run, file, expected) in [
        ("unset", "(seed: 0)", ["max_cost: 45.0,", "max_lines: 60,"]),
        (
            "set",
            "(max_cost: 150, max_lines: 100)",
            ["max_cost: 150.0,", "max_lines: 100,"],
        ),
    ] {
        sandbox.write_file("limits.ron", file);
        sandbox.run_json(&format!(
            "search --preset paper --config limits.ron --suite tiny --programs 10 --out {run}"
        ));
        let settings = sandbox.read_file(&format!("{run}/settings.ron"));
        assert!(
            expected.iter().all(|line| settings.contains(line)),
            "{settings}"
        );
    }
}

#[test]
fn paper_preset_starts_untuned_and_does_not_race() {
    let sandbox = Sandbox::new();
    sandbox.run_search("run", "--preset paper --programs 1000");
    let rows = select_program_rows(&sandbox, "run");
    assert_eq!(
        sandbox.run_json("inspect adamw_start")["hash"],
        rows[0].hash
    );
    for row in rows {
        assert!(
            row.parse_program()
                .functions()
                .all(|function| function.set == FunctionSet::Paper),
            "{row:?}"
        );
        assert!(row.losses.len() == 2 || row.losses[0].is_none(), "{row:?}");
    }
}

#[test]
fn constants_preset_changes_no_function() {
    let sandbox = Sandbox::new();
    sandbox.run_search("run", "--preset constants --programs 300");
    let start = dsl::builtin::get_program("adamw_start").unwrap();
    for row in select_program_rows(&sandbox, "run") {
        assert!(
            row.parse_program().functions().eq(start.functions()),
            "{row:?}"
        );
    }
}

#[test]
fn random_preset_creates_programs_without_parents() {
    let sandbox = Sandbox::new();
    sandbox.run_search("run", "--preset random --programs 300");
    let rows = select_program_rows(&sandbox, "run");
    assert!(rows.len() > 100);
    assert!(rows.iter().all(|row| row.parent.is_none()));
}

#[test]
fn search_space_options_limit_every_trained_program() {
    let sandbox = Sandbox::new();
    sandbox.run_search(
        "run",
        "--programs 1500 --max-state 1 --max-cost 0.9 --functions paper --without sign,exp",
    );
    for row in select_program_rows(&sandbox, "run") {
        let program = row.parse_program();
        let graph = Graph::new(&program);
        assert!(graph.state_count() <= 1, "{program}");
        assert!(estimate_cost(&graph) <= 0.9, "{program}");
        for function in program.functions() {
            assert!(function.set == FunctionSet::Paper, "{program}");
            assert!(!["sign", "exp"].contains(&function.name), "{program}");
        }
    }
}

#[test]
fn start_option_sets_first_program() {
    let sandbox = Sandbox::new();
    sandbox.run_search("run", "--programs 10 --start lion");
    assert!(
        select_program_rows(&sandbox, "run")[0]
            .source
            .contains("sign(")
    );
}

#[test]
fn search_recovers_from_start_program_that_always_diverges() {
    let sandbox = Sandbox::new();
    sandbox.write_program("nan.opt", "x = arccosh(g)\nupdate = x * lr");
    let result = sandbox.run_search("run", "--programs 500 --start nan.opt");
    assert!(result["best"]["fitness"].is_number(), "{result}");
}

#[test]
fn merge_combines_searches_into_run_that_funnel_and_report_accept() {
    let sandbox = Sandbox::new();
    let first = sandbox.run_search("seed-1", "--programs 400 --seed 1");
    let second = sandbox.run_search("seed-2", "--programs 400 --seed 2");
    let merged = sandbox.run_json("merge seed-1 seed-2 --out all");
    assert_eq!(merged["programs"], 800);
    assert!(get_number(&merged["difference"]["high"]) < 0.0, "{merged}");
    assert_eq!(
        get_number(&merged["screened_out"]),
        get_number(&first["screened_out"]) + get_number(&second["screened_out"])
    );
    let mut expected_rows = select_program_rows(&sandbox, "seed-1");
    expected_rows.extend(select_program_rows(&sandbox, "seed-2"));
    assert!(select_program_rows(&sandbox, "all") == expected_rows);

    // Islands 0 and 1 are from the first search, and islands 2 and 3 from the second.
    let funnel = sandbox.run_json("funnel all --suite tiny --entrants 12");
    let candidates = get_items(&funnel["stages"][0]["programs"]);
    assert!(
        candidates
            .iter()
            .any(|candidate| get_number(&candidate["island"]) < 2.0)
    );
    assert!(
        candidates
            .iter()
            .any(|candidate| get_number(&candidate["island"]) >= 2.0)
    );
    sandbox.run_json("report all");
    let page = sandbox.read_file("all/report.html");
    assert!(page.contains("island 3"));
    assert!(page.contains("optforge search --config search-1.ron --out search-1"));
    assert!(page.contains("optforge merge search-1 search-2"));

    sandbox.run_json("search --config quick.ron --data digits --steps 5 --programs 5 --out other");
    sandbox.assert_refused("merge seed-1 other", "other tasks");
    sandbox.assert_refused("merge seed-1 ./seed-1", "the same search");
    sandbox.assert_refused("resume all --programs 900", "cannot be extended");
}
