//! Loads a data source with the reader for its format.

use super::array::{idx, npy, npz};
use super::builtin::{get_builtin_bytes, list_builtin_names};
use super::dataset::Dataset;
use super::image_directory::ImageFiles;
use super::input_file::{Format, GZIP_MAGIC, InputFile, create_read_error};
use super::limits::MAX_TEXT_BYTES;
use super::raw_examples::RawExamples;
use super::source::DataSource;
use super::table::{CsvTable, FrameTable, ParquetTable, is_frame_archive, is_prose, read_table};
use super::token_stream::{TokenStream, Tokenizer};
use crate::error::format_option;
use crate::{InputError, files, require};
use std::collections::HashMap;
use std::io::{BufReader, Cursor, Read, Seek, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};
use tempfile::NamedTempFile;
use zip::ZipArchive;

/// A cache that loads each data set once.
#[derive(Default)]
pub struct DatasetCache {
    datasets: Mutex<HashMap<DataSource, Arc<Dataset>>>,
    streams: Mutex<HashMap<DataSource, Arc<TokenStream>>>,
    tokenizer: Option<Box<Tokenizer>>,
}

impl DatasetCache {
    /// Creates a cache that can also load streams of tokens.
    pub fn with_tokenizer(tokenizer: Box<Tokenizer>) -> DatasetCache {
        DatasetCache {
            tokenizer: Some(tokenizer),
            ..DatasetCache::default()
        }
    }

    /// Returns the data set, and loads it on the first call.
    pub fn load(&self, source: &DataSource) -> Result<Arc<Dataset>, InputError> {
        load_cached_value(&self.datasets, source, load_source)
    }

    /// Returns the tokens of a source that has a tokenizer, and prepares them on the first call.
    pub fn load_tokens(&self, source: &DataSource) -> Result<Arc<TokenStream>, InputError> {
        load_cached_value(&self.streams, source, |source| {
            let (Some(tokenize), Some(name)) = (&self.tokenizer, &source.tokenizer) else {
                return Err(InputError(
                    "only the PyTorch back end reads streams of tokens".into(),
                ));
            };
            reject_column_options(source)?;
            let Some(bytes) = get_builtin_bytes(&source.data) else {
                return tokenize(Path::new(&source.data), name, source.vocabulary_size);
            };
            require!(
                bytes.starts_with(GZIP_MAGIC),
                "this is not a text; give a text, or a file of tokens"
            );
            let mut file = NamedTempFile::with_suffix(".txt.gz").map_err(create_read_error)?;
            file.write_all(bytes).map_err(create_read_error)?;
            tokenize(file.path(), name, source.vocabulary_size)
        })
    }

    /// Returns a hash of the content of `source`, in hexadecimal.
    pub fn compute_fingerprint(&self, source: &DataSource) -> Result<String, InputError> {
        Ok(match source.tokenizer {
            Some(_) => self.load_tokens(source)?.digest.clone(),
            None => self.load(source)?.format_fingerprint(),
        })
    }

    /// Records that the loaded file `old_path` has a copy at `new_path`, which need not be read.
    pub fn record_copy(&self, old_path: &str, new_path: &str) {
        let mut loaded = self.datasets.lock().expect("loading does not panic");
        let moved: Vec<_> = loaded
            .extract_if(|source, _| source.data == old_path)
            .collect();
        for (mut source, dataset) in moved {
            source.data = new_path.into();
            loaded.insert(source, dataset);
        }
    }
}

fn load_cached_value<T>(
    loaded: &Mutex<HashMap<DataSource, Arc<T>>>,
    source: &DataSource,
    load: impl FnOnce(&DataSource) -> Result<T, InputError>,
) -> Result<Arc<T>, InputError> {
    let mut loaded = loaded.lock().expect("loading does not panic");
    if let Some(value) = loaded.get(source) {
        return Ok(value.clone());
    }
    let data = &source.data;
    require!(
        source.is_builtin() || Path::new(data).exists(),
        "`{data}` is neither a file nor a built-in data set; {}",
        dsl::format_suggestion(data, list_builtin_names(), "check the path")
    );
    let value = Arc::new(load(source).map_err(|error| error.with_location(data))?);
    loaded.insert(source.clone(), value.clone());
    Ok(value)
}

