//! How much of an object may change while a request on it stays a no-op.
//!
//! A Deployment's status changes all the time, and an apply of its spec is a no-op regardless. So a
//! proof has a **tolerance**: nothing, the resourceVersion, or the status too.

use bytes::Bytes;

use super::{fingerprint::Candidate, request::Access};
use crate::api::{
    body::WriteTarget,
    media::ContentType,
    object::{Difference, ExpectedForm, Form},
    route::Verb,
};

/// A request's tolerance. Finding it can take a parse, which most forwards never need.
pub enum Tolerance {
    Known(Difference),
    /// What the verb allows at most. The body may allow less.
    DependsOnBody {
        at_most: Difference,
        body: Bytes,
        media: ContentType,
    },
}

impl Tolerance {
    /// `status_form` is the form in which the kind is known to have a status subresource.
    pub fn of(candidate: &Candidate<'_>, status_form: Option<Form>) -> Self {
        let route = candidate.incoming.route;
        // A CRD can have the subresource at one API version and not at another.
        let has_status_subresource =
            status_form.is_some_and(|form| ExpectedForm::new(route.version, "").is_whole(form));
        let is_merge = matches!(candidate.media, ContentType::Apply | ContentType::Merge);
        let at_most = match route.verb {
            // The reply of a dry run holds the version, and is repeated as it came.
            _ if candidate.access == Access::DryRun => Difference::Nothing,
            // A create that fails because the object exists does so whatever its status.
            Verb::Create if has_status_subresource => return Self::Known(Difference::Status),
            Verb::Get | Verb::Delete | Verb::Create => return Self::Known(Difference::Version),
            Verb::Patch if is_merge && has_status_subresource && route.subresource.is_empty() => {
                Difference::Status
            }
            _ => Difference::Version,
        };
        Self::DependsOnBody {
            at_most,
            body: candidate.body.clone(),
            media: candidate.media,
        }
    }

    /// The most that may change. The body is parsed the first time, if need be.
    pub fn get(&mut self) -> Difference {
        let tolerance = match self {
            Self::Known(tolerance) => *tolerance,
            Self::DependsOnBody {
                at_most,
                body,
                media,
            } => allowed_by_body(body, *media).min(*at_most),
        };
        *self = Self::Known(tolerance);
        tolerance
    }
}

fn allowed_by_body(body: &[u8], media: ContentType) -> Difference {
    // A JSON patch is unreadable here, and rightly so: it can test or copy any field.
    let Ok(target) = WriteTarget::read(body, media) else {
        return Difference::Nothing;
    };
    if target.is_tied_to_a_version {
        // At any other version it would get a conflict.
        return Difference::Nothing;
    }
    if target.sets_status {
        // Not every kind ignores the status in a write to its main resource.
        return Difference::Version;
    }
    Difference::Status
}
