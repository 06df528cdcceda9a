//! Runs work on threads of its own, while the calling one serves Python's signals and a listener.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::cli::progress::message;
use crate::{Event, Result, with_threads};

/// The longest that a signal waits for its handler.
const PATIENCE: Duration = Duration::from_millis(50);

pub type Observer<'a> = &'a mut (dyn FnMut(Event) + Send);

/// `work` gets a flag that asks it to stop, and an observer. An exception of a signal's handler or of the listener sets
/// that flag, and is raised once the work has ended. No thread outlives the call.
pub fn attend<T: Send>(
    py: Python,
    threads: Option<usize>,
    listener: Option<&Bound<PyAny>>,
    work: impl FnOnce(Arc<AtomicBool>, Observer) -> Result<T> + Send,
) -> PyResult<T> {
    let listener = listener.map(Bound::as_unbound);
    let stop = Arc::new(AtomicBool::new(false));
    let serve = |event: Option<Event>| {
        Python::attach(|py| {
            py.check_signals()?;
            listener.zip(event).map_or(Ok(()), |(listener, event)| tell(listener.bind(py), event))
        })
    };
    py.detach(|| {
        std::thread::scope(|scope| {
            let (sender, events) = channel();
            let flag = stop.clone();
            let pooled = move || with_threads(threads, move || work(flag, &mut |event| drop(sender.send(event))));
            let worker = std::thread::Builder::new().spawn_scoped(scope, pooled)?;
            let served = loop {
                let event = events.recv_timeout(PATIENCE);
                if matches!(event, Err(RecvTimeoutError::Disconnected)) {
                    break Ok(());
                }
                if let Err(error) = serve(event.ok()) {
                    break Err(error);
                }
            };
            stop.store(served.is_err(), Ordering::Relaxed);
            let result = worker.join();
            served?;
            Ok(result.map_err(|panic| {
                let cause =
                    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
                PyRuntimeError::new_err(format!("dhgp has a bug, please report it: {}", cause.unwrap_or_default()))
            })??)
        })
    })
}

fn tell(listener: &Bound<PyAny>, event: Event) -> PyResult<()> {
    match event {
        Event::Note(note) => listener.call_method1("note", (note,)).map(drop),
        Event::Warning(warning) => {
            listener.call_method1("warning", (format!("{:?}", warning.kind), warning.to_string())).map(drop)
        }
        Event::Progress(progress) => {
            listener.call_method1("progress", (progress.fraction, message(progress))).map(drop)
        }
    }
}
