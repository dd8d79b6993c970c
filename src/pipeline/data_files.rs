//! Identifies a run's data files by their content, and finds them after they have moved.

use crate::error::{Error, Result};
use proxy_tasks::data::{DataSource, DatasetCache, READER_VERSION};
use proxy_tasks::error::{format_option, format_option_value, format_run_command};
use proxy_tasks::require;
use proxy_tasks::spec::Suite;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

/// The fingerprints of a run's data sets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct DataManifest {
    /// The version of the readers that prepared the data.
    reader_version: u32,
    /// By file and target. One file has several if it is read with different options.
    fingerprints: BTreeMap<String, Vec<String>>,
}

fn format_label(source: &DataSource) -> String {
    match &source.target {
        Some(target) => format!("{} (target {target})", source.data),
        None => source.data.clone(),
    }
}

/// Returns the distinct data sources of `suites` that are users' files.
pub(super) fn list_file_sources(suites: &[Suite]) -> Vec<DataSource> {
    let mut sources = Vec::new();
    for task in suites.iter().flat_map(|suite| &suite.tasks) {
        if let Some(source) = task.get_file_source()
            && !sources.contains(&source)
        {
            sources.push(source);
        }
    }
    sources
}

impl DataManifest {
    /// Loads `sources`, and records their fingerprints.
    pub fn new(sources: &[DataSource], datasets: &DatasetCache) -> Result<DataManifest> {
        let mut fingerprints = BTreeMap::<String, Vec<String>>::new();
        for source in sources {
            fingerprints
                .entry(format_label(source))
                .or_default()
                .push(datasets.compute_fingerprint(source)?);
        }
        Ok(DataManifest {
            reader_version: READER_VERSION,
            fingerprints,
        })
    }

    /// Keeps the fingerprints of `earlier`, so that the original files stay acceptable after a
    /// file was taken on the user's word.
    pub fn inherit_fingerprints(&mut self, earlier: &DataManifest, relocations: &Relocations) {
        for (old_source, new_source) in &relocations.0 {
            let fingerprints = self
                .fingerprints
                .entry(format_label(new_source))
                .or_default();
            fingerprints.extend_from_slice(earlier.get_fingerprints(old_source));
            fingerprints.sort();
            fingerprints.dedup();
        }
    }

    /// Whether an unchanged file must have its recorded fingerprint.
    pub fn has_current_reader(&self) -> bool {
        self.reader_version == READER_VERSION
    }

    /// Returns the recorded fingerprints of `source`. Empty if it was not recorded.
    pub fn get_fingerprints(&self, source: &DataSource) -> &[String] {
        self.fingerprints
            .get(&format_label(source))
            .map_or(&[], Vec::as_slice)
    }
}

/// New locations for data sources.
#[derive(Default)]
pub(super) struct Relocations(HashMap<DataSource, DataSource>);

impl Relocations {
    /// Records that the file of `source` is now at `path`. A target file moves with it.
    pub fn add(&mut self, source: &DataSource, path: &Path) {
        self.0.insert(source.clone(), move_source(source, path));
    }

    pub fn apply_to(&self, suite: &mut Suite) {
        for task in &mut suite.tasks {
            if let Some(source) = task
                .get_file_source()
                .and_then(|source| self.0.get(&source))
            {
                task.set_data_source(source.clone());
            }
        }
    }
}

fn move_source(source: &DataSource, path: &Path) -> DataSource {
    let mut moved = source.clone();
    moved.data = path.display().to_string();
    // A target is an absolute path only if it is a file. It keeps its position relative to the data.
    if let Some(target) = source
        .target
        .as_deref()
        .map(Path::new)
        .filter(|target| target.is_absolute())
    {
        let mut ancestor_pairs = Path::new(&source.data).ancestors().zip(path.ancestors());
        let moved_target =
            ancestor_pairs.find_map(|(old, new)| Some(new.join(target.strip_prefix(old).ok()?)));
        if let Some(moved_target) = moved_target.filter(|path| path.exists()) {
            moved.target = Some(moved_target.display().to_string());
        }
    }
    moved
}

/// Finds the current location of each data file of a run.
pub(super) struct DataLocator<'a> {
    pub manifest: &'a DataManifest,
    pub run_directory: &'a Path,
    /// Files, or directories that hold them, that the user has named.
    pub given_paths: &'a [PathBuf],
    pub datasets: &'a DatasetCache,
}

