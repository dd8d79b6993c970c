//! A run directory together with its plan: creating it, opening it, and reading from it.

use super::data_files::{DataLocator, DataManifest, Relocations, list_file_sources};
use super::plan::Plan;
use super::results::RunResults;
use crate::config::PipelineConfig;
use crate::error::{Error, Result};
use crate::program_text::{find_builtin_name, parse_name_or_source, parse_source};
use crate::stages::funnel::FunnelConfig;
use crate::stages::search::select_start_programs;
use crate::storage::{Ancestor, Database, RunDirectory};
use dsl::transform::{find_closest_start, inherit_annotations};
use dsl::{Graph, Program};
use proxy_tasks::data::DatasetCache;
use proxy_tasks::error::{format_command, format_run_command};
use proxy_tasks::require;
use proxy_tasks::spec::{Backend, Suite};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// What reports call a start program that is not built in.
const OWN_START_NAME: &str = "a program of the author's";
const PLAN_DOCUMENT: &str = "plan";
const DATA_DOCUMENT: &str = "data";
const RESULTS_DOCUMENT: &str = "results";
/// The configuration of a `funnel` command that has started and not finished.
const UNFINISHED_FUNNEL_DOCUMENT: &str = "unfinished funnel";
const FUNNEL_COUNT_DOCUMENT: &str = "funnels begun";

/// An open run.
pub struct Run {
    /// Its directory and database.
    pub directory: RunDirectory,
    /// What it was asked to do.
    pub plan: Plan,
}

impl Run {
    /// Creates a run in `path`, or in a default directory. The caller has checked `plan`.
    ///
    /// The run keeps its own copy of each of `files_to_copy`. `populate` may add to the database.
    pub fn create(
        path: Option<&Path>,
        mut plan: Plan,
        files_to_copy: &[PathBuf],
        datasets: &DatasetCache,
        populate: impl FnOnce(&Database) -> Result<()>,
    ) -> Result<Run> {
        let directory = RunDirectory::create(path, plan.get_command_name(), |directory| {
            let mut relocations = Relocations::default();
            for source in list_file_sources(&plan.list_suites()) {
                if files_to_copy
                    .iter()
                    .any(|file| file == Path::new(&source.data))
                {
                    let copy_path = directory.copy_file(Path::new(&source.data))?;
                    datasets.record_copy(&source.data, &copy_path.to_string_lossy());
                    relocations.add(&source, &copy_path);
                }
            }
            for suite in plan.list_suites_mut() {
                relocations.apply_to(suite);
            }
            let manifest = DataManifest::new(&list_file_sources(&plan.list_suites()), datasets)?;
            save_plan(&directory.database, &plan, &manifest)?;
            populate(&directory.database)
        })?;
        Ok(Run { directory, plan })
    }

    /// Opens a run without loading its data. It is safe while another process trains the run.
    pub fn open_for_reading(path: &Path) -> Result<Run> {
        Run::from_directory(RunDirectory::open_for_reading(path)?)
    }

    /// Locks a run for training, without loading its data.
    pub fn open_for_writing(path: &Path) -> Result<Run> {
        Run::from_directory(RunDirectory::open_for_writing(path)?)
    }

    fn from_directory(directory: RunDirectory) -> Result<Run> {
        let plan = directory
            .database
            .read_document(PLAN_DOCUMENT)?
            .ok_or_else(|| {
                Error::invalid_input(format!(
                    "{} has no configuration, so it is not a run",
                    directory.path.display()
                ))
            })?;
        Ok(Run { directory, plan })
    }

    /// Returns the run's database.
    pub fn get_database(&self) -> &Database {
        &self.directory.database
    }

    /// Returns the configuration, or an error if the run has no search.
    pub fn get_pipeline_config(&self) -> Result<&PipelineConfig> {
        self.plan.get_pipeline_config().ok_or_else(|| {
            Error::invalid_input(format!(
                "{} is a validation, which has no search; give a run of {} or {}",
                self.directory.path.display(),
                format_command("search"),
                format_command("discover")
            ))
        })
    }

