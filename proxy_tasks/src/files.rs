//! Reads users' text and RON files.

use crate::{InputError, require};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;
use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The maximum size of a program, a suite or a configuration file.
const MAX_TEXT_BYTES: usize = 4 << 20;

/// Opens the file at `path` for reading.
pub fn open_file(path: &Path) -> Result<File, InputError> {
    let name = path.display();
    require!(
        !path.is_dir(),
        "{name} is a directory; give the path of a file"
    );
    File::open(path)
        .map_err(|error| InputError(format!("cannot read {name}: {error}; check the path")))
}

/// Reads up to 4 MB of text. Errors refer to `source` as `name`.
pub fn read_text(source: impl Read, name: &str) -> Result<String, InputError> {
    read_text_up_to(source, name, MAX_TEXT_BYTES)
}

/// Converts UTF-16 with a byte-order mark to UTF-8, and passes other bytes through.
pub(crate) fn create_decoder(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(source)
}

/// Decodes a cell of a table as UTF-8, or as Windows-1252 if it is not valid UTF-8.
pub(crate) fn decode_cell(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(_) => {
            encoding_rs::WINDOWS_1252
                .decode_without_bom_handling(bytes)
                .0
        }
    }
}

/// Reads up to `max_bytes` of text. Errors refer to `source` as `name`.
pub fn read_text_up_to(
    source: impl Read,
    name: &str,
    max_bytes: usize,
) -> Result<String, InputError> {
    let mut bytes = Vec::new();
    create_decoder(source)
        .take(max_bytes as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| InputError(format!("cannot read {name}: {error}")))?;
    require!(
        bytes.len() <= max_bytes,
        "{name} is over the limit of {} MB; check the path",
        max_bytes >> 20
    );
    require!(
        !bytes.contains(&0),
        "{name} is not a text file; check the path, or save it as UTF-8"
    );
    Ok(String::from_utf8_lossy_owned(bytes))
}

/// Reads and parses the RON file at `path`.
pub fn read_ron<T: DeserializeOwned>(path: &Path) -> Result<T, InputError> {
    let name = path.display().to_string();
    parse_ron(&read_text(open_file(path)?, &name)?, &name)
}

/// Returns the options for RON files, in which `Some(...)` may be omitted.
pub fn create_ron_options() -> ron::Options {
    ron::Options::default().with_default_extension(ron::extensions::Extensions::IMPLICIT_SOME)
}

/// No-break spaces and typographic quotes, which text that is copied from a document often has.
const LOOKALIKE_CHARACTERS: &str = "\u{a0}\u{202f}\u{201c}\u{201d}";

/// Parses RON. Errors refer to `text` as `name`, and give the line and the column.
pub fn parse_ron<T: DeserializeOwned>(text: &str, name: &str) -> Result<T, InputError> {
    create_ron_options().from_str(text).map_err(|error| {
        let describe_unknown = |kind: &str, found: &str, expected: &[&'static str]| {
            let listing = format!("use one of {}", expected.join(", "));
            let help = dsl::format_suggestion(found, expected.iter().copied(), &listing);
            format!("unknown {kind} `{found}`; {help}")
        };
        let start = error.span.start;
        let line = text.lines().nth(start.line - 1).unwrap_or_default();
        let lookalike = line
            .chars()
            .find(|character| LOOKALIKE_CHARACTERS.contains(*character));
        let message = match &error.code {
            ron::Error::NoSuchStructField {
                expected, found, ..
            } => describe_unknown("key", found, expected),
            ron::Error::NoSuchEnumVariant {
                expected, found, ..
            } => describe_unknown("value", found, expected),
            other if let Some(character) = lookalike => format!(
                "{other}; the line has the character U+{:04X}, so retype its spaces and quotes",
                u32::from(character)
            ),
            other => format!("{other}; this is RON, written like `(key: 1, other: [\"text\"])`"),
        };
        InputError(format!("{name}:{}:{}: {message}", start.line, start.col))
    })
}
