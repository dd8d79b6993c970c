//! A run finds its own data, and keeps the files that a user has edited.

use crate::example_inputs::generate_table;
use crate::sandbox::{Sandbox, get_stderr, remove_run_path};
use std::fs;
use std::path::Path;

const SEARCH: &str = "search --config quick.ron --hidden 8 --steps 30";
const VALIDATE: &str = "validate --baselines adamw --trials 2 --seeds 2";

/// Returns a sandbox with the run `project/runs/a`, which searched on `project/data/table.csv`.
fn create_project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_file("project/data/table.csv", generate_table(400, 2, 0.3));
    sandbox.run_text(&format!(
        "{SEARCH} --data project/data/table.csv --programs 40 --out project/runs/a"
    ));
    sandbox
}

fn rename_path(sandbox: &Sandbox, from: &str, to: &str) {
    fs::rename(sandbox.get_path(from), sandbox.get_path(to)).unwrap();
}

#[test]
fn run_that_moves_with_its_data_resumes_to_the_same_result() {
    let [stationary, moved] = [(); 2].map(|()| create_project());
    rename_path(&moved, "project", "elsewhere");
    moved.write_file("project/data/table.csv", generate_table(300, 3, 1.0));
    assert_eq!(
        moved.run_json("eval elsewhere/runs/a"),
        stationary.run_json("eval project/runs/a")
    );
    assert_eq!(
        remove_run_path(moved.run_json("resume elsewhere/runs/a --programs 80")),
        remove_run_path(stationary.run_json("resume project/runs/a --programs 80"))
    );
}

#[test]
fn resume_takes_the_new_path_of_data_and_refuses_other_data() {
    let sandbox = create_project();
    let resume = "resume project/runs/a --programs 80";
    rename_path(&sandbox, "project/data/table.csv", "renamed.csv");
    sandbox.assert_refused(
        resume,
        "is missing; give the location of the original with --data",
    );
    // A file with the same name and other rows is not the run's data.
    sandbox.write_file("project/data/table.csv", generate_table(401, 2, 0.3));
    sandbox.assert_refused(resume, "table.csv has changed since the run began");
    sandbox.assert_refused(
        &format!("{resume} --data project/data/table.csv"),
        "has changed",
    );
    assert_eq!(
        sandbox.run_json(&format!("{resume} --data renamed.csv"))["programs"],
        80
    );
    assert_eq!(
        sandbox.run_json("resume project/runs/a --programs 90")["programs"],
        90
    );
}

#[test]
fn validation_of_a_run_uses_its_data() {
    let sandbox = create_project();
    let data_option = "--data project/data/table.csv";
    sandbox.run_text(&format!(
        "search --config quick.ron {data_option} --start sgd --programs 5 --out run"
    ));
    let implicit = sandbox.run_json(&format!("{VALIDATE} run"));
    let explicit = sandbox.run_json(&format!("{VALIDATE} run {data_option}"));
    assert_eq!(implicit["test_examples"], 80);
    assert_eq!(implicit["comparisons"], explicit["comparisons"]);
}

#[test]
fn evaluation_of_a_validation_run_uses_its_data() {
    let sandbox = create_project();
    let tasks = "--data project/data/table.csv --hidden 8 --steps 30";
    sandbox.run_text(&format!("{VALIDATE} lion {tasks} --out run"));
    assert_eq!(
        sandbox.run_json("eval run")["fitness"],
        sandbox.run_json(&format!("eval lion {tasks}"))["fitness"]
    );
}

#[test]
fn resume_keeps_the_report_of_a_funnel_on_an_unfinished_search() {
    let sandbox = Sandbox::new();
    sandbox.copy_run(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-2/stopped"),
        "run",
    );
    sandbox.run_text("funnel run --suite tiny --entrants 1 --trials 3");
    sandbox.run_text("resume run");
    let mut names = sandbox
        .get_path("run")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let name = names.find(|name| name.starts_with("report-at-")).unwrap();
    assert!(sandbox.read_file(&format!("run/{name}")).contains("Funnel"));
}

#[cfg(unix)]
#[test]
fn run_keeps_a_copy_of_data_from_a_pipe() {
    let sandbox = create_project();
    let script = format!(
        "cat project/data/table.csv | '{}' {SEARCH} --data /dev/stdin --programs 40 --out piped",
        crate::sandbox::OPTFORGE
    );
    let output = sandbox
        .create_process("sh")
        .args(["-c", &script])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", get_stderr(&output));
    assert_eq!(
        remove_run_path(sandbox.run_json("resume piped --programs 80")),
        remove_run_path(sandbox.run_json("resume project/runs/a --programs 80"))
    );
}

#[test]
fn resume_keeps_edited_files_and_updates_the_others() {
    let sandbox = Sandbox::new();
    sandbox.run_search("edited", "--programs 40");
    sandbox.run_search("unedited", "--programs 40");
    let names = ["best.opt", "forged.py", "settings.ron", "report.html"];
    for name in names {
        sandbox.write_file(&format!("edited/{name}"), "# edited\n");
    }
    for options in ["", "--programs 200"] {
        let output = sandbox.run_command(&format!("resume edited {options}"));
        assert!(output.status.success() && get_stderr(&output).contains("best.new.opt"));
        sandbox.run_text(&format!("resume unedited {options}"));
        for name in names {
            assert_eq!(sandbox.read_file(&format!("edited/{name}")), "# edited\n");
            assert!(
                !sandbox
                    .get_path(&format!("unedited/{}", name.replace('.', ".new.")))
                    .exists()
            );
        }
        assert_eq!(
            sandbox.read_file("edited/best.new.opt"),
            sandbox.read_file("unedited/best.opt")
        );
    }
    assert_eq!(
        sandbox.read_file("edited/settings.new.ron"),
        sandbox.read_file("unedited/settings.ron")
    );
    assert!(
        sandbox
            .read_file("edited/report.new.html")
            .contains("programs: 200")
    );
}

#[test]
fn empty_cache_variable_means_the_default_directory() {
    let sandbox = Sandbox::new();
    let output = sandbox
        .create_command("search --config quick.ron --suite tiny --programs 10 --out run")
        .env("OPTFORGE_CACHE", "")
        .env("HOME", sandbox.get_path("home"))
        .env_remove("XDG_CACHE_HOME")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", get_stderr(&output));
    let entries = sandbox.get_path("").read_dir().unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["home", "quick.ron", "run"]);
}

#[test]
fn resume_rescores_after_a_change_of_environment_and_says_so() {
    let sandbox = Sandbox::new();
    sandbox.run_search("run", "--programs 40");
    let statement = r#"UPDATE documents SET body = '[{"engine_version": 0, "instruction_set": "other"}]' WHERE name = 'environments'"#;
    assert_eq!(sandbox.open_database("run").execute(statement, []), Ok(1));
    for command in ["merge run --out merged", "resume run --programs 80"] {
        let output = sandbox.run_command(command);
        let message = get_stderr(&output);
        assert!(
            output.status.success() && message.contains("was scored with engine 0 on other"),
            "{message}"
        );
    }
}
