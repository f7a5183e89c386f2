//! Stopping a thread that panics or aborts, and telling another.

use std::{
    io::{
        Read, Write, {self},
    },
    mem,
    os::unix::net::UnixStream,
    panic, thread,
    time::Duration,
};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use signal_hook::{consts::SIGABRT, low_level};

use super::handover::Cause;

/// What a shell reports for an abort.
pub const CRASHED: i32 = 134;

const PANIC: u8 = b'P';
/// For the thread that hears the alarm to replace the program, which takes milliseconds.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Alarm(UnixStream);

impl Alarm {
    pub fn set() -> io::Result<Self> {
        let (heard, bell) = UnixStream::pair()?;
        low_level::pipe::register(SIGABRT, bell.try_clone()?)?;
        hold_aborting_thread()?;
        let print = panic::take_hook();
        // It never returns, so nothing unwinds, and the runtime polls no other task.
        panic::set_hook(Box::new(move |panic| {
            print(panic);
            let _ = (&bell).write_all(&[PANIC]);
            thread::sleep(PATIENCE);
            low_level::exit(CRASHED);
        }));
        Ok(Self(heard))
    }

    /// `None` if all has stayed quiet.
    pub fn wait(&self, time: Duration) -> Option<Cause> {
        let mut sign = [0];
        self.0.set_read_timeout(Some(time)).ok()?;
        (&self.0).read_exact(&mut sign).ok()?;
        Some(match sign {
            [PANIC] => Cause::Panic,
            _ => Cause::Abort,
        })
    }
}

/// A stack overflow and a failed allocation end in `abort`, which kills the process as soon as the
/// handler of SIGABRT returns. A handler that writes to a full pipe never does.
fn hold_aborting_thread() -> io::Result<()> {
    let (unread, mut pipe) = io::pipe()?;
    low_level::pipe::register(SIGABRT, pipe.try_clone()?)?;
    fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    for piece in [&[0; 4096][..], &[0]] {
        while pipe.write(piece).is_ok() {}
    }
    // The handler's copy of the descriptor shares this flag.
    fcntl(&pipe, FcntlArg::F_SETFL(OFlag::empty()))?;
    mem::forget(unread);
    Ok(())
}
