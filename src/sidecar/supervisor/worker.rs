//! The worker: the child process, which serves.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Read},
    net::SocketAddr,
    os::unix::net::UnixStream,
    thread,
    time::{Duration, Instant},
};

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{
    crash,
    hang::HangDetector,
    launch,
    messages::{self, Handover, Notice, PinnedCluster, Port},
};
use crate::listener;

const HANG_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long [`retry_while_held`] keeps trying, and how often.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);
const RELEASE_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// This process could not set itself up as a worker, as when no supervisor started it.
#[derive(Debug, thiserror::Error)]
#[error("cannot attach to the supervising process: {0}")]
pub struct AttachError(#[from] io::Error);

/// The worker's connection to its supervisor.
pub struct Worker {
    handover: Handover,
    socket: UnixStream,
    stop_requested: CancellationToken,
}

impl Worker {
    /// Reads the handover, and logs the crash of the last worker, if any. From here on this process
    /// exits on a panic, an abort or a hang, and when the supervisor has gone.
    ///
    /// Call this once, on the runtime's thread, after logging has started.
    pub fn attach() -> Result<Self, AttachError> {
        crash::exit_on_panic_or_abort()?;
        let socket = launch::socket_to_supervisor()?;
        socket.set_read_timeout(Some(HANG_CHECK_INTERVAL))?;
        let mut reader = BufReader::new(socket.try_clone()?);
        let handover = read_handover(&mut reader)?;

        // The watchdog notices the supervisor's end on any system, but not while this process is
        // paused. Linux can kill even a paused process.
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL)
            .map_err(io::Error::from)?;

        let stop_requested = CancellationToken::new();
        let watchdog = Watchdog {
            supervisor: reader,
            detector: HangDetector::for_current_runtime(),
            stop_requested: stop_requested.clone(),
        };
        thread::Builder::new()
            .name("watchdog".into())
            .spawn(move || watchdog.run())?;

        if let Some(cause) = handover.last_crash {
            tracing::error!(%cause, crashes = handover.crashes, "starting afresh after a crash");
        }
        Ok(Self {
            handover,
            socket,
            stop_requested,
        })
    }

    /// What the supervisor told this worker at its start.
    pub fn handover(&self) -> &Handover {
        &self.handover
    }

    /// Binds `port` where an earlier worker had it, or else at `configured`.
    pub async fn bind(&self, port: Port, configured: SocketAddr) -> io::Result<TcpListener> {
        let earlier = self.handover.address_of(port);
        let address = earlier.unwrap_or(configured);
        let bound = retry_while_held(|| listener::bind(address)).await;
        let socket = bound.map_err(io::Error::other)?;
        if earlier.is_none() {
            self.notify(&Notice::Bound(port, socket.local_addr()?));
        }
        Ok(socket)
    }

    /// Puts `cluster` in the handover of every later worker.
    pub fn pin(&self, cluster: PinnedCluster) {
        self.notify(&Notice::Pinned(cluster));
    }

    /// Tells the supervisor that this worker serves.
    pub fn report_ready(&self) {
        self.notify(&Notice::Ready);
    }

    /// Waits until the supervisor calls [`Supervisor::stop`](super::Supervisor::stop).
    pub async fn stop_requested(&self) {
        self.stop_requested.cancelled().await;
    }

    fn notify(&self, notice: &Notice) {
        // This fails if the supervisor has gone, and the watchdog then ends the process.
        let _ = messages::send(&self.socket, notice);
    }
}

/// Repeats `acquire`, which takes a port or a lock, for up to a second while it fails.
///
/// The worker of a supervisor that was killed holds both for a moment longer, and a proxy that is
/// started straight afterwards must still come up.
pub async fn retry_while_held<T, E>(mut acquire: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    let deadline = Instant::now() + RELEASE_TIMEOUT;
    loop {
        let result = acquire();
        if result.is_ok() || Instant::now() >= deadline {
            return result;
        }
        tokio::time::sleep(RELEASE_POLL_INTERVAL).await;
    }
}

fn read_handover(reader: &mut impl BufRead) -> io::Result<Handover> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

/// Listens to the supervisor and checks for a hang. It has a thread of its own, so that it still
/// runs while the runtime hangs.
struct Watchdog {
    /// Reads time out after [`HANG_CHECK_INTERVAL`].
    supervisor: BufReader<UnixStream>,
    detector: HangDetector,
    stop_requested: CancellationToken,
}

impl Watchdog {
    fn run(mut self) -> ! {
        loop {
            // `read_exact` starts over when a signal interrupts it, as SIGCONT does.
            match self.supervisor.read_exact(&mut [0]) {
                // `STOP` is all that the supervisor sends after the handover.
                Ok(()) => self.stop_requested.cancel(),
                // The read timed out.
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    if self.detector.is_hung_after(HANG_CHECK_INTERVAL) {
                        crash::exit_as_hung();
                    }
                }
                // The supervisor was killed. Draining would keep the ports and the state
                // directory from the next proxy.
                Err(_) => signal_hook::low_level::exit(1),
            }
        }
    }
}
