//! The last events of a stream, from which a watch that joins it catches up.

use crate::api::{
    ResourceVersion, Unreadable,
    event::{Decoder, EventKind, Frame},
    media::Encoding,
    object::Origin,
};

/// Versions are read only when a watch joins or the log is full, so that an event costs one copy.
pub struct Log {
    state: State,
    encoding: Encoding,
    /// Whole events, in the order in which they came.
    events: Vec<u8>,
    limit: usize,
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

impl Log {
    /// `from` is `None` for a stream that begins with every object.
    pub fn new(from: Option<ResourceVersion>, limit: usize) -> Self {
        Self {
            state: from.map_or(State::Unordered, State::After),
            encoding: Encoding::Json,
            events: Vec::new(),
            limit,
        }
    }

    pub fn push(&mut self, frame: Frame<'_>) {
        self.encoding = frame.encoding;
        let length = self.events.len() + frame.bytes.len();
        match self.state {
            State::Broken => {}
            State::Unordered if frame.event().is_ok_and(|it| it.kind == EventKind::Added) => {}
            State::After(_) if length <= self.limit => {
                if length > self.events.capacity() {
                    self.events
                        .reserve_exact(self.limit.min(2 * length) - self.events.len());
                }
                self.events.extend_from_slice(frame.bytes);
            }
            State::Unordered | State::After(_) => {
                self.events.clear();
                self.state = version_of(frame).map_or(State::Broken, State::After);
            }
        }
    }

    pub fn spoil(&mut self) {
        (self.state, self.events) = (State::Broken, Vec::new());
    }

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
        let (mut versions, mut end) = (vec![(first, 0)], 0);
        Decoder::new(self.encoding, Origin::new("", "")).feed(&self.events, |frame| {
            end += frame.bytes.len();
            versions.push((version_of(frame)?, end));
            Ok(())
        })?;
        let is_ordered = versions.is_sorted_by_key(|(version, _)| *version);
        is_ordered.then_some(versions).ok_or(Unreadable)
    }
}

fn version_of(frame: Frame<'_>) -> Result<ResourceVersion, Unreadable> {
    let event = frame.event()?;
    match event.kind {
        EventKind::Error => Err(Unreadable),
        _ => event.version(),
    }
}
