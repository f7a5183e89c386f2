//! What counts as a crash, and how the worker's exit status tells the supervisor its cause.

use std::{
    fmt, io,
    os::unix::process::ExitStatusExt,
    panic,
    process::ExitStatus,
    sync::{Arc, atomic::AtomicBool},
};

use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};
use signal_hook::{consts::SIGABRT, flag, low_level};

/// Rust's own exit code for a panic, so one that comes before the hook is set reads the same.
const EXIT_PANIC: i32 = 101;
/// What `timeout` exits with.
const EXIT_HANG: i32 = 124;
/// What a shell reports for an abort.
const EXIT_ABORT: i32 = 134;

/// Why a worker crashed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum CrashCause {
    Panic,
    /// SIGABRT, which is also how a stack overflow and a failed allocation end.
    Abort,
    /// The event loop made no progress for too long.
    Hang,
    /// Any other signal, by its number. The OOM killer sends SIGKILL.
    Signal(i32),
}

impl CrashCause {
    /// Reads a worker's exit status. `None` means that the worker chose to exit, if with an error.
    pub fn of(status: ExitStatus) -> Option<Self> {
        match (status.code(), status.signal()) {
            (Some(EXIT_PANIC), _) => Some(Self::Panic),
            (Some(EXIT_HANG), _) => Some(Self::Hang),
            (Some(EXIT_ABORT), _) | (_, Some(SIGABRT)) => Some(Self::Abort),
            (_, Some(number)) => Some(Self::Signal(number)),
            (_, None) => None,
        }
    }
}

impl fmt::Display for CrashCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Panic => f.write_str("a panic"),
            Self::Abort => f.write_str("an abort"),
            Self::Hang => f.write_str("a hang"),
            Self::Signal(number) => match Signal::try_from(number) {
                Ok(signal) => write!(f, "{signal}"),
                Err(_) => write!(f, "signal {number}"),
            },
        }
    }
}

/// Makes a panic or an abort on any thread end this process at once.
pub fn exit_on_panic_or_abort() -> io::Result<()> {
    let print_panic = panic::take_hook();
    // The hook never returns, so nothing unwinds, and the runtime polls no other task.
    panic::set_hook(Box::new(move |panic| {
        print_panic(panic);
        low_level::exit(EXIT_PANIC);
    }));
    // Dying of SIGABRT could dump core, which would delay the restart and put tokens on disk.
    let always = Arc::new(AtomicBool::new(true));
    flag::register_conditional_shutdown(SIGABRT, EXIT_ABORT, always)?;
    Ok(())
}

/// Ends this process as hung. Logs nothing, because the hung thread may hold any lock.
pub fn exit_as_hung() -> ! {
    low_level::exit(EXIT_HANG)
}