impl DataLocator<'_> {
    /// Fails if a file cannot be found with its recorded content, or if a given path is not used.
    pub fn locate_sources(&self, sources: &[DataSource]) -> Result<Relocations> {
        let mut relocations = Relocations::default();
        let mut found_paths = Vec::new();
        for source in sources {
            let path = self.locate_source(source, sources.len() == 1)?;
            relocations.add(source, &path);
            found_paths.push(path);
        }
        for given_path in self.given_paths {
            let canonical_path = given_path.canonicalize().map_err(|error| {
                Error::invalid_input(format!(
                    "cannot read {}: {error}; check the path",
                    given_path.display()
                ))
            })?;
            require!(
                found_paths
                    .iter()
                    .any(|path| path.starts_with(&canonical_path)),
                "{} does not hold data that the run began with; give a copy of that data, or omit {}",
                given_path.display(),
                format_option("data")
            );
        }
        Ok(relocations)
    }

    fn locate_source(&self, source: &DataSource, is_only_source: bool) -> Result<PathBuf> {
        let recorded_path = Path::new(&source.data);
        let file_name = recorded_path.file_name().unwrap_or_default();
        let run_directory = self.run_directory.canonicalize().unwrap_or_default();
        // These are the run's data by the user's word, or because they are in its directory.
        let mut trusted_paths = Vec::new();
        for given_path in self.given_paths {
            trusted_paths.push(given_path.join(file_name));
            if is_only_source || given_path.file_name() == Some(file_name) {
                trusted_paths.push(given_path.clone());
            }
        }
        trusted_paths.push(run_directory.join(file_name));
        let other_paths = std::iter::once(recorded_path.to_owned())
            .chain(self.given_paths.iter().cloned())
            .chain(list_moved_paths(recorded_path, &run_directory));

        let fingerprints = self.manifest.get_fingerprints(source);
        let has_fingerprint = |path: &PathBuf| {
            let actual = self
                .datasets
                .compute_fingerprint(&move_source(source, path));
            actual.is_ok_and(|actual| fingerprints.contains(&actual))
        };
        let trusted_paths: Vec<PathBuf> = trusted_paths
            .iter()
            .filter_map(|path| path.canonicalize().ok())
            .collect();
        let other_paths = other_paths.filter_map(|path| path.canonicalize().ok());
        let mut paths = trusted_paths.iter().cloned().chain(other_paths);
        if let Some(path) = paths.find(has_fingerprint) {
            return Ok(path);
        }
        // A tokenizer can fail for reasons that say nothing about the file.
        if source.tokenizer.is_some() && recorded_path.exists() {
            self.datasets.compute_fingerprint(source)?;
        }
        // Another reader may prepare the same file differently, so then a mismatch proves nothing.
        let can_verify = self.manifest.has_current_reader() && !fingerprints.is_empty();
        if !can_verify && let Some(path) = trusted_paths.first() {
            return Ok(path.clone());
        }
        let resume = format_run_command("resume", self.run_directory.display());
        require!(
            can_verify || !recorded_path.exists(),
            "{} has changed since the run began, or this version of optforge prepares it \
             differently; if it is the original, confirm that with {} on {resume}",
            source.data,
            format_option_value("data", &source.data),
        );
        let hint = format!(
            "give the location of the original with {} on {resume}, or start a new run",
            format_option("data"),
        );
        let existing_path = recorded_path.canonicalize().ok();
        Err(Error::invalid_input(
            match trusted_paths.first().or(existing_path.as_ref()) {
                Some(path) => format!("{} has changed since the run began; {hint}", path.display()),
                None => format!("the run's data, {}, is missing; {hint}", source.data),
            },
        ))
    }
}

/// Returns where `recorded_path` is if it has moved together with the run: any tail of the path,
/// below any ancestor of `run_directory`.
fn list_moved_paths(recorded_path: &Path, run_directory: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for new_root in run_directory.ancestors() {
        let tails = recorded_path
            .ancestors()
            .skip(1)
            .filter_map(|old_root| recorded_path.strip_prefix(old_root).ok());
        paths.extend(tails.map(|tail| new_root.join(tail)));
    }
    paths
}
