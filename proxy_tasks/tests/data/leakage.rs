//! Examples that are not independent stay in one split.

use crate::common::*;
use ndarray::{Array1, Array2, Array3};
use optforge_proxy_tasks::data::{DataSource, Dataset, DatasetCache, Split};
use std::collections::HashSet;
use std::ops::Range;

/// Returns the number of distinct values of the features `columns` in each split. Checks that
/// examples with equal values are adjacent and in one split.
#[track_caller]
fn count_units(dataset: &Dataset, columns: Range<usize>) -> [usize; 3] {
    let mut seen = HashSet::new();
    SPLITS.map(|split| {
        let batch = gather_split(dataset, split);
        let rows = batch.inputs.chunks(dataset.count_features());
        let mut keys: Vec<Vec<u32>> = rows
            .map(|row| {
                row[columns.clone()]
                    .iter()
                    .map(|value| value.to_bits())
                    .collect()
            })
            .collect();
        keys.dedup();
        let unit_count = keys.len();
        assert!(
            keys.into_iter().all(|key| seen.insert(key)),
            "a unit is divided in {split:?}"
        );
        unit_count
    })
}

fn count_independent(dataset: &Dataset) -> [usize; 3] {
    SPLITS.map(|split| dataset.count_independent_examples(split))
}

fn get_split_sizes(dataset: &Dataset) -> [usize; 3] {
    SPLITS.map(|split| dataset.get_split_range(split).len())
}

/// Returns a table whose first feature shows the unit of each row, as does the column `name`.
fn create_unit_table(
    name: &str,
    row_count: usize,
    get_unit: impl Fn(usize) -> usize,
    format_unit: fn(usize) -> String,
) -> String {
    create_csv(&format!("{name},marker,noise,label"), row_count, |row| {
        let unit = get_unit(row);
        format!(
            "{},{unit}.5,{},{}",
            format_unit(unit),
            draw_number(row, 0),
            draw_integer(unit, 1, 2)
        )
    })
}

fn group_by(name: &str) -> DataSource {
    DataSource {
        group_column: Some(name.into()),
        ..DataSource::default()
    }
}

#[test]
fn equal_features_stay_in_one_split_in_tables_and_arrays_whatever_their_labels() {
    let get_value = |row: usize, column: usize| draw_number(row % 100, column);
    let labels = Array1::from_shape_fn(400, |row| draw_integer(row, 9, 2) as u8);
    let table = create_csv("a,b,label", 400, |row| {
        format!(
            "{},{},{}",
            get_value(row, 0),
            get_value(row, 1),
            labels[row]
        )
    });
    let vectors = Array2::from_shape_fn((400, 1), |(row, _)| get_value(row, 0));
    let images = Array3::from_shape_fn((400, 3, 3), |(row, y, x)| get_value(row, 3 * y + x));
    for bytes in [
        table.into_bytes(),
        create_npz!(x = vectors, y = labels),
        create_npz!(x = images, y = labels),
    ] {
        let dataset = load_bytes(bytes).unwrap();
        assert_eq!(
            count_units(&dataset, 0..dataset.count_features()),
            [60, 20, 20]
        );
        assert_eq!(count_independent(&dataset), [60, 20, 20]);
        assert_eq!(get_split_sizes(&dataset), [240, 80, 80]);
    }
}

#[test]
fn long_rows_that_differ_only_at_one_end_are_distinct() {
    let inputs = Array2::from_shape_fn((200, 500), |(row, column)| {
        if column == 499 {
            (row % 100) as f32
        } else {
            0.0
        }
    });
    let labels = Array1::from_shape_fn(200, |row| row as u8 % 2);
    let dataset = load_bytes(create_npz!(x = inputs, y = labels)).unwrap();
    assert_eq!(count_units(&dataset, 499..500), [60, 20, 20]);
}

#[test]
fn copies_are_found_despite_negative_zeros_missing_cells_and_distinct_ids() {
    let table = create_csv("id,a,b,c,label", 200, |row| {
        let unit = row % 100;
        let b = if unit % 2 == 0 {
            ["0.0", "-0.0"][row / 100]
        } else {
            "1.5"
        };
        let c = if unit % 3 == 0 {
            ["", "NA"][row / 100]
        } else {
            ["2.5", "3.5"][unit % 2]
        };
        format!("{row},{unit}.5,{b},{c},{}", unit % 2)
    });
    assert_eq!(count_units(&load_bytes(table).unwrap(), 0..3), [60, 20, 20]);
}

