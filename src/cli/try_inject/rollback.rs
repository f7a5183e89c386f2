//! Writing the sidecar into a workload, and putting the earlier template back if that fails or is
//! interrupted.

use std::{io, time::Duration};

use anyhow::{anyhow, bail};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::messages::{Messages, say};
use crate::{
    cluster::{TemplateChange, TryError, TryInject},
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
    let reverted = tokio::select! {
        reverted = revert(target, change) => reverted.map_err(anyhow::Error::from),
        () = interrupts.next() => Err(anyhow!("interrupted")),
    };
    // A pod's own words can be in these.
    let cause = printable(&cause);
    match reverted {
        Ok(()) => bail!("{cause}. {workload} has its earlier template again"),
        Err(error) => bail!(
            "{cause}. Undoing it has failed: {}. The sidecar may stay until `{}`",
            printable(&error.to_string()),
            messages.undo_command()
        ),
    }
}

/// Puts the earlier template back. It outlasts any outage, or the failed sidecar would stay.
async fn revert(target: &TryInject<'_>, change: &TemplateChange) -> Result<(), TryError> {
    let mut denials = 0;
    loop {
        let Err(error) = target.revert(change).await else {
            return Ok(());
        };
        if error.is_denial() && denials < MAX_DENIALS {
            denials += 1;
        } else if !error.may_pass() {
            return Err(error);
        }
        say(&format!("still undoing the change: {error}"));
        tokio::time::sleep(REVERT_PAUSE).await;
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

    /// Waits for a signal. During a rollback that is the user's way out of an outage.
    async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            _ = self.hangup.recv() => {}
        }
    }
}
