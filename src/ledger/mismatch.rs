//! Observe mode: whether the answer that was withheld would have been right.

use http::StatusCode;

use super::{
    Ledger,
    finding::Finding,
    history::{Span, Tolerance},
    request::Subject,
    ticket::{Attempt, Trial},
};
use crate::api::{json, reply::Reply};

impl Ledger {
    /// A reply at a newer version may pass here and still be found out by the watch.
    pub(super) fn withheld_answer_agrees(
        &mut self,
        subject: &Subject,
        trial: &mut Trial,
        attempt: Option<&Attempt>,
        finding: &Finding<'_>,
        reply: &Reply<'_>,
    ) -> bool {
        let is_overloaded =
            reply.code.is_server_error() || reply.code == StatusCode::TOO_MANY_REQUESTS;
        let Some(answer) = trial.withheld.as_ref().filter(|_| !is_overloaded) else {
            return true;
        };
        let (Some(body), withheld) = (
            reply.body().filter(|_| answer.head.matches(reply)),
            answer.body(),
        ) else {
            return false;
        };
        if withheld == body {
            return true;
        }
        let Some(((real, after), attempt)) = finding.stored_object(subject).zip(attempt) else {
            return false;
        };
        if after == attempt.before {
            // Metadata that was cut from a whole object can have its keys in another order.
            return json::canonical(body).is_ok_and(|body| json::canonical(&withheld) == Ok(body));
        }
        let tolerance = trial.terms.tolerance();
        if tolerance == Tolerance::Nothing {
            return false;
        }
        if attempt.had_state {
            self.update(subject.key.as_str(), |entry| {
                entry.observed = Some(Span {
                    before: attempt.before,
                    after,
                    tolerance,
                });
                entry.settle();
            });
            return true;
        }
        // The watch has nothing to compare its events with, so the two replies must do.
        let headers = answer.head.headers.iter().cloned().collect();
        let withheld = Reply::new(reply.code, &headers, Some(&withheld));
        let digests = withheld
            .shown(&subject.origin)
            .ok()
            .and_then(|shown| shown.objects().first()?.digests().ok());
        digests
            .zip(real.digests().ok())
            .is_some_and(|(withheld, real)| {
                withheld.main == real.main
                    && (tolerance == Tolerance::Status || withheld.status == real.status)
            })
    }
}
