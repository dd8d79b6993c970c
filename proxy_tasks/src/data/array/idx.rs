//! IDX, the format of MNIST: two zero bytes, a type, a rank, the sizes, then big-endian numbers.

use super::examples::{ArrayFile, ArrayFiles, PartNames, read_examples};
use super::reader::{ArrayReader, ElementKind, ElementType};
use crate::data::input_file::{InputFile, create_read_error, read_prefix};
use crate::data::raw_examples::RawExamples;
use crate::error::format_option_value;
use crate::{InputError, require};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

const EXAMPLE_NAMES: &str = "train-images-idx3-ubyte and train-labels-idx1-ubyte";

/// Reads the images from `file`, and the labels from `target` or from the file next to `path`.
pub(in crate::data) fn read_pair(
    file: InputFile,
    path: &Path,
    target: Option<&str>,
) -> Result<RawExamples, InputError> {
    let images = ArrayFile {
        name: "images".into(),
        file,
    };
    let Some(label_path) = target.map(PathBuf::from).or_else(|| find_label_file(path)) else {
        // A damaged file is the more important error.
        open_images(&images.file)?.read_elements(|_| ())?;
        return Err(InputError(format!(
            "found no labels in its directory; name the files like {EXAMPLE_NAMES}, or pass {}",
            format_option_value("target", "FILE")
        )));
    };
    open_images(&images.file)?;
    read_pairs(vec![[images, open_file(&label_path)?]])
}

/// Reads all pairs of images and labels in `directory`. Pairs with equal contents are read once.
pub(in crate::data) fn read_directory(directory: &Path) -> Result<RawExamples, InputError> {
    let entries = directory.read_dir().map_err(|error| {
        InputError(format!(
            "cannot list the directory: {error}; check its permissions"
        ))
    })?;
    let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    let mut pairs = Vec::new();
    for path in paths.iter().filter(|path| path.is_file()) {
        if let Some(label_path) = find_label_file(path) {
            pairs.push([open_file(path)?, open_file(&label_path)?]);
        }
    }
    require!(
        !pairs.is_empty(),
        "the directory has no IDX files named like {EXAMPLE_NAMES}, and no directories of JPEG or PNG \
         files; give the path of a file"
    );
    let file_count = pairs.len();
    let pairs = remove_duplicate_pairs(pairs)?;
    let distinct_count = pairs.len();
    let mut examples = read_pairs(pairs)?;
    examples.notes.push(format!(
        "concatenated {distinct_count} file(s) of images, and split them again"
    ));
    if distinct_count < file_count {
        examples.notes.push(format!(
            "skipped {} file(s) with the same contents as another",
            file_count - distinct_count
        ));
    }
    Ok(examples)
}

fn remove_duplicate_pairs(pairs: Vec<[ArrayFile; 2]>) -> Result<Vec<[ArrayFile; 2]>, InputError> {
    let mut shapes = Vec::new();
    for [images, _] in &pairs {
        shapes.push(
            open_images(&images.file)
                .map_err(|error| error.with_location(&images.name))?
                .shape,
        );
    }
    let mut digests = HashSet::new();
    let mut distinct_pairs = Vec::new();
    for (pair, shape) in pairs.into_iter().zip(&shapes) {
        // A pair with a unique shape has no duplicate, and need not be hashed.
        if shapes.iter().filter(|other| *other == shape).count() == 1
            || digests.insert(hash_contents(&pair)?)
        {
            distinct_pairs.push(pair);
        }
    }
    Ok(distinct_pairs)
}

fn hash_contents(files: &[ArrayFile]) -> Result<blake3::Hash, InputError> {
    let mut hasher = blake3::Hasher::new();
    for ArrayFile { name, file } in files {
        hasher
            .update_reader(file.create_reader()?)
            .map_err(|error| create_read_error(error).with_location(name))?;
    }
    Ok(hasher.finalize())
}

fn read_pairs(pairs: Vec<[ArrayFile; 2]>) -> Result<RawExamples, InputError> {
    let mut names = PartNames::default();
    for [images, labels] in &pairs {
        names.inputs.push(images.name.clone());
        names.targets.push(labels.name.clone());
    }
    let mut files = ArrayFiles {
        files: pairs.into_iter().flatten().collect(),
        open: open_array,
    };
    read_examples(&mut files, &names, "labels")
}

fn open_file(path: &Path) -> Result<ArrayFile, InputError> {
    let name = path.display().to_string();
    let file = InputFile::open(path).map_err(|error| error.with_location(&name))?;
    Ok(ArrayFile { name, file })
}

fn find_label_file(image_path: &Path) -> Option<PathBuf> {
    let name = image_path.file_name()?.to_str()?;
    if !name.contains("images") {
        return None;
    }
    let name = name
        .trim_end_matches(".gz")
        .replace("images", "labels")
        .replace("idx3", "idx1")
        .replace("idx2", "idx1");
    let candidates = [name.clone(), name + ".gz"].map(|name| image_path.with_file_name(name));
    candidates.into_iter().find(|path| path.is_file())
}

fn open_images(file: &InputFile) -> Result<ArrayReader<'static>, InputError> {
    let array = open_array(file)?;
    require!(
        array.shape.len() > 1,
        "it holds one number for each example, as labels do; give the file of images"
    );
    Ok(array)
}

fn open_array(file: &InputFile) -> Result<ArrayReader<'static>, InputError> {
    let mut source = file.create_reader()?;
    let [0, 0, type_code @ (0x08 | 0x09 | 0x0b..=0x0e), rank @ 1..=8] =
        read_prefix(&mut source, 4)?[..]
    else {
        return Err(InputError(
            "it has no valid IDX header; check the path, or save the data as CSV, Parquet or NPZ"
                .into(),
        ));
    };
    let sizes = read_prefix(&mut source, 4 * usize::from(rank))?;
    let shape: Vec<usize> = sizes
        .as_chunks()
        .0
        .iter()
        .map(|&size| u32::from_be_bytes(size) as usize)
        .collect();
    require!(
        shape.len() == usize::from(rank),
        "the file ends inside its header; copy or download it again"
    );
    let (kind, size) = match type_code {
        0x08 => (ElementKind::Unsigned, 1),
        0x09 => (ElementKind::Signed, 1),
        0x0b => (ElementKind::Signed, 2),
        0x0c => (ElementKind::Signed, 4),
        0x0d => (ElementKind::Float, 4),
        _ => (ElementKind::Float, 8),
    };
    ArrayReader::new(
        source,
        shape,
        ElementType {
            kind,
            size,
            is_big_endian: true,
        },
        false,
    )
}
