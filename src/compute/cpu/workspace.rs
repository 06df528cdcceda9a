//! Reusable buffers for the tiles.

use std::sync::{Mutex, PoisonError};

use super::tile::{Scratch, Trace};

#[derive(Default)]
pub struct Workspace<T> {
    pub traces: Vec<Trace<T>>,
    pub scratch: Scratch<T>,
}

/// Idle workspaces, shelved by thread so that each tends to stay in one core's cache.
pub struct Pool<T>(Vec<Mutex<Vec<Workspace<T>>>>);

/// A workspace that goes back to its shelf when dropped.
pub struct Lease<'a, T: Default> {
    pub workspace: Workspace<T>,
    shelf: &'a Mutex<Vec<Workspace<T>>>,
}

impl<T: Default> Pool<T> {
    pub fn new() -> Self {
        Self((0..rayon::current_num_threads()).map(|_| Mutex::default()).collect())
    }

    /// A workspace with at least `traces` traces.
    pub fn lease(&self, traces: usize) -> Lease<'_, T> {
        let shelf = &self.0[rayon::current_thread_index().unwrap_or(0) % self.0.len()];
        let mut workspace = shelf.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default();
        workspace.traces.resize_with(traces.max(workspace.traces.len()), Trace::default);
        Lease { workspace, shelf }
    }
}

impl<T: Default> Drop for Lease<'_, T> {
    fn drop(&mut self) {
        self.shelf.lock().unwrap_or_else(PoisonError::into_inner).push(std::mem::take(&mut self.workspace));
    }
}