#[test]
fn equal_text_windows_stay_in_one_split() {
    let text: Vec<u8> = (0..65 * 200)
        .map(|index| b'a' + draw_integer(index % (65 * 50), 0, 26) as u8)
        .collect();
    assert_eq!(
        count_units(&Dataset::from_text(&text, None).unwrap(), 0..64),
        [30, 10, 10]
    );
}

#[test]
fn built_in_data_follows_the_same_rule() {
    for (name, copy_count) in [("letters", 1332), ("bible", 15)] {
        let dataset = DatasetCache::default()
            .load(&DataSource::new(name))
            .unwrap();
        let unit_counts = count_units(&dataset, 0..dataset.count_features());
        assert_eq!(unit_counts, count_independent(&dataset));
        assert_eq!(
            count_examples(&dataset) - unit_counts.iter().sum::<usize>(),
            copy_count
        );
    }
}

#[test]
fn rows_that_are_equal_by_chance_are_split_as_independent_rows() {
    let table = create_csv("shape,size,label", 300, |row| {
        let shape = ["ball", "cube", "cone"][draw_integer(row, 0, 3)];
        format!(
            "{shape},{},{}",
            draw_integer(row, 1, 2),
            draw_integer(row, 2, 2)
        )
    });
    let one_hot = Array2::from_shape_fn((3000, 12), |(row, column)| {
        draw_integer(row, column / 4, 4) == column % 4
    });
    let labels = Array1::from_shape_fn(3000, |row| draw_integer(row, 9, 2) as u8);
    for bytes in [table.into_bytes(), create_npz!(x = one_hot, y = labels)] {
        let dataset = load_bytes(bytes).unwrap();
        let fifth = count_examples(&dataset) / 5;
        assert_eq!(count_independent(&dataset), [3 * fifth, fifth, fifth]);
    }
}

#[test]
fn repeated_tables_of_discrete_features_are_grouped() {
    for (column_count, copy_count) in [(8, 4), (6, 30)] {
        let shape = (100 * copy_count, column_count);
        let inputs = Array2::from_shape_fn(shape, |(row, column)| {
            draw_integer(row % 100, column, 2) as u8
        });
        let labels = Array1::from_shape_fn(shape.0, |row| draw_integer(row % 100, 9, 2) as u8);
        let dataset = load_bytes(create_npz!(x = inputs, y = labels)).unwrap();
        assert_eq!(
            count_units(&dataset, 0..column_count),
            count_independent(&dataset)
        );
    }
}

#[test]
fn identifiers_are_dropped_and_keep_their_rows_together() {
    let formats: [(&str, IndexFunction<String>); 9] = [
        ("patient_id", |unit| unit.to_string()),
        ("PatientID", |unit| format!("{}.0", 7 * unit)),
        ("customer_number", |unit| (1000 + 7 * unit).to_string()),
        ("subject", |unit| format!("S{unit}")),
        ("userid", |unit| ((1u64 << 60) + unit as u64).to_string()),
        ("ticket_no", |unit| (unit * unit).to_string()),
        ("Unnamed: 0", |unit| (3 * unit).to_string()),
        ("anything", |unit| format!("x-{unit}")),
        ("counter", |unit| unit.to_string()),
    ];
    for (name, format_unit) in formats {
        let dataset = load_bytes(create_unit_table(name, 300, |row| row / 3, format_unit)).unwrap();
        assert_eq!(dataset.count_features(), 2, "{name}");
        assert_eq!(count_units(&dataset, 0..1), [60, 20, 20], "{name}");
    }
}

#[test]
fn an_identifier_with_long_runs_of_rows_is_detected() {
    let table = create_unit_table(
        "subject",
        11_000,
        |row| row / 1100 * 7 % 10,
        |unit| unit.to_string(),
    );
    assert_eq!(count_units(&load_bytes(table).unwrap(), 0..1), [6, 2, 2]);
}

#[test]
fn identifiers_that_never_repeat_leave_the_splits_unchanged() {
    let format_row = |row: usize| format!("{},{}", draw_number(row, 0), ["cat", "dog"][row / 50]);
    let expected = create_csv("a,label", 100, format_row);
    let columns: [(&str, IndexFunction<usize>); 4] = [
        ("Unnamed: 0", |row| row * 37 % 251),
        ("order_number", |row| row * row),
        ("shuffled", |row| row * 37 % 100),
        ("position", |row| 1000 + 7 * row),
    ];
    for (name, get_id) in columns {
        let table = create_csv(&format!("{name},a,label"), 100, |row| {
            format!("{},{}", get_id(row), format_row(row))
        });
        assert_same_data(table, &expected);
    }
}

