//! What a watch does when its stream ends or its call fails.

use std::time::Duration;

use super::{
    Context, End, Phase, Slot,
    setbacks::{SHORTEST_WAIT, Setbacks},
};
use crate::engine::{
    effect::{Notice, OwnRequestError, WatchEnding},
    ledger::Void,
};

/// A stream that lasted this long was no failure.
const STEADY: Duration = Duration::from_secs(10);
/// An apiserver that is starting can refuse a watch that it allowed before.
const FORGIVEN_REFUSALS: u32 = 4;
const MAX_RESUMES: u32 = 3;
/// Shorter than any apiserver's restart, so that a resume cannot skip over one.
const MAX_RESUME_DELAY: Duration = Duration::from_secs(2);

impl Slot {
    /// The ledger has dropped the watch, whatever it was doing.
    pub fn voided(&mut self, cause: Void, cx: &mut Context<'_>) {
        let cause = match cause {
            _ if matches!(
                self.phase,
                Phase::Waiting { resume: None, .. } | Phase::Ended(_)
            ) =>
            {
                return;
            }
            Void::Redefined => "its CRD may have changed",
            Void::Restored => "the apiserver's versions have gone back",
            Void::NewIdentity => "the proxy's identity has changed",
        };
        self.start_over(cause, None, cx);
    }

    pub(super) fn closed(&mut self, cx: &mut Context<'_>) {
        cx.calls.tell(Notice::StreamEnded(WatchEnding::Early));
        self.forget_old_setbacks(cx);
        let resume = cx.ledger.watch_ended(self.id, cx.now);
        if resume.is_none() || self.setbacks.resumes >= MAX_RESUMES {
            return self.start_over("it ended early", None, cx);
        }
        self.setbacks.resumes += 1;
        self.note_last_need(cx.ledger);
        let until = cx.now + cx.spread.min(MAX_RESUME_DELAY).mul_f64(cx.rng.f64());
        self.enter(
            Phase::Waiting {
                until,
                earliest: until,
                resume,
            },
            cx,
        );
    }

    pub fn start_over(
        &mut self,
        cause: &str,
        error: Option<&OwnRequestError>,
        cx: &mut Context<'_>,
    ) {
        let (resource, cause) = (self.target.resource.clone(), cause.to_owned());
        cx.calls.tell(Notice::ProofsDropped { resource, cause });
        self.forget_old_setbacks(cx);
        self.note_last_need(cx.ledger);
        cx.ledger.watch_lost(self.id, cx.now);
        self.wait(error, cx);
    }

    pub(super) fn fail(&mut self, error: OwnRequestError, cx: &mut Context<'_>) {
        let resource = self.target.resource.clone();
        let is_gone = matches!(error, OwnRequestError::Unserved) || error.code() == Some(404);
        let is_unwatchable = matches!(error, OwnRequestError::Unwatchable)
            || matches!(error.code(), Some(400 | 405 | 406 | 422 | 501));
        let is_forbidden = error.code() == Some(403);
        self.setbacks.refusals += u32::from(is_forbidden);
        match error {
            // Its CRD was deleted. A repeat on a new one starts a new watch.
            _ if is_gone && self.has_run => self.stop(End::Unneeded, cx),
            _ if is_gone || is_unwatchable => {
                cx.calls.tell(Notice::Unwatchable { resource, error });
                self.stop(End::Unwatchable, cx);
            }
            OwnRequestError::Refused { verb, .. }
                if is_forbidden
                    && (!self.has_run || self.setbacks.refusals > FORGIVEN_REFUSALS) =>
            {
                self.stop(End::Forbidden(verb), cx);
            }
            error => {
                self.wait(Some(&error), cx);
                // One failure is usual: a new CRD's first watch gets a 429.
                if std::mem::replace(&mut self.setbacks.has_failed, true) {
                    cx.calls.tell(Notice::CannotWatch { resource, error });
                }
            }
        }
    }

    pub(super) fn wait(&mut self, error: Option<&OwnRequestError>, cx: &mut Context<'_>) {
        let spread = cx.now + cx.spread.mul_f64(cx.rng.f64());
        let until = spread + self.setbacks.wait_after(error, cx.rng);
        let earliest = if matches!(error, Some(OwnRequestError::Unreachable(_))) {
            spread + SHORTEST_WAIT
        } else {
            until
        };
        self.enter(
            Phase::Waiting {
                until,
                earliest,
                resume: None,
            },
            cx,
        );
    }

    fn forget_old_setbacks(&mut self, cx: &mut Context<'_>) {
        if self
            .stream()
            .is_some_and(|stream| cx.now - stream.opened >= STEADY)
        {
            self.setbacks = Setbacks::new(cx.rng);
        }
    }
}
