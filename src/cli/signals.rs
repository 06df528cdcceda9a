//! Ctrl-C and SIGTERM end any command without leaving a temporary file. A fit is first asked to stop by itself.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

/// How often the watcher looks. Windows has no way to wake a thread from a handler.
const PERIOD: Duration = Duration::from_millis(20);

/// The signal that has come and has not been answered, or 0.
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
/// Whether the next signal is left to a fit.
static PATIENT: Mutex<bool> = Mutex::new(false);

pub fn watch() -> io::Result<()> {
    std::thread::Builder::new().spawn(|| {
        loop {
            std::thread::sleep(PERIOD);
            answer();
        }
    })?;
    [SIGINT, SIGTERM]
        .into_iter()
        .try_for_each(|signal| flag::register_usize(signal, SIGNAL.clone(), signal as usize).map(drop))
}

/// Ends the process if a signal has come. Ctrl-C also cuts a piped input short, so call this before a result is
/// kept or an error is told.
pub fn answer() {
    // A second caller waits here, and so cannot go on while the process ends.
    let mut patient = PATIENT.lock().unwrap_or_else(PoisonError::into_inner);
    let signal = SIGNAL.swap(0, Ordering::SeqCst);
    if signal != 0 && !std::mem::take(&mut *patient) {
        dhgp::abandon_outputs();
        let _ = low_level::emulate_default_handler(signal as i32);
        low_level::exit(1);
    }
}

/// A flag that the next signal sets. The one after it ends the process, which leaves the last checkpoint.
pub fn stop_flag() -> io::Result<Arc<AtomicBool>> {
    answer();
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        flag::register(signal, stop.clone())?;
    }
    *PATIENT.lock().unwrap_or_else(PoisonError::into_inner) = true;
    Ok(stop)
}
