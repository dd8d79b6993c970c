//! Turns a table into examples.

use super::batch::Batch;
use super::cell::Cell;
use super::columns::{ColumnUse, assign_column_uses};
use super::encoding::Encoding;
use super::name_hint::NameHint;
use super::placeholders::{PlaceholderMeaning, is_placeholder};
use super::profile::{ColumnProfile, MAX_CATEGORY_COUNT, MAX_COUNTED_VALUES};
use super::row_filter::RowFilter;
use super::schema::{Schema, Table};
use super::speculation::Speculation;
use super::summary_rows::SummaryDetector;
use super::table_profile::TableProfile;
use crate::data::categories::MAX_LABEL_SPELLING_COUNT;
use crate::data::limits::check_column_count;
use crate::data::raw_examples::{RawExamples, describe_unlabeled_rows};
use crate::data::source::DataSource;
use crate::data::targets::TargetOrigin;
use crate::error::format_option;
use crate::{InputError, require};
use std::ops::ControlFlow;

/// The number of columns that get a note of their own.
const MAX_COLUMN_NOTE_COUNT: usize = 12;

/// The result of a profiling pass.
struct Scan<'a> {
    profile: TableProfile<'a>,
    speculation: Speculation<'a>,
    example_count: usize,
    unlabeled_count: usize,
    summary_locations: Vec<u64>,
}

impl Scan<'_> {
    /// Whether the pass counted the numbers of each column in which they may be categories.
    fn is_complete(&self) -> bool {
        !self
            .profile
            .columns
            .iter()
            .any(|column| column.has_uncounted_numbers)
    }
}

/// Reads the examples of `table` with the options in `source`.
pub(in crate::data) fn read_table(
    table: &mut dyn Table,
    source: &DataSource,
) -> Result<RawExamples, InputError> {
    let schema = &table.get_schema().clone();
    check_column_count(schema.columns.len())?;
    let uses = &assign_column_uses(schema, source)?;
    let mut filter = RowFilter {
        target_columns: (0..uses.len())
            .filter(|&column| uses[column] == ColumnUse::Target)
            .collect(),
        class_placeholders: Vec::new(),
        summary_locations: Vec::new(),
    };
    let target = filter.target_columns[0];
    let target_name = &schema.columns[target].name;

    // In the rare cases in which a pass shows that it saw the wrong rows, it is repeated.
    let mut counts_numbers = vec![false; uses.len()];
    let mut scan = loop {
        let scan = scan_rows(table, schema, uses, &filter, &mut counts_numbers)?;
        let is_first_filter = filter.summary_locations.is_empty();
        if is_first_filter && !scan.summary_locations.is_empty() {
            filter.summary_locations = scan.summary_locations;
        } else if scan.is_complete() {
            break scan;
        }
    };
    filter.class_placeholders = find_class_placeholders(&scan.profile, target);
    if !filter.class_placeholders.is_empty() {
        drop(scan);
        scan = loop {
            let scan = scan_rows(table, schema, uses, &filter, &mut counts_numbers)?;
            if scan.is_complete() {
                break scan;
            }
        };
    }
    require!(
        scan.example_count > 0,
        "the column {target_name:?} has no values; choose another with {}",
        format_option("target")
    );

    let encodings = scan.profile.choose_encodings()?;
    let mut notes = schema.notes.clone();
    notes.push(format!("the target is {target_name:?}"));
    let target_origin = match &encodings[target] {
        Encoding::Label(classes) => {
            require!(
                filter.target_columns.len() == 1,
                "the target {target_name:?} has several texts in each row; give one label"
            );
            notes.extend(classes.check_classes(target_name)?);
            TargetOrigin::Labels
        }
        _ if scan.profile.columns[target].date_count > 0 => TargetOrigin::Dates,
        _ => TargetOrigin::Numbers {
            name: target_name.clone(),
        },
    };
    notes.extend(describe_unlabeled_rows(scan.unlabeled_count));
    if let [first, ..] = filter.summary_locations[..] {
        let count = filter.summary_locations.len();
        notes.push(format!(
            "dropped {count} row(s) of totals or averages, the first at {}",
            schema.format_location(first)
        ));
    }
    notes.extend(describe_columns(&scan.profile, &encodings));
    drop(scan.profile);

    let mut examples = scan
        .speculation
        .finish(table, schema, uses, encodings, &filter)?;
    examples.target_origin = target_origin;
    examples.notes = notes;
    Ok(examples)
}

