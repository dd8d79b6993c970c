//! Random programs and corrupt files never cause a panic. `OPTFORGE_FUZZ` sets the number of cases.

use dsl::{Graph, Mutant, Mutator, Program, analysis, builtin, export, transform};
use ndarray::{Array1, Array3};
use optforge::config::PipelineConfig;
use optforge::evolution::EvolutionConfig;
use optforge::{ProgramInput, ReplayInput, ReplayRequest};
use proxy_tasks::data::{DataSource, DatasetCache};
use proxy_tasks::files::parse_ron;
use proxy_tasks::model::{Activation, Model};
use proxy_tasks::rng::create_rng;
use proxy_tasks::spec::{Suite, TaskSpec};
use proxy_tasks::training::{Task, prepare_suite, train_task};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use std::io::Cursor;
use std::panic::{AssertUnwindSafe, catch_unwind};

const DEFAULT_CASE_COUNT: u64 = 5000;
/// Tokens that are significant to one of the parsers, separated by spaces.
const SYNTAX_TOKENS: &str = "( ) [ ] , ; \t \n \r \" ' \\ # - − . e 0 -1 1e99 99999999999 NaN é \
                             \u{feff} \0 % : = ** @ .T def return";
/// The prefix of a file that holds its lengths and types. Half of all corruptions are there.
const HEADER_LENGTH: usize = 100;
/// The number of examples in each data file.
const EXAMPLE_COUNT: usize = 24;

fn read_case_count() -> u64 {
    std::env::var("OPTFORGE_FUZZ").map_or(DEFAULT_CASE_COUNT, |count| count.parse().unwrap())
}

fn create_minimal_task() -> Task {
    let model = Model::Mlp {
        hidden: vec![3],
        activation: Activation::default(),
    };
    let spec = TaskSpec {
        max_scored_example_count: 2,
        train_example_count: Some(8),
        ..TaskSpec::new("fuzz", "digits", model, 2, 3)
    };
    Task::new(spec, &DatasetCache::default()).unwrap()
}

fn apply_random_mutation(mutator: &Mutator, parent: &Program, rng: &mut impl Rng) -> Mutant {
    match rng.random_range(0..8) {
        0..3 => mutator
            .mutate_targeted(parent, true, rng)
            .with_scale_factor(rng.random_range(0.5..2.0)),
        3 => mutator.mutate_without_insertion(parent, rng),
        _ => mutator.mutate(parent, rng),
    }
}

fn assert_printing_and_pruning_keep_hash(mutant: &Mutant) {
    for program in [&mutant.program, &transform::prune(&mutant.program)] {
        let reparsed = dsl::parse(&program.to_string()).unwrap();
        assert_eq!(
            Graph::new(&reparsed).hash(),
            mutant.graph.hash(),
            "{program}"
        );
    }
}

fn assert_transforms_and_exports_succeed(program: &Program) {
    let rewritten = transform::apply_all_identities(program);
    let named = transform::ensure_weight_decay(&transform::assign_descriptive_names(&rewritten));
    assert!(
        dsl::find_hazards(&named).len() <= named.call_count(),
        "{named}"
    );
    assert!(!export::format_equations(&named).is_empty(), "{named}");
    for source in [
        export::generate_torch(&named, "Forged"),
        export::generate_optax(&named, "forged"),
        export::generate_latex(&named),
    ] {
        assert!(!source.is_empty(), "{named}");
    }
}

