//! What is kept of one object whose requests are forwarded.

use super::text::clipped;
use crate::{
    api::{media::Media, route::Verb},
    engine::{cache::Weighed, reason::Reason, request::Incoming, savings::tally::Volume},
};

const CAUSES_A_TARGET: usize = 6;

#[derive(Debug, PartialEq, Eq)]
pub enum Cause {
    Forwarded(Reason),
    RepeatedRead,
    Rewritten,
    /// By this field manager, if another one than the request's own is known.
    Undone(Option<Box<str>>),
}

pub struct Target {
    pub verb: Verb,
    pub group: Box<str>,
    pub plural: Box<str>,
    pub subresource: Box<str>,
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub causes: Vec<(Cause, Volume)>,
}

/// The last two differing bodies that were sent to a target.
pub struct Bodies {
    pub media: Media,
    pub earlier: Option<Box<[u8]>>,
    pub later: Box<[u8]>,
}

impl Target {
    pub fn of(request: &Incoming<'_>) -> Self {
        let route = request.route;
        Self {
            verb: route.verb,
            group: clipped(route.resource.group),
            plural: clipped(route.resource.plural),
            subresource: clipped(route.subresource),
            namespace: clipped(route.namespace),
            name: clipped(route.name),
            causes: Vec::new(),
        }
    }

    /// Returns how often the cause has occurred now. The rarest cause makes room for a new one.
    pub fn count(&mut self, cause: Cause, audit_bytes: u64) -> u64 {
        let at = self.causes.iter().position(|(own, _)| *own == cause);
        let at = at.unwrap_or_else(|| {
            self.causes
                .sort_by_key(|(_, volume)| std::cmp::Reverse(volume.requests));
            self.causes.truncate(CAUSES_A_TARGET - 1);
            self.causes.reserve_exact(1);
            self.causes.push((cause, Volume::default()));
            self.causes.len() - 1
        });
        self.causes[at].1.add_request(audit_bytes);
        self.causes[at].1.requests
    }
}

impl Weighed for Target {
    fn weight(&self) -> usize {
        let names = [
            &self.group,
            &self.plural,
            &self.subresource,
            &self.namespace,
            &self.name,
        ];
        let causes = self.causes.iter().map(|entry| match &entry.0 {
            Cause::Undone(Some(rival)) => size_of_val(entry) + rival.len(),
            _ => size_of_val(entry),
        });
        let names = names.into_iter().map(|name| name.len());
        size_of::<Self>() + names.chain(causes).sum::<usize>()
    }
}

impl Bodies {
    pub fn push(&mut self, media: Media, body: &[u8]) {
        let earlier = std::mem::replace(&mut self.later, body.into());
        self.earlier = (self.media == media).then_some(earlier);
        self.media = media;
    }
}

impl Weighed for Bodies {
    /// A single body holds room for its successor, which then pushes nothing out.
    fn weight(&self) -> usize {
        self.later.len() + self.earlier.as_ref().unwrap_or(&self.later).len()
    }
}
