//! Runs the commands that the manual and the help show, with smaller tasks and budgets.

use crate::example_inputs::write_regression_data;
use crate::sandbox::Sandbox;
use optforge::cli::build_command;
use optforge::config::PipelineConfig;
use proxy_tasks::files::parse_ron;
use proxy_tasks::spec::Suite;
use std::fs;
use std::path::{Path, PathBuf};

const SMALL_CONFIG: &str = r#"(
    population: 20, window: 8, tuning_trials: 6, fresh_seeds: 2,
    funnel: (stages: [(suite: (name: "tiny"), entrants: 2, trials: 3, seeds: 2)]),
    simplify: (seeds: 2, programs: 5, larger: (name: "tiny"), larger_seeds: 2),
    validation: (suite: (name: "tiny"), trials: 3, tunings: 2, seeds: 2),
)"#;
/// The options that `format_size_options` replaces.
const SIZE_OPTIONS: [&str; 6] = [
    "--precision",
    "--time",
    "--programs",
    "--suite",
    "--trials",
    "--seeds",
];

/// A Markdown file of the manual.
struct Page {
    path: PathBuf,
    text: String,
}

impl Page {
    /// Iterates over the contents of the fenced code blocks in `language`.
    fn iter_code_blocks(&self, language: &str) -> impl Iterator<Item = &str> {
        let blocks = self.text.split("```").skip(1).step_by(2);
        blocks.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
    }

    fn list_command_lines(&self) -> Vec<String> {
        self.iter_code_blocks("sh")
            .flat_map(str::lines)
            .map(|line| line.replace("cargo run --release --", "optforge"))
            .filter(|line| line.starts_with("optforge "))
            .collect()
    }

    fn iter_relative_links(&self) -> impl Iterator<Item = &str> {
        let links = self
            .text
            .split("](")
            .skip(1)
            .map(|rest| rest.split_once(')').unwrap().0);
        links.filter(|link| !link.starts_with("http"))
    }
}

fn read_pages() -> Vec<Page> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let entries = root.join("docs").read_dir().unwrap();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.sort();
    paths.push(root.join("README.md"));
    let read_page = |path| Page {
        text: fs::read_to_string(&path).unwrap(),
        path,
    };
    paths.into_iter().map(read_page).collect()
}

/// Returns the options that make `command` finish quickly.
fn format_size_options(command: &str, has_data_option: bool) -> String {
    let budget_options = match command {
        "search" | "discover" => "--config small.ron --programs 30",
        "resume" => return "--programs 40".into(),
        "funnel" | "validate" | "tune" => "--trials 3",
        "eval" | "simplify" | "ablate" | "compare" => "--seeds 2",
        _ => return String::new(),
    };
    let suite_option = if has_data_option { "" } else { "--suite tiny" };
    format!("{budget_options} {suite_option}")
}

/// Parses `line` as it is written, and then runs it with smaller sizes.
fn run_command_line(sandbox: &Sandbox, line: &str) {
    let line = line
        .replace("$SLURM_ARRAY_TASK_ID", "1")
        .replace("seed-*", "seed-0");
    let (command, output_file) = match line.split_once(" > ") {
        Some((command, redirection)) => (command, redirection.split(' ').next()),
        None => (line.as_str(), None),
    };
    let mut words = shlex::split(command).unwrap();
    build_command()
        .try_get_matches_from(&words)
        .unwrap_or_else(|error| panic!("{line}: {error}"));
    for option in SIZE_OPTIONS {
        if let Some(index) = words.iter().position(|word| word == option) {
            let value = words.drain(index..index + 2).next_back().unwrap();
            assert!(
                option != "--suite" || Suite::find_builtin(&value).is_some(),
                "{line}"
            );
        }
    }
    let size_options = format_size_options(&words[1], line.contains("--data"));
    let stdout = sandbox.run_text(&format!("{} {size_options}", words[1..].join(" ")));
    assert!(!stdout.trim().is_empty(), "{line}");
    if let Some(name) = output_file {
        sandbox.write_file(name, stdout);
    }
}

