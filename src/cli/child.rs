//! The command that `run` runs. It is the supervisor's child, so that it outlives a crash of the
//! proxy.

use std::{
    env,
    ffi::{OsStr, OsString},
    io,
    path::Path,
    process::{Child, Command},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::sidecar::supervisor::{ReceivedSignal, Signals, shell_exit_code};

/// The signals that are meant for the command, and not for the proxy.
pub const COMMAND_SIGNALS: [Signal; 6] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

/// The user's command, once it has started.
pub struct ChildCommand(Child);

impl ChildCommand {
    /// Starts `program` with `KUBECONFIG` set to `kubeconfig`.
    pub fn spawn(program: &OsStr, arguments: &[OsString], kubeconfig: &Path) -> io::Result<Self> {
        let mut command = Command::new(program);
        command.args(arguments).env("KUBECONFIG", kubeconfig);
        if let Some(hosts) = no_proxy_with_loopback() {
            command.env("NO_PROXY", &hosts).env("no_proxy", &hosts);
        }
        command.spawn().map(Self)
    }

    /// The exit code as a shell would report it, or `None` while the command runs.
    pub fn exit_code(&mut self) -> Option<u8> {
        match self.0.try_wait() {
            Ok(status) => status.map(shell_exit_code),
            // The system knows no such child, so there is nothing left to wait for.
            Err(_) => Some(1),
        }
    }

    /// Sends the command a signal that this process received, unless the command has it already.
    pub fn pass_on(&mut self, received: ReceivedSignal) {
        // The terminal sends its signals to the command too, and many take a second for "abort".
        if !received.is_from_keyboard {
            self.send(received.signal);
        }
    }

    /// Sends SIGTERM, and passes on further signals until the command has exited.
    pub fn terminate(mut self, signals: &mut Signals) {
        self.send(Signal::SIGTERM);
        while self.exit_code().is_none() {
            for received in signals.wait() {
                self.pass_on(received);
            }
        }
    }

    fn send(&mut self, signal: Signal) {
        // Once the command has been waited for, its id may belong to another process.
        if self.exit_code().is_none() {
            let _ = kill(Pid::from_raw(self.0.id().cast_signed()), signal);
        }
    }
}

/// The value that `NO_PROXY` needs, or `None` if it needs no change. Some clients would send even
/// loopback traffic to `HTTPS_PROXY`.
fn no_proxy_with_loopback() -> Option<String> {
    const LOOPBACK: &str = "127.0.0.1,::1";
    let has_forward_proxy = first_variable(["HTTPS_PROXY", "https_proxy"]).is_some();
    if !has_forward_proxy {
        return None;
    }
    match first_variable(["NO_PROXY", "no_proxy"]).as_deref() {
        Some("*") => None,
        Some(hosts) => Some(format!("{hosts},{LOOPBACK}")),
        None => Some(LOOPBACK.to_owned()),
    }
}

/// The value of the first of these variables that is set and not empty.
fn first_variable(names: [&str; 2]) -> Option<String> {
    let mut values = names.into_iter().filter_map(|name| env::var(name).ok());
    values.find(|value| !value.is_empty())
}
