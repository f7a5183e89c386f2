//! Writing the sidecar into a workload, and putting the earlier template back if that fails or is
//! interrupted.

use std::{io, time::Duration};

use anyhow::bail;
use futures_util::FutureExt;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::messages::{Messages, say};
use crate::{
    cluster::{Reverted, TemplateChange, TryError, TryInject},
    terminal::printable,
};

/// The pause between two attempts to undo a failed trial.
const REVERT_PAUSE: Duration = Duration::from_secs(2);
/// An apiserver that has just restarted denies requests until it has read its roles and accounts.
/// A denial that comes more often than this is meant.
const MAX_DENIALS: u32 = 10;

/// Applies `change`, and reverts it unless a pod runs with it within `timeout` and before any
/// signal. A `timeout` of zero does not wait.
pub async fn apply_or_revert(
    target: &TryInject<'_>,
    change: &mut TemplateChange,
    timeout: Duration,
    messages: &Messages<'_>,
) -> anyhow::Result<()> {
    let workload = messages.workload;
    // Caught from here on, so that no signal ends the program between the write and its rollback.
    let mut interrupts = Interrupts::catch()?;
    let cause = match target.apply(change).await {
        Err(error @ (TryError::ListPods(_) | TryError::TemplateChanged(_))) => {
            return Err(error.into());
        }
        // The template may have been stored all the same, as when only the reply was lost.
        Err(error) => error.to_string(),
        Ok(()) if interrupts.next().now_or_never().is_some() => "interrupted".to_owned(),
        Ok(()) if timeout.is_zero() || !change.brings_new_pods() => return Ok(()),
        Ok(()) => {
            say(&format!(
                "waiting for a pod of {workload} to start with the sidecar; Ctrl-C undoes the change"
            ));
            tokio::select! {
                biased;
                () = interrupts.next() => "interrupted".to_owned(),
                outcome = target.wait_for_steady_pod(change, timeout) => match outcome {
                    Ok(()) => return Ok(()),
                    Err(error) => error.to_string(),
                },
            }
        }
    };

    say("undoing the change");
    // A pod's own words can be in these.
    let cause = printable(&cause);
    match revert(target, change).await {
        Ok(Reverted::Wholly) => bail!("{cause}. {workload} has its earlier template again"),
        Ok(Reverted::ToNoSidecar) => bail!(
            "{cause}. Someone else has changed {workload} meanwhile. That stays, and it now has no sidecar"
        ),
        Err(error) => bail!(
            "{cause}. Undoing it has failed: {}. The sidecar may stay until `{}`",
            printable(&error.to_string()),
            messages.undo_command()
        ),
    }
}

/// Undoes the change. It outlasts any outage, or the failed sidecar would stay.
///
/// No signal ends the first attempt, since people press Ctrl-C twice, and a closing terminal hangs
/// up twice. After that, Ctrl-C is the user's way out.
async fn revert(target: &TryInject<'_>, change: &TemplateChange) -> anyhow::Result<Reverted> {
    let first_error = match target.revert(change).await {
        Ok(reverted) => return Ok(reverted),
        Err(error) => error,
    };
    // A new listener does not hear of earlier signals.
    let mut interrupt = signal(SignalKind::interrupt())?;
    tokio::select! {
        reverted = keep_reverting(target, change, first_error) => Ok(reverted?),
        _ = interrupt.recv() => bail!("interrupted"),
    }
}

async fn keep_reverting(
    target: &TryInject<'_>,
    change: &TemplateChange,
    mut error: TryError,
) -> Result<Reverted, TryError> {
    let mut denials = 0;
    loop {
        if error.is_denial() && denials < MAX_DENIALS {
            denials += 1;
        } else if !error.may_pass() {
            return Err(error);
        }
        say(&format!(
            "still undoing the change; Ctrl-C gives up: {error}"
        ));
        tokio::time::sleep(REVERT_PAUSE).await;
        error = match target.revert(change).await {
            Ok(reverted) => return Ok(reverted),
            Err(error) => error,
        };
    }
}

/// Ctrl-C, a cancelled job, and a terminal that has closed.
struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
}

impl Interrupts {
    fn catch() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
        })
    }

    /// Waits for a signal.
    async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            _ = self.hangup.recv() => {}
        }
    }
}
