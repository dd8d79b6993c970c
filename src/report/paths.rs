//! Removes the directories of the author's machine from what a report shows.

use super::snapshot::RunSnapshot;
use crate::pipeline::Plan;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::path::{Path, PathBuf};

/// Returns the paths in the plan and in the suites that have a directory, the longest first.
fn list_paths(snapshot: &RunSnapshot) -> Vec<String> {
    let mut texts = Vec::new();
    let recorded_suites = snapshot.suites.iter().map(|sized| sized.suite.clone());
    for suite in snapshot
        .plan
        .list_suites()
        .into_iter()
        .chain(recorded_suites)
    {
        texts.push(suite.name);
        for task in suite.tasks {
            // A target can also be the name of a column, such as `km/h`.
            let target = task.target.filter(|target| Path::new(target).is_absolute());
            texts.extend(
                [Some(task.data), target, task.tokenizer]
                    .into_iter()
                    .flatten(),
            );
        }
    }
    match &snapshot.plan {
        Plan::Validate {
            candidates, config, ..
        } => {
            let programs = candidates.iter().chain(&config.extra_baselines);
            texts.extend(programs.map(|program| program.name.clone()));
        }
        Plan::Merge { searches, .. } => {
            texts.extend(searches.iter().map(|search| search.path.clone()))
        }
        Plan::Search(_) | Plan::Discover(_) => {}
    }
    texts.retain(|text| {
        Path::new(text).components().count() > 1 && Path::new(text).file_name().is_some()
    });
    texts.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
    texts.dedup();
    texts
}

/// Returns the shortest end of `path` that no other of `paths` has.
fn shorten_path(path: &str, paths: &[String]) -> String {
    let components = Vec::from_iter(Path::new(path).components());
    let mut suffixes = (1..components.len())
        .rev()
        .map(|index| PathBuf::from_iter(&components[index..]));
    let is_unique = |suffix: &PathBuf| {
        paths
            .iter()
            .all(|other| other == path || !Path::new(other).ends_with(suffix))
    };
    suffixes
        .find(is_unique)
        .map_or(path.into(), |suffix| suffix.display().to_string())
}

fn replace_in_json(value: Value, replace: &dyn Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => replace(&text).into(),
        Value::Array(items) => items
            .into_iter()
            .map(|item| replace_in_json(item, replace))
            .collect(),
        Value::Object(entries) => (entries.into_iter())
            .map(|(key, value)| (replace(&key), replace_in_json(value, replace)))
            .collect(),
        other => other,
    }
}

fn replace_in_strings<T: Serialize + DeserializeOwned>(
    document: &mut T,
    replace: &dyn Fn(&str) -> String,
) {
    let replaced = replace_in_json(serde_json::json!(document), replace);
    *document = serde_json::from_value(replaced).expect("the document was stored in this form");
}

/// Returns a copy in which each path is reduced to its file name, or to as much as is unique.
pub(super) fn shorten_paths(snapshot: &RunSnapshot) -> RunSnapshot {
    // One file can have a path of each kind, so only those of one kind must stay different.
    let (absolute_paths, relative_paths): (Vec<_>, Vec<_>) =
        (list_paths(snapshot).into_iter()).partition(|path| Path::new(path).is_absolute());
    let mut snapshot = snapshot.clone();
    for paths in [absolute_paths, relative_paths]
        .into_iter()
        .filter(|paths| !paths.is_empty())
    {
        let replacements =
            Vec::from_iter(paths.iter().map(|path| (path, shorten_path(path, &paths))));
        let replace = |text: &str| {
            replacements
                .iter()
                .fold(text.to_owned(), |text, (path, short)| {
                    text.replace(*path, short)
                })
        };
        replace_in_strings(&mut snapshot.plan, &replace);
        replace_in_strings(&mut snapshot.results, &replace);
        replace_in_strings(&mut snapshot.suites, &replace);
    }
    snapshot
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_file_names_keep_the_directories_that_tell_them_apart() {
        let paths = ["/home/a/best.opt", "/home/b/best.opt", "/home/a/my.csv"].map(String::from);
        let shortened = paths.each_ref().map(|path| shorten_path(path, &paths));
        assert_eq!(shortened, ["a/best.opt", "b/best.opt", "my.csv"]);
    }
}
