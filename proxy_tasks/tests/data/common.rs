//! Helpers that write data files, load them and inspect the result.

use flate2::{Compression, write::GzEncoder};
use optforge_proxy_tasks::data::{Batch, DataSource, Dataset, DatasetCache, Split, Targets};
use rand::RngExt;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

pub const SPLITS: [Split; 3] = [Split::Train, Split::Validation, Split::Test];

/// Computes a value from the index of a row or a unit.
pub type IndexFunction<T> = fn(usize) -> T;

pub type LoadResult = Result<Arc<Dataset>, String>;

/// Returns the bytes of an NPZ archive of the named arrays.
macro_rules! create_npz {
    ($($name:ident = $array:expr),*) => {{
        let mut writer = ndarray_npy::NpzWriter::new(std::io::Cursor::new(Vec::new()));
        $(writer.add_array(stringify!($name), &$array).unwrap();)*
        writer.finish().unwrap().into_inner()
    }};
}
pub(crate) use create_npz;

pub fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn load_path(path: &Path, options: DataSource) -> LoadResult {
    let source = DataSource {
        data: path.to_str().unwrap().into(),
        ..options
    };
    DatasetCache::default()
        .load(&source)
        .map_err(|error| error.to_string())
}

/// Loads `bytes` as a file called `name`, with the options in `options`.
pub fn load_file(name: &str, bytes: impl AsRef<[u8]>, options: DataSource) -> LoadResult {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    load_path(&path, options)
}

/// Loads `bytes` with the default options, from a file that has no extension.
pub fn load_bytes(bytes: impl AsRef<[u8]>) -> LoadResult {
    load_file("data", bytes, DataSource::default())
}

pub fn load_with_target(bytes: impl AsRef<[u8]>, target: &str) -> LoadResult {
    load_file(
        "my.csv",
        bytes,
        DataSource {
            target: Some(target.into()),
            ..DataSource::default()
        },
    )
}

/// Returns a table with `header` and a line for each row index.
pub fn create_csv(header: &str, row_count: usize, format_row: impl Fn(usize) -> String) -> String {
    let lines = std::iter::once(header.to_owned()).chain((0..row_count).map(format_row));
    lines.map(|line| line + "\n").collect()
}

/// Returns a multiple of 2^-16 in [0, 1) that depends only on `row` and `column`.
pub fn draw_number(row: usize, column: usize) -> f64 {
    f64::from(draw_integer(row, column, 1 << 16) as u32) / 65536.0
}

/// Returns an integer below `limit` that depends only on the arguments.
pub fn draw_integer(row: usize, column: usize, limit: usize) -> usize {
    optforge_proxy_tasks::rng::create_rng("test", &[row as u64, column as u64])
        .random_range(0..limit)
}

pub fn gather_split(dataset: &Dataset, split: Split) -> Batch {
    let indices: Vec<u32> = dataset
        .get_split_range(split)
        .map(|index| index as u32)
        .collect();
    let mut batch = Batch::default();
    dataset.gather_batch(&indices, &mut batch);
    batch
}

pub fn count_examples(dataset: &Dataset) -> usize {
    dataset.get_split_range(Split::Test).end
}

/// Returns the number of classes, or `None` for regression.
pub fn count_classes(dataset: &Dataset) -> Option<usize> {
    match dataset.targets {
        Targets::Classes { count, .. } => Some(count),
        _ => None,
    }
}

#[track_caller]
pub fn assert_same_data(actual: impl AsRef<[u8]>, expected: impl AsRef<[u8]>) {
    let actual = load_bytes(actual).unwrap();
    let expected = load_bytes(expected).unwrap();
    assert!(
        actual.fingerprint == expected.fingerprint,
        "{actual} {:?} is not {expected} {:?}",
        actual.notes,
        expected.notes
    );
}

#[track_caller]
pub fn assert_refused(result: LoadResult, fragments: &[&str]) {
    let message = result
        .map(|dataset| format!("{dataset} {:?}", dataset.notes))
        .unwrap_err();
    assert!(
        fragments.iter().all(|fragment| message.contains(fragment)),
        "{message}"
    );
}
