//! A data file that can be read several times, and whose format is detected from its contents.

use super::limits::MAX_SPOOLED_BYTES;
use crate::{InputError, files, require};
use flate2::read::MultiGzDecoder;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

/// The first bytes of a gzip stream.
pub(super) const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// The format of a file, after gzip decompression.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Zip,
    Npy,
    Idx,
    Parquet,
    Text,
    /// A known format that has no reader, with its description.
    Unsupported(&'static str),
}

impl Format {
    fn detect(prefix: &[u8]) -> Format {
        match prefix {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Format::Zip,
            [0x93, b'N', ..] => Format::Npy,
            [0, 0, ..] => Format::Idx,
            // The first page header or the footer follows; a CSV header could start with `PAR1`.
            [b'P', b'A', b'R', b'1', 0x15, ..] => Format::Parquet,
            [b'B', b'Z', b'h', _, b'1', b'A', ..] => Format::Unsupported("a bzip2 file"),
            [0xfd, b'7', b'z', b'X', ..] => Format::Unsupported("an xz file"),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Format::Unsupported("a Zstandard file"),
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] => Format::Unsupported("an Arrow file"),
            [0x89, b'H', b'D', b'F', ..] => Format::Unsupported("an HDF5 file"),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Format::Unsupported("a spreadsheet"),
            [0x80, 2..=5, ..] => Format::Unsupported("a Python pickle"),
            _ => Format::Text,
        }
    }
}

/// An open regular file. Only one of its readers may be in use at a time.
pub(super) struct InputFile {
    file: File,
    is_gzipped: bool,
    pub format: Format,
}

impl InputFile {
    /// Opens `path`. A pipe is copied to a temporary file.
    pub fn open(path: &Path) -> Result<InputFile, InputError> {
        let file = files::open_file(path)?;
        if path.is_file() {
            InputFile::new(file)
        } else {
            InputFile::spool(file)
        }
    }

    /// Copies `reader` to a temporary file.
    pub fn spool(reader: impl Read) -> Result<InputFile, InputError> {
        let to_error = |error| InputError(format!("cannot copy it to a temporary file: {error}"));
        let mut file = tempfile::tempfile().map_err(to_error)?;
        let byte_count =
            io::copy(&mut reader.take(MAX_SPOOLED_BYTES + 1), &mut file).map_err(to_error)?;
        require!(
            byte_count <= MAX_SPOOLED_BYTES,
            "its contents are over the limit of {} GB; use a sample",
            MAX_SPOOLED_BYTES >> 30
        );
        InputFile::new(file)
    }

    fn new(file: File) -> Result<InputFile, InputError> {
        let mut input = InputFile {
            file,
            is_gzipped: false,
            format: Format::Text,
        };
        input.is_gzipped = read_prefix(input.create_reader()?, 2)? == GZIP_MAGIC;
        input.format = Format::detect(&read_prefix(input.create_reader()?, 8)?);
        Ok(input)
    }

    /// Returns a reader of the decompressed contents, from their start.
    pub fn create_reader(&self) -> Result<Box<dyn Read>, InputError> {
        let mut file = self.file.try_clone().map_err(create_read_error)?;
        file.rewind().map_err(create_read_error)?;
        Ok(if self.is_gzipped {
            Box::new(MultiGzDecoder::new(file))
        } else {
            Box::new(file)
        })
    }

    /// Returns the decompressed contents as a file, for the formats that need random access.
    pub fn into_seekable(self) -> Result<File, InputError> {
        if self.is_gzipped {
            Ok(InputFile::spool(self.create_reader()?)?.file)
        } else {
            Ok(self.file)
        }
    }
}

/// Reads up to `byte_count` bytes.
pub(super) fn read_prefix(reader: impl Read, byte_count: usize) -> Result<Vec<u8>, InputError> {
    let mut bytes = Vec::new();
    reader
        .take(byte_count as u64)
        .read_to_end(&mut bytes)
        .map_err(create_read_error)?;
    Ok(bytes)
}

/// Creates the error for a failure to read or decode a file.
pub(super) fn create_read_error(cause: impl Display) -> InputError {
    InputError(format!(
        "the file is damaged or unreadable ({cause}); copy or download it again"
    ))
}
