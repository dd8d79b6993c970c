//! The commands and the files with which a reader repeats a run on another machine.

use super::blocks::Block;
use super::format::format_enumeration;
use super::snapshot::RunSnapshot;
use crate::config::ConfigOverrides;
use crate::pipeline::Plan;
use crate::stages::search::StartPrograms;
use crate::stages::validate::{ValidationConfig, ValidationProgram};
use proxy_tasks::spec::Backend;

const CONFIG_NAME: &str = "settings.ron";

#[derive(Default)]
struct Recipe {
    commands: Vec<String>,
    files: Vec<Block>,
    /// The keywords for the author's own functions. With any, the commands are Python calls.
    callback_keywords: Vec<&'static str>,
}

impl Recipe {
    fn add_file(&mut self, name: &str, contents: String) {
        self.files.push(Block::File {
            name: name.into(),
            contents,
        });
    }

    /// An option's value is a number or a file name without special characters.
    fn add_command(&mut self, command: &str, operands: &[String], options: &[(&str, &str)]) {
        self.commands.push(if self.callback_keywords.is_empty() {
            let options = options
                .iter()
                .map(|(name, value)| format!("--{name} {value}"));
            format!(
                "optforge {command} {}",
                Vec::from_iter(operands.iter().cloned().chain(options)).join(" ")
            )
        } else {
            let operands = operands.iter().map(|operand| format!("{operand:?}"));
            let options = options
                .iter()
                .map(|(name, value)| match value.parse::<u64>() {
                    Ok(number) => format!("{name}={number}"),
                    Err(_) => format!("{name}={value:?}"),
                });
            let callbacks = self
                .callback_keywords
                .iter()
                .map(|keyword| format!("{keyword}=..."));
            format!(
                "optforge.{command}({})",
                Vec::from_iter(operands.chain(options).chain(callbacks)).join(", ")
            )
        });
    }

    fn add_validation(
        &mut self,
        candidates: &[ValidationProgram],
        config: &ValidationConfig,
        seed: u64,
    ) {
        let mut operands = Vec::new();
        for (number, candidate) in (1..).zip(candidates) {
            let builtin = dsl::builtin::get_program(&candidate.name);
            if builtin.is_some() && builtin == dsl::parse(&candidate.source).ok() {
                operands.push(candidate.name.clone());
            } else {
                operands.push(format!("program-{number}.opt"));
                self.add_file(&format!("program-{number}.opt"), candidate.source.clone());
            }
        }
        let starts = candidates
            .iter()
            .filter_map(|candidate| candidate.start_source.clone());
        let overrides = ConfigOverrides {
            start: StartPrograms::new(starts.collect()).map(Some),
            validation: Some(Some(config.clone())),
            ..ConfigOverrides::default()
        };
        self.add_file(CONFIG_NAME, overrides.format_ron());
        self.add_command(
            "validate",
            &operands,
            &[("config", CONFIG_NAME), ("seed", &seed.to_string())],
        );
    }
}

pub(super) fn describe_reproduction(snapshot: &RunSnapshot) -> Vec<Block> {
    let plan = &snapshot.plan;
    let suites = plan.list_suites();
    let mut recipe = Recipe::default();
    if plan.get_first_suite().get_backend() == Backend::Evaluator {
        recipe.callback_keywords.push("evaluator");
    } else if suites
        .iter()
        .any(|suite| suite.get_backend() == Backend::Evaluator)
    {
        recipe.callback_keywords.push("larger");
    }
    let mut has_proposer = false;
    match plan {
        Plan::Validate {
            candidates,
            config,
            seed,
        } => recipe.add_validation(candidates, config, *seed),
        Plan::Search(config) | Plan::Discover(config) => {
            recipe
                .callback_keywords
                .extend(config.search.proposer_interval.map(|_| "proposer"));
            recipe.add_file(CONFIG_NAME, config.format_ron());
            recipe.add_command(
                plan.get_command_name(),
                &[],
                &[("config", CONFIG_NAME), ("out", "run")],
            );
        }
        Plan::Merge { config, searches } => {
            let run_names =
                Vec::from_iter((1..=searches.len()).map(|number| format!("search-{number}")));
            for (name, search) in run_names.iter().zip(searches) {
                let file_name = format!("{name}.ron");
                let first_settings =
                    || format!("// Set the seed of {}.\n{}", name, config.format_ron());
                let settings = search.settings.clone().unwrap_or_else(first_settings);
                let shared_keywords = recipe.callback_keywords.clone();
                let is_interval = |line: &str| {
                    let value = line.trim().strip_prefix("proposer_interval: ");
                    value.is_some_and(|value| !value.starts_with("None"))
                };
                if settings.lines().any(is_interval) {
                    recipe.callback_keywords.push("proposer");
                    has_proposer = true;
                }
                recipe.add_file(&file_name, settings);
                recipe.add_command("search", &[], &[("config", &file_name), ("out", name)]);
                recipe.callback_keywords = shared_keywords;
            }
            recipe.add_command(
                "merge",
                &run_names,
                &[("seed", &plan.get_seed().to_string()), ("out", "run")],
            );
        }
    }
    let mut text = format!(
        "Install optforge {}, save the files below in an empty directory, and run this there. The numbers repeat \
         exactly on a processor with the same instruction set, apart from times.",
        env!("CARGO_PKG_VERSION")
    );
    let tasks = suites.iter().flat_map(|suite| &suite.tasks);
    let mut data_names =
        Vec::from_iter(tasks.filter_map(|task| Some(task.get_file_source()?.data)));
    data_names.sort();
    data_names.dedup();
    if !data_names.is_empty() {
        text += &format!(
            " That directory also needs the author's data: {}.",
            format_enumeration(&data_names)
        );
    }
    if has_proposer || !recipe.callback_keywords.is_empty() {
        text += " Each `...` stands for the author's own function, which must give the same answers again.";
    }
    if snapshot.results.separate_funnel.is_some() {
        text += " The separate funnel is a further command, `optforge funnel run`, with the suites and the threshold above.";
    }
    [Block::Text(text), Block::Code(recipe.commands.join("\n"))]
        .into_iter()
        .chain(recipe.files)
        .collect()
}
