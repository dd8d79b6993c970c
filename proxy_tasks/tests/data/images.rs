//! Directories of image files.

use crate::common::{LoadResult, load_path};
use image::{DynamicImage, Rgb, RgbImage};
use optforge_proxy_tasks::data::{Batch, DataSource};
use std::fs;
use std::path::Path;

/// Saves an image whose central square is red for the class `a` and blue for any other. Its
/// brightness makes it distinct, and its margins are green.
fn save_image(directory: &Path, class: &str, index: u8, extension: &str) {
    let level = 100 + 4 * index;
    let color = if class == "a" {
        [level, 0, 0]
    } else {
        [0, 0, level]
    };
    let image = RgbImage::from_fn(80, 48, |x, _| {
        Rgb(if (16..64).contains(&x) {
            color
        } else {
            [0, 255, 0]
        })
    });
    fs::create_dir_all(directory.join(class)).unwrap();
    DynamicImage::from(image)
        .save(directory.join(format!("{class}/{index}.{extension}")))
        .unwrap();
}

fn load_images(directory: &Path) -> LoadResult {
    load_path(directory, DataSource::default())
}

#[test]
fn directory_of_each_file_is_its_class_and_images_are_cropped() {
    let root = tempfile::tempdir().unwrap();
    for (index, class) in (0..30).zip(["a", "b"].iter().cycle()) {
        let (part, extension) = if index < 20 {
            ("train", "png")
        } else {
            ("val", "JPG")
        };
        save_image(&root.path().join(part), class, index, extension);
    }
    fs::write(root.path().join("train/a/notes.txt"), "text").unwrap();
    fs::write(root.path().join("train/a/._0.png"), "metadata").unwrap();
    let dataset = load_images(root.path()).unwrap();
    assert_eq!(
        (&dataset.shape[..], dataset.targets.count_outputs()),
        (&[3, 32, 32][..], 2)
    );
    assert!(
        dataset
            .notes
            .iter()
            .any(|note| note.starts_with("skipped 1 file"))
    );
    let mut batch = Batch::default();
    dataset.gather_batch(&Vec::from_iter(0..30), &mut batch);
    for (pixels, &label) in batch.inputs.chunks(3 * 32 * 32).zip(&batch.labels) {
        // The first pixel of the red channel is in a margin unless the image was cropped.
        assert_eq!(pixels[0] > 0.0, label == 0);
    }
}

#[test]
fn damaged_image_and_single_class_are_refused() {
    let root = tempfile::tempdir().unwrap();
    (0..30).for_each(|index| save_image(root.path(), "a", index, "png"));
    assert!(
        load_images(root.path())
            .unwrap_err()
            .contains("in 1 class(es)")
    );
    save_image(root.path(), "b", 0, "png");
    fs::write(root.path().join("b/cut.png"), b"\x89PNG\r\n\x1a\n").unwrap();
    let message = load_images(root.path()).unwrap_err();
    assert!(
        message.contains("cut.png") && message.contains("replace or remove it"),
        "{message}"
    );
}
