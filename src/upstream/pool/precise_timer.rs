//! Sleeping for a millisecond or two. tokio's timer rounds up to whole milliseconds, twice, which
//! would make a local answer take several times as long as a quick apiserver.

#[cfg(target_os = "linux")]
pub use linux::PreciseTimer;
#[cfg(not(target_os = "linux"))]
pub use portable::PreciseTimer;

#[cfg(target_os = "linux")]
mod linux {
    use std::{io, os::fd::AsFd, time::Instant};

    use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
    use tokio::net::unix::pipe::Receiver;

    /// A timer that does not round, built on a `timerfd`.
    #[derive(Default)]
    pub struct PreciseTimer {
        /// Made on first use, since most connections never need a timer.
        timer: Option<AsyncTimerFd>,
        /// The deadline that `timer` is running towards, from a sleep that was cancelled.
        set_for: Option<Instant>,
    }

    struct AsyncTimerFd {
        fd: TimerFd,
        /// The same file descriptor. As a pipe, tokio waits for it without `unsafe`.
        as_pipe: Receiver,
    }

    impl AsyncTimerFd {
        fn new() -> io::Result<Self> {
            let flags = TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC;
            let fd = TimerFd::new(ClockId::CLOCK_MONOTONIC, flags)?;
            let as_pipe = Receiver::from_owned_fd_unchecked(fd.as_fd().try_clone_to_owned()?)?;
            Ok(Self { fd, as_pipe })
        }

        async fn expired(&self) -> io::Result<()> {
            self.as_pipe.readable().await?;
            // Reporting `WouldBlock` makes tokio wait for the next expiry. Nothing has to be read,
            // since setting the timer empties it.
            let would_block = || Err::<(), _>(io::ErrorKind::WouldBlock.into());
            let _ = self.as_pipe.try_io(would_block);
            Ok(())
        }
    }

    impl PreciseTimer {
        /// Returns at `deadline`, or with an error if the system gives no timer.
        pub async fn sleep_until(&mut self, deadline: Instant) -> io::Result<()> {
            let timer = match &mut self.timer {
                Some(timer) => timer,
                None => self.timer.insert(AsyncTimerFd::new()?),
            };
            // The timer can expire for an earlier deadline that it was set for, so the clock decides.
            loop {
                let left = deadline.saturating_duration_since(Instant::now());
                if left.is_zero() {
                    return Ok(());
                }
                if self.set_for != Some(deadline) {
                    let once = Expiration::OneShot(left.into());
                    timer.fd.set(once, TimerSetTimeFlags::empty())?;
                    self.set_for = Some(deadline);
                }
                timer.expired().await?;
                self.set_for = None;
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod portable {
    use std::{io, time::Instant};

    /// tokio's timer, for systems without `timerfd`.
    #[derive(Default)]
    pub struct PreciseTimer {}

    impl PreciseTimer {
        /// Returns at `deadline`, rounded up.
        pub async fn sleep_until(&mut self, deadline: Instant) -> io::Result<()> {
            tokio::time::sleep_until(deadline.into()).await;
            Ok(())
        }
    }
}
