//! Kills, full disks, corrupt databases and closed pipes end in the correct result or a clear error.

use crate::result_checks::{assert_resumes_to_uninterrupted_result, assert_same_discovery};
use crate::sandbox::{OPTFORGE, Sandbox, get_stderr};
use proxy_tasks::rng::create_rng;
use rand::RngExt;
use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

/// Runs a search of `PROGRAM_COUNT` programs in the directory `run`.
const SEARCH_ARGUMENTS: &str = "search --config quick.ron --suite tiny --programs 1500 --out run";
const PROGRAM_COUNT: u64 = 1500;

#[test]
fn discover_killed_repeatedly_in_every_stage_resumes_to_uninterrupted_result() {
    const STAGES: [&str; 8] = [
        "Tuning",
        "Searching",
        "Choosing",
        "Funnel",
        "Simplifying",
        "Validating",
        "Measuring",
        "Timing",
    ];
    const KILLS_PER_STAGE: usize = 8;
    const CONFIG: &str = r#"(
        population: 50, window: 16, round: 40, tuning_trials: 100, fresh_seeds: 100,
        budget: (programs: 1500),
        suite: (name: "tiny"),
        funnel: (stages: [(suite: (name: "tiny"), entrants: 8, trials: 24, seeds: 16)]),
        simplify: (larger: (name: "tiny")),
        validation: (suite: (name: "tiny"), seeds: 100),
    )"#;
    let sandbox = Sandbox::new();
    sandbox.write_file("small.ron", CONFIG);
    let mut rng = create_rng("kills", &[]);
    let select_arguments = || {
        if sandbox.get_path("killed/run.sqlite").exists() {
            "resume killed --threads 1"
        } else {
            "discover --config small.ron --out killed --threads 1"
        }
    };
    let mut killed_stages: BTreeSet<&str> = BTreeSet::new();
    // With `None`, the kill waits for no stage, so it can interrupt the creation of the directory.
    let stage_indices = std::iter::once(None).chain((0..STAGES.len()).map(Some));
    for stage_index in stage_indices.flat_map(|index| [index; KILLS_PER_STAGE]) {
        let mut command = sandbox.create_command(select_arguments());
        let mut child = command
            .stderr(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap())
            .lines()
            .map(Result::unwrap);
        let reached_stage = stage_index.and_then(|index| {
            lines.find_map(|line| STAGES[index..].iter().find(|name| line.starts_with(**name)))
        });
        let max_delay_microseconds = if stage_index.is_some() {
            12_000
        } else {
            40_000
        };
        std::thread::sleep(Duration::from_micros(
            rng.random_range(0..max_delay_microseconds),
        ));
        child.kill().unwrap();
        match child.wait().unwrap().code() {
            None => killed_stages.extend(reached_stage),
            Some(exit_code) => assert_eq!(exit_code, 0, "{:?}", lines.collect::<Vec<_>>()),
        }
    }
    // Under CPU load, a short stage can finish before the signal arrives.
    assert!(killed_stages.len() >= STAGES.len() - 2, "{killed_stages:?}");
    assert_same_discovery(
        &sandbox.run_json(select_arguments()),
        &sandbox.run_json("discover --config small.ron --out uninterrupted"),
    );
}

#[test]
fn full_disk_stops_search_and_loses_no_result() {
    let sandbox = Sandbox::new();
    let database_path = sandbox.get_path("run/run.sqlite");
    for max_block_count in [0, 20, 200, 400, 900, 2000] {
        let arguments = if database_path.exists() {
            "resume run"
        } else {
            SEARCH_ARGUMENTS
        };
        // A limit on the file size fails writes as a full disk does, and needs no privileges.
        let script = format!("trap '' XFSZ; ulimit -f {max_block_count}; exec \"$0\" {arguments}");
        let output = sandbox
            .create_process("sh")
            .args(["-c", &script, OPTFORGE])
            .output()
            .unwrap();
        assert_eq!(
            output.status.code(),
            Some(1),
            "{max_block_count}: {output:?}"
        );
        assert!(
            get_stderr(&output).contains("the disk has room"),
            "{max_block_count}: {output:?}"
        );
    }
    assert!(database_path.exists());
    assert_resumes_to_uninterrupted_result(&sandbox, "run", PROGRAM_COUNT);
}

#[cfg(target_os = "linux")]
#[test]
fn failed_write_to_stdout_is_an_error() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.create_command("export lion --to torch");
    let output = command
        .stdout(fs::File::create("/dev/full").unwrap())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(get_stderr(&output).contains("cannot print"), "{output:?}");
}

