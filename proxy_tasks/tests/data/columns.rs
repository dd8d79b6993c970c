//! A column becomes the same features however it is written.

use crate::common::*;
use optforge_proxy_tasks::data::DataSource;

/// Returns a table with the column `name`, a column of noise and a label.
fn create_table(name: &str, format_cell: impl Fn(usize) -> String) -> String {
    create_csv(&format!("{name};noise;label"), 120, |row| {
        format!(
            "{};{}e-3;{}",
            format_cell(row),
            draw_integer(row, 0, 1_000_000),
            draw_integer(row, 1, 2)
        )
    })
}

fn create_cycle(cells: &[&str]) -> String {
    create_table("a", |row| cells[row % cells.len()].into())
}

fn get_amount(row: usize) -> usize {
    if row == 0 {
        2581
    } else {
        500 + draw_integer(row, 2, 2500)
    }
}

fn format_thousands(amount: usize, separator: &str) -> String {
    if amount < 1000 {
        amount.to_string()
    } else {
        format!("{}{separator}{:03}", amount / 1000, amount % 1000)
    }
}

#[test]
fn thousands_separators_are_read_if_a_cell_shows_them_and_refused_otherwise() {
    let expected = create_table("rent", |row| get_amount(row).to_string());
    for (separator, decimals) in [(".", ",0"), (",", ".0")] {
        let table = create_table("rent", |row| format_thousands(get_amount(row), separator));
        let cell = format!("line 2, column \"rent\": \"2{separator}581\"");
        assert_refused(load_bytes(&table), &[&cell, "thousands separator"]);
        assert_same_data(
            table.replacen("581;", &format!("581{decimals};"), 1),
            &expected,
        );
    }
    assert_same_data(
        create_table("rent", |row| format_thousands(get_amount(row), " ")),
        &expected,
    );
}

#[test]
fn currencies_are_numbers_and_units_are_refused() {
    let expected = create_table("price", |row| get_amount(row).to_string());
    for pattern in ["₹_", "_ ₽", "R$ _", "_ EUR", "₩_"] {
        assert_same_data(
            create_table("price", |row| {
                pattern.replace('_', &get_amount(row).to_string())
            }),
            &expected,
        );
    }
    let weights = create_table("weight", |row| format!("{} kg", get_amount(row)));
    assert_refused(load_bytes(weights), &["\"2581 kg\"", "--drop weight"]);
}

#[test]
fn large_values_are_centered_before_they_are_rounded() {
    let create_times =
        |start: f64| create_table("ts", |row| (start + row as f64 / 4.0).to_string());
    assert_same_data(create_times(1.7e9), create_times(0.0));
}

#[test]
fn dates_are_numbers() {
    let get_day = |row: usize| 1 + row % 28;
    let expected = create_table("date", |row| {
        (1_580_428_800 + 86_400 * get_day(row)).to_string()
    });
    for pattern in [
        "2020-02-_",
        "_.02.2020",
        "02/_/2020",
        "_/02/2020",
        "_ Feb 2020",
    ] {
        assert_same_data(
            create_table("date", |row| {
                pattern.replace('_', &format!("{:02}", get_day(row)))
            }),
            &expected,
        );
    }
    let ambiguous = create_table("date", |row| format!("{:02}/02/2020", 1 + row % 12));
    assert_refused(
        load_bytes(ambiguous),
        &["line 2", "\"01/02/2020\"", "YYYY-MM-DD"],
    );
}

#[test]
fn quantities_that_resemble_identifiers_are_features() {
    let columns: [(&str, IndexFunction<usize>); 6] = [
        ("year", |row| 1901 + row),
        ("Jahr", |row| 1901 + row),
        ("day", |row| row),
        ("heat_index", |row| draw_integer(row, 2, 90)),
        ("dose", |row| 5 * row),
        ("has_id", |row| row % 2),
    ];
    for (name, get_value) in columns {
        let dataset = load_bytes(create_table(name, |row| get_value(row).to_string())).unwrap();
        assert_eq!(dataset.count_features(), 2, "{name}");
    }
}

#[test]
fn a_flag_with_blanks_is_zero_or_one() {
    for cells in [["x", ""], ["1", ""], ["yes", "NA"], ["True", "False"]] {
        assert_same_data(create_cycle(&cells), create_cycle(&["1", "0"]));
    }
}

#[test]
fn placeholders_among_numbers_are_missing_values() {
    let create_with = |placeholder: &str| {
        create_table("a", |row| {
            if row % 4 == 0 {
                placeholder.into()
            } else {
                draw_number(row, 2).to_string()
            }
        })
    };
    assert_eq!(load_bytes(create_with("")).unwrap().count_features(), 2);
    for placeholder in ["None", "NA", "null", "-", "?", "#VALUE!", "NaN"] {
        assert_same_data(create_with(placeholder), create_with(""));
    }
}

#[test]
fn categories_keep_meaningful_case_and_symbols() {
    let expected = create_cycle(&["one", "two", "three"]);
    for cells in [
        ["AA", "Aa", "aa"],
        ["AaBb", "AABB", "aabb"],
        ["NA", "EU", "APAC"],
        ["+", "-", "±"],
        ["None", "Mild", "Severe"],
    ] {
        assert_same_data(create_cycle(&cells), &expected);
    }
    assert_same_data(
        create_cycle(&["one", "two", "three", "One", "TWO", "three."]),
        &expected,
    );
}

#[test]
fn drop_option_removes_columns_before_they_are_examined() {
    let table = create_table("note;size", |row| {
        format!("{};{}", if row == 9 { "oops" } else { "1.5" }, row % 7)
    });
    assert_refused(load_bytes(&table), &["line 11", "--drop note"]);
    let load_without = |names: &[&str]| {
        let dropped_columns = names.iter().map(|name| name.to_string()).collect();
        load_file(
            "my.csv",
            &table,
            DataSource {
                dropped_columns,
                target: Some("label".into()),
                ..DataSource::default()
            },
        )
    };
    let expected = load_bytes(create_table("size", |row| (row % 7).to_string())).unwrap();
    assert_eq!(
        load_without(&["Note"]).unwrap().fingerprint,
        expected.fingerprint
    );
    assert_eq!(load_without(&["note", "size"]).unwrap().count_features(), 1);
    assert_refused(load_without(&["sise"]), &["did you mean `size`?"]);
    assert_refused(load_without(&["label"]), &["is the target"]);
}
