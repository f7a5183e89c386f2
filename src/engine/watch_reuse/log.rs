//! The last events of a stream, from which a watch that joins it catches up.

use std::time::{Duration, Instant};

use crate::{
    api::{
        ResourceVersion, Unreadable,
        event::{EventDecoder, EventKind, Frame},
        media::Encoding,
        object::ExpectedForm,
    },
    engine::rules::verification,
};

/// Only one event in this long is read to see whether the version moves.
const SAMPLING: Duration = Duration::from_millis(100);

/// A stream's recent events, as the apiserver sent them.
///
/// Most versions are read only when a watch joins or the log is full, so an event costs one copy.
pub struct EventLog {
    state: State,
    encoding: Encoding,
    /// Whole events, in the order in which they came.
    events: Vec<u8>,
    limit: usize,
    /// The highest version that has been read, and when that was.
    newest: Option<(ResourceVersion, Instant)>,
    /// When the stream was last known to deliver what etcd stores.
    last_moved: Instant,
}

#[derive(Clone, Copy)]
enum State {
    /// The stream began with an ADDED for every object, in no order. Any other event ends those.
    Unordered,
    /// `events` holds every event after this version.
    After(ResourceVersion),
    /// An event was missed, unreadable or an ERROR.
    Broken,
}

impl EventLog {
    /// A log of at most `limit` bytes. `from` is `None` for a stream that begins with every object.
    pub fn new(from: Option<ResourceVersion>, limit: usize, sent: Instant) -> Self {
        Self {
            state: from.map_or(State::Unordered, State::After),
            encoding: Encoding::Json,
            events: Vec::new(),
            limit,
            newest: from.map(|version| (version, sent)),
            last_moved: sent,
        }
    }

    /// Takes in the stream's next event.
    pub fn push(&mut self, frame: Frame<'_>, now: Instant) {
        self.note_progress(frame, now);
        self.encoding = frame.encoding;
        let length = self.events.len() + frame.bytes.len();
        match self.state {
            State::Broken => {}
            State::Unordered
                if frame
                    .event()
                    .is_ok_and(|event| event.kind == EventKind::Added) => {}
            State::After(_) if length <= self.limit => {
                if length > self.events.capacity() {
                    self.events
                        .reserve_exact(self.limit.min(2 * length) - self.events.len());
                }
                self.events.extend_from_slice(frame.bytes);
            }
            // Start afresh after this event. A watch that names an earlier version is forwarded.
            State::Unordered | State::After(_) => {
                self.events.clear();
                self.state = version_of(frame).map_or(State::Broken, State::After);
            }
        }
    }

    fn note_progress(&mut self, frame: Frame<'_>, now: Instant) {
        if self.newest.is_some_and(|(_, read)| now - read < SAMPLING) {
            return;
        }
        let Ok(event) = frame.event() else { return };
        let Ok(version) = event.version() else { return };
        if self.newest.is_some_and(|(newest, _)| version <= newest) {
            return;
        }
        let is_bookmark = event.kind == EventKind::Bookmark;
        self.newest = Some((version, now));
        if let Some(contact) = verification::last_contact_with_etcd(is_bookmark, now) {
            self.last_moved = self.last_moved.max(contact);
        }
    }

    /// When the stream was last known to deliver what etcd stores.
    pub fn last_moved(&self) -> Instant {
        self.last_moved
    }

    /// An event has been missed, so no watch can join any more.
    pub fn mark_broken(&mut self) {
        self.state = State::Broken;
        self.events = Vec::new();
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.events.capacity()
    }

    /// Gives up what is over a new limit.
    pub fn shrink_to(&mut self, limit: usize) {
        self.limit = limit;
        if self.events.capacity() > limit {
            let last = self.versions().ok().and_then(|all| all.last().copied());
            self.state = last.map_or(State::Broken, |(version, _)| State::After(version));
            self.events = Vec::new();
        }
    }

    /// Every event after `version`, if that is one of the stream's and they are all held. A client
    /// never goes back behind a version that it has named, so the earlier ones are dropped.
    pub fn resume(&mut self, version: ResourceVersion) -> Option<&[u8]> {
        let versions = self.versions().ok()?;
        let (_, end) = versions.iter().rfind(|(own, _)| *own == version)?;
        self.events.drain(..*end);
        self.events.shrink_to_fit();
        self.state = State::After(version);
        Some(&self.events)
    }

    /// Each version that a watch could resume from, with where the events after it begin.
    fn versions(&self) -> Result<Vec<(ResourceVersion, usize)>, Unreadable> {
        let State::After(first) = self.state else {
            return Err(Unreadable);
        };
        let mut versions = vec![(first, 0)];
        let mut end = 0;
        EventDecoder::new(self.encoding, ExpectedForm::new("", "")).feed(
            &self.events,
            |frame| {
                end += frame.bytes.len();
                versions.push((version_of(frame)?, end));
                Ok(())
            },
        )?;
        if !versions.is_sorted_by_key(|(version, _)| *version) {
            return Err(Unreadable);
        }
        Ok(versions)
    }
}

fn version_of(frame: Frame<'_>) -> Result<ResourceVersion, Unreadable> {
    let event = frame.event()?;
    match event.kind {
        EventKind::Error => Err(Unreadable),
        _ => event.version(),
    }
}
