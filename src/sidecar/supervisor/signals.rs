//! Waiting for signals without an async runtime.

use std::{io, os::unix::process::ExitStatusExt, process::ExitStatus};

use nix::sys::signal::{SigSet, Signal};
use signal_hook::iterator::{SignalsInfo, exfiltrator::WithOrigin};

/// The signals that the supervisor catches. SIGCHLD is always among them.
pub struct Signals(SignalsInfo<WithOrigin>);

/// A signal that has arrived.
#[derive(Clone, Copy)]
pub struct ReceivedSignal {
    pub signal: Signal,
    /// Whether it is Ctrl-C or Ctrl-\, which the terminal sends to the whole process group.
    pub is_from_keyboard: bool,
}

impl Signals {
    /// Catches only SIGCHLD. Call this before starting a child, so that no exit is missed.
    pub fn new() -> io::Result<Self> {
        let signals = Self(SignalsInfo::new::<_, i32>([])?);
        signals.catch(&[Signal::SIGCHLD])?;
        Ok(signals)
    }

    /// Catches `signals` too, from now on.
    pub fn catch(&self, signals: &[Signal]) -> io::Result<()> {
        for &signal in signals {
            self.0.add_signal(signal as i32)?;
            // Whatever started this process may have left the signal blocked.
            SigSet::from(signal).thread_unblock()?;
        }
        Ok(())
    }

    /// Sleeps until a signal has arrived, and gives all that have, except SIGCHLD. So after each
    /// call, check whether a child has exited.
    pub fn wait(&mut self) -> Vec<ReceivedSignal> {
        let mut received = Vec::new();
        for origin in self.0.wait() {
            let signal = match Signal::try_from(origin.signal) {
                Ok(Signal::SIGCHLD) | Err(_) => continue,
                Ok(signal) => signal,
            };
            let is_from_kernel = origin.process.is_none();
            received.push(ReceivedSignal {
                signal,
                is_from_keyboard: is_from_kernel
                    && matches!(signal, Signal::SIGINT | Signal::SIGQUIT),
            });
        }
        received
    }
}

/// A child's exit code as a shell reports it: 128 plus the number of a signal that killed it.
pub fn shell_exit_code(status: ExitStatus) -> u8 {
    let code = match status.signal() {
        Some(number) => 128 + number,
        None => status.code().unwrap_or(1),
    };
    u8::try_from(code).unwrap_or(1)
}
