//! NumPy's NPZ format: a ZIP archive of NPY files.

use super::examples::{ArraySource, PartNames, read_examples};
use super::npy::open_array;
use super::reader::ArrayReader;
use crate::data::grouping::{GroupKeys, create_group_key};
use crate::data::input_file::create_read_error;
use crate::data::raw_examples::RawExamples;
use crate::error::format_option;
use crate::{InputError, require};
use std::io::{Read, Seek};
use zip::ZipArchive;

/// The suffixes of the parts in an archive that was split, as Keras's are.
const PART_SUFFIXES: [&str; 4] = ["_train", "_val", "_valid", "_test"];
/// If an archive has an array of this name, NaN marks a missing value. The Python package adds it.
const MISSING_VALUE_MARKER: &str = "nan_is_missing";

impl<R: Read + Seek> ArraySource for ZipArchive<R> {
    fn open_array(&mut self, name: &str) -> Result<ArrayReader<'_>, InputError> {
        open_array(
            self.by_name(&format!("{name}.npy"))
                .map_err(create_read_error)?,
        )
    }
}

/// Returns the names of the files in `archive`.
pub(in crate::data) fn list_members(
    archive: &ZipArchive<impl Read + Seek>,
) -> Result<Vec<String>, InputError> {
    let names = archive.file_names().map(|name| name.map(String::from));
    names.collect::<Result<_, _>>().map_err(create_read_error)
}

/// Reads the arrays `x`, `target` and `group`, or their parts, which are concatenated.
pub(in crate::data) fn read_archive(
    mut archive: ZipArchive<impl Read + Seek>,
    target: Option<&str>,
    group: Option<&str>,
) -> Result<RawExamples, InputError> {
    let members = list_members(&archive)?;
    let arrays: Vec<&str> = members
        .iter()
        .filter_map(|name| name.strip_suffix(".npy"))
        .collect();
    require!(
        !arrays.is_empty(),
        "the archive holds the files {members:?}, not arrays or one table; extract the file to use"
    );
    let find_array = |name: &str, suffix: &str| {
        let stem = if suffix.is_empty() {
            name
        } else {
            name.trim_end_matches("_train")
        };
        let name = format!("{stem}{suffix}");
        let exact = arrays.iter().find(|&&array| array == name);
        let found = exact.or_else(|| {
            arrays
                .iter()
                .find(|array| array.eq_ignore_ascii_case(&name))
        });
        found.map(|array| array.to_string())
    };
    let target = target.unwrap_or("y");
    let has_part =
        |suffix: &&str| find_array("x", suffix).is_some() && find_array(target, suffix).is_some();
    let suffixes: Vec<&str> = if has_part(&"") {
        vec![""]
    } else {
        PART_SUFFIXES.into_iter().filter(has_part).collect()
    };
    let has_inputs = find_array("x", "").or(find_array("x", "_train")).is_some();
    require!(
        !suffixes.is_empty(),
        "there is no array `{}`, only {arrays:?}; save it with `numpy.savez(path, x=x, y=y)`, or name the targets with {}",
        if has_inputs { target } else { "x" },
        format_option("target")
    );
    let find_parts = |name: &str| -> Vec<String> {
        suffixes
            .iter()
            .filter_map(|suffix| find_array(name, suffix))
            .collect()
    };
    let names = PartNames {
        inputs: find_parts("x"),
        targets: find_parts(target),
    };
    let mut examples = read_examples(&mut archive, &names, target)?;
    examples.is_nan_missing = arrays.contains(&MISSING_VALUE_MARKER);
    if suffixes.len() > 1 {
        examples.notes.push(format!(
            "concatenated the file's {} parts, and split them again",
            suffixes.len()
        ));
    }
    if let Some(group) = group {
        let parts = find_parts(group);
        require!(
            parts.len() == suffixes.len(),
            "there is no array `{group}` for {}, only {arrays:?}",
            format_option("group")
        );
        let example_count = examples.inputs.shape().first().copied().unwrap_or(0);
        examples
            .group_keys
            .push(read_group_keys(&mut archive, group, &parts, example_count)?);
    }
    Ok(examples)
}

fn read_group_keys(
    source: &mut impl ArraySource,
    name: &str,
    parts: &[String],
    example_count: usize,
) -> Result<GroupKeys, InputError> {
    let keys = source.read_parts(parts, |array| {
        let element = array.element;
        array.read_elements(|bytes| {
            Some(if element.is_text() {
                create_group_key(element.decode_text(bytes))
            } else {
                create_group_key(bytes)
            })
        })
    })?;
    require!(
        keys.len() == example_count,
        "x has {example_count} examples but `{name}` has shape {:?}; give one value for each example",
        keys.shape()
    );
    Ok(GroupKeys {
        name: name.into(),
        is_explicit: true,
        max_group_size: usize::MAX,
        keys: keys.into_iter().collect(),
    })
}