    pub(super) fn read_data_manifest(&self) -> Result<DataManifest> {
        self.get_database()
            .read_document(DATA_DOCUMENT)?
            .ok_or_else(|| {
                Error::invalid_input(format!(
                    "{} has no record of its data, so it is not a run",
                    self.directory.path.display()
                ))
            })
    }

    /// Whether the run's data was prepared by the readers of this version.
    pub fn has_current_reader(&self) -> Result<bool> {
        Ok(self.read_data_manifest()?.has_current_reader())
    }

    fn find_relocations(
        &self,
        suites: &[Suite],
        given_paths: &[PathBuf],
        datasets: &DatasetCache,
    ) -> Result<Relocations> {
        let locator = DataLocator {
            manifest: &self.read_data_manifest()?,
            run_directory: &self.directory.path,
            given_paths,
            datasets,
        };
        locator.locate_sources(&list_file_sources(suites))
    }

    /// Returns one of the run's suites with the current paths of its data, which must be unchanged.
    pub fn locate_suite(&self, suite: &Suite, datasets: &DatasetCache) -> Result<Suite> {
        let mut located = suite.clone();
        self.find_relocations(std::slice::from_ref(suite), &[], datasets)?
            .apply_to(&mut located);
        Ok(located)
    }

    /// Finds all data files, checks that they are unchanged, and stores their current paths.
    /// `given_paths` are files or directories where moved data is.
    pub fn update_data_paths(
        &mut self,
        given_paths: &[PathBuf],
        datasets: &DatasetCache,
    ) -> Result<()> {
        let mut funnel = self.read_unfinished_funnel()?;
        let mut suites = self.plan.list_suites();
        suites.extend(
            funnel
                .iter()
                .flat_map(|funnel| &funnel.stages)
                .map(|stage| stage.suite.clone()),
        );
        let relocations = self.find_relocations(&suites, given_paths, datasets)?;
        if let Some(funnel) = &mut funnel {
            for stage in &mut funnel.stages {
                relocations.apply_to(&mut stage.suite);
            }
            self.save_unfinished_funnel(Some(funnel))?;
        }
        for suite in self.plan.list_suites_mut() {
            relocations.apply_to(suite);
        }
        let mut manifest =
            DataManifest::new(&list_file_sources(&self.plan.list_suites()), datasets)?;
        manifest.inherit_fingerprints(&self.read_data_manifest()?, &relocations);
        save_plan(self.get_database(), &self.plan, &manifest)
    }

    /// Returns the results so far.
    pub fn read_results(&self) -> Result<RunResults> {
        Ok(self
            .get_database()
            .read_document(RESULTS_DOCUMENT)?
            .unwrap_or_default())
    }

    pub(super) fn save_results(&self, results: &RunResults) -> Result<()> {
        self.get_database()
            .write_document(RESULTS_DOCUMENT, results)
    }

    /// Returns the configuration of a `funnel` command that was interrupted.
    pub fn read_unfinished_funnel(&self) -> Result<Option<FunnelConfig>> {
        self.get_database()
            .read_document(UNFINISHED_FUNNEL_DOCUMENT)
    }

    /// Records a funnel that is not part of the plan, so that it can be resumed.
    pub fn register_funnel(&self, mut config: FunnelConfig) -> Result<FunnelConfig> {
        let database = self.get_database();
        let number = database
            .read_document::<u64>(FUNNEL_COUNT_DOCUMENT)?
            .unwrap_or(0)
            + 1;
        // An evaluator may be new code under an old name, so each funnel gets its own job keys.
        for task in config
            .stages
            .iter_mut()
            .flat_map(|stage| &mut stage.suite.tasks)
        {
            if task.get_backend() == Backend::Evaluator {
                task.data = format!("funnel {number}");
            }
        }
        database.write_document(FUNNEL_COUNT_DOCUMENT, &number)?;
        self.save_unfinished_funnel(Some(&config))?;
        Ok(config)
    }

