//! Tables are found in text files as people and programs save them.

use crate::common::*;
use optforge_proxy_tasks::data::{DataSource, Split};
use std::io::{Cursor, Write};

/// Returns a table that is sorted by class, with an ID, a constant, a category and a missing cell.
fn create_pet_table(delimiter: &str) -> String {
    let header = ["id", "size", "color", "version", "label"].join(delimiter);
    create_csv(&header, 60, |row| {
        let size = if row == 7 {
            String::new()
        } else {
            format!("{}.{}", 995 + row * 7 % 13, 1 + row % 9)
        };
        let color = ["red", "blue", "grün"][row % 3];
        [
            &(row + 1).to_string(),
            &size,
            color,
            "1",
            ["cat", "dog"][row / 30],
        ]
        .join(delimiter)
    })
}

fn create_zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        writer
            .start_file(name, zip::write::SimpleFileOptions::default())
            .unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn special_columns_are_handled_and_reported() {
    let dataset = load_with_target(create_pet_table(","), "label").unwrap();
    assert_eq!(dataset.count_features(), 4);
    assert_eq!(count_classes(&dataset), Some(2));
    for expected in [
        "\"id\": it is an ID",
        "\"version\": it is constant",
        "3 one-hot",
        "filled 1 missing",
        "sorted by target",
    ] {
        assert!(
            dataset.notes.iter().any(|note| note.contains(expected)),
            "{:?}",
            dataset.notes
        );
    }
    let batch = gather_split(&dataset, Split::Train);
    assert!(
        batch
            .inputs
            .view()
            .columns()
            .into_iter()
            .all(|column| column.mean().unwrap().abs() < 1e-5)
    );
}