#[test]
fn read_only_run_can_be_read_and_merged_but_not_changed() {
    const NOBODY_ID: u32 = 65534;
    /// It has the characters that are special in an SQLite URI.
    const RUN: &str = "50%#run?";
    let sandbox = Sandbox::new();
    sandbox.run_search(RUN, "--programs 300");
    let read_commands =
        ["top", "inspect", "export --to torch"].map(|command| format!("{command} {RUN}"));
    let expected_texts = read_commands
        .each_ref()
        .map(|arguments| sandbox.run_text(arguments));

    // Root ignores permissions, so under root the user `nobody` runs a copy that it can access.
    let is_root = sandbox.get_path(".").metadata().unwrap().uid() == 0;
    fs::copy(OPTFORGE, sandbox.get_path("optforge")).unwrap();
    let run_unprivileged = |arguments: String| {
        let mut command = sandbox.create_process("sh");
        if is_root {
            command.uid(NOBODY_ID).gid(NOBODY_ID);
        }
        command
            .args(["-c", "exec ./optforge \"$@\"", "sh"])
            .args(arguments.split(' '))
            .output()
            .unwrap()
    };
    let set_mode = |name: &str, mode| {
        fs::set_permissions(sandbox.get_path(name), Permissions::from_mode(mode)).unwrap()
    };
    set_mode(".", 0o777);
    for name in ["run.sqlite", ".lock", ".written"] {
        set_mode(&format!("{RUN}/{name}"), 0o444);
    }
    set_mode(RUN, 0o555);
    let read_outputs = read_commands.map(run_unprivileged);
    let merge_output = run_unprivileged(format!("merge {RUN} --out merged"));
    let write_outputs = [
        format!("resume {RUN}"),
        format!("report {RUN}"),
        format!("search --suite tiny --out {RUN}/new"),
    ]
    .map(run_unprivileged);
    // This precedes the assertions, so that the sandbox can be deleted after a failure.
    set_mode(RUN, 0o755);

    for (output, expected_text) in read_outputs.iter().zip(expected_texts) {
        assert!(output.stdout == expected_text.as_bytes(), "{output:?}");
    }
    assert!(merge_output.status.success(), "{merge_output:?}");
    for output in write_outputs {
        assert!(!output.status.success(), "{output:?}");
        assert!(
            get_stderr(&output).contains("Permission denied"),
            "{output:?}"
        );
    }
}

#[test]
fn truncated_or_foreign_database_is_refused_and_not_modified() {
    let sandbox = Sandbox::new();
    sandbox.run_search("run", "--programs 300");
    let database_path = sandbox.get_path("run/run.sqlite");
    let original = fs::read(&database_path).unwrap();
    let foreign_path = sandbox.get_path("foreign.sqlite");
    rusqlite::Connection::open(&foreign_path)
        .unwrap()
        .execute_batch("CREATE TABLE programs (id)")
        .unwrap();
    let foreign = fs::read(foreign_path).unwrap();
    let lengths = [0, 10, 100, 4096, original.len() / 2, original.len() - 4096];
    let truncations = lengths.map(|length| &original[..length]);
    for bytes in truncations.into_iter().chain([&foreign[..]]) {
        fs::write(&database_path, bytes).unwrap();
        for command in ["resume", "top", "report", "inspect", "funnel", "merge"] {
            sandbox.assert_refused(&format!("{command} run"), "run/run.sqlite");
        }
        assert!(
            fs::read(&database_path).unwrap() == bytes,
            "the file of {} bytes changed",
            bytes.len()
        );
    }
}

#[test]
fn checkpoint_with_one_corrupt_byte_is_refused() {
    const OVERWRITE_BYTE: &str = "
        UPDATE documents
        SET body = unhex(hex(substr(body, 1, 99)) || 'FF' || hex(substr(body, 101)))
        WHERE name = 'checkpoint'";
    let sandbox = Sandbox::new();
    sandbox.run_search("run", "--programs 300");
    sandbox
        .open_database("run")
        .execute_batch(OVERWRITE_BYTE)
        .unwrap();
    sandbox.assert_refused("resume run --programs 400", "checkpoint is damaged");
}

#[test]
fn exactly_one_of_concurrent_processes_creates_the_run() {
    let sandbox = Sandbox::new();
    let children: [_; 6] = std::array::from_fn(|_| {
        let mut command = sandbox.create_command(SEARCH_ARGUMENTS);
        command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    });
    let mut exit_codes = children.map(|mut child| child.wait().unwrap().code().unwrap());
    exit_codes.sort();
    assert_eq!(exit_codes, [0, 2, 2, 2, 2, 2]);
    assert_resumes_to_uninterrupted_result(&sandbox, "run", PROGRAM_COUNT);
}

#[test]
fn reading_run_in_progress_succeeds_and_does_not_change_its_result() {
    let sandbox = Sandbox::new();
    let arguments = "search --config quick.ron --suite tiny --programs 6000 --threads 1 --out run";
    let mut child = sandbox.spawn_until(arguments, "Tuning");
    let mut read_count = 0;
    while child.try_wait().unwrap().is_none() {
        assert!(sandbox.run_json("top run")["programs"].is_array());
        assert!(sandbox.run_json("report run")["path"].is_string());
        read_count += 1;
    }
    assert!(child.wait().unwrap().success());
    assert!(read_count > 0);
    assert_resumes_to_uninterrupted_result(&sandbox, "run", 6000);
}

#[test]
fn commands_succeed_with_closed_stdout_and_stderr() {
    let sandbox = Sandbox::new();
    for arguments in [
        SEARCH_ARGUMENTS,
        "top run",
        "list",
        "completions bash",
        "--help",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = sandbox.create_command(arguments);
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        assert!(command.status().unwrap().success(), "{arguments}");
    }
    assert_resumes_to_uninterrupted_result(&sandbox, "run", PROGRAM_COUNT);
}