fn load_source(source: &DataSource) -> Result<Dataset, InputError> {
    let path = Path::new(&source.data);
    match get_builtin_bytes(&source.data) {
        Some(bytes) if bytes.starts_with(GZIP_MAGIC) => {
            load_prose(flate2::read::GzDecoder::new(bytes), source)
        }
        Some(bytes) => {
            let archive = ZipArchive::new(Cursor::new(bytes)).map_err(create_read_error)?;
            Dataset::from_raw(read_numpy_archive(archive, source)?, source.kind)
        }
        None if path.is_dir() => {
            reject_column_options(source)?;
            let examples =
                idx::read_directory(path).or_else(|error| match ImageFiles::find(path)? {
                    Some(files) => files.read_examples(),
                    None => Err(error),
                });
            Dataset::from_raw(examples?, source.kind)
        }
        None => load_file(InputFile::open(path)?, path, source),
    }
}

/// Loads `file`. Its `path` locates a file of targets, and its extension marks plain text.
fn load_file(file: InputFile, path: &Path, source: &DataSource) -> Result<Dataset, InputError> {
    let target = source.target.as_deref();
    let examples = match file.format {
        Format::Zip => return load_zip(file, source),
        Format::Npy => {
            reject_column_options(source)?;
            npy::read_pair(file, path, target)?
        }
        Format::Idx => {
            reject_column_options(source)?;
            idx::read_pair(file, path, target)?
        }
        Format::Parquet => read_table(&mut ParquetTable::open(file.into_seekable()?)?, source)?,
        Format::Text if target.is_none() && holds_prose(&file, path)? => {
            return load_prose(file.create_reader()?, source);
        }
        Format::Text => read_table(&mut CsvTable::open(file, target)?, source)?,
        Format::Unsupported(description) => {
            return Err(InputError(format!(
                "this is {description}; save the data as CSV, Parquet or NPZ, plain or gzipped"
            )));
        }
    };
    Dataset::from_raw(examples, source.kind)
}

/// Loads an NPZ archive, or the only file in another ZIP archive.
fn load_zip(file: InputFile, source: &DataSource) -> Result<Dataset, InputError> {
    let reader = BufReader::new(file.into_seekable()?);
    let mut archive = ZipArchive::new(reader).map_err(create_read_error)?;
    let mut names = npz::list_members(&archive)?;
    names.retain(|name| !name.ends_with('/') && !name.starts_with("__MACOSX/"));
    require!(
        !names.iter().any(|name| name.ends_with(".xml")),
        "this is a spreadsheet; save it as CSV"
    );
    let name = match &names[..] {
        [name] if !name.ends_with(".npy") => name,
        _ => return Dataset::from_raw(read_numpy_archive(archive, source)?, source.kind),
    };
    let member = InputFile::spool(archive.by_name(name).map_err(create_read_error)?)?;
    require!(
        member.format != Format::Zip,
        "the archive holds another archive, {name:?}; extract it"
    );
    load_file(member, &Path::new(&source.data).join(name), source)
}

fn read_numpy_archive(
    archive: ZipArchive<impl Read + Seek>,
    source: &DataSource,
) -> Result<RawExamples, InputError> {
    if is_frame_archive(&archive) {
        return read_table(&mut FrameTable::open(archive)?, source);
    }
    reject_dropped_columns(source)?;
    npz::read_archive(
        archive,
        source.target.as_deref(),
        source.group_column.as_deref(),
    )
}

/// Whether a text file is plain text and not a table. Without an extension, its contents decide.
fn holds_prose(file: &InputFile, path: &Path) -> Result<bool, InputError> {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    match Path::new(name.trim_end_matches(".gz")).extension() {
        Some(extension) => Ok(extension == "txt" || extension == "md"),
        None => is_prose(file),
    }
}

fn load_prose(reader: impl Read, source: &DataSource) -> Result<Dataset, InputError> {
    reject_column_options(source)?;
    let text = files::read_text_up_to(reader, "the text", MAX_TEXT_BYTES)?.replace("\r\n", "\n");
    Dataset::from_text(text.as_bytes(), source.vocabulary_size)
}

fn reject_dropped_columns(source: &DataSource) -> Result<(), InputError> {
    require!(
        source.dropped_columns.is_empty(),
        "this is not a table, so it has no columns to drop; omit {}",
        format_option("drop")
    );
    Ok(())
}

fn reject_column_options(source: &DataSource) -> Result<(), InputError> {
    require!(
        source.group_column.is_none(),
        "{} needs a table or an NPZ archive; omit it, or save the data with `numpy.savez`",
        format_option("group")
    );
    reject_dropped_columns(source)
}
