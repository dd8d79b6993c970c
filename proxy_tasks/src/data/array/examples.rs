//! Builds examples from arrays of inputs and targets, which may come in several parts.

use super::reader::ArrayReader;
use crate::data::categories::{
    Categories, MAX_LABEL_SPELLING_COUNT, TextCounts, is_stringified_null,
};
use crate::data::input_file::InputFile;
use crate::data::limits::allocate_values;
use crate::data::raw_examples::RawExamples;
use crate::data::scaling::ValueRange;
use crate::data::targets::TargetOrigin;
use crate::{InputError, require};
use ndarray::{Array1, ArrayD, Axis};

/// A collection of named arrays, each of which can be read several times.
pub(super) trait ArraySource {
    /// Opens the array `name`.
    fn open_array(&mut self, name: &str) -> Result<ArrayReader<'_>, InputError>;

    /// Calls `read` with each of the arrays `names`, and concatenates the results.
    fn read_parts<T: Clone>(
        &mut self,
        names: &[String],
        mut read: impl FnMut(ArrayReader) -> Result<ArrayD<T>, InputError>,
    ) -> Result<ArrayD<T>, InputError> {
        let mut parts = Vec::new();
        for name in names {
            let part = self.open_array(name).and_then(&mut read);
            parts.push(part.map_err(|error| error.with_location(format!("array `{name}`")))?);
        }
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let views: Vec<_> = parts.iter().map(|part| part.view()).collect();
        let shapes: Vec<_> = parts.iter().map(ArrayD::shape).collect();
        let is_compatible = shapes
            .iter()
            .all(|shape| !shape.is_empty() && shape.get(1..) == shapes[0].get(1..));
        require!(
            is_compatible,
            "the parts {names:?} have the shapes {shapes:?}, which may differ only in the first axis"
        );
        Ok(ndarray::concatenate(Axis(0), &views).expect("the shapes are compatible"))
    }
}

/// A file that holds one array.
pub(super) struct ArrayFile {
    pub name: String,
    pub file: InputFile,
}

/// Files of one format, whose header `open` reads.
pub(super) struct ArrayFiles {
    pub files: Vec<ArrayFile>,
    pub open: fn(&InputFile) -> Result<ArrayReader<'static>, InputError>,
}

impl ArraySource for ArrayFiles {
    fn open_array(&mut self, name: &str) -> Result<ArrayReader<'_>, InputError> {
        let entry = self.files.iter().find(|entry| entry.name == name);
        (self.open)(&entry.expect("the caller listed the file").file)
    }
}

/// The arrays of a data set. Each field has one name for each part.
#[derive(Default)]
pub(super) struct PartNames {
    pub inputs: Vec<String>,
    pub targets: Vec<String>,
}

