//! Runs independent chains of jobs at the same time.

use crate::error::Result;

const MAX_THREAD_COUNT: usize = 256;

/// Calls `function` on all `items` concurrently, so that sequential chains of jobs fill the cores
/// together. The threads mostly wait for jobs, and never train.
pub fn map_concurrently<T: Sync, R: Send>(
    items: &[T],
    function: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut results = Vec::new();
    for chunk in items.chunks(MAX_THREAD_COUNT) {
        let chunk_results: Result<Vec<R>> = std::thread::scope(|scope| {
            let threads: Vec<_> = chunk
                .iter()
                .map(|item| scope.spawn(|| function(item)))
                .collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("stages do not panic"))
                .collect()
        });
        results.extend(chunk_results?);
    }
    Ok(results)
}

/// Calls `first` and `second` concurrently, as [`map_concurrently`] does.
pub fn run_concurrently<A: Send, B>(
    first: impl FnOnce() -> Result<A> + Send,
    second: impl FnOnce() -> Result<B>,
) -> Result<(A, B)> {
    std::thread::scope(|scope| {
        let thread = scope.spawn(first);
        let second_result = second();
        Ok((thread.join().expect("stages do not panic")?, second_result?))
    })
}
