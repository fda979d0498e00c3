//! Turns the first Ctrl-C or SIGTERM into a request to stop. A later one ends the program at once.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::console::Console;
use crate::failure::{Failure, Outcome};

/// Signals this close together are one request: GNU `timeout` signals the program and then its group.
const ONE_REQUEST: Duration = Duration::from_millis(500);

pub const OUTPUT_KEPT: &str = "the output was left as it was";

#[derive(Clone, Default)]
pub struct Signals {
    pub stop: Arc<AtomicBool>,
    exit_code: Arc<AtomicUsize>,
}

impl Signals {
    /// Until this is called, a signal ends the program in the usual way.
    pub fn listen(&self) -> Outcome {
        let may_abort = Arc::new(AtomicBool::new(false));
        let arm = may_abort.clone();
        self.on_signal(move |_| {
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

    /// For a job with nothing to save: a signal removes its `temporary` file and ends the program,
    /// even while that waits on a pipe.
    pub fn abandon_on_signal(&self, temporary: Option<PathBuf>, console: Console) {
        self.on_signal(move |signals| {
            // If the file is gone, the job is ending by itself.
            if temporary.is_none_or(|file| std::fs::remove_file(file).is_ok()) {
                let Failure { code, label, message } = signals.failure(OUTPUT_KEPT);
                console.say(label, &message);
                signal_hook::low_level::exit(code.into());
            }
        });
    }

    fn on_signal(&self, act: impl FnOnce(Self) + Send + 'static) {
        let signals = self.clone();
        thread::spawn(move || {
            while !signals.received() {
                thread::sleep(ONE_REQUEST / 10);
            }
            act(signals);
        });
    }

    pub fn received(&self) -> bool {
        self.stop.load(Ordering::SeqCst)
    }

    pub fn failure(&self, message: impl Into<String>) -> Failure {
        let code = self.exit_code.load(Ordering::SeqCst) as u8;
        Failure { code, label: "interrupted", message: message.into() }
    }
}
