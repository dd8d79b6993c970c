//! NumPy's NPY format: one array in a file.

use super::examples::{ArrayFile, ArrayFiles, PartNames, read_examples};
use super::reader::{ArrayReader, ElementKind, ElementType};
use crate::data::input_file::{Format, InputFile, create_read_error};
use crate::data::raw_examples::RawExamples;
use crate::error::format_option_value;
use crate::{InputError, require};
use ndarray_npy::npy::header::Header;
use std::io::Read;
use std::path::{Path, PathBuf};

/// Reads the inputs from `file`, and the targets from `target` or from the file next to `path`.
pub(in crate::data) fn read_pair(
    file: InputFile,
    path: &Path,
    target: Option<&str>,
) -> Result<RawExamples, InputError> {
    let target_path = target
        .map(PathBuf::from)
        .or_else(|| find_target_file(path))
        .ok_or_else(|| {
            InputError(format!(
                "found no targets in its directory; name the files x.npy and y.npy, or pass {}",
                format_option_value("target", "FILE")
            ))
        })?;
    let targets = ArrayFile {
        name: target_path.display().to_string(),
        file: InputFile::open(&target_path)?,
    };
    require!(
        targets.file.format == Format::Npy,
        "the targets in {} are not an NPY file; save them with `numpy.save`",
        targets.name
    );
    let inputs = ArrayFile {
        name: "x".into(),
        file,
    };
    let names = PartNames {
        inputs: vec![inputs.name.clone()],
        targets: vec![targets.name.clone()],
    };
    let mut files = ArrayFiles {
        files: vec![inputs, targets],
        open: |file| open_array(file.create_reader()?),
    };
    read_examples(&mut files, &names, "y")
}

fn find_target_file(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_string_lossy();
    for (input_word, target_word) in [
        ("x", "y"),
        ("X", "y"),
        ("X", "Y"),
        ("images", "labels"),
        ("features", "labels"),
    ] {
        for (start, _) in name.match_indices(input_word) {
            let suffix = &name[start + input_word.len()..];
            let candidate = path.with_file_name(format!("{}{target_word}{suffix}", &name[..start]));
            if candidate.is_file() {
                return Some(candidate);
            }
        }
    }
    None
}

/// Reads the header of the NPY file in `source`.
pub(in crate::data) fn open_array<'a>(
    mut source: impl Read + 'a,
) -> Result<ArrayReader<'a>, InputError> {
    let header = Header::from_reader(&mut source).map_err(create_read_error)?;
    let Some(descriptor) = header.type_descriptor.as_string() else {
        return Err(InputError(
            "it is a structured array; save it as a CSV or Parquet table".into(),
        ));
    };
    let element = parse_descriptor(descriptor)?;
    ArrayReader::new(source, header.shape, element, header.layout.is_fortran())
}

/// Parses a dtype such as `<f4`.
fn parse_descriptor(descriptor: &str) -> Result<ElementType, InputError> {
    let mut characters = descriptor.trim_start_matches(['<', '>', '|', '=']).chars();
    let code = characters.next();
    let length = usize::from(characters.as_str().parse::<u16>().unwrap_or(0));
    let kind = match (code, length) {
        (Some('i'), 1 | 2 | 4 | 8) => ElementKind::Signed,
        (Some('u'), 1 | 2 | 4 | 8) | (Some('b'), 1) => ElementKind::Unsigned,
        (Some('f'), 2 | 4 | 8) => ElementKind::Float,
        (Some('S'), 1..) => ElementKind::Bytes,
        (Some('U'), 1..) => ElementKind::Unicode,
        (Some('O'), _) => {
            return Err(InputError(
                "it has dtype object, which NumPy stores as a pickle; convert it with `.astype(float)`, or labels with `.astype(str)`, and save it again".into(),
            ));
        }
        _ => {
            return Err(InputError(format!(
                "it has the unsupported dtype {descriptor:?}; convert it to real numbers or strings"
            )));
        }
    };
    let size = if kind == ElementKind::Unicode {
        4 * length
    } else {
        length
    };
    Ok(ElementType {
        kind,
        size,
        is_big_endian: descriptor.starts_with('>'),
    })
}
