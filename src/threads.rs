//! The thread pool that all the work runs on.

use crate::error::Error;
use crate::options::Options;

/// Runs `work` on `count` threads, or on one for each core. Every call of this library within it shares those threads,
/// and none outlives it, so a process may fork afterwards. Within a pool of the right size it starts no other.
///
/// Outside this function a fit makes its own pool, and all else runs on rayon's global one.
///
/// ```
/// # let run = dhgp::Run::open("tests/fixtures/format-1/run")?;
/// let summary = dhgp::with_threads(Some(1), || dhgp::Summary::new(&run, 0.005))?;
/// # Ok::<(), dhgp::Error>(())
/// ```
pub fn with_threads<T: Send, E: From<Error> + Send>(
    count: Option<usize>,
    work: impl FnOnce() -> Result<T, E> + Send,
) -> Result<T, E> {
    Options { threads: count, ..Options::default() }.validate().map_err(Error::from)?;
    if rayon::current_thread_index().is_some() && count.is_none_or(|count| count == rayon::current_num_threads()) {
        return work();
    }
    let mut threads = Vec::new();
    let spawn = |worker: rayon::ThreadBuilder| {
        std::thread::Builder::new().spawn(|| worker.run()).map(|thread| threads.push(thread))
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(count.unwrap_or(0)).spawn_handler(spawn).build();
    let result =
        pool.map_err(|error| Error::Device(format!("cannot start threads: {error}; lower --threads")))?.install(work);
    threads.into_iter().for_each(|thread| drop(thread.join()));
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_work_stays_on_the_pool_unless_it_asks_for_another_size() {
        let place = || (std::thread::current().id(), rayon::current_num_threads());
        let nested = |count| with_threads(count, || Ok::<_, Error>(place()));
        let (outer, inner) =
            with_threads(Some(3), || Ok::<_, Error>((place(), [None, Some(3), Some(1)].map(nested)))).unwrap();
        let [default, same, smaller] = inner.map(Result::unwrap);
        assert!(outer.1 == 3 && default == outer && same == outer && smaller.1 == 1);
    }
}
