//! Invalid options and files end with exit code 2 and a message that names the cause.

use crate::sandbox::Sandbox;

#[test]
fn invalid_options_are_refused() {
    let sandbox = Sandbox::new();
    for (arguments, cause) in [
        ("search --programs 0", "--programs"),
        ("search --threads 0", "--threads"),
        ("search --time soon", "like 90s"),
        ("search --time 0s", "above zero"),
        ("search --preset papr", "paper"),
        ("search --functions sqr,add", "did you mean `sqrt`?"),
        (
            "search --functions add --without add",
            "no function is left",
        ),
        ("search --max-state 13", "use 0 to 12"),
        ("search --max-cost 0.01", "no built-in start fits"),
        ("search --max-cost nan", "max_cost"),
        ("search --start adamw --max-state 1", "2 state tensors"),
        ("search --suite defualt", "did you mean `default`?"),
        ("search --suite tiny --data digits", "cannot be used with"),
        ("search --data missing.npz", "missing.npz"),
        ("search --data quick.ron --target y", "quick.ron"),
        ("eval adamw --hidden 8", "--data"),
        ("eval adamw --data digits --hidden 8,0", "width 0"),
        (
            "eval adamw --data digits --hidden 60000,60000",
            "parameters",
        ),
        ("eval adamw --data digits --batch 0", "batch is 0"),
        ("eval adamw --data digits --steps 0", "steps is 0"),
        ("eval adamw --seeds 0", "--seeds"),
        ("tune adamv", "did you mean `adamw`?"),
        ("discover --data letters", "held out"),
        ("discover --suite quick", "held out"),
        ("discover --data missing.npz --time 1h", "missing.npz"),
        ("simplify lion --suite full", "held out"),
        ("ablate lion --seeds 1", "--seeds"),
        ("validate", "PROGRAM"),
        ("validate lion --against lamp", "did you mean `lamb`?"),
        (
            "validate lion --data digits --batch 0 --out runs/v",
            "batch is 0",
        ),
        ("validate lion --baselines lamb", "--against"),
        ("validate lion --precision 1", "100% of the loss"),
        ("validate lion --precision nan", "use 0.1% to 50%"),
        ("validate lion --precision one", "write it like 1%"),
        ("funnel .", "not a run"),
        ("report .", "not a run"),
        ("resume .", "not a run"),
        ("top nowhere", "no such directory"),
        ("inspect .:abc", "not a run"),
    ] {
        sandbox.assert_refused(arguments, cause);
    }
}

#[test]
fn invalid_files_are_refused() {
    let sandbox = Sandbox::new();
    let task = r#"(name: "a", data: "digits", model: Mlp(hidden: [8]), batch: 8, steps: 9)"#;
    sandbox.write_file(
        "fake/run.sqlite",
        "This is not a database, though it is long enough to be taken for one.".repeat(9),
    );
    sandbox.assert_refused("resume fake", "cannot read");
    for (contents, arguments, cause) in [
        (
            "def train(w, g, v1, v2, lr):\n  u = sqr(g)",
            "search --start bad",
            "bad:2:7",
        ),
        ("", "inspect bad", "def train(w, g, v1, v2, lr):"),
        ("\0\0\u{8}\u{3}", "inspect bad", "not a text file"),
        (
            "(\n  populaton: 5)",
            "search --config bad",
            "bad:2:3: unknown key `populaton`; did you mean `population`?",
        ),
        ("(population: 0)", "search --config bad", "population is 0"),
        (
            "(validation: (seeds: 1))",
            "discover --config bad",
            "seeds is 1",
        ),
        (
            "(simplify: (larger: (name: \"quick\")))",
            "discover --config bad",
            "held out",
        ),
        (
            "(funnel: (stages: []))",
            "discover --config bad",
            "no stages",
        ),
        (
            &format!("(tasks: [{}])", task.replace("digits", "bible")),
            "eval sgd --suite bad",
            "text needs a Transformer",
        ),
        ("(budget: ())", "search --config bad", "no limit"),
        ("{\"population\": 5}", "search --config bad", "this is RON"),
        ("(seed:\u{a0}5)", "search --config bad", "U+00A0"),
        ("(tasks: [])", "search --suite bad", "no tasks"),
        (
            &format!("(tasks: [{task}, {task}])"),
            "eval sgd --suite bad",
            "two tasks have this name",
        ),
        (
            &format!("(tier: HeldOut, tasks: [{task}])"),
            "search --suite bad",
            "held out",
        ),
        (
            &format!(
                "(tasks: [{}])",
                task.replace("[8]", "[8], activation: ReLU")
            ),
            "tune sgd --suite bad",
            "did you mean `Relu`?",
        ),
        (
            &format!("(tasks: [{}])", task.replace("digits", "digit")),
            "search --suite bad",
            "task `a`: `digit` is neither",
        ),
        ("{\"shapes\": [[2]]", "replay sgd bad", "line 1"),
        (
            r#"{"shapes": [[3]], "weights": [[1, 2]], "steps": []}"#,
            "replay sgd bad",
            "weights[0] has 2 numbers",
        ),
    ] {
        sandbox.write_file("bad", contents);
        sandbox.assert_refused(arguments, cause);
    }
}
