//! What a reply says about the object that was asked about.
//!
//! A reply that is not understood counts as a sign that the object has changed.

use http::StatusCode;

use super::request::{Access, Subject};
use crate::{
    api::{
        ResourceVersion,
        list::{ListReader, Listed},
        object::{Object, ReplyObjects, Revision},
        reply::Reply,
        route::Verb,
    },
    engine::types::{ObjectKey, Reason},
};

/// What one reply shows.
pub enum Evidence<'a> {
    /// The request was turned away before it got to the object.
    Nothing,
    /// The object, as it was after the request.
    Object(Object<'a>, Revision),
    /// Objects that no proof can be built on: a table's rows, or one under a new name.
    OtherObjects(ReplyObjects<'a>),
    /// A 404.
    Absent {
        /// The message is the storage layer's about this object, and not a webhook's or a gateway's.
        is_from_storage: bool,
    },
    /// A create has failed because the object exists.
    Exists,
    /// The object may differ from what is known.
    MayHaveChanged,
    /// So may these objects, which the delete of a collection has named.
    Deleted(Vec<DeletedObject>),
    /// So may any object of the resource.
    AnyMayHaveChanged,
}

/// An item of the list with which the delete of a collection replies.
pub struct DeletedObject {
    pub key: ObjectKey,
    pub uid: Option<String>,
}

impl<'a> Evidence<'a> {
    /// `reply` is `None` when the body was not read.
    pub fn of(subject: &Subject, code: StatusCode, reply: Option<&'a Reply<'_>>) -> Self {
        if code == StatusCode::UNAUTHORIZED {
            return Self::Nothing;
        }
        if subject.access == Access::WriteAny {
            return Self::of_write_to_collection(subject, code, reply);
        }
        if code.as_u16() >= 400 {
            return Self::of_failure(subject, code, reply);
        }
        match (subject.access, reply) {
            (Access::StatusCodeOnly, _) => Self::Nothing,
            (Access::BlindWrite, Some(reply))
                if subject.is_real_delete && code == StatusCode::OK =>
            {
                Self::of_delete(subject, reply)
            }
            (Access::BlindWrite, _) | (_, None) => Self::MayHaveChanged,
            (_, Some(reply)) if code.is_success() => Self::of_success(subject, reply),
            (_, Some(_)) => Self::MayHaveChanged,
        }
    }

    fn of_write_to_collection(
        subject: &Subject,
        code: StatusCode,
        reply: Option<&Reply<'_>>,
    ) -> Self {
        if subject.verb == Verb::DeleteCollection
            && code.is_success()
            && let Some(reply) = reply
            && let Some(objects) = deleted_objects(subject, reply)
        {
            return Self::Deleted(objects);
        }
        // Even a refusal can come after some of the objects are gone.
        Self::AnyMayHaveChanged
    }

    fn of_failure(subject: &Subject, code: StatusCode, reply: Option<&Reply<'_>>) -> Self {
        let resource = subject.key.resource();
        let name = subject.key.name();
        let status = || reply.and_then(|reply| reply.status().ok());
        match code.as_u16() {
            404 => Self::Absent {
                is_from_storage: status().is_some_and(|status| status.says_absent(resource, name)),
            },
            409 if status().is_some_and(|status| status.says_exists(resource, name)) => {
                Self::Exists
            }
            // The caller may take these to mean that the object is not as it thought.
            409 | 410 | 422 => Self::MayHaveChanged,
            403 | 429 => Self::Nothing,
            // Even a 406 can come after the write was stored.
            _ if subject.is_write() => Self::MayHaveChanged,
            _ => Self::Nothing,
        }
    }

    fn of_success(subject: &Subject, reply: &'a Reply<'_>) -> Self {
        let key = &subject.key;
        match reply.shown(&subject.expected_form) {
            Ok(ReplyObjects::Object(object))
                if object.name == key.name() && object.namespace == key.namespace() =>
            {
                match object.revision() {
                    Ok(revision) => Self::Object(object, revision),
                    Err(_) => Self::MayHaveChanged,
                }
            }
            // What a dry run shows was never stored, so it must not be taken in as objects.
            Ok(_) if subject.access == Access::DryRun => Self::MayHaveChanged,
            Ok(shown) => Self::OtherObjects(shown),
            Err(_) => Self::AnyMayHaveChanged,
        }
    }

    /// A DELETE returns the object whether or not that is gone. It is still stored only if it waits
    /// for a finalizer, or for its grace period.
    fn of_delete(subject: &Subject, reply: &'a Reply<'_>) -> Self {
        match Self::of_success(subject, reply) {
            Self::Object(object, revision) if revision.deleting && object.delays_deletion() => {
                Self::Object(object, revision)
            }
            _ => Self::MayHaveChanged,
        }
    }

    /// The reply's object and its version, unless the request was a dry run.
    pub fn stored_object(&self, subject: &Subject) -> Option<(&Object<'a>, ResourceVersion)> {
        match self {
            Self::Object(object, revision) if subject.access != Access::DryRun => {
                Some((object, revision.version))
            }
            _ => None,
        }
    }

    /// Why a request that always gets this reply can never be proven. `None` if it can be.
    pub fn obstacle(&self, verb: Verb) -> Option<Reason> {
        match self {
            // The removal of the last finalizer returns the old version, and so looks like a no-op.
            Self::Object(_, revision) if revision.deleting && verb != Verb::Delete => {
                Some(Reason::Deleting)
            }
            Self::Object(..) => None,
            Self::Absent {
                is_from_storage: true,
            } if matches!(verb, Verb::Get | Verb::Delete) => None,
            Self::Exists if verb == Verb::Create => None,
            _ => Some(Reason::Failing),
        }
    }
}

/// `None` unless the reply is a whole list.
fn deleted_objects(subject: &Subject, reply: &Reply<'_>) -> Option<Vec<DeletedObject>> {
    let resource = subject.key.resource();
    let mut objects = Vec::new();
    let mut is_whole = false;
    let mut note = |listed: Listed<'_>| match listed {
        Listed::Item(object) => objects.push(DeletedObject {
            key: ObjectKey::new(resource, &object.namespace, &object.name),
            uid: object.uid().map(String::from),
        }),
        Listed::End(_) => is_whole = true,
    };
    let mut reader = ListReader::new(reply.encoding()?, subject.expected_form).ok()?;
    reader.feed(reply.body()?, &mut note).ok()?;
    is_whole.then_some(objects)
}
