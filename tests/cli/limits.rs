//! Input at a stated limit works, and input past it is refused.

use crate::sandbox::Sandbox;

#[test]
fn programs_at_length_and_depth_limits_are_inspected_trained_and_exported() {
    let sandbox = Sandbox::new();
    let shared_operands = "x = x * x\n".repeat(996);
    let chained_calls = "x = tanh(x)\n".repeat(996);
    let chained_reductions = "x = x / rms(x)\n".repeat(498);
    let nested_calls = format!("x = {}x{}\n", "sin(".repeat(98), ")".repeat(98));
    for body in [
        shared_operands,
        chained_calls,
        chained_reductions,
        nested_calls,
    ] {
        sandbox.write_program(
            "long.opt",
            &format!("x = tanh(g)\n{body}update = x * 0.01 + 0"),
        );
        let report = sandbox.run_json("inspect long.opt");
        assert!(report["live_statements"].as_u64().unwrap() > 100);
        let evaluation = sandbox.run_json("eval long.opt --suite tiny --seeds 1");
        assert!(evaluation["fitness"].is_number());
        for target in ["torch", "optax", "latex"] {
            let source = sandbox.run_text(&format!("export long.opt --to {target}"));
            assert!(source.contains("tanh"), "{target}");
        }
    }
}

#[test]
fn input_past_each_limit_is_refused() {
    let sandbox = Sandbox::new();
    let format_program = |body: String| format!("def train(w, g, v, lr):\n{body}\nreturn g, v");
    let format_suite = |model: &str, batch_size: u32| {
        format!(
            r#"(tasks: [(name: "a", data: "digits", model: {model}, batch: {batch_size}, steps: 1)])"#
        )
    };
    for (contents, arguments, cause) in [
        (
            format_program("g = sin(g)\n".repeat(1001)),
            "inspect big",
            "more than 1000 statements",
        ),
        (
            format_program(format!("g = {}g{}", "(".repeat(9999), ")".repeat(9999))),
            "inspect big",
            "more than 100 levels deep",
        ),
        (
            format_program("#".repeat(2 << 20)),
            "inspect big",
            "exceeds 1 MB",
        ),
        (" ".repeat(5 << 20), "search --config big", "limit of 4 MB"),
        (
            format!("(suite: {}", "[".repeat(99_999)),
            "search --config big",
            "big:1:",
        ),
        ("[".repeat(99_999), "replay sgd big", "line 1"),
        (
            format_suite("Residual(width: 8, blocks: 99999999)", 8),
            "eval sgd --suite big",
            "the limit is 1000",
        ),
        (
            format_suite("Residual(width: 65536, blocks: 1000)", 8),
            "eval sgd --suite big",
            "parameters",
        ),
        (
            format_suite("Mlp(hidden: [99999999])", 8),
            "eval sgd --suite big",
            "use 1 to 65536",
        ),
        (
            format_suite("Cnn(channels: [512])", 65536),
            "eval sgd --suite big",
            "use a smaller batch",
        ),
        (
            "1,".repeat(200_000) + "1\n",
            "eval sgd --data big",
            "the limit is 100000",
        ),
    ] {
        sandbox.write_file("big", contents);
        sandbox.assert_refused(arguments, cause);
    }
}
