//! Lets a program that is interrupted end without leaving temporary files.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};

type Action = Box<dyn FnOnce() + Send>;

/// Uninterrupted steps share it, and `abandon_outputs` takes it for good.
static GATE: RwLock<()> = RwLock::new(());
/// What is still to be tidied, by age.
static PENDING: Mutex<BTreeMap<u64, Action>> = Mutex::new(BTreeMap::new());

fn pending() -> MutexGuard<'static, BTreeMap<u64, Action>> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the temporary files of all the outputs that this process has begun, for a program that is about to end on a
/// signal. It first waits for any output that is just being put in place. Every later output blocks for ever.
pub fn abandon_outputs() {
    std::mem::forget(GATE.write());
    let mut pending = pending();
    while let Some((_, action)) = pending.pop_last() {
        action();
    }
}

/// Runs a step that `abandon_outputs` waits for. Steps must not be nested.
pub fn uninterrupted<T>(step: impl FnOnce() -> T) -> T {
    let _shared = GATE.read();
    step()
}

/// An action that runs when this is dropped, or when the outputs are abandoned. Make it in the uninterrupted step that
/// makes what it removes.
#[derive(Debug)]
pub struct Cleanup(u64);

impl Cleanup {
    pub fn new(action: impl FnOnce() + Send + 'static) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let key = COUNT.fetch_add(1, Ordering::Relaxed);
        pending().insert(key, Box::new(action));
        Self(key)
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        // The lock is held throughout, so that the process cannot end halfway.
        let mut pending = pending();
        if let Some(action) = pending.remove(&self.0) {
            action();
        }
    }
}
