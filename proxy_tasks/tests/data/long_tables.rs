//! A table that is read in many batches gives the same result wherever its deciding cell is.

use crate::common::*;

const ROW_COUNT: usize = 20_000;
/// Rows in the first batch, before a revision of the encodings, and after the last revision.
const DECIDING_ROWS: [usize; 3] = [5, 3000, ROW_COUNT - 5];

/// Returns a table with the columns `names`, a column of noise and a label.
fn create_table(names: &str, format_cells: impl Fn(usize) -> String) -> String {
    create_csv(&format!("{names};noise;label"), ROW_COUNT, |row| {
        let noise = row * 7919 % 100_003;
        format!("{};{noise}e-3;{}", format_cells(row), noise % 2)
    })
}

/// Asserts that a column of `categories`, in order of decreasing frequency, is one-hot encoded.
#[track_caller]
fn assert_one_hot(categories: [&str; 3], get_index: impl Fn(usize) -> usize) {
    assert_same_data(
        create_table("a", |row| categories[get_index(row)].into()),
        create_table("a;b;c", |row| {
            ["1;0;0", "0;1;0", "0;0;1"][get_index(row)].into()
        }),
    );
}

#[test]
fn categories_are_ordered_by_their_frequency_in_all_rows() {
    assert_one_hot(["red", "green", "blue"], |row| match row {
        ..3000 => [2, 2, 2, 1, 1, 0][row % 6],
        _ => [0, 0, 1][row % 3],
    });
}

#[test]
fn a_single_text_in_any_row_is_a_category_among_words_or_codes() {
    for categories in [["red", "green", "blue"], ["1", "2", "other"]] {
        for deciding_row in DECIDING_ROWS {
            assert_one_hot(categories, |row| {
                if row == deciding_row {
                    2
                } else {
                    usize::from(row % 3 == 0)
                }
            });
        }
    }
}

#[test]
fn an_unambiguous_cell_in_any_row_decides_the_notation() {
    for deciding_row in DECIDING_ROWS {
        let create_amounts = |separator: &str, deciding_cell: &str| {
            create_table("amount", |row| match row == deciding_row {
                true => deciding_cell.into(),
                false => format!("{}{separator}{:03}", 1 + row % 7, row * 37 % 1000),
            })
        };
        assert_same_data(create_amounts(".", "2,5"), create_amounts("", "2.5"));
    }
}

#[test]
fn an_error_in_any_row_names_its_first_line() {
    for deciding_row in DECIDING_ROWS {
        let line = format!("line {}", deciding_row + 2);
        for (cell, problem) in [
            ("1e39", "too large"),
            ("oops", "not a number"),
            ("1;2", "4 cell(s)"),
        ] {
            let table = create_table("a", |row| {
                match row == deciding_row || row == ROW_COUNT - 2 {
                    true => cell.into(),
                    false => draw_number(row, 0).to_string(),
                }
            });
            assert_refused(load_bytes(table), &[&line, problem]);
        }
    }
}

#[test]
fn a_quoted_cell_may_be_longer_than_a_batch() {
    let create_notes = |note: &str| {
        create_table("note", |row| {
            if row % 9000 == 1000 { note } else { "short" }.into()
        })
    };
    let long_note = format!("\"{}\"", "a;\"\"b\"\"\r\n".repeat(20_000));
    assert_same_data(create_notes(&long_note), create_notes("long"));
}

#[test]
fn short_rows_under_many_unnamed_columns_are_read_in_several_batches() {
    let create_table = |header: &str| {
        create_csv(header, 2000, |row| {
            format!("{};{}", row * 7919 % 1009, row % 7 % 2)
        })
    };
    let padded_header = format!("a;label{}", ";".repeat(2000));
    assert_same_data(create_table(&padded_header), create_table("a;label"));
}
