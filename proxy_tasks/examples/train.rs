//! Trains once for each line of standard input, and prints the loss, or `null` for a divergence.
//!
//! The argument is a built-in suite. A line is the JSON array `[task index, steps, seed, source]`.

use dsl::Graph;
use optforge_proxy_tasks::spec::Suite;
use optforge_proxy_tasks::training::{prepare_suite, train_task};
use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let suite_name = std::env::args().nth(1).ok_or("give the name of a suite")?;
    let tasks = prepare_suite(&Suite::get_builtin(&suite_name), &Default::default())?;
    for line in std::io::stdin().lines() {
        let (task_index, step_count, seed, source): (usize, u32, u64, String) =
            serde_json::from_str(&line?)?;
        let task = tasks[task_index].create_variant(|spec| spec.step_count = step_count)?;
        let program = dsl::parse(&source).map_err(|error| error.render("<stdin>", &source))?;
        let outcome = train_task(&task, &Graph::new(&program), seed, &|| false);
        println!(
            "{}",
            serde_json::json!(outcome.and_then(|outcome| outcome.loss))
        );
    }
    Ok(())
}
