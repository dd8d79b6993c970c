//! Arrays in NPZ and IDX files.

use crate::common::*;
use ndarray::{Array, Array1, Array2, Array3, Array4, Axis, Dimension, ShapeBuilder, s};
use optforge_proxy_tasks::data::{DataSource, Dataset, Split, Targets};

fn create_images() -> Array3<u8> {
    Array3::from_shape_fn((60, 2, 3), |(example, row, column)| {
        (example * 3 + row * 7 + column * column) as u8
    })
}

/// Returns labels that are sorted, and do not start at 0.
fn create_labels() -> Array1<u8> {
    Array1::from_shape_fn(60, |example| 3 + 2 * (example / 20) as u8)
}

fn create_idx(array: Array<u8, impl Dimension>) -> Vec<u8> {
    let sizes = array
        .shape()
        .iter()
        .flat_map(|&size| (size as u32).to_be_bytes());
    [0, 0, 8, array.ndim() as u8]
        .into_iter()
        .chain(sizes)
        .chain(array.iter().copied())
        .collect()
}

/// Returns the standard deviation of each feature in the training split.
fn compute_deviations(dataset: &Dataset) -> Array1<f32> {
    gather_split(dataset, Split::Train)
        .inputs
        .view()
        .std_axis(Axis(0), 0.0)
}

#[test]
fn every_format_gives_the_same_data() {
    let directory = tempfile::tempdir().unwrap();
    let write_file =
        |name: &str, bytes: &[u8]| std::fs::write(directory.path().join(name), bytes).unwrap();
    let images = create_images();
    let labels = create_labels();
    write_file("a-labels-idx1-ubyte", &create_idx(create_labels()));
    write_file(
        "b-labels.idx1-ubyte.gz",
        &compress_gzip(&create_idx(create_labels())),
    );
    let mut fortran = Array3::zeros((60, 2, 3).f());
    fortran.assign(&images.mapv(f64::from));
    let one_hot = Array2::from_shape_fn((60, 3), |(example, class)| example / 20 == class);
    let expected = load_bytes(create_npz!(x = images, y = labels)).unwrap();
    for (name, bytes) in [
        ("a-images-idx3-ubyte", create_idx(create_images())),
        (
            "b-images.idx3-ubyte.gz",
            compress_gzip(&create_idx(create_images())),
        ),
        (
            "packed.npz.gz",
            compress_gzip(&create_npz!(x = images, y = labels)),
        ),
        (
            "fortran.npz",
            create_npz!(X = fortran, Y = labels.mapv(f32::from).insert_axis(Axis(1))),
        ),
        (
            "one-hot.npz",
            create_npz!(x = images.mapv(i64::from), y = one_hot),
        ),
    ] {
        write_file(name, &bytes);
        let dataset = load_path(&directory.path().join(name), DataSource::default()).unwrap();
        assert_eq!(dataset.fingerprint, expected.fingerprint, "{name}");
    }
    // The directory now holds the same IDX pair under two names.
    assert_eq!(
        load_path(directory.path(), DataSource::default())
            .unwrap()
            .fingerprint,
        expected.fingerprint
    );
    let Targets::Classes { labels, count: 3 } = &expected.targets else {
        panic!("expected three classes")
    };
    assert!(
        (0..3).all(|class| labels[expected.get_split_range(Split::Validation)].contains(&class))
    );
}

#[test]
fn idx_files_of_one_shape_with_different_contents_are_all_loaded() {
    let directory = tempfile::tempdir().unwrap();
    for (part, images) in [("test", create_images()), ("train", create_images() + 1)] {
        std::fs::write(
            directory.path().join(format!("{part}-images")),
            create_idx(images),
        )
        .unwrap();
        std::fs::write(
            directory.path().join(format!("{part}-labels")),
            create_idx(create_labels()),
        )
        .unwrap();
    }
    assert_eq!(
        count_examples(&load_path(directory.path(), DataSource::default()).unwrap()),
        120
    );
}

#[test]
fn scaling_is_fitted_on_the_training_split() {
    let inputs = Array2::from_shape_fn((100, 2), |(example, column)| {
        [(example * example) as f32, 5.0][column]
    });
    let targets = Array1::from_shape_fn(100, |example| 1e9 + example as f64 * 0.25);
    let dataset = Dataset::new(inputs.into_dyn(), targets.into_dyn()).unwrap();
    let batch = gather_split(&dataset, Split::Train);
    for column in [
        batch.inputs.view().column(0),
        batch.numbers.view().column(0),
    ] {
        assert!(column.mean().unwrap().abs() < 1e-5 && (column.std(0.0) - 1.0).abs() < 1e-5);
    }
    assert!(
        batch
            .inputs
            .view()
            .column(1)
            .iter()
            .all(|&constant| constant == 0.0)
    );
}

