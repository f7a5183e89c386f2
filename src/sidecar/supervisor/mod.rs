//! Coming back in place after a crash.
//!
//! A task that died alone could leave a proof that nothing watches, so a crash has to end all of
//! the program. But a process that exits meets the kubelet's back-off, which outlasts a lease. So
//! one spare thread waits for a panic, an abort or a stall, and then executes the program afresh.
//! No memory survives that. The process id, the children and the [`Handover`] do.

mod alarm;
mod handover;
mod stall;
#[cfg(test)]
mod tests;

use std::{
    env,
    ffi::OsString,
    fs, io,
    net::SocketAddr,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::Path,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use alarm::{Alarm, CRASHED};
use handover::{Cause, Crash};
pub use handover::{ChildState, Handover, Pinned};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use parking_lot::{Mutex, MutexGuard};
use signal_hook::consts::{SIGINT, SIGTERM};
use stall::Stall;
use tokio::net::TcpListener;
use tower::BoxError;

use crate::listener::{self};

/// The signals that some command handles. From a crash until it does so again, they wait.
pub const HANDLED: [Signal; 6] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

const SHORT_LIFE: Duration = Duration::from_secs(1);
/// More than the retries that a client's doubling back-off, from 5 ms, makes under a second apart.
const MAX_SHORT_LIVES: u32 = 10;
const TICK: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error(
    "giving up after {MAX_SHORT_LIVES} crashes in a row, each within a second of starting; the last was {0}"
)]
pub struct TightLoop(Cause);

#[derive(Clone)]
pub struct Recovery {
    handover: Arc<Mutex<Handover>>,
    is_stopping: Arc<AtomicBool>,
}

impl Recovery {
    /// Call it once, on the runtime's thread.
    pub fn arm() -> io::Result<Self> {
        let recovery = Self {
            handover: Arc::new(Mutex::new(Handover::receive())),
            is_stopping: Arc::default(),
        };
        if recovery.handover().crash.is_some() {
            restore_name();
        }
        let (alarm, stall, guard) = (Alarm::set()?, Stall::watch(), recovery.clone());
        // The thread inherits this mask, so no handler holds it up, and passes it to the next life.
        let held: SigSet = HANDLED.into_iter().chain([Signal::SIGABRT]).collect();
        let mut mask = held.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let (starting, started) = mpsc::channel::<()>();
        let spawned = thread::Builder::new().spawn(move || {
            drop(starting);
            guard.stand_by(&alarm, stall)
        });
        // The standard library lets no thread start once a stack has overflowed.
        let _ = started.recv();
        mask.remove(Signal::SIGABRT);
        mask.thread_set_mask()?;
        spawned.map(|_| recovery)
    }

    /// What the life before left, and what the next one will find. Hold it only briefly.
    pub fn handover(&self) -> MutexGuard<'_, Handover> {
        self.handover.lock()
    }

    /// Binds the address that `slot` holds from the life before, or else `wanted`.
    pub fn bind(
        &self,
        wanted: SocketAddr,
        slot: impl FnOnce(&mut Handover) -> &mut Option<SocketAddr>,
    ) -> Result<TcpListener, BoxError> {
        let mut handover = self.handover();
        let bound = slot(&mut handover);
        let socket = listener::bind(bound.unwrap_or(wanted))?;
        *bound = Some(socket.local_addr()?);
        Ok(socket)
    }

    /// Logs the crash that this life follows, if any, and fails if it is one too many.
    pub fn report(&self) -> Result<(), TightLoop> {
        let Some(crash) = self.handover().crash else {
            return Ok(());
        };
        if crash.short_lives >= MAX_SHORT_LIVES {
            return Err(TightLoop(crash.cause));
        }
        tracing::error!(cause = %crash.cause, crashes = crash.count, "starting afresh after a crash");
        Ok(())
    }

    /// Call it once the command's handlers are installed.
    pub fn release_signals(&self) -> io::Result<()> {
        Ok(SigSet::from_iter(HANDLED).thread_unblock()?)
    }

    /// For a command that SIGTERM and SIGINT stop. After either it stays down, since the next life
    /// would know nothing of them.
    pub fn release_signals_that_stop(&self) -> io::Result<()> {
        for signal in [SIGTERM, SIGINT] {
            signal_hook::flag::register(signal, self.is_stopping.clone())?;
        }
        self.release_signals()
    }

    /// Logs nothing: the thread that crashed may hold any lock.
    fn stand_by(self, alarm: &Alarm, mut stall: Stall) -> ! {
        let born = Instant::now();
        let cause = loop {
            match alarm.wait(TICK) {
                Some(cause) => break cause,
                None if stall.is_hung_after(TICK) => break Cause::Hang,
                None => {}
            }
        };
        if !self.is_stopping.load(SeqCst)
            && let Some(mut handover) = self.handover.try_lock_for(TICK)
        {
            let (count, short_lives) = handover
                .crash
                .map_or((0, 0), |it| (it.count, it.short_lives));
            handover.crash = Some(Crash {
                cause,
                count: count + 1,
                short_lives: match born.elapsed() < SHORT_LIFE {
                    true => short_lives + 1,
                    false => 0,
                },
            });
            // A life that crashes before it can report the loop must not keep it going.
            if short_lives < MAX_SHORT_LIVES {
                execute_afresh(&handover);
            }
        }
        signal_hook::low_level::exit(CRASHED)
    }
}

/// Returns only if that can't be done.
fn execute_afresh(handover: &Handover) {
    let arguments: Vec<OsString> = env::args_os().collect();
    let Some(((name, arguments), variable)) = arguments.split_first().zip(handover.variable())
    else {
        return;
    };
    // The first is this very program, even if its file has been replaced since.
    for program in [Ok("/proc/self/exe".into()), env::current_exe()]
        .iter()
        .flatten()
    {
        let mut command = Command::new(program);
        let _ = command
            .arg0(name)
            .args(arguments)
            .envs([variable.clone()])
            .exec();
    }
}

/// `ps` and `pgrep` would otherwise know the process as `exe`.
fn restore_name() {
    let program = env::args_os().next().unwrap_or_default();
    if let Some(name) = Path::new(&program).file_name() {
        let _ = fs::write("/proc/self/comm", name.as_bytes());
    }
}
