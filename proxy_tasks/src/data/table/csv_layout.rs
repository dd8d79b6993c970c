//! Finds a table in a text file: its delimiter, its header and its first row.

use super::cell::{Cell, CellKind};
use super::columns::DEFAULT_TARGET_NAMES;
use super::csv_sample::{Row, Sample};
use crate::data::input_file::InputFile;
use crate::data::limits::check_column_count;
use crate::data::names::is_same_name;
use crate::error::format_option;
use crate::{InputError, require};

/// Where the table is in a text file.
pub(super) struct CsvLayout {
    pub delimiter: u8,
    pub names: Vec<String>,
    pub has_header: bool,
    /// The number of records before the header, or before the first row if there is no header.
    pub title_record_count: usize,
}

impl CsvLayout {
    /// Detects the layout of `file`. A row that contains the name `target` is the header.
    pub fn detect(file: &InputFile, target: Option<&str>) -> Result<CsvLayout, InputError> {
        let sample = Sample::read(file)?;
        let Sample {
            delimiter, width, ..
        } = sample;
        let rows = sample.list_rows();
        require!(
            !rows.is_empty(),
            "found no columns, because it is empty; check the path"
        );
        require!(
            width > 0,
            "found no columns separated by commas, semicolons or tabs; for plain text, name the file .txt and omit {}",
            format_option("target")
        );
        check_column_count(width)?;

        let mut cell_counts: Vec<usize> = rows
            .iter()
            .map(|row| row.count_nonempty())
            .filter(|&count| count > 0)
            .collect();
        cell_counts.sort();
        let median_count = cell_counts[cell_counts.len() / 2];
        let is_full =
            |row: &Row| row.has_several_values() && 4 * row.count_nonempty() >= 3 * median_count;
        let first_full = rows.iter().position(is_full).unwrap_or(0);
        let named = target.and_then(|target| {
            let is_target = |cell: &str| is_same_name(cell, target) && parse_number(cell).is_none();
            rows.iter().position(|row| {
                row.has_several_values() && row.iter_cells().any(|cell| is_target(&cell))
            })
        });
        let first = named.unwrap_or(first_full);
        let body = &rows[first + 1..];
        let first_cells: Vec<String> = rows[first].iter_cells().map(String::from).collect();
        let has_header = named.is_some() || is_header(&first_cells, body);

        let mut names = if has_header {
            first_cells
        } else {
            (1..=width).map(|number| number.to_string()).collect()
        };
        if names.len() + 1 == width
            && body
                .iter()
                .any(|row| row.get_cell(width - 1).is_some_and(|last| !last.is_empty()))
        {
            // R writes no name above its row names.
            names.insert(0, String::new());
        }
        Ok(CsvLayout {
            delimiter,
            names,
            has_header,
            title_record_count: first,
        })
    }
}

fn parse_number(cell: &str) -> Option<f64> {
    Cell::parse(cell)
        .get_readings()
        .map(|readings| readings.get_any())
}

/// Whether `first` holds the names of the columns of `body`.
fn is_header(first: &[String], body: &[Row]) -> bool {
    // Concatenated files repeat their header, which says nothing about it.
    let is_repeat = |row: &Row| row.iter_cells().eq(first.iter().map(String::as_str));
    let body: Vec<Row> = body.iter().copied().filter(|row| !is_repeat(row)).collect();
    let iter_column = |column: usize| body.iter().filter_map(move |row| row.get_cell(column));
    let text_columns: Vec<usize> = (0..first.len())
        .filter(|&column| Cell::parse(&first[column]).kind == CellKind::Text)
        .collect();
    let recurs = |column: usize| iter_column(column).any(|cell| cell == first[column]);
    let is_name = |&column: &usize| {
        let number_count = iter_column(column)
            .filter(|cell| parse_number(cell).is_some())
            .count();
        let is_default_target = DEFAULT_TARGET_NAMES
            .iter()
            .any(|name| is_same_name(&first[column], name));
        !recurs(column) && (is_default_target || 2 * number_count > iter_column(column).count())
    };
    if text_columns.iter().any(is_name) {
        return true;
    }
    if first.iter().all(|cell| parse_number(cell).is_none()) {
        let recurring_count = text_columns
            .iter()
            .filter(|&&column| recurs(column))
            .count();
        return 2 * recurring_count < text_columns.len() || text_columns.is_empty();
    }
    !text_columns.iter().any(|&column| recurs(column)) && is_numeric_header(first, &body)
}

/// Whether the numbers in `first` are names, such as `0,1,2` or wavelengths: they increase, and do
/// not resemble the numbers below them.
fn is_numeric_header(first: &[String], body: &[Row]) -> bool {
    const MIN_CONCLUSIVE_LENGTH: usize = 5;
    let parse_row = |row: &Row| -> Vec<f64> {
        row.iter_cells()
            .filter_map(|cell| parse_number(&cell))
            .collect()
    };
    let is_consecutive = |numbers: &[f64]| {
        numbers
            .array_windows()
            .all(|[first, second]| second - first == 1.0)
    };
    let names: Vec<f64> = first.iter().filter_map(|cell| parse_number(cell)).collect();
    if names.len() < 2 || !names.is_sorted_by(|first, second| first < second) {
        return false;
    }
    let mut novel_count = 0;
    let mut atypical_count = 0;
    for (column, name) in first.iter().enumerate() {
        let Some(name) = parse_number(name) else {
            continue;
        };
        let values: Vec<f64> = body
            .iter()
            .filter_map(|row| parse_number(&row.get_cell(column)?))
            .collect();
        let min = values.iter().copied().fold(f64::INFINITY, f64::min);
        let max = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let fraction_count = values.iter().filter(|value| value.fract() != 0.0).count();
        let is_outlier = name < min - (max - min) || name > max + (max - min);
        novel_count += usize::from(!values.contains(&name));
        atypical_count += usize::from(
            is_outlier || name.fract() == 0.0 && 10 * fraction_count > 8 * values.len(),
        );
    }
    let counts_columns = names.len() >= 3
        && is_consecutive(&names)
        && !body
            .iter()
            .any(|row| row.has_several_values() && is_consecutive(&parse_row(row)));
    2 * atypical_count > names.len()
        || is_consecutive(&names) && 2 * atypical_count == names.len()
        || counts_columns && (novel_count > 0 || names.len() >= MIN_CONCLUSIVE_LENGTH)
}
