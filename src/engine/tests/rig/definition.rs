//! The kind's CRD. A change is in force soon after it is stored, and ends the old watches later.

use std::time::{Duration, Instant};

use http::Method;

use super::{
    Rig, note,
    wire::{self, DEFINITIONS, Sent},
};
use crate::engine::{Caller, Decision, InFlight, OwnReply};

const IN_FORCE_AFTER: Duration = Duration::from_millis(500);
const WATCHES_END_AFTER: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Definition {
    /// How often it has been changed, and when last, until the old watches have ended.
    changes: u64,
    changed: Option<Instant>,
    /// The lowest generation that the proxy may still believe in.
    pub known: u64,
    /// The same for a proxy that has no watch for a change to end.
    pub shown: u64,
    /// The operator's write, and whether it has landed.
    write: Option<(InFlight, bool)>,
}

impl Definition {
    pub fn is_being_written(&self) -> bool {
        self.write.is_some()
    }

    pub fn is_settling(&self) -> bool {
        self.changed.is_some()
    }

    fn generation(&self) -> u64 {
        1 + self.changes
    }
}

impl Rig {
    /// Somebody changes the CRD, unless the last change is still settling.
    pub fn redefine(&mut self) {
        if self.definition.changed.is_none() {
            note!(self, "the CRD changes");
            self.definition.changes += 1;
            self.definition.changed = Some(self.now);
        }
    }

    /// Takes the operator's write of the CRD a step further: sent, landed, replied to.
    pub fn write_definition(&mut self, is_change: bool) {
        note!(self, "the operator's write of the CRD moves on");
        match self.definition.write.take() {
            None => {
                let path = format!("{DEFINITIONS}/things.{}", self.group);
                let sent = Sent::new(Method::PATCH, path, "merge-patch+json", "{}".into());
                // Another caller's writes are never answered, which keeps the CRD itself out of the model.
                if let Decision::Forward(ticket) = self.ask(&sent, Caller::Other) {
                    self.definition.write = Some((ticket, false));
                }
            }
            Some((ticket, false)) => {
                self.definition.write = Some((ticket, true));
                is_change.then(|| self.redefine());
            }
            Some((ticket, true)) => {
                let body = self.show_definition();
                self.deliver_reply(ticket, 200, &body);
            }
        }
    }

    pub fn finish_definition_write(&mut self) {
        while self.definition.is_being_written() {
            self.write_definition(false);
        }
    }

    pub fn relay_definition(&mut self) {
        note!(self, "the operator's watch shows the CRD");
        let event = wire::event("MODIFIED", &self.show_definition());
        self.relay(DEFINITIONS, "watch=true", &event);
    }

    pub fn relay_unreadable_definition(&mut self) {
        self.relay(DEFINITIONS, "watch=true", "a WebSocket's frame\n");
    }

    fn show_definition(&mut self) -> String {
        self.definition.known = self.definition.generation();
        self.definition.shown = self.definition.known;
        wire::definition(self.group, self.definition.known)
    }

    pub fn put_definition_in_force(&mut self) {
        if self.server.generation < self.definition.generation() {
            note!(self, "the CRD is in force");
            self.server.generation = self.definition.generation();
        }
    }

    pub(super) fn keep_definition_deadlines(&mut self) {
        let Some(since) = self.definition.changed.map(|changed| self.now - changed) else {
            return;
        };
        self.blame_all();
        if since >= IN_FORCE_AFTER {
            self.put_definition_in_force();
        }
        if since >= WATCHES_END_AFTER {
            let generation = self.server.generation;
            while let Some(old) = self.own.iter().position(|call| {
                call.stream()
                    .is_some_and(|stream| stream.generation < generation)
            }) {
                self.befall(old, OwnReply::End);
            }
            (self.definition.changed, self.definition.known) = (None, generation);
        }
    }
}
