//! The command that `run` runs. It is known by its id alone, so that it outlasts a crash of ours.

use std::{io, process::Command, thread};

use nix::{
    sys::{
        signal::{Signal, kill},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::Pid,
};
use signal_hook::{
    consts::{SIGCHLD, SIGINT, SIGQUIT},
    iterator::{SignalsInfo, exfiltrator::WithOrigin},
};
use tokio::sync::oneshot;

use crate::sidecar::supervisor::{ChildState, HANDLED, Recovery};

const FAILURE: u8 = 1;

pub struct Child {
    recovery: Recovery,
    ended: oneshot::Receiver<u8>,
}

impl Child {
    pub fn spawn(command: &mut Command, recovery: &Recovery) -> io::Result<Self> {
        let signals = catch_signals(recovery)?;
        let pid = command.spawn()?.id().cast_signed();
        recovery.handover().child = Some(ChildState::Running { pid });
        Self::attend(signals, recovery)
    }

    /// The child of an earlier life, if there is one.
    pub fn adopt(recovery: &Recovery) -> io::Result<Option<Self>> {
        if recovery.handover().child.is_none() {
            return recovery.release_signals().map(|()| None);
        }
        Self::attend(catch_signals(recovery)?, recovery).map(Some)
    }

    /// The exit code, as a shell would report it.
    pub async fn wait(self) -> u8 {
        self.ended.await.unwrap_or(FAILURE)
    }

    pub async fn terminate(self) {
        pass_on(Signal::SIGTERM, &self.recovery);
        self.wait().await;
    }

    /// On a thread of its own, so that signals reach the child even while the proxy hangs.
    fn attend(mut signals: SignalsInfo<WithOrigin>, recovery: &Recovery) -> io::Result<Self> {
        let (sender, ended) = oneshot::channel();
        let shared = recovery.clone();
        thread::Builder::new().spawn(move || {
            let code = loop {
                if let Some(code) = reap(&shared) {
                    break code;
                }
                for origin in signals.wait() {
                    // The terminal sends these to the command too, and many take a second one for "abort".
                    let is_from_terminal =
                        origin.process.is_none() && matches!(origin.signal, SIGINT | SIGQUIT);
                    if !is_from_terminal
                        && origin.signal != SIGCHLD
                        && let Ok(signal) = Signal::try_from(origin.signal)
                    {
                        pass_on(signal, &shared);
                    }
                }
            };
            let _ = sender.send(code);
        })?;
        Ok(Self {
            recovery: recovery.clone(),
            ended,
        })
    }
}

fn catch_signals(recovery: &Recovery) -> io::Result<SignalsInfo<WithOrigin>> {
    let signals = SignalsInfo::new(HANDLED.map(|it| it as i32).into_iter().chain([SIGCHLD]))?;
    recovery.release_signals()?;
    Ok(signals)
}

fn pass_on(signal: Signal, recovery: &Recovery) {
    if let Some(ChildState::Running { pid }) = recovery.handover().child {
        let _ = kill(Pid::from_raw(pid), signal);
    }
}

/// Under the handover's lock, so that no crash loses the code, and no signal goes to a reused id.
fn reap(recovery: &Recovery) -> Option<u8> {
    let mut handover = recovery.handover();
    let pid = match handover.child? {
        ChildState::Running { pid } => Pid::from_raw(pid),
        ChildState::Ended { code } => return Some(code),
    };
    let code = match waitpid(pid, Some(WaitPidFlag::WNOHANG)) {
        Ok(WaitStatus::Exited(_, code)) => code,
        Ok(WaitStatus::Signaled(_, signal, _)) => 128 + signal as i32,
        Ok(_) => return None,
        Err(_) => FAILURE.into(),
    };
    let code = u8::try_from(code).unwrap_or(FAILURE);
    handover.child = Some(ChildState::Ended { code });
    Some(code)
}
