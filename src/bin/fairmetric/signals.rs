//! Turns the first Ctrl-C or SIGTERM into a request to stop. A later one ends the program at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::failure::{Failure, Outcome};

/// Signals this close together are one request: GNU `timeout` signals the program and then its group.
const ONE_REQUEST: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Signals {
    pub stop: Arc<AtomicBool>,
    exit_code: Arc<AtomicUsize>,
}

impl Signals {
    /// Until this is called, a signal ends the program in the usual way.
    pub fn listen(&self) -> Outcome {
        let may_abort = Arc::new(AtomicBool::new(false));
        let (stop, arm) = (self.stop.clone(), may_abort.clone());
        thread::spawn(move || {
            while !stop.load(Ordering::SeqCst) {
                thread::sleep(ONE_REQUEST / 5);
            }
            thread::sleep(ONE_REQUEST);
            arm.store(true, Ordering::SeqCst);
        });
        let register = |signal: i32| {
            flag::register_conditional_shutdown(signal, 128 + signal, may_abort.clone())?;
            flag::register_usize(signal, self.exit_code.clone(), 128 + signal as usize)?;
            flag::register(signal, self.stop.clone()).map(drop)
        };
        let registered = [SIGINT, SIGTERM].into_iter().try_for_each(register);
        registered.map_err(|error| Failure::failed(format!("cannot listen for signals: {error}")))
    }

    pub fn received(&self) -> bool {
        self.stop.load(Ordering::SeqCst)
    }

    pub fn failure(&self, message: impl Into<String>) -> Failure {
        Failure::interrupted(self.exit_code.load(Ordering::SeqCst) as u8, message)
    }
}
