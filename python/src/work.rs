//! Runs the engine without the GIL, and turns its errors into exceptions.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use fairmetric::{Error, ErrorKind};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// How long an interrupted call may take to stop before it is left to end in the background.
const GRACE: Duration = Duration::from_secs(1);

pyo3::import_exception!(fairmetric._messages, MissedLimitError);

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Io(kind) => std::io::Error::new(kind, message).into(),
        ErrorKind::Device => PyRuntimeError::new_err(message),
        ErrorKind::Missed => MissedLimitError::new_err((
            message,
            error.earlier().messages(),
            error.earlier().warnings(),
        )),
        _ => PyValueError::new_err(message),
    }
}

pub fn json(report: &impl serde::Serialize) -> String {
    serde_json::to_string(report).expect("a report is plain data")
}

/// Each call has a pool of its own, because the threads of a shared one would be missing from a
/// forked process. 0 threads means one per core.
pub fn pool(threads: usize) -> PyResult<ThreadPool> {
    let pool = ThreadPoolBuilder::new().num_threads(threads).build();
    pool.map_err(|error| PyRuntimeError::new_err(format!("cannot start threads: {error}")))
}

/// Runs `work` on other threads while this one watches for signals, which Python only handles on
/// its main thread. If a handler raises, as Ctrl-C's does, `stop` is set.
pub fn interruptibly<T: Send + 'static>(
    py: Python<'_>,
    threads: usize,
    stop: Arc<AtomicBool>,
    work: impl FnOnce() -> fairmetric::Result<T> + Send + 'static,
) -> PyResult<T> {
    py.detach(move || {
        let pool = pool(threads)?;
        let (sender, result) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            // After an interruption nobody may be listening.
            let _ = sender.send(pool.install(work));
        })?;
        loop {
            match result.recv_timeout(SIGNAL_INTERVAL) {
                Ok(outcome) => return outcome.map_err(exception),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(PyRuntimeError::new_err("the engine panicked, which is a bug"));
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            // An interpreter that is shutting down cannot be attached to, and has no signals.
            if let Some(Err(raised)) = Python::try_attach(|py| py.check_signals()) {
                stop.store(true, Ordering::Relaxed);
                let _ = result.recv_timeout(GRACE);
                return Err(raised);
            }
        }
    })
}