/// Writes the input files that the examples mention.
fn write_example_files(sandbox: &Sandbox) {
    sandbox.write_file("small.ron", SMALL_CONFIG);
    sandbox.write_file("mine.opt", dsl::builtin::get_source("nadamw").unwrap());
    let pages = read_pages();
    let tutorial = pages.iter().find(|page| page.path.ends_with("tutorial.md"));
    sandbox.write_file(
        "idea.opt",
        tutorial.unwrap().iter_code_blocks("python").next().unwrap(),
    );
    let mut json_blocks = pages.iter().flat_map(|page| page.iter_code_blocks("json"));
    let replay_input = json_blocks.find(|block| block.contains("\"gradients\""));
    sandbox.write_file("gradients.json", replay_input.unwrap());
    let format_row = |index: usize| {
        format!(
            "{}.5,{},{}\n",
            index % 7,
            index % 5,
            ["cat", "dog"][index % 2]
        )
    };
    let rows: String = (0..60).map(format_row).collect();
    sandbox.write_file("my.csv", format!("size,age,label\n{rows}"));
    write_regression_data(sandbox, "mine.npz", 0.5);
}

/// Runs each script, a list of command lines, in a new sandbox with the files and the runs that the
/// examples assume.
fn run_scripts(scripts: &[Vec<String>]) {
    let template = Sandbox::new();
    template.write_file("small.ron", SMALL_CONFIG);
    run_command_line(&template, "optforge search");
    run_command_line(&template, "optforge discover");
    for script in scripts {
        let sandbox = Sandbox::new();
        write_example_files(&sandbox);
        sandbox.copy_run(&template.get_path("runs/search-1"), "runs/search-1");
        sandbox.copy_run(&template.get_path("runs/search-1"), "runs/seed-0");
        sandbox.copy_run(&template.get_path("runs/discover-1"), "runs/discover-1");
        for line in script {
            run_command_line(&sandbox, line);
        }
    }
}

#[test]
fn commands_in_manual_succeed() {
    let scripts: Vec<_> = read_pages().iter().map(Page::list_command_lines).collect();
    assert!(scripts.iter().flatten().count() > 25);
    run_scripts(&scripts);
}

#[test]
fn help_of_every_command_has_example_that_succeeds() {
    let sandbox = Sandbox::new();
    let mut scripts = Vec::new();
    for command in build_command().get_subcommands() {
        let name = command.get_name();
        let help = sandbox.run_text(&format!("{name} --help"));
        let (_, example) = help
            .split_once("Example: ")
            .unwrap_or_else(|| panic!("{help}"));
        let line = example.trim().replace('\n', " ");
        assert!(line.starts_with(&format!("optforge {name}")), "{line}");
        scripts.push(vec![line]);
    }
    run_scripts(&scripts);
}

#[test]
fn suites_configurations_and_programs_in_manual_are_valid() {
    for page in read_pages() {
        let location = page.path.display().to_string();
        for block in page.iter_code_blocks("ron") {
            if block.contains("tasks:") {
                let suite: Suite = parse_ron(block, &location).unwrap();
                assert!(!suite.tasks.is_empty(), "{location}: {block}");
            } else {
                let config: PipelineConfig = parse_ron(block, &location).unwrap();
                config
                    .check()
                    .unwrap_or_else(|error| panic!("{location}: {error}"));
            }
        }
        for block in page.iter_code_blocks("python") {
            if block.starts_with("def train(w") {
                dsl::parse(block).unwrap_or_else(|error| panic!("{location}: {error}"));
            }
        }
    }
}

/// Returns the anchor of a Markdown heading, or `None` for any other line.
fn format_anchor(line: &str) -> Option<String> {
    let title = line.strip_prefix('#')?.trim_start_matches(['#', ' ']);
    Some(title.to_lowercase().replace('`', "").replace(' ', "-"))
}

#[test]
fn links_in_manual_point_to_existing_files_and_headings() {
    for page in read_pages() {
        for link in page.iter_relative_links() {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target_path = if file.is_empty() {
                page.path.clone()
            } else {
                page.path.with_file_name(file)
            };
            let bytes = fs::read(target_path)
                .unwrap_or_else(|error| panic!("{:?}: {link}: {error}", page.path));
            let text = String::from_utf8_lossy(&bytes);
            let has_anchor = text
                .lines()
                .filter_map(format_anchor)
                .any(|known| known == anchor);
            assert!(anchor.is_empty() || has_anchor, "{:?}: {link}", page.path);
        }
    }
}

#[test]
fn completion_scripts_list_commands_and_options() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = Sandbox::new().run_text(&format!("completions {shell}"));
        assert!(
            script.contains("discover") && script.contains("max-state"),
            "{shell}"
        );
    }
}
