//! The threads that a call of the library works on.

use crate::error::{Error, Result};

/// Runs `work` on `count` threads, or on one for each core.
pub fn with<T: Send>(count: Option<usize>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let threads = rayon::ThreadPoolBuilder::new().num_threads(count.unwrap_or(0)).build();
    threads.map_err(|error| Error::Device(format!("cannot start threads: {error}; lower --threads")))?.install(work)
}