#[test]
fn channels_of_different_scales_are_standardized_separately() {
    let labels = Array1::from_shape_fn(400, |example| example as u8 % 2);
    let read_sensor = |example, position, sensor: usize| {
        let noise = draw_number(example, 3 * position + sensor);
        [noise, 1e5 + 1e3 * noise, 1.7e9 + noise][sensor]
    };
    let series = Array3::from_shape_fn((400, 10, 3), |(example, time, sensor)| {
        read_sensor(example, time, sensor)
    });
    let transposed = Array3::from_shape_fn((400, 3, 10), |(example, sensor, time)| {
        series[(example, time, sensor)]
    });
    let images = Array4::from_shape_fn((400, 5, 5, 3), |(example, y, x, sensor)| {
        read_sensor(example, 5 * y + x, sensor)
    });
    for inputs in [series.into_dyn(), transposed.into_dyn(), images.into_dyn()] {
        let deviations =
            compute_deviations(&load_bytes(create_npz!(x = inputs, y = labels)).unwrap());
        assert!(
            deviations
                .iter()
                .all(|deviation| (0.85..1.15).contains(deviation)),
            "{deviations}"
        );
    }
}

#[test]
fn the_dark_border_of_an_image_is_not_amplified() {
    let mut images = Array3::from_shape_fn((60, 8, 8), |(example, y, x)| {
        draw_integer(example, 8 * y + x, 16) as u8 * 17
    });
    images
        .slice_mut(s![.., .., 0])
        .mapv_inplace(|pixel| u8::from(pixel == 0));
    let deviations =
        compute_deviations(&load_bytes(create_npz!(x = images, y = create_labels())).unwrap());
    assert!(deviations[0] < 0.01 && deviations[1] > 0.5, "{deviations}");
}

#[test]
fn large_values_are_centered_before_they_are_rounded() {
    let small = Array3::from_shape_fn((60, 2, 3), |(example, y, x)| {
        draw_integer(example, 3 * y + x, 64) as f64
    });
    let mut fortran = Array3::zeros((60, 2, 3).f());
    fortran.assign(&(&small + 1.7e9));
    let gather = |bytes| gather_split(&load_bytes(bytes).unwrap(), Split::Train).inputs;
    let expected = gather(create_npz!(x = small, y = create_labels()));
    let integers = small.mapv(|value| value as i32 + 1_700_000_000);
    for bytes in [
        create_npz!(x = fortran, y = create_labels()),
        create_npz!(x = integers, y = create_labels()),
    ] {
        assert!(
            gather(bytes)
                .iter()
                .zip(expected.iter())
                .all(|(actual, expected)| (actual - expected).abs() < 1e-6)
        );
    }
}

#[test]
fn invalid_files_are_refused_with_the_cause() {
    let images = create_images();
    let valid = create_npz!(x = images, y = create_labels());
    let idx = create_idx(create_images());
    let mut with_nan = images.mapv(f32::from);
    with_nan[(7, 0, 2)] = f32::NAN;
    for (bytes, cause) in [
        (Vec::new(), "found no columns"),
        (valid[..valid.len() / 2].to_vec(), "damaged"),
        (
            create_npz!(x = images, labels = create_labels()),
            "no array `y`",
        ),
        (
            create_npz!(x = images, y = Array1::<u8>::zeros(59)),
            "x has 60 examples but y has 59",
        ),
        (
            create_npz!(x = images, y = Array1::<u8>::zeros(60)),
            "same target",
        ),
        (
            create_npz!(x = with_nan, y = create_labels()),
            "x[7, 2] is NaN",
        ),
        (idx[..100].to_vec(), "fewer numbers"),
        (compress_gzip(&idx)[..60].to_vec(), "download it again"),
        ([&[0, 0, 8, 3][..], &[0xff; 12]].concat(), "over the limit"),
        (idx.clone(), "found no labels"),
    ] {
        assert_refused(
            load_file("data.bin", bytes, DataSource::default()),
            &[cause, "data.bin"],
        );
    }
    let options = DataSource {
        dropped_columns: vec!["a".into()],
        ..DataSource::default()
    };
    assert_refused(
        load_file("data.npz", valid, options),
        &["not a table", "--drop"],
    );
}
