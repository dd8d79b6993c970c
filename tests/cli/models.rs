//! The options of transformers, and the selection of the instruction set.

use crate::sandbox::{Sandbox, get_stderr};

const MODERN_TASK: &str = r#"name: "gpt", data: "opticks", vocabulary: 200, batch: 3, steps: 30,
    scored_examples: 16, model: Transformer(width: 8, blocks: 1, heads: 2, context: 16,
    positions: Rotary, norm: Rms, qk_norm: true, activation: SquaredRelu)"#;

fn write_suite(sandbox: &Sandbox, task: &str) {
    sandbox.write_file("suite.ron", format!("(tasks: [({task})])"));
}

#[test]
fn run_keeps_transformer_options_and_vocabulary() {
    let sandbox = Sandbox::new();
    write_suite(&sandbox, MODERN_TASK);
    sandbox.run_text("search --suite suite.ron --programs 5 --start adamw --out run");
    let expected = sandbox.run_json("eval run/best.opt --suite suite.ron --seeds 2");
    assert_eq!(sandbox.run_json("eval run --seeds 2"), expected);
    for option in [
        "vocabulary: 200,",
        "positions: Rotary,",
        "norm: Rms,",
        "qk_norm: true,",
    ] {
        write_suite(&sandbox, &MODERN_TASK.replace(option, ""));
        let result = sandbox.run_json("eval run/best.opt --suite suite.ron --seeds 2");
        assert_ne!(result["fitness"], expected["fitness"], "{option}");
    }
}

#[test]
fn invalid_transformer_options_are_refused() {
    let sandbox = Sandbox::new();
    for (valid, invalid, cause) in [
        (
            "width: 8",
            "width: 6",
            "needs an even `width / heads`, got 6 / 2",
        ),
        (
            "vocabulary: 200",
            "vocabulary: 10",
            "vocabulary is 10; use 30,",
        ),
        ("vocabulary: 200", "vocabulary: 70000", "to 65536"),
        ("opticks", "digits", "`vocabulary` applies only to text"),
        ("Rms", "RMS", "`Rms`"),
    ] {
        write_suite(&sandbox, &MODERN_TASK.replace(valid, invalid));
        sandbox.assert_refused("eval adamw --suite suite.ron", cause);
    }
}

#[test]
fn requested_instruction_set_is_used_or_refused() {
    let sandbox = Sandbox::new();
    let run_search = |instruction_set: &str| {
        let mut command = sandbox.create_command("search --suite tiny --programs 5");
        command
            .env("OPTFORGE_INSTRUCTION_SET", instruction_set)
            .output()
            .unwrap()
    };
    let output = run_search("avx1024");
    assert_eq!(output.status.code(), Some(2));
    assert!(get_stderr(&output).contains("OPTFORGE_INSTRUCTION_SET is `avx1024`"));
    // A request succeeds only if it names the instruction set that is then in use.
    let has_avx2 = matches!(kernels::instruction_set(), "avx2" | "avx512");
    assert_eq!(run_search("avx2").status.success(), has_avx2);
}