#[test]
fn variants_of_a_file_give_the_same_data() {
    let clean = create_pet_table(",");
    let utf16 = format!("\u{feff}{}", create_pet_table("\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let quoted: String = create_pet_table("\",\"")
        .lines()
        .map(|line| format!("\"{line}\"\n"))
        .collect();
    let header = clean.lines().next().unwrap();
    let variants: [Vec<u8>; 15] = [
        clean.replace('\n', "\r").into(),
        create_pet_table(";").replace('.', ",").into(),
        create_pet_table(";")
            .replace('.', ",")
            .replace(";100", ";1.00")
            .into(),
        quoted.replace("\"100", "\"1,00").into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        utf16,
        clean.chars().map(|latin1| latin1 as u8).collect(),
        format!(
            "My pets,,,,\nExported on Monday\n\n{}\n,,,,\n",
            clean.replacen("\n3,", "\n\n3,", 1)
        )
        .into(),
        clean
            .replacen("label", " Label ", 1)
            .replace(",,", ",N/A,")
            .into(),
        create_pet_table(", ")
            .replacen("dog", "Ｄog.", 1)
            .replacen("ü", "u\u{308}", 1)
            .into(),
        clean.replace('\n', ",\n").into(),
        format!("{clean}Total,59000.5,,,\n").into(),
        clean
            .replacen("\n31,", &format!("\n{header}\n31,"), 1)
            .into(),
        compress_gzip(clean.as_bytes()),
        create_zip(&[("pets.csv", clean.as_bytes()), ("__MACOSX/._pets.csv", b"")]),
    ];
    let expected = load_with_target(&clean, "label").unwrap();
    for (index, variant) in variants.iter().enumerate() {
        assert_eq!(
            load_with_target(variant, "label").unwrap().fingerprint,
            expected.fingerprint,
            "variant {index}"
        );
    }
    assert_same_data(clean.split_once('\n').unwrap().1, &clean);
}

#[test]
fn ambiguous_or_invalid_files_are_refused_with_the_location() {
    let clean = create_pet_table(",");
    let grouped = create_csv("price,label", 30, |row| {
        format!("\"{},{:03}\",{}", 1 + row % 4, row * 13, row % 2)
    });
    for (contents, cause) in [
        (
            clean.replacen("1002.2", "1OO2.2", 1),
            "line 3, column \"size\": \"1OO2.2\" is not a number",
        ),
        (
            clean.replacen("1002.2", "1002,2", 1),
            "line 3 has 6 cell(s) but the header has 5",
        ),
        (
            create_pet_table(";").replacen("1002.2", "1002,2", 1),
            "line 3, column \"size\": \"1002,2\" a decimal comma",
        ),
        (
            clean.replacen("1002.2", "inf", 1),
            "line 3, column \"size\": inf is too large",
        ),
        (grouped, "line 2, column \"price\": \"1,000\" may have"),
        (
            clean.replace('\n', "\r\n").replacen("1002.2", "x", 1),
            "line 3, column \"size\"",
        ),
        (
            clean.replace(",99", ",<99"),
            "line 2, column \"size\": \"<995.1\" is not a number",
        ),
        (clean.replacen("label", "lable", 1), "did you mean `lable`?"),
        (clean.replacen("id", "label", 1), "columns 1 and 5 are both"),
        ("id,label\n".into(), "has no values"),
    ] {
        assert_refused(load_with_target(contents, "label"), &[cause, "my.csv"]);
    }
}

#[test]
fn other_archives_are_refused_with_the_cause() {
    assert_refused(
        load_bytes(create_zip(&[("a.csv", b""), ("b.csv", b"")])),
        &["\"a.csv\", \"b.csv\"", "extract"],
    );
    assert_refused(
        load_bytes(create_zip(&[("xl/workbook.xml", b"")])),
        &["spreadsheet"],
    );
    assert_refused(load_bytes(b"\xfd7zXZ\0\0"), &["xz file"]);
}

#[test]
fn numeric_headers_are_not_rows() {
    let format_floats = |row| {
        format!(
            "{},{},{}",
            draw_number(row, 0),
            draw_number(row, 1),
            row % 2
        )
    };
    let format_integers = |row| {
        format!(
            "{},{},{}",
            3 * draw_integer(row, 0, 99),
            draw_integer(row, 1, 99),
            row % 2
        )
    };
    for header in [
        "0,1,2",
        "1,2,3",
        "400,410,420",
        "2019,2020,2021",
        "0,1,label",
    ] {
        assert_same_data(
            create_csv(header, 50, format_floats),
            create_csv("a,b,c", 50, format_floats),
        );
    }
    assert_same_data(
        create_csv("0,1,2", 50, format_integers),
        create_csv("a,b,c", 50, format_integers),
    );
    let dataset = load_with_target(create_csv("0,1,2", 50, format_floats), "2").unwrap();
    assert_eq!(count_classes(&dataset), Some(2));
    assert_eq!(
        count_examples(&load_bytes(create_csv("0,0,0", 50, format_floats)).unwrap()),
        51
    );
}

#[test]
fn a_table_of_text_without_a_header_keeps_every_row() {
    let format_row = |row| {
        let choose = |column, words: [&'static str; 2]| words[draw_integer(row, column, 2)];
        [
            choose(0, ["x", "y"]),
            choose(1, ["p", "q"]),
            choose(2, ["cat", "dog"]),
        ]
        .join(",")
    };
    let table = create_csv("first,second,animal", 100, format_row);
    assert_eq!(count_examples(&load_bytes(&table).unwrap()), 100);
    assert_same_data(table.split_once('\n').unwrap().1, &table);
}

#[test]
fn rows_of_totals_are_dropped() {
    let get_numbers = |row| [draw_number(row, 0), 100.0 * draw_number(row, 1)];
    let format_row = |name: &str, rows: std::ops::Range<usize>| {
        let sum = |column: usize| {
            rows.clone()
                .map(|row| get_numbers(row)[column])
                .sum::<f64>()
        };
        format!("{name},{},{}", sum(0), sum(1))
    };
    let clean = create_csv("shop,a,sales", 60, |row| {
        format_row(&format!("s{row}"), row..row + 1)
    });
    let subtotal = format!("\n{}\ns30,", format_row("North total", 0..30));
    for table in [
        format!("{clean}{}\n", format_row("Total", 0..60)),
        format!("{clean}{}\n", format_row("", 0..60)),
        format!(
            "{clean}{}\nAverage:,0.5,50\n",
            format_row("Σύνολο total", 0..60)
        ),
        clean.replacen(
            "\ns0,",
            &format!("\n{}\ns0,", format_row("TOTAL", 0..60)),
            1,
        ),
        format!(
            "{}{}\n{}\n",
            clean.replacen("\ns30,", &subtotal, 1),
            format_row("South total", 30..60),
            format_row("Grand total", 0..60)
        ),
    ] {
        assert_same_data(table, &clean);
    }
    let eclipses = create_csv("kind,a,sales", 60, |row| {
        format_row(["partial", "total"][row % 2], row..row + 1)
    });
    assert_eq!(count_examples(&load_bytes(eclipses).unwrap()), 60);
}

#[test]
fn plain_text_becomes_next_character_prediction() {
    let dataset = load_file(
        "book.txt",
        "Well, abc.\r\n".repeat(200),
        DataSource::default(),
    )
    .unwrap();
    assert_eq!(dataset.targets.count_outputs(), 10);
    let batch = gather_split(&dataset, Split::Train);
    assert!(
        batch.inputs[1..64]
            .iter()
            .zip(&batch.labels)
            .all(|(&next, &label)| next == label as f32)
    );
}

#[test]
fn plain_text_without_an_extension_is_detected() {
    let text = create_csv("A story", 90, |row| {
        format!(
            "On day {row} it rained{}.",
            ", and then it rained again".repeat(row % 3)
        )
    });
    let expected = load_file("story.txt", &text, DataSource::default()).unwrap();
    assert_eq!(load_bytes(&text).unwrap().fingerprint, expected.fingerprint);
}

#[cfg(target_os = "linux")]
#[test]
fn a_pipe_is_loaded_and_resolving_its_path_does_not_consume_it() {
    use std::os::fd::AsRawFd;
    let table = create_pet_table(",");
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(table.as_bytes()).unwrap();
    drop(writer);
    let mut source = DataSource::new(format!("/dev/fd/{}", reader.as_raw_fd()));
    source.target = Some("label".into());
    source.resolve_paths(".".as_ref());
    let dataset = load_path(source.data.as_ref(), source.clone()).unwrap();
    assert_eq!(dataset.fingerprint, load_bytes(table).unwrap().fingerprint);
}
