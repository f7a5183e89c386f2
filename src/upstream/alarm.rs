//! Sleeping for a millisecond or two. tokio's timer rounds up to whole milliseconds, twice, which
//! would make a local answer take several times as long as a quick apiserver.

#[cfg(target_os = "linux")]
pub use precise::Alarm;
#[cfg(not(target_os = "linux"))]
pub use rounded::Alarm;

#[cfg(target_os = "linux")]
mod precise {
    use std::{io, os::fd::AsFd, time::Instant};

    use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
    use tokio::net::unix::pipe::Receiver;

    #[derive(Default)]
    pub struct Alarm {
        /// Made on first use, since most connections never need one.
        timer: Option<Timer>,
        set_for: Option<Instant>,
    }

    struct Timer {
        setter: TimerFd,
        /// The same timer. As a pipe, tokio waits for it without `unsafe`.
        bell: Receiver,
    }

    impl Timer {
        fn new() -> io::Result<Self> {
            let flags = TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC;
            let setter = TimerFd::new(ClockId::CLOCK_MONOTONIC, flags)?;
            let bell = Receiver::from_owned_fd_unchecked(setter.as_fd().try_clone_to_owned()?)?;
            Ok(Self { setter, bell })
        }

        async fn rung(&self) -> io::Result<()> {
            self.bell.readable().await?;
            // Makes tokio wait for the next ring. Setting the timer empties it, so nothing is read.
            let _ = self
                .bell
                .try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
            Ok(())
        }
    }

    impl Alarm {
        pub async fn ring_at(&mut self, time: Instant) -> io::Result<()> {
            let timer = match &mut self.timer {
                Some(timer) => timer,
                unmade => unmade.insert(Timer::new()?),
            };
            // It can ring for an earlier time that it was set for, so the clock decides.
            while let left = time.saturating_duration_since(Instant::now())
                && !left.is_zero()
            {
                if self.set_for != Some(time) {
                    let once = Expiration::OneShot(left.into());
                    timer.setter.set(once, TimerSetTimeFlags::empty())?;
                    self.set_for = Some(time);
                }
                timer.rung().await?;
                self.set_for = None;
            }
            Ok(())
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod rounded {
    use std::{io, time::Instant};

    #[derive(Default)]
    pub struct Alarm {}

    impl Alarm {
        pub async fn ring_at(&mut self, time: Instant) -> io::Result<()> {
            tokio::time::sleep_until(time.into()).await;
            Ok(())
        }
    }
}
