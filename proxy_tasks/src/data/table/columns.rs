//! Finds the columns that the options `target`, `drop` and `group` name.

use super::name_hint::NameHint;
use super::schema::{Column, ColumnRole, ColumnType, Schema};
use crate::data::names::is_same_name;
use crate::data::source::DataSource;
use crate::error::{format_option, format_option_value};
use crate::{InputError, require};

/// The names of the target column if none is given, in order of preference.
pub(super) const DEFAULT_TARGET_NAMES: [&str; 4] = ["label", "target", "class", "y"];

/// What a column is used for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ColumnUse {
    /// A feature, unless it turns out to be an identifier or a constant.
    Feature,
    Target,
    Group,
    /// Not a feature, but it keeps rows in one split if it is an identifier.
    Index,
    Dropped,
}

/// Returns the use of each column.
pub(super) fn assign_column_uses(
    schema: &Schema,
    source: &DataSource,
) -> Result<Vec<ColumnUse>, InputError> {
    let columns = &schema.columns;
    let get_declared_use = |column: &Column| match column.role {
        ColumnRole::Data => ColumnUse::Feature,
        ColumnRole::Target => ColumnUse::Target,
        ColumnRole::Index if NameHint::from_name(&column.name).is_conclusive() => ColumnUse::Index,
        ColumnRole::Index => ColumnUse::Dropped,
    };
    let mut uses: Vec<ColumnUse> = columns.iter().map(get_declared_use).collect();
    let has_declared_target = uses.contains(&ColumnUse::Target);
    if !has_declared_target && let Some(name) = &source.target {
        for index in find_single_column(columns, name)? {
            uses[index] = ColumnUse::Target;
        }
    }
    let dropped = source
        .dropped_columns
        .iter()
        .map(|name| (name, ColumnUse::Dropped));
    for (name, column_use) in dropped.chain(
        source
            .group_column
            .iter()
            .map(|name| (name, ColumnUse::Group)),
    ) {
        let (option, indices) = match column_use {
            ColumnUse::Group => ("group", find_single_column(columns, name)?),
            _ => ("drop", find_columns(columns, name)?),
        };
        for index in indices {
            require!(
                uses[index] != ColumnUse::Target,
                "the column {name:?} is the target; omit {}",
                format_option_value(option, name)
            );
            uses[index] = column_use;
        }
    }
    if !uses.contains(&ColumnUse::Target) {
        for index in find_default_target(columns, &uses)? {
            uses[index] = ColumnUse::Target;
        }
    }
    for (column, &column_use) in columns.iter().zip(&uses) {
        require!(
            column.column_type != ColumnType::Unsupported || column_use == ColumnUse::Dropped,
            "the column {:?} holds lists that are not vectors of numbers with one length; pass {}",
            column.name,
            format_option_value("drop", &column.name)
        );
    }
    Ok(uses)
}

/// Returns the column with a default name, or else the last one that has a name.
fn find_default_target(columns: &[Column], uses: &[ColumnUse]) -> Result<Vec<usize>, InputError> {
    let mut available = (0..columns.len()).filter(|&index| uses[index] == ColumnUse::Feature);
    let find_named = |name: &&str| {
        available
            .clone()
            .find(|&index| is_same_name(&columns[index].name, name))
    };
    let named = DEFAULT_TARGET_NAMES.iter().find_map(find_named);
    let Some(target) = named.or_else(|| {
        available
            .clone()
            .rfind(|&index| !columns[index].name.is_empty())
    }) else {
        return Err(InputError(format!(
            "no column is left for the target; name one with {}",
            format_option("target")
        )));
    };
    if columns[target].element_index.is_none() {
        return Ok(vec![target]);
    }
    Ok(available
        .by_ref()
        .filter(|&index| columns[index].name == columns[target].name)
        .collect())
}

/// Returns the columns called `name`, or else those whose names differ only in case and punctuation.
fn find_columns(columns: &[Column], name: &str) -> Result<Vec<usize>, InputError> {
    // The `y` of a pair may have the name of a column of `x`.
    let indices = (0..columns.len()).filter(|&index| columns[index].role != ColumnRole::Target);
    let mut found: Vec<usize> = indices
        .clone()
        .filter(|&index| columns[index].name == name)
        .collect();
    if found.is_empty() {
        found.extend(indices.filter(|&index| is_same_name(&columns[index].name, name)));
    }
    if found.is_empty() {
        let mut names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        names.dedup();
        let listing = format!("the first columns are {:?}", &names[..names.len().min(12)]);
        let help = dsl::format_suggestion(name, names.iter().copied(), &listing);
        return Err(InputError(format!("there is no column {name:?}; {help}")));
    }
    Ok(found)
}

/// Returns the only column called `name`, or its elements if it holds vectors.
fn find_single_column(columns: &[Column], name: &str) -> Result<Vec<usize>, InputError> {
    let found = find_columns(columns, name)?;
    let mut starts = found
        .iter()
        .filter(|&&index| columns[index].element_index.unwrap_or(0) == 0);
    if let (Some(first), Some(second)) = (starts.next(), starts.next()) {
        return Err(InputError(format!(
            "columns {} and {} are both called {name:?}; rename one",
            first + 1,
            second + 1
        )));
    }
    Ok(found)
}
