//! The supervisor: the parent process, which keeps one worker running.

use std::{
    io::{self, BufRead, BufReader, Write},
    os::unix::{net::UnixStream, process::ExitStatusExt},
    process::{Child, ExitStatus},
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{
    crash::CrashCause,
    launch,
    messages::{self, Handover, Notice, STOP},
    signals::{Signals, shell_exit_code},
};

/// A crash is quick if it comes within this time of the worker's start.
pub(super) const QUICK_CRASH: Duration = Duration::from_secs(1);
/// More than the retries that a client's doubling back-off, from 5 ms, makes under a second apart.
pub(super) const MAX_QUICK_CRASHES: u32 = 10;
/// The exit code after a crash during shutdown. It is what a shell reports for an abort.
pub(super) const EXIT_CRASHED: u8 = 134;

/// Why the supervisor cannot keep a worker running.
#[derive(Debug, thiserror::Error)]
pub enum SupervisorError {
    #[error("cannot catch signals: {0}")]
    Signals(#[source] io::Error),
    #[error("cannot start the worker process: {0}")]
    Spawn(#[source] io::Error),
    #[error("cannot wait for the worker process: {0}")]
    Wait(#[source] io::Error),
    #[error(
        "giving up after {MAX_QUICK_CRASHES} crashes in a row, each within a second of starting; the last was {0}"
    )]
    CrashLoop(CrashCause),
}

/// Whether there is still a worker.
#[must_use]
pub enum WorkerState {
    /// A worker runs. It may be a new one.
    Running,
    /// The worker has ended for good, and the supervisor should exit with this code.
    Exited(u8),
}

/// Supervises a command that SIGTERM and SIGINT stop, and gives the code to exit with.
///
/// SIGABRT is passed on too, so that it restarts the worker. Any other fatal signal kills the
/// supervisor, and the worker then exits by itself.
pub fn supervise() -> Result<u8, SupervisorError> {
    let mut signals = Signals::new().map_err(SupervisorError::Signals)?;
    signals
        .catch(&[Signal::SIGTERM, Signal::SIGINT, Signal::SIGABRT])
        .map_err(SupervisorError::Signals)?;
    let mut supervisor = Supervisor::start(Handover::default())?;
    loop {
        for received in signals.wait() {
            supervisor.pass_on(received.signal);
        }
        if let WorkerState::Exited(code) = supervisor.restart_if_crashed()? {
            return Ok(code);
        }
    }
}

/// A worker, and what is needed to replace it. Dropping this kills the worker.
pub struct Supervisor {
    worker: WorkerProcess,
    handover: Handover,
    /// How many workers in a row have crashed within [`QUICK_CRASH`].
    quick_crashes: u32,
    /// Whether SIGTERM or SIGINT has been passed on. A new worker would know nothing of it.
    is_stopping: bool,
}

impl Supervisor {
    /// Starts the first worker.
    pub fn start(handover: Handover) -> Result<Self, SupervisorError> {
        Ok(Self {
            worker: WorkerProcess::spawn(&handover).map_err(SupervisorError::Spawn)?,
            handover,
            quick_crashes: 0,
            is_stopping: false,
        })
    }

    /// Sends `signal` to the worker.
    pub fn pass_on(&mut self, signal: Signal) {
        if matches!(signal, Signal::SIGTERM | Signal::SIGINT) {
            self.is_stopping = true;
        }
        // The id is still the worker's, even if it has just died: it has not been waited for.
        let _ = kill(Pid::from_raw(self.worker.child.id().cast_signed()), signal);
    }

    /// Replaces the worker if it has crashed. Does not block.
    pub fn restart_if_crashed(&mut self) -> Result<WorkerState, SupervisorError> {
        match self.worker.child.try_wait() {
            Ok(None) => Ok(WorkerState::Running),
            Ok(Some(status)) => self.handle_exit(status),
            Err(error) => Err(SupervisorError::Wait(error)),
        }
    }

    /// Blocks until a worker serves, or has ended for good.
    pub fn wait_until_ready(&mut self) -> Result<WorkerState, SupervisorError> {
        loop {
            match self.worker.next_notice() {
                Some(Notice::Ready) => return Ok(WorkerState::Running),
                Some(notice) => self.remember(notice),
                None => {
                    let status = self.worker.child.wait().map_err(SupervisorError::Wait)?;
                    if let WorkerState::Exited(code) = self.handle_exit(status)? {
                        return Ok(WorkerState::Exited(code));
                    }
                }
            }
        }
    }

    /// Asks a worker that ignores signals to drain, and blocks until it has ended in any way.
    pub fn stop(mut self) {
        // The write fails only if the worker has ended already.
        let _ = self.worker.socket.get_mut().write_all(&[STOP]);
        let _ = self.worker.child.wait();
    }

    fn handle_exit(&mut self, status: ExitStatus) -> Result<WorkerState, SupervisorError> {
        let Some(cause) = CrashCause::of(status) else {
            return Ok(WorkerState::Exited(shell_exit_code(status)));
        };
        if !self.is_stopping {
            self.restart(cause)?;
            return Ok(WorkerState::Running);
        }
        match status.signal().map(Signal::try_from) {
            // The signal came before the worker had its handlers, and so before it served.
            Some(Ok(Signal::SIGTERM | Signal::SIGINT)) => Ok(WorkerState::Exited(0)),
            _ => Ok(WorkerState::Exited(EXIT_CRASHED)),
        }
    }

    fn restart(&mut self, cause: CrashCause) -> Result<(), SupervisorError> {
        if self.worker.started.elapsed() < QUICK_CRASH {
            self.quick_crashes += 1;
        } else {
            self.quick_crashes = 0;
        }
        if self.quick_crashes >= MAX_QUICK_CRASHES {
            return Err(SupervisorError::CrashLoop(cause));
        }
        // Notices matter only to the next worker, so they have waited in the socket until now.
        while let Some(notice) = self.worker.next_notice() {
            self.remember(notice);
        }
        self.handover.last_crash = Some(cause);
        self.handover.crashes += 1;
        self.worker = WorkerProcess::spawn(&self.handover).map_err(SupervisorError::Spawn)?;
        Ok(())
    }

    fn remember(&mut self, notice: Notice) {
        match notice {
            Notice::Bound(port, address) => self.handover.bound.push((port, address)),
            Notice::Pinned(cluster) => self.handover.cluster = Some(cluster),
            Notice::Ready => {}
        }
    }
}

/// One worker, as the supervisor sees it.
struct WorkerProcess {
    child: Child,
    socket: BufReader<UnixStream>,
    started: Instant,
}

impl WorkerProcess {
    fn spawn(handover: &Handover) -> io::Result<Self> {
        let (socket, workers_end) = UnixStream::pair()?;
        messages::send(&socket, handover)?;
        Ok(Self {
            child: launch::spawn_worker(workers_end)?,
            socket: BufReader::new(socket),
            started: Instant::now(),
        })
    }

    /// Blocks until the next notice. `None` once the worker has ended and all are read.
    fn next_notice(&mut self) -> Option<Notice> {
        // The socket is the worker's standard output, so a stray line is skipped.
        let mut lines = (&mut self.socket).split(b'\n').map_while(Result::ok);
        lines.find_map(|line| serde_json::from_slice(&line).ok())
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        // Neither call does anything for a child that has been waited for.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