#[test]
fn group_option_keeps_a_column_or_an_array_of_groups_together() {
    let table = create_unit_table(
        "site",
        250,
        |row| row % 5,
        |unit| ["NA", "EU", "a", "b", "c"][unit].into(),
    );
    let dataset = load_file("my.csv", &table, group_by("Site")).unwrap();
    assert_eq!(dataset.count_features(), 2);
    assert_eq!(count_units(&dataset, 0..1), [3, 1, 1]);
    assert_refused(
        load_file("my.csv", &table, group_by("sight")),
        &["no column \"sight\""],
    );

    let sites = Array1::from_shape_fn(250, |row| (row % 10) as i64);
    let inputs = Array2::from_shape_fn((250, 2), |(row, column)| [row % 10, row][column] as f32);
    let archive = create_npz!(x = inputs, y = sites.mapv(|site| site % 2), site = sites);
    assert_eq!(
        count_units(
            &load_file("my.npz", &archive, group_by("site")).unwrap(),
            0..1
        ),
        [6, 2, 2]
    );
    assert_refused(
        load_file("my.npz", &archive, group_by("sight")),
        &["no array `sight`"],
    );
}

#[test]
fn groups_are_the_transitive_closure_of_all_links() {
    // In each unit of four rows, an identifier links rows 0 and 1, equal features link rows 1 and
    // 2, and the group column links rows 2 and 3.
    let table = create_csv("user_id,batch,marker,noise,label", 200, |row| {
        let link = |first: usize| if row % 4 == first + 1 { row - 1 } else { row };
        format!(
            "{},{},{}.5,{}.5,{}",
            link(0),
            link(2),
            row / 4,
            link(1),
            row % 2
        )
    });
    let dataset = load_file("my.csv", table, group_by("batch")).unwrap();
    assert_eq!(count_units(&dataset, 0..1), [30, 10, 10]);
}

#[test]
fn missing_identifiers_link_no_rows() {
    let format_unit = |unit: usize| {
        if unit < 50 {
            ["", "NA"][unit % 2].to_owned()
        } else {
            format!("{unit}")
        }
    };
    let dataset = load_bytes(create_unit_table("user_id", 100, |row| row, format_unit)).unwrap();
    assert_eq!(count_independent(&dataset), [60, 20, 20]);
}

#[test]
fn a_dominant_group_is_trained_on_or_refused() {
    let create_table = |size: usize| {
        create_unit_table(
            "user_id",
            500,
            |row| row.saturating_sub(size - 1),
            |unit| unit.to_string(),
        )
    };
    let dataset = load_bytes(create_table(350)).unwrap();
    assert_eq!(get_split_sizes(&dataset), [440, 30, 30]);
    assert_eq!(count_units(&dataset, 0..1), [91, 30, 30]);
    assert_refused(
        load_bytes(create_table(480)),
        &["the largest of 480", "--drop user_id"],
    );
    let options = DataSource {
        dropped_columns: vec!["user_id".into()],
        ..DataSource::default()
    };
    assert_eq!(
        get_split_sizes(&load_file("my.csv", create_table(480), options).unwrap()),
        [300, 100, 100]
    );
}

#[test]
fn too_few_groups_are_refused_with_the_option() {
    let create_table = |name, count: usize| {
        create_unit_table(name, 100, |row| row % count, |unit| unit.to_string())
    };
    assert_refused(
        load_file("my.csv", create_table("site", 2), group_by("site")),
        &["2 group(s)", "--group"],
    );
    assert_refused(
        load_bytes(create_table("store_id", 5)),
        &["--group store_id", "--drop store_id"],
    );
}

#[test]
fn groups_of_random_sizes_always_fill_three_splits() {
    for seed in 0..100 {
        let group_count = 4 + seed % 17;
        let units: Vec<usize> = (0..group_count)
            .flat_map(|unit| vec![unit; 7 + draw_integer(unit, seed, 9).pow(2)])
            .collect();
        let table = create_csv("site,marker,y", units.len(), |row| {
            format!("{0},{0}.5,{row}.5", units[row])
        });
        let dataset = load_file("my.csv", table, group_by("site")).unwrap();
        let counts = count_units(&dataset, 0..1);
        assert!(
            counts.iter().all(|&count| count > 0) && counts.iter().sum::<usize>() == group_count
        );
        assert_eq!(dataset.get_split_range(Split::Test).end, units.len());
    }
}
