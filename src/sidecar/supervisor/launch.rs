//! The worker's command line: how the supervisor makes it, and how the program recognises it.

use std::{
    env,
    ffi::OsString,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    path::PathBuf,
    process::{Child, Command},
};

/// A worker's first argument. A variable would not do, because credential plugins inherit those.
const WORKER_ARGUMENT: &str = "worker";

/// Which of the two processes this is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The process that the user started. It supervises if its command is one that serves.
    Parent,
    /// A process that a supervisor started.
    Worker,
}

impl Role {
    /// Gives this process's role, and its command line as the user typed it.
    pub fn from_command_line() -> (Self, Vec<OsString>) {
        let mut arguments: Vec<OsString> = env::args_os().collect();
        if arguments
            .get(1)
            .is_some_and(|first| first == WORKER_ARGUMENT)
        {
            arguments.remove(1);
            return (Self::Worker, arguments);
        }
        (Self::Parent, arguments)
    }
}

/// Starts this program as a worker, with this process's arguments.
///
/// `socket` becomes the worker's standard output, which it has no other use for. Safe Rust can
/// take over only the three standard descriptors, and a credential plugin may need the other two
/// to ask for a password. For the same reason the worker stays in the terminal's process group.
pub fn spawn_worker(socket: UnixStream) -> io::Result<Child> {
    let mut arguments = env::args_os();
    let name = arguments.next().unwrap_or_default();
    Command::new(own_program().unwrap_or_else(|| PathBuf::from(&name)))
        .arg0(&name)
        .arg(WORKER_ARGUMENT)
        .args(arguments)
        .stdout(OwnedFd::from(socket))
        .spawn()
}

/// In a worker, gives the socket that was passed to [`spawn_worker`].
pub fn socket_to_supervisor() -> io::Result<UnixStream> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

/// The file of the running program. `None` on Linux without `/proc`.
fn own_program() -> Option<PathBuf> {
    let path = env::current_exe().ok()?;
    if path.exists() {
        return Some(path);
    }
    // The file has been replaced or deleted since. This link still leads to the old one, but it
    // comes second because it gives the process the name `exe`.
    Some(PathBuf::from("/proc/self/exe"))
}