/// Profiles the columns. `counts_numbers` records which ones had text in this or an earlier pass.
fn scan_rows<'a>(
    table: &mut dyn Table,
    schema: &'a Schema,
    uses: &'a [ColumnUse],
    filter: &RowFilter,
    counts_numbers: &mut [bool],
) -> Result<Scan<'a>, InputError> {
    let mut columns = Vec::new();
    for (index, column) in schema.columns.iter().enumerate() {
        let max_text_count = match uses[index] {
            ColumnUse::Target if filter.target_columns.len() == 1 => MAX_LABEL_SPELLING_COUNT,
            _ => MAX_COUNTED_VALUES,
        };
        let mut profile = ColumnProfile::new(
            column.column_type,
            max_text_count,
            NameHint::from_name(&column.name),
        );
        profile.counts_numbers |= counts_numbers[index];
        columns.push(profile);
    }
    let target = filter.target_columns[0];
    let mut detector = SummaryDetector::new(columns.len());
    let mut profile = TableProfile {
        schema,
        uses,
        columns,
        target_run_count: 0,
    };
    let mut speculation = Speculation::default();
    let mut example_count = 0;
    let mut unlabeled_count = 0;
    let mut previous_target = None;
    let mut scratch = Vec::new();
    table.visit_batches(&mut |batch: &mut Batch| {
        filter.remove_summaries(batch);
        detector.add_batch(batch);
        profile.columns[target].add_cells(&batch.get_column(target), &mut scratch);
        unlabeled_count += filter.remove_unlabeled(batch);
        example_count += batch.locations.len();
        for (index, column) in profile.columns.iter_mut().enumerate() {
            if index != target && matches!(uses[index], ColumnUse::Feature | ColumnUse::Target) {
                column.add_cells(&batch.get_column(index), &mut scratch);
            }
        }
        if profile.target_run_count <= MAX_CATEGORY_COUNT {
            for key in batch.get_column(target).map_cells(Cell::to_group_key) {
                profile.target_run_count +=
                    usize::from(std::mem::replace(&mut previous_target, key) != key);
            }
        }
        speculation.add_batch(batch, &profile);
        ControlFlow::Continue(())
    })?;
    for (is_counted, column) in counts_numbers.iter_mut().zip(&profile.columns) {
        *is_counted = column.counts_numbers;
    }
    Ok(Scan {
        profile,
        speculation,
        example_count,
        unlabeled_count,
        summary_locations: detector.finish(),
    })
}

fn find_class_placeholders(profile: &TableProfile, target: usize) -> Vec<Box<str>> {
    if profile.is_numeric(target) {
        return Vec::new();
    }
    let texts = profile.columns[target].texts.entries.keys();
    let is_class = |text: &str| {
        is_placeholder(text) && profile.classify_text(target, text) != PlaceholderMeaning::Missing
    };
    texts.filter(|text| is_class(text)).cloned().collect()
}

fn describe_columns(profile: &TableProfile, encodings: &[Encoding]) -> Vec<String> {
    let mut notes = Vec::new();
    let mut incomplete_names = Vec::new();
    let mut missing_count = 0;
    for (index, encoding) in encodings.iter().enumerate() {
        let name = &profile.schema.columns[index].name;
        let column = &profile.columns[index];
        match encoding {
            Encoding::Ignored(Some(reason)) => {
                notes.push(format!("dropped {name:?}: it is {reason}"))
            }
            Encoding::Identifier { .. } if profile.uses[index] == ColumnUse::Feature => {
                let alternative = if column.text_count > 0 {
                    " or free text"
                } else {
                    ""
                };
                notes.push(format!("dropped {name:?}: it is an ID{alternative}"));
            }
            Encoding::Presence => notes.push(format!(
                "{name:?} has one value, so it is 1 there and 0 where it is missing"
            )),
            Encoding::OneHot(categories) => {
                notes.push(format!(
                    "{name:?} is categorical, with {} one-hot features",
                    categories.list.len()
                ));
            }
            Encoding::Number { .. } => {
                if column.date_count > 0 {
                    notes.push(format!(
                        "{name:?} holds dates or times, which are read as seconds"
                    ));
                }
                if column.missing_count > 0 {
                    incomplete_names.push(name);
                    missing_count += column.missing_count;
                }
            }
            _ => {}
        }
    }
    if notes.len() > MAX_COLUMN_NOTE_COUNT {
        let omitted_count = notes.split_off(MAX_COLUMN_NOTE_COUNT).len();
        notes.push(format!("omitted the notes on {omitted_count} more columns"));
    }
    if let [first, others @ ..] = &incomplete_names[..] {
        let others = if others.is_empty() {
            String::new()
        } else {
            format!(" and {} more columns", others.len())
        };
        notes.push(format!(
            "filled {missing_count} missing cell(s) of {first:?}{others} with the training mean"
        ));
    }
    notes
}
