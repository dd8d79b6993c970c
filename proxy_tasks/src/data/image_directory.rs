//! Reads a directory of JPEG and PNG files, in which each file's own directory names its class.

use super::limits::{MAX_CLASS_COUNT, allocate_values, check_value_count};
use super::raw_examples::RawExamples;
use super::targets::TargetOrigin;
use crate::{InputError, require};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult};
use ndarray::{Array1, Array4};
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

/// Images are cropped to squares, and resized to this side.
const SIDE: usize = 32;
const CHANNEL_COUNT: usize = 3;

/// The files in the subdirectories of a directory, in sorted order.
#[derive(Default)]
pub(super) struct ImageFiles {
    paths: Vec<PathBuf>,
    other_file_count: usize,
}

impl ImageFiles {
    /// Returns `None` if `directory` has no images in subdirectories. Hidden entries are ignored.
    pub fn find(directory: &Path) -> Result<Option<ImageFiles>, InputError> {
        let is_visible = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !name.starts_with('.') && name != "__MACOSX"
        };
        let mut files = ImageFiles::default();
        let entries = WalkDir::new(directory)
            .follow_links(true)
            .sort_by_file_name();
        for entry in entries.into_iter().filter_entry(is_visible) {
            let entry =
                entry.map_err(|error| InputError(format!("cannot list the directory: {error}")))?;
            if entry.depth() < 2 || !entry.file_type().is_file() {
                continue;
            }
            match ImageFormat::from_path(entry.path()) {
                Ok(ImageFormat::Jpeg | ImageFormat::Png) => files.paths.push(entry.into_path()),
                _ => files.other_file_count += 1,
            }
        }
        Ok((!files.paths.is_empty()).then_some(files))
    }

    pub fn read_examples(self) -> Result<RawExamples, InputError> {
        let shape = [self.paths.len(), SIDE, SIDE, CHANNEL_COUNT];
        let value_count = check_value_count(&shape)?;
        let classes: BTreeSet<_> = self.paths.iter().map(|path| get_class(path)).collect();
        let classes = Vec::from_iter(classes);
        require!(
            (2..=MAX_CLASS_COUNT).contains(&classes.len()),
            "the images are in {} class(es); put them in 2 to {MAX_CLASS_COUNT} directories, one for each class",
            classes.len()
        );
        let mut values = allocate_values(value_count)?;
        values.resize(value_count, 0.0);
        let images = values
            .par_chunks_mut(SIDE * SIDE * CHANNEL_COUNT)
            .zip(&self.paths);
        let first_error = images.find_map_first(|(pixels, path)| {
            let error = read_image(path, pixels).err()?;
            Some(format!(
                "cannot read {}: {error}; replace or remove it",
                path.display()
            ))
        });
        if let Some(message) = first_error {
            return Err(InputError(message));
        }
        let labels: Array1<f64> = (self.paths.iter())
            .map(|path| classes.partition_point(|&class| class < get_class(path)) as f64)
            .collect();
        let inputs = Array4::from_shape_vec(shape, values).expect("the sizes agree");
        let mut examples = RawExamples::new(inputs.into_dyn(), labels.into_dyn());
        examples.target_origin = TargetOrigin::Labels;
        examples
            .notes
            .push(format!("cropped and resized the images to {SIDE} x {SIDE}"));
        if self.other_file_count > 0 {
            examples.notes.push(format!(
                "skipped {} file(s) that are not JPEG or PNG",
                self.other_file_count
            ));
        }
        Ok(examples)
    }
}

fn get_class(path: &Path) -> Option<&OsStr> {
    path.parent()?.file_name()
}

fn read_image(path: &Path, pixels: &mut [f32]) -> ImageResult<()> {
    let mut decoder = ImageReader::open(path)?
        .with_guessed_format()?
        .into_decoder()?;
    let orientation = decoder.orientation()?;
    // Without this, a decoder allocates whatever size the header states.
    image::Limits::default().reserve(decoder.total_bytes())?;
    let image = DynamicImage::from_decoder(decoder)?;
    let side = image.width().min(image.height());
    let square = image.crop_imm(
        (image.width() - side) / 2,
        (image.height() - side) / 2,
        side,
        side,
    );
    let mut resized = square.thumbnail_exact(SIDE as u32, SIDE as u32);
    resized.apply_orientation(orientation);
    for (pixel, &value) in pixels.iter_mut().zip(resized.into_rgb8().iter()) {
        *pixel = value.into();
    }
    Ok(())
}