#[test]
fn mutants_are_checked_pruned_printed_parsed_and_trained() {
    const MUTATIONS_PER_LINEAGE: u64 = 100;
    let config = EvolutionConfig {
        functions: ["extended", "progress", dsl::EVALUATION_WEIGHTS]
            .map(String::from)
            .into(),
        max_cost: 1e3,
        ..EvolutionConfig::default()
    };
    let mutator = Mutator {
        space: config.build_space().unwrap(),
    };
    let task = create_minimal_task();
    let builtin_names: Vec<_> = builtin::names().collect();
    let mut finite_loss_count = 0;
    let mut square_count = 0;
    for seed in 0..read_case_count() / MUTATIONS_PER_LINEAGE {
        let rng = &mut create_rng("fuzz", &[seed]);
        let mut program = match seed % 4 {
            0 => mutator.generate_random(rng).program,
            _ => builtin::get_program(builtin_names.choose(rng).unwrap()).unwrap(),
        };
        for _ in 0..MUTATIONS_PER_LINEAGE {
            let mutant = apply_random_mutation(&mutator, &program, rng);
            assert_eq!(
                analysis::infer_types(&mutant.program).len(),
                mutant.program.statements().len()
            );
            assert_printing_and_pruning_keep_hash(&mutant);
            let outcome = train_task(&task, &mutant.graph, seed, &|| false).unwrap();
            finite_loss_count += u64::from(outcome.loss.is_some());
            square_count += u64::from(mutant.graph.has_square_values());
            program = mutant.program;
        }
        assert_transforms_and_exports_succeed(&program);
    }
    assert!(
        finite_loss_count > read_case_count() / 4,
        "{finite_loss_count}"
    );
    assert!(square_count > read_case_count() / 10, "{square_count}");
}

/// Returns `original` with one to four ranges randomized, deleted, repeated or replaced by a token.
fn corrupt_bytes(original: &[u8], rng: &mut impl Rng) -> Vec<u8> {
    let tokens: Vec<&str> = SYNTAX_TOKENS.split(' ').collect();
    let mut bytes = original.to_vec();
    for _ in 0..rng.random_range(1..5) {
        let max_start = if rng.random() {
            bytes.len()
        } else {
            bytes.len().min(HEADER_LENGTH)
        };
        let start = rng.random_range(0..=max_start);
        let length = [0, 1, 1, 2, 9, 80, 9999].choose(rng).unwrap();
        let end = bytes.len().min(start + length);
        let replacement = match rng.random_range(0..4) {
            0 => (start..end.min(start + 2)).map(|_| rng.random()).collect(),
            1 => bytes[start..end].repeat(rng.random_range(0..3)),
            _ => tokens.choose(rng).unwrap().as_bytes().to_vec(),
        };
        bytes.splice(start..end, replacement);
    }
    bytes
}

/// Asserts that `is_accepted` is true for `original`, is false for at least one of `case_count`
/// corrupt copies, and never panics.
fn fuzz_bytes(original: &[u8], case_count: u64, is_accepted: impl Fn(&[u8]) -> bool) {
    assert!(is_accepted(original));
    let mut refusal_count = 0;
    for seed in 0..case_count {
        let bytes = corrupt_bytes(original, &mut create_rng("damage", &[seed]));
        let Ok(was_accepted) = catch_unwind(AssertUnwindSafe(|| is_accepted(&bytes))) else {
            panic!("seed {seed}: {}", bytes.escape_ascii());
        };
        refusal_count += u64::from(!was_accepted);
    }
    assert!(refusal_count > 0);
}

fn fuzz_text(original: &str, is_accepted: impl Fn(&str) -> bool) {
    fuzz_bytes(original.as_bytes(), read_case_count(), |bytes| {
        is_accepted(&String::from_utf8_lossy(bytes))
    });
}

#[test]
fn corrupt_program_is_parsed_or_refused() {
    fuzz_text(builtin::get_source("soap_muon").unwrap(), |text| {
        let result = dsl::parse(text);
        match &result {
            Ok(program) => assert_eq!(&dsl::parse(&program.to_string()).unwrap(), program),
            Err(error) => assert!(!error.render("file", text).is_empty()),
        }
        result.is_ok()
    });
}

#[test]
fn corrupt_replay_input_is_replayed_or_refused() {
    const INPUT: &str = concat!(
        r#"{"shapes": [[2, 2], [1]], "weights": [[1, 2, 3, 4], [0]], "#,
        r#""steps": [{"lr": 1, "gradients": [[1, 0, "NaN", 3], [5]]}]}"#
    );
    let muon = ProgramInput::load("muon").unwrap();
    fuzz_text(INPUT, |text| {
        let replay_input = |input| {
            optforge::replay(ReplayRequest {
                program: muon.clone(),
                input,
            })
        };
        ReplayInput::parse(text).and_then(replay_input).is_ok()
    });
}