/// Reads and concatenates the parts. `target_name` is used to infer the kind of the targets.
pub(super) fn read_examples(
    source: &mut impl ArraySource,
    names: &PartNames,
    target_name: &str,
) -> Result<RawExamples, InputError> {
    let mut example_counts = Vec::new();
    let mut ranges = Vec::new();
    let mut inputs = source.read_parts(&names.inputs, |array| {
        example_counts.push(array.shape.first().copied().unwrap_or(0));
        read_inputs(array, &mut ranges, &[])
    })?;
    let offsets: Vec<f64> = ranges.iter().map(ValueRange::choose_offset).collect();
    let mut input_offsets = None;
    if offsets.iter().any(|&offset| offset != 0.0) {
        let shape = [&[1], &inputs.shape()[1..]].concat();
        drop(inputs);
        inputs = source.read_parts(&names.inputs, |array| {
            read_inputs(array, &mut ranges, &offsets)
        })?;
        input_offsets = ArrayD::from_shape_vec(shape, offsets).ok();
    }

    let mut labels = TextCounts::default();
    let mut label_count = 0;
    let mut example_counts = example_counts.into_iter();
    let targets = source.read_parts(&names.targets, |array| {
        let example_count = example_counts.next().unwrap_or(0);
        let target_count = array.shape.first().copied().unwrap_or(0);
        require!(
            example_count == target_count,
            "x has {example_count} examples but y has {target_count}; the first axis of both must index the examples"
        );
        let element = array.element;
        if !element.is_text() {
            return array.read_numbers(|value| value);
        }
        require!(array.count_elements() == target_count, "it has several strings for each example; give one label");
        // Until the spellings are merged, a label is represented by its first index.
        array.read_elements(|bytes| {
            let text = element.decode_text(bytes);
            labels.add(&text, 1, label_count, MAX_LABEL_SPELLING_COUNT);
            label_count += 1;
            labels.entries.get(&*text).map_or(f64::NAN, |label| label.first_location as f64)
        })
    })?;

    let mut examples = RawExamples::new(inputs, targets);
    examples.input_offsets = input_offsets;
    examples.target_origin = TargetOrigin::Numbers {
        name: target_name.into(),
    };
    if label_count > 0 {
        require!(
            label_count as usize == examples.targets.len(),
            "the parts {:?} mix strings and numbers; use one type",
            names.targets
        );
        assign_classes(&mut examples, &labels, target_name)?;
    }
    Ok(examples)
}

/// Replaces the first index of each label by the index of its class, or by NaN if it is missing.
fn assign_classes(
    examples: &mut RawExamples,
    labels: &TextCounts,
    name: &str,
) -> Result<(), InputError> {
    let classes = Categories::new(labels, true, is_stringified_null);
    examples.notes.extend(classes.check_classes(name)?);
    let mut class_by_first_index = vec![f64::NAN; examples.targets.len()];
    for (text, label) in &labels.entries {
        class_by_first_index[label.first_location as usize] = classes
            .get_index(text)
            .map_or(f64::NAN, |class| class as f64);
    }
    examples
        .targets
        .mapv_inplace(|first_index| class_by_first_index[first_index as usize]);
    examples.target_origin = TargetOrigin::Labels;
    Ok(())
}

/// Reads `array` as float32. If that may round its values, extends `ranges` with those of its
/// features, and subtracts `offsets`, unless there are none.
fn read_inputs(
    mut array: ArrayReader,
    ranges: &mut Vec<ValueRange>,
    offsets: &[f64],
) -> Result<ArrayD<f32>, InputError> {
    const CHUNK_SIZE: usize = 8192;
    if array.count_elements() == 0
        || array.shape.is_empty()
        || array.element.fits_float32() && offsets.is_empty()
    {
        return array.read_float32();
    }
    let example_count = array.shape[0];
    let width = array.count_elements() / example_count;
    let mut output = allocate_values(array.count_elements())?;
    let mut chunk = Vec::new();
    let mut offsets = offsets.to_vec();
    offsets.resize(width, 0.0);
    ranges.resize(width, ValueRange::default());
    if array.is_fortran {
        let features = Array1::from_iter(0..width)
            .into_shape_with_order(&array.shape[1..])
            .expect("the sizes agree");
        for &feature in features.t() {
            chunk.clear();
            array.append_numbers(example_count, &mut chunk, |value| value)?;
            chunk
                .iter()
                .for_each(|&value| ranges[feature].include(value));
            output.extend(chunk.iter().map(|value| (value - offsets[feature]) as f32));
        }
    } else {
        while let remaining_count @ 1.. = array.count_elements() - output.len() {
            chunk.clear();
            array.append_numbers(
                remaining_count.min(CHUNK_SIZE.next_multiple_of(width)),
                &mut chunk,
                |value| value,
            )?;
            for row in chunk.chunks_exact(width) {
                ranges
                    .iter_mut()
                    .zip(row)
                    .for_each(|(range, &value)| range.include(value));
                output.extend(
                    row.iter()
                        .zip(&offsets)
                        .map(|(value, offset)| (value - offset) as f32),
                );
            }
        }
    }
    array.finish_array(output)
}
