//! What a watch does when it ends early, or when one of its requests fails.

use std::time::Duration;

use super::{
    End, Phase, Watch,
    backoff::{Backoff, SHORTEST_WAIT},
};
use crate::engine::{
    effect::{Notice, OwnRequestError, WatchEnding},
    store::ResetCause,
    watches::{context::Context, events},
};

/// A watch that stayed open this long was no failure.
const STEADY: Duration = Duration::from_secs(10);
/// An apiserver that is starting can refuse a watch that it allowed before.
const FORGIVEN_REFUSALS: u32 = 4;
const MAX_RESUMES: u32 = 3;
/// Shorter than any apiserver's restart, so that a resume cannot skip over one.
const MAX_RESUME_DELAY: Duration = Duration::from_secs(2);

impl Watch {
    /// The store has dropped the watch, whatever it was doing.
    pub fn reset(&mut self, cause: ResetCause, cx: &mut Context<'_>) {
        let has_nothing_to_lose = matches!(
            self.phase,
            Phase::Waiting { resume: None, .. } | Phase::Ended(_)
        );
        if has_nothing_to_lose {
            return;
        }
        let cause = match cause {
            ResetCause::Redefined => "its CRD may have changed",
            ResetCause::Restored => "the apiserver's versions have gone back",
            ResetCause::NewIdentity => "the proxy's identity has changed",
        };
        self.start_over(cause, None, cx);
    }

    /// The apiserver has ended the watch before its time.
    pub(super) fn closed(&mut self, cx: &mut Context<'_>) {
        cx.outbox.tell(Notice::StreamEnded(WatchEnding::Early));
        self.forget_old_failures(cx);
        let resume = events::closed(cx.store, self.id, cx.now);
        if resume.is_none() || self.backoff.resumes >= MAX_RESUMES {
            return self.start_over("it ended early", None, cx);
        }
        self.backoff.resumes += 1;
        self.update_last_needed(cx.store);
        let until = cx.some_time_within(cx.spread.min(MAX_RESUME_DELAY));
        let waiting = Phase::Waiting {
            until,
            earliest: until,
            resume,
        };
        self.enter(waiting, cx);
    }

    /// A resume is tried once. An apiserver that is unreachable even briefly may come back changed.
    pub(super) fn cannot_resume(&mut self, error: &OwnRequestError, cx: &mut Context<'_>) {
        self.start_over(&format!("it cannot resume: {error}"), Some(error), cx);
    }

    /// Drops the objects that rest on the watch, and starts it afresh after a wait. `cause` is for the log.
    pub fn start_over(
        &mut self,
        cause: &str,
        error: Option<&OwnRequestError>,
        cx: &mut Context<'_>,
    ) {
        cx.outbox.tell(Notice::ProofsDropped {
            resource: self.target.resource.clone(),
            cause: cause.to_owned(),
        });
        self.forget_old_failures(cx);
        self.update_last_needed(cx.store);
        events::lost(cx.store, self.id, cx.now);
        self.back_off(error, cx);
    }

    /// A request on the way to opening the watch has failed.
    pub(super) fn fail(&mut self, error: OwnRequestError, cx: &mut Context<'_>) {
        let resource = self.target.resource.clone();
        let is_gone = matches!(error, OwnRequestError::Unserved) || error.code() == Some(404);
        if is_gone && self.has_run {
            // Its CRD was deleted. A repeat on a new one starts a new watch.
            return self.stop(End::Unneeded, cx);
        }
        let is_unwatchable = matches!(error, OwnRequestError::Unwatchable)
            || matches!(error.code(), Some(400 | 405 | 406 | 422 | 501));
        if is_gone || is_unwatchable {
            cx.outbox.tell(Notice::Unwatchable { resource, error });
            return self.stop(End::Unwatchable, cx);
        }
        if let OwnRequestError::Refused { verb, .. } = error
            && error.code() == Some(403)
        {
            self.backoff.refusals += 1;
            if !self.has_run || self.backoff.refusals > FORGIVEN_REFUSALS {
                return self.stop(End::Forbidden(verb), cx);
            }
        }
        self.back_off(Some(&error), cx);
        // One failure is usual: a new CRD's first watch gets a 429.
        if self.backoff.has_failed {
            cx.outbox.tell(Notice::CannotWatch { resource, error });
        }
        self.backoff.has_failed = true;
    }

    pub(super) fn back_off(&mut self, error: Option<&OwnRequestError>, cx: &mut Context<'_>) {
        let spread_out = cx.some_time_within(cx.spread);
        let until = spread_out + self.backoff.wait_after(error, cx.rng);
        let earliest = match error {
            Some(OwnRequestError::Unreachable(_)) => spread_out + SHORTEST_WAIT,
            _ => until,
        };
        let waiting = Phase::Waiting {
            until,
            earliest,
            resume: None,
        };
        self.enter(waiting, cx);
    }

    fn forget_old_failures(&mut self, cx: &mut Context<'_>) {
        if let Some(open) = self.open_request()
            && cx.now - open.opened >= STEADY
        {
            self.backoff = Backoff::new(cx.rng);
        }
    }
}