#[test]
fn corrupt_configuration_is_accepted_or_refused() {
    const CONFIG: &str = concat!(
        r#"(islands: 2, population: 9, round: 40, budget: (work: 1.5), without: ["sin"], "#,
        r#"start: "lion", validation: (seeds: 3))"#
    );
    fuzz_text(CONFIG, |text| {
        parse_ron::<PipelineConfig>(text, "file").is_ok_and(|config| config.check().is_ok())
    });
}

#[test]
fn corrupt_suite_is_prepared_or_refused() {
    const SUITE: &str = concat!(
        r#"(tasks: [(name: "a", data: "opticks", "#,
        "model: Transformer(width: 4, blocks: 1, heads: 2, context: 2), ",
        "batch: 1, steps: 2, folds: 2),\n",
        r#"(name: "b", data: "digits", model: Cnn(channels: [2, 1], hidden: [3]), "#,
        "batch: 2, steps: 1, schedule: (warmup: 0.5))])"
    );
    let datasets = DatasetCache::default();
    fuzz_text(SUITE, |text| {
        parse_ron::<Suite>(text, "file").is_ok_and(|suite| prepare_suite(&suite, &datasets).is_ok())
    });
}

/// Loads corrupt copies of `original` from the file at `path`.
fn fuzz_data_file(path: &std::path::Path, original: &[u8]) {
    let source = DataSource::new(path.to_str().unwrap());
    fuzz_bytes(original, read_case_count() / 5, |bytes| {
        std::fs::write(path, bytes).unwrap();
        DatasetCache::default().load(&source).is_ok()
    });
}

#[test]
fn corrupt_table_is_loaded_or_refused() {
    let format_row = |index: usize| {
        let color = ["red", "", "grün"][index % 3];
        format!(
            "{index};\"{},5\";{color};({index}%);{}\r\n",
            index % 7,
            index % 2
        )
    };
    let rows: String = (0..EXAMPLE_COUNT).map(format_row).collect();
    let table = format!("Title\r\nid;size;colour;share;label\r\n{rows}");
    let directory = tempfile::tempdir().unwrap();
    fuzz_data_file(&directory.path().join("table.csv"), table.as_bytes());
}

/// Encodes an array of unsigned bytes in the IDX format.
fn encode_idx(shape: &[usize], values: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0, 0, 8, shape.len() as u8];
    bytes.extend(
        shape
            .iter()
            .flat_map(|&length| (length as u32).to_be_bytes()),
    );
    bytes.extend(values);
    bytes
}

#[test]
fn corrupt_idx_npy_and_npz_files_are_loaded_or_refused() {
    let directory = tempfile::tempdir().unwrap();
    let get_path = |name| directory.path().join(name);
    let x = Array3::from_shape_fn((EXAMPLE_COUNT, 2, 2), |(example, row, column)| {
        (example * 3 + row + column) as u8
    });
    let y = Array1::from_shape_fn(EXAMPLE_COUNT, |example| example as u8 % 3);

    std::fs::write(
        get_path("labels"),
        encode_idx(y.shape(), y.as_slice().unwrap()),
    )
    .unwrap();
    fuzz_data_file(
        &get_path("images"),
        &encode_idx(x.shape(), x.as_slice().unwrap()),
    );

    ndarray_npy::write_npy(get_path("x.npy"), &x).unwrap();
    ndarray_npy::write_npy(get_path("y.npy"), &y).unwrap();
    fuzz_data_file(
        &get_path("x.npy"),
        &std::fs::read(get_path("x.npy")).unwrap(),
    );

    let mut writer = ndarray_npy::NpzWriter::new(Cursor::new(Vec::new()));
    writer.add_array("x", &x).unwrap();
    writer.add_array("y", &y).unwrap();
    fuzz_data_file(
        &get_path("both.npz"),
        &writer.finish().unwrap().into_inner(),
    );
}
