//! The classes of a target, and the choice between classification and regression.

use crate::common::*;
use optforge_proxy_tasks::data::{DataSource, TargetKind};

fn create_table(name: &str, row_count: usize, format_target: impl Fn(usize) -> String) -> String {
    create_csv(&format!("a,{name}"), row_count, |row| {
        format!("{row}.5,{}", format_target(row))
    })
}

fn create_cycle(labels: &[&str]) -> String {
    create_table("label", 120, |row| labels[row % labels.len()].into())
}

/// Returns a sample of a binomial distribution with mean 4.
fn draw_count(row: usize) -> usize {
    (0..20)
        .filter(|&trial| draw_integer(row, trial, 5) == 0)
        .count()
}

#[test]
fn classes_may_differ_in_case_or_resemble_missing_values() {
    let cases: [&[&str]; 6] = [
        &["A", "B", "C", "a", "b", "c"],
        &["NA", "EU", "APAC"],
        &["+", "-"],
        &["Na", "K", "Cl"],
        &["None", "Mild", "Severe"],
        &["M", "m"],
    ];
    for labels in cases {
        assert_same_data(
            create_cycle(labels),
            create_table("label", 120, |row| (row % labels.len()).to_string()),
        );
    }
}

#[test]
fn stray_spellings_are_merged() {
    for (labels, stray) in [
        (["yes", "no"], "Yes"),
        (["cat", "dog"], "CAT"),
        (["a", "b"], "A"),
    ] {
        let expected = create_cycle(&labels);
        assert_same_data(
            expected.replacen(&format!("5,{}", labels[0]), &format!("5,{stray}"), 1),
            &expected,
        );
    }
    assert_same_data(
        create_cycle(&["yes", "no", "Yes", "NO"]),
        create_cycle(&["yes", "no"]),
    );
}

#[test]
fn missing_labels_are_not_classes() {
    for missing in ["", "NA", "N/A", "nan", "?", "-", "<NA>", "null"] {
        for labels in [
            ["cat", "dog", missing],
            ["0", "1", missing],
            ["M", "F", missing],
        ] {
            let dataset = load_bytes(create_cycle(&labels)).unwrap();
            assert_eq!(
                (count_examples(&dataset), count_classes(&dataset)),
                (80, Some(2)),
                "{labels:?}"
            );
        }
    }
}

#[test]
fn ambiguous_labels_are_refused_with_their_cell() {
    for labels in [
        ["cat", "dog", "None"],
        ["CAT", "DOG", "NA"],
        ["apple", "pear", "Apple"],
    ] {
        assert_refused(
            load_bytes(create_cycle(&labels)),
            &[
                &format!("line 4, column \"label\": {:?}", labels[2]),
                "rename",
            ],
        );
    }
}

#[test]
fn classes_are_limited_as_documented() {
    let create_classes =
        |count: usize| create_table("label", 2 * count, |row| format!("k{}", row % count));
    assert_eq!(
        count_classes(&load_bytes(create_classes(10_000)).unwrap()),
        Some(10_000)
    );
    assert_refused(
        load_bytes(create_classes(10_001)),
        &["limit of 10000 classes"],
    );
    assert_refused(
        load_bytes(create_table("label", 50, |row| format!("k{row}"))),
        &["almost every row"],
    );
}

#[test]
fn whole_numbers_are_classes_or_quantities_by_name_and_distribution() {
    let skip_nine = |row: usize| row % 24 + usize::from(row % 24 >= 9);
    let cases: [(&str, IndexFunction<usize>, Option<usize>); 9] = [
        ("age", |row| 18 + row % 62, None),
        ("page_visits", draw_count, None),
        ("y", |row| 1000 * (row % 50), None),
        ("y", |row| row * row, None),
        ("label", skip_nine, Some(24)),
        ("y", skip_nine, Some(24)),
        ("y", |row| row % 100, Some(100)),
        ("age_class", |row| row % 5, Some(5)),
        ("count", |row| row % 2, Some(2)),
    ];
    for (name, get_target, expected) in cases {
        let dataset =
            load_bytes(create_table(name, 1000, |row| get_target(row).to_string())).unwrap();
        assert_eq!(count_classes(&dataset), expected, "{name}");
    }
}

#[test]
fn ambiguous_whole_numbers_need_the_task_option() {
    let cases: [(&str, IndexFunction<usize>); 3] = [
        ("y", |row| 18 + row % 62),
        ("y", draw_count),
        ("punkte", |row| row % 100),
    ];
    for (name, get_target) in cases {
        let table = create_table(name, 1000, |row| get_target(row).to_string());
        assert_refused(
            load_bytes(&table),
            &["--task classification", "--task regression"],
        );
        for kind in [TargetKind::Classification, TargetKind::Regression] {
            let dataset = load_file(
                "my.csv",
                &table,
                DataSource {
                    kind: Some(kind),
                    ..DataSource::default()
                },
            )
            .unwrap();
            assert_eq!(
                count_classes(&dataset).is_some(),
                kind == TargetKind::Classification
            );
        }
    }
}

#[test]
fn task_option_overrides_the_inferred_kind() {
    let table = create_csv("a,stars,half", 60, |row| {
        format!("{},{},{}", row % 7, row % 4, (row % 5) as f64 / 2.0)
    });
    let load_as = |table: &str, target: &str, kind| {
        load_file(
            "my.csv",
            table,
            DataSource {
                target: Some(target.into()),
                kind,
                ..DataSource::default()
            },
        )
    };
    let count_outputs = |target, kind| {
        load_as(&table, target, kind)
            .unwrap()
            .targets
            .count_outputs()
    };
    assert_eq!(count_outputs("stars", None), 4);
    assert_eq!(count_outputs("stars", Some(TargetKind::Regression)), 1);
    assert_eq!(count_outputs("half", None), 1);
    assert_eq!(count_outputs("half", Some(TargetKind::Classification)), 5);
    assert_refused(
        load_as(
            &create_cycle(&["cat", "dog"]),
            "label",
            Some(TargetKind::Regression),
        ),
        &["text"],
    );
}
