//! What is reported about a run: a program's lineage, the HTML page and its files.

use crate::result_checks::assert_all_verdicts;
use crate::sandbox::{Sandbox, get_items, get_number};

#[test]
fn inspect_traces_lineage_from_start_program_with_gains() {
    let sandbox = Sandbox::new();
    sandbox.run_search("run", "--programs 1500");
    let best_hash = &sandbox.run_json("top run")["programs"][0]["hash"];
    let report = sandbox.run_json(&format!("inspect run:{}", best_hash.as_str().unwrap()));
    let lineage = get_items(&report["lineage"]);
    let rows = sandbox.select_programs("run", "json_object('hash', hash, 'fitness', fitness)");
    let rows: Vec<_> = rows.iter().map(|row| &row[0]).collect();
    assert!(lineage.len() > 1);
    assert_eq!(lineage[0]["hash"], rows[0]["hash"]);
    assert_eq!(&lineage.last().unwrap()["hash"], best_hash);
    for [parent, child] in lineage.array_windows() {
        if child["mutation"] == "none" {
            continue;
        }
        // The gain is relative to the parent's latest earlier row, which has the child's seed.
        let child_index = rows
            .iter()
            .position(|row| row["hash"] == child["hash"] && row["fitness"].is_number())
            .unwrap();
        let parent_row = rows[..child_index]
            .iter()
            .rfind(|row| row["hash"] == parent["hash"])
            .unwrap();
        let expected_gain =
            get_number(&parent_row["fitness"]) - get_number(&rows[child_index]["fitness"]);
        assert!(
            (get_number(&child["gain"]) - expected_gain).abs() < 1e-9,
            "{child}: expected {expected_gain}"
        );
    }
}

/// Writes `my.csv`, a classification table with a column whose name is an HTML tag.
fn write_table(sandbox: &Sandbox, row_count: usize) {
    let format_row = |index: usize| {
        let size = index * 37 % 101;
        let category = ["a", "b"][index % 2];
        let label = if size + index % 7 * 9 > 75 {
            "yes"
        } else {
            "no"
        };
        // `size` and `category` repeat every 202 rows, so the decimal digit makes each row unique.
        format!("{size}.{},{category},{label}\n", index / 202)
    };
    let rows: String = (0..row_count).map(format_row).collect();
    sandbox.write_file("my.csv", format!("size,<script>,Label\n{rows}"));
}

#[test]
fn discover_on_table_writes_complete_report_and_optimizer() {
    let sandbox = Sandbox::new();
    write_table(&sandbox, 1000);
    let result = sandbox.run_json(
        "discover --config quick.ron --data my.csv --target label --hidden 4 --batch 16 \
         --steps 30 --programs 300 --out run",
    );
    assert_eq!(result["validation"]["test_examples"], 200);

    let page = sandbox.read_file("run/report.html");
    let ordered_phrases = [
        "A search of 300 programs",
        "def train",
        "The search started from muon",
        "<math",
        "horizon in steps",
        "Test curves",
        "Learning curves",
        "The tuned settings of",
        "Sensitivity to",
        "island 1",
        "Cache hits",
        "Proxy against",
        "--config",
    ];
    let offsets = ordered_phrases.map(|phrase| {
        page.find(phrase)
            .unwrap_or_else(|| panic!("the page lacks `{phrase}`"))
    });
    assert!(offsets.is_sorted(), "{offsets:?}");
    assert!(page.contains("&lt;script&gt;"));
    assert!(!page.contains("<script") && !page.contains("src="));

    for (name, expected_text) in [
        ("forged.py", "class Forged(torch.optim.Optimizer)"),
        ("report-files/curves-1.svg", "<polygon"),
        ("report-files/table-1.tex", r"\%"),
        ("report-files/trials.csv", "mlp,muon,1,10,"),
    ] {
        assert!(
            sandbox
                .read_file(&format!("run/{name}"))
                .contains(expected_text),
            "{name} lacks `{expected_text}`"
        );
    }
    // A header, and 20 points for each of the program and the six baselines.
    assert_eq!(
        sandbox
            .read_file("run/report-files/curves.csv")
            .lines()
            .count(),
        1 + 7 * 20
    );
}

#[test]
fn validate_on_small_table_gives_unclear_verdicts_and_escapes_program_name() {
    let sandbox = Sandbox::new();
    write_table(&sandbox, 150);
    sandbox.write_program("=1+1&", "update = 0 * g");
    let text = sandbox.run_text("validate =1+1& --data my.csv --steps 40 --hidden 4 --out run");
    assert!(text.contains("only 30 test examples"), "{text}");
    assert_all_verdicts(&sandbox.run_json("resume run"), "unclear");
    for (name, escaped_text) in [
        ("curves.csv", "mlp,'=1+1&,"),
        ("curves-1.svg", "=1+1&amp;"),
        ("table-1.tex", r"=1+1\&"),
    ] {
        let contents = sandbox.read_file(&format!("run/report-files/{name}"));
        assert!(
            contents.contains(escaped_text),
            "{name} lacks `{escaped_text}`"
        );
    }
}