    pub(super) fn save_unfinished_funnel(&self, config: Option<&FunnelConfig>) -> Result<()> {
        match config {
            Some(config) => self
                .get_database()
                .write_document(UNFINISHED_FUNNEL_DOCUMENT, config),
            None => self
                .get_database()
                .delete_document(UNFINISHED_FUNNEL_DOCUMENT),
        }
    }

    /// Returns the result of the latest stage, or else the best program so far. For a validation,
    /// returns its first candidate.
    pub fn read_best_program(&self) -> Result<Program> {
        if let Plan::Validate { candidates, .. } = &self.plan {
            return parse_name_or_source(&candidates[0].source, &candidates[0].name);
        }
        if let Some(best) = self.read_results()?.get_best_program() {
            return parse_source(&best.source, "the run's best program");
        }
        let path = self.directory.path.display();
        let best = self
            .get_database()
            .find_best_programs(1)?
            .pop()
            .ok_or_else(|| {
                Error::invalid_input(format!(
                    "{path} has not scored a program yet; continue it with {}",
                    format_run_command("resume", &path)
                ))
            })?;
        Ok(inherit_annotations(
            &best.program,
            &self.get_database().read_starts()?,
        ))
    }

    /// Returns the name of the start that the best program descends from, if the run has a search.
    pub fn find_start_name(&self) -> Result<Option<String>> {
        let starts = match &self.plan {
            Plan::Search(config) | Plan::Discover(config) => {
                select_start_programs(&config.search).unwrap_or_default()
            }
            plan => Vec::from_iter(plan.find_start_program(&self.read_results()?)),
        };
        let best = self.read_best_program().ok();
        let start = best
            .and_then(|best| find_closest_start(&best, &starts))
            .or(starts.first());
        Ok(start.map(|start| find_builtin_name(start).unwrap_or(OWN_START_NAME).into()))
    }

    /// Returns the one program, from any stage, whose hash starts with `prefix`.
    pub fn find_program(&self, prefix: &str) -> Result<Program> {
        let prefix = prefix.to_lowercase();
        let path = self.directory.path.display();
        let mut sources_by_hash = BTreeMap::new();
        let starts = self.get_database().read_starts()?;
        for stored in self.get_database().find_by_hash_prefix(&prefix)? {
            sources_by_hash.insert(
                stored.hash,
                inherit_annotations(&stored.program, &starts).to_string(),
            );
        }
        for scored in self.read_results()?.list_scored_programs() {
            if scored.hash.starts_with(&prefix) {
                sources_by_hash.insert(scored.hash.clone(), scored.source.clone());
            }
        }
        require!(
            sources_by_hash.len() < 2,
            "several programs in {path} have hashes that start with `{prefix}`; give more digits"
        );
        let (_, source) = sources_by_hash.pop_first().ok_or_else(|| {
            Error::invalid_input(format!(
                "{path} has no program whose hash starts with `{prefix}`; {} lists the best",
                format_run_command("top", &path)
            ))
        })?;
        parse_source(&source, &prefix)
    }

    /// Returns the lineage of `program`, or of the program that a later stage made it from.
    pub fn trace_lineage(&self, program: &Program) -> Result<Vec<Ancestor>> {
        let hash = Graph::new(program).hash().to_string();
        let results = self.read_results()?;
        self.get_database()
            .trace_lineage(results.find_origin_hash(&hash).unwrap_or(&hash))
    }
}

/// The manifest refers to the plan's paths, so both are written together.
fn save_plan(database: &Database, plan: &Plan, manifest: &DataManifest) -> Result<()> {
    database.write_in_transaction(&[
        (DATA_DOCUMENT, serde_json::json!(manifest)),
        (PLAN_DOCUMENT, serde_json::json!(plan)),
    ])
}
