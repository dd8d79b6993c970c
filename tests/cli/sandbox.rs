//! Runs the `optforge` binary in a temporary directory, with its own baseline cache.

use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

pub const OPTFORGE: &str = env!("CARGO_BIN_EXE_optforge");
/// The contents of `quick.ron`, which every sandbox has.
const QUICK_CONFIG: &str =
    "(islands: 2, population: 50, window: 16, round: 40, tuning_trials: 16, fresh_seeds: 8)";

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        let sandbox = Sandbox(tempfile::tempdir().unwrap());
        sandbox.write_file("quick.ron", QUICK_CONFIG);
        sandbox
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.get_path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    pub fn read_file(&self, name: &str) -> String {
        std::fs::read_to_string(self.get_path(name)).unwrap()
    }

    /// Writes a program with the statements `body`, which assign `update`.
    pub fn write_program(&self, name: &str, body: &str) {
        self.write_file(
            name,
            format!("def train(w, g, v1, v2, lr):\n{body}\nreturn update, v1, v2\n"),
        );
    }

    /// Copies only the database of the run in `source`.
    pub fn copy_run(&self, source: &Path, name: &str) {
        self.write_file(
            &format!("{name}/run.sqlite"),
            std::fs::read(source.join("run.sqlite")).unwrap(),
        );
    }

    /// Returns a command for `program`, with this sandbox's directory and cache.
    pub fn create_process(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .env("OPTFORGE_CACHE", self.get_path("cache"));
        command
    }

    /// Returns an `optforge` command. `arguments` is split at whitespace.
    pub fn create_command(&self, arguments: &str) -> Command {
        let mut command = self.create_process(OPTFORGE);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn run_command(&self, arguments: &str) -> Output {
        self.create_command(arguments).output().unwrap()
    }

    /// Runs a command that must succeed, and returns its standard output.
    pub fn run_text(&self, arguments: &str) -> String {
        let output = self.run_command(arguments);
        assert!(
            output.status.success(),
            "{arguments}: {}",
            get_stderr(&output)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn run_json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run_text(&format!("{arguments} --json"))).unwrap()
    }

    /// Runs a short search on the suite `tiny`, and returns its result without the run's path.
    pub fn run_search(&self, output_directory: &str, options: &str) -> Value {
        remove_run_path(self.run_json(&format!(
            "search --config quick.ron --suite tiny --out {output_directory} {options}"
        )))
    }

    /// Asserts exit code 2, one message that contains `cause`, no output and no default run.
    pub fn assert_refused(&self, arguments: &str, cause: &str) {
        let output = self.run_command(arguments);
        let message = get_stderr(&output);
        assert_eq!(output.status.code(), Some(2), "{arguments}: {message}");
        assert!(
            message.starts_with("error: ") && message.contains(cause),
            "{arguments}: {message}"
        );
        assert!(
            output.stdout.is_empty() && !self.get_path("runs").exists(),
            "{arguments}"
        );
    }

    /// Starts a command, and returns once it has printed a line that starts with `stage`.
    pub fn spawn_until(&self, arguments: &str, stage: &str) -> Child {
        let mut child = self
            .create_command(arguments)
            .stderr(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(
            lines.any(|line| line.unwrap().starts_with(stage)),
            "{arguments} never reached {stage}"
        );
        child
    }

    pub fn open_database(&self, run: &str) -> rusqlite::Connection {
        rusqlite::Connection::open(self.get_path(run).join("run.sqlite")).unwrap()
    }

    /// Returns `columns` of the table `programs` in order, each row as a JSON list.
    pub fn select_programs(&self, run: &str, columns: &str) -> Vec<Value> {
        self.select_rows(run, columns, "programs ORDER BY id")
    }

    pub fn select_rows(&self, run: &str, columns: &str, from_clause: &str) -> Vec<Value> {
        let database = self.open_database(run);
        let mut query = database
            .prepare(&format!("SELECT json_array({columns}) FROM {from_clause}"))
            .unwrap();
        let rows = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
        rows.map(|row| serde_json::from_str(&row.unwrap()).unwrap())
            .collect()
    }
}

/// Sends the signal `name`, such as `INT`, and returns the exit code.
pub fn send_signal(child: &mut Child, name: &str) -> Option<i32> {
    let script = format!("kill -{name} {}", child.id());
    assert!(
        Command::new("sh")
            .args(["-c", &script])
            .status()
            .unwrap()
            .success()
    );
    child.wait().unwrap().code()
}

pub fn get_stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

pub fn remove_run_path(mut result: Value) -> Value {
    result.as_object_mut().unwrap().remove("run").unwrap();
    result
}

pub fn get_number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is not a number"))
}

pub fn get_items(value: &Value) -> &[Value] {
    value
        .as_array()
        .unwrap_or_else(|| panic!("{value} is not a list"))
}

pub fn parse_program(source: &Value) -> dsl::Program {
    dsl::parse(source.as_str().unwrap()).unwrap()
}
