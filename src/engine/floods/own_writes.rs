//! Telling the echo of the operator's own write from someone else's change.
//!
//! A write's reply has the version of its echo. But the echo often comes first, and can't wait for
//! the reply. So one event may be taken for the echo of a write in flight, until the reply says otherwise.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::api::ResourceVersion;

const REMEMBERED_VERSIONS: usize = 16;
const REMEMBERED_MANAGERS: usize = 4;
/// A write whose caller hangs up never has a reply.
const LONGEST_WRITE: Duration = Duration::from_secs(10);

/// The operator's recent writes to one object.
#[derive(Default)]
pub struct OwnWrites {
    /// The last few field managers that they had.
    pub managers: Vec<String>,
    in_flight: Option<WriteInFlight>,
    /// The versions in the last replies, each with whether the write was to `/status`.
    versions: VecDeque<(ResourceVersion, bool)>,
    /// The highest version that a reply or an event has shown.
    newest: Option<ResourceVersion>,
}

struct WriteInFlight {
    is_status: bool,
    sent: Instant,
    newest_before: Option<ResourceVersion>,
    /// The event that was taken for its echo.
    presumed_echo: Option<ResourceVersion>,
}

/// What the reply to a write shows.
pub struct Written {
    /// The object has a version that was not known when the write was sent.
    pub has_new_version: bool,
    /// The event that was taken for its echo is someone else's.
    pub mistaken_echo: Option<ResourceVersion>,
}

/// The write that an event may be the echo of.
#[derive(Clone, Copy)]
pub struct PossibleWrite {
    pub is_status: bool,
    /// Its reply has come, with the event's version.
    pub has_replied: bool,
}

impl OwnWrites {
    /// A write is forwarded.
    pub fn sent(&mut self, manager: String, is_status: bool, now: Instant) {
        if !self.managers.contains(&manager) {
            self.managers.truncate(REMEMBERED_MANAGERS - 1);
            self.managers.insert(0, manager);
        }
        self.in_flight = Some(WriteInFlight {
            is_status,
            sent: now,
            newest_before: self.newest,
            presumed_echo: None,
        });
    }

    /// A write has ended. `version` is that of the object in its reply, if it has succeeded.
    pub fn replied(&mut self, version: Option<ResourceVersion>, is_status: bool) -> Written {
        let in_flight = self.in_flight.take();
        let newest_before = in_flight
            .as_ref()
            .map_or(self.newest, |write| write.newest_before);
        let presumed_echo = in_flight.and_then(|write| write.presumed_echo);
        // Any other version than the newest is new, even if a restore has made it lower.
        let has_new_version = version.is_some() && version != newest_before;
        if has_new_version && let Some(version) = version {
            self.versions.truncate(REMEMBERED_VERSIONS - 1);
            self.versions.push_front((version, is_status));
            if self.newest == newest_before || self.newest < Some(version) {
                self.newest = Some(version);
            }
        }
        Written {
            has_new_version,
            mistaken_echo: presumed_echo.filter(|echo| Some(*echo) != version),
        }
    }

    /// The write that could have made `version`.
    pub fn possible_write(&self, version: ResourceVersion, now: Instant) -> Option<PossibleWrite> {
        if let Some((_, is_status)) = self.versions.iter().find(|(own, _)| *own == version) {
            return Some(PossibleWrite {
                is_status: *is_status,
                has_replied: true,
            });
        }
        let write = self.in_flight.as_ref()?;
        let is_possible = now - write.sent < LONGEST_WRITE
            && Some(version) > write.newest_before
            && write.presumed_echo.is_none_or(|echo| echo == version);
        is_possible.then_some(PossibleWrite {
            is_status: write.is_status,
            has_replied: false,
        })
    }

    /// An event has come. `echo_of` is the write that it is taken to be the echo of.
    pub fn saw_event(&mut self, version: ResourceVersion, echo_of: Option<PossibleWrite>) {
        self.newest = self.newest.max(Some(version));
        if echo_of.is_some_and(|write| !write.has_replied)
            && let Some(write) = &mut self.in_flight
        {
            write.presumed_echo = Some(version);
        }
    }

    /// The memory that it takes beyond its own size.
    pub fn bytes(&self) -> usize {
        self.managers.iter().map(String::len).sum::<usize>()
            + self.versions.capacity() * size_of::<(ResourceVersion, bool)>()
    }
}
