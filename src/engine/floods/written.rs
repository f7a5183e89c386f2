//! One object that the operator has written lately: its writes, its events, and its holds.

use std::time::Instant;

use super::{
    calm::{Calmed, Outlook, Rest, Trial},
    finding::{Calming, Flood, FloodKind, RATE_WINDOW},
    history::{Content, EventClass, EventHistory},
    own_writes::OwnWrites,
    rate::Rate,
    watch_key::WatchKey,
};
use crate::{
    api::{ResourceVersion, route::Verb},
    engine::{
        rules::floods::{hold::LONGEST_HOLD, run::Run},
        store::Weighed,
        types::ObjectKey,
    },
};

/// An object is followed in this many different watches.
const MAX_WATCHES: usize = 4;
/// Most objects are written once or twice, and their events need not be compared.
const WRITES_BEFORE_COMPARING: u32 = 2;

/// An update or a patch of one object.
pub struct Write {
    pub object: ObjectKey,
    pub verb: Verb,
    pub is_status: bool,
    pub sent: Instant,
}

/// What is kept of one object.
pub struct WrittenObject {
    key_bytes: usize,
    verb: Verb,
    pub own_writes: OwnWrites,
    pub histories: Vec<(WatchKey, EventHistory)>,
    pub run: Run,
    /// Its count in `owners.rs` at its last write.
    pub child_changes: u8,
    /// These three are about the writes that changed it.
    changes: u32,
    rate: Rate,
    pub last_change: Instant,
    /// When the last repeat came that was an echo, and the last that was not.
    pub last_own_repeat: Option<Instant>,
    last_other_repeat: Option<Instant>,
    pub calmed: Option<Calmed>,
    pub rest: Rest,
}

impl WrittenObject {
    pub fn new(write: &Write) -> Self {
        Self {
            key_bytes: write.object.as_str().len(),
            verb: write.verb,
            own_writes: OwnWrites::default(),
            histories: Vec::new(),
            run: Run::default(),
            child_changes: 0,
            changes: 0,
            rate: Rate::new(RATE_WINDOW, write.sent),
            last_change: write.sent,
            last_own_repeat: None,
            last_other_repeat: None,
            calmed: None,
            rest: Rest::default(),
        }
    }

    pub fn is_calmed(&self, now: Instant) -> bool {
        self.calmed
            .as_ref()
            .is_some_and(|calmed| !calmed.has_loop_ended(now))
    }

    pub fn held_until(&self, now: Instant) -> Option<Instant> {
        self.calmed.as_ref()?.held_until(now)
    }

    /// `child_changes` is its count in `owners.rs`.
    pub fn count_change(&mut self, write: &Write, child_changes: u8, now: Instant) -> Outlook {
        let gap = now - std::mem::replace(&mut self.last_change, now);
        self.verb = write.verb;
        self.changes = self.changes.saturating_add(1);
        self.rate.add(1.0, now);
        if std::mem::replace(&mut self.child_changes, child_changes) != child_changes {
            self.run.excuse();
        }
        match &mut self.calmed {
            Some(calmed) => calmed.wrote(write.sent),
            None => {
                self.run.add(gap);
                Outlook::GoOn
            }
        }
    }

    /// Ends the hold, and the calming too unless the outlook is to go on.
    pub fn end_hold(&mut self, key: &ObjectKey, outlook: Outlook, trial: &mut Trial, now: Instant) {
        let Some(calmed) = &mut self.calmed else {
            return;
        };
        calmed.end_hold(now);
        let has_failed_trial = trial.interrupt(key, now);
        if outlook == Outlook::Ineffective {
            self.rest.begin(now);
        }
        if outlook == Outlook::LoopHasEnded {
            self.run = Run::default();
        }
        if outlook != Outlook::GoOn || has_failed_trial {
            self.calmed = None;
        }
    }

    /// `None` for an event that was seen before, as after a resume, or that is in a watch too many.
    pub fn add_event(
        &mut self,
        watch: WatchKey,
        version: ResourceVersion,
        read_content: impl FnOnce() -> Option<Content>,
        now: Instant,
    ) -> Option<EventClass> {
        let is_new_watch = self.histories.iter().all(|(own, _)| *own != watch);
        if is_new_watch && self.histories.len() < MAX_WATCHES {
            self.histories.reserve_exact(1);
            self.histories.push((watch, EventHistory::default()));
        }
        let (_, history) = self.histories.iter_mut().find(|(own, _)| *own == watch)?;
        if history.class_of(version).is_some() {
            return None;
        }
        if self
            .calmed
            .as_ref()
            .is_some_and(|calmed| calmed.has_loop_ended(now))
        {
            self.calmed = None;
            self.run = Run::default();
        }
        let mut content = None;
        if self.changes >= WRITES_BEFORE_COMPARING {
            content = read_content();
        }
        let write = self.own_writes.possible_write(version, now);
        let class = history.add(version, content, write, &self.own_writes.managers, now);
        let echo_of = if class.is_echo { write } else { None };
        self.own_writes.saw_event(version, echo_of);
        match (class.is_repeat, class.is_echo) {
            (true, true) => self.last_own_repeat = Some(now),
            (true, false) if class.may_undo => self.last_other_repeat = Some(now),
            (true, false) | (false, true) => {}
            (false, false) => self.run.excuse(),
        }
        Some(class)
    }

    pub fn is_fight(&self, now: Instant) -> bool {
        self.last_other_repeat
            .is_some_and(|at| now - at <= LONGEST_HOLD)
    }

    pub fn flood(&self, key: &ObjectKey, calming: Calming, now: Instant) -> Flood {
        let is_fight = self.is_fight(now);
        let kind = if is_fight {
            FloodKind::Fight
        } else {
            FloodKind::Loop
        };
        let mut flood = Flood::new(kind, key, self.verb, self.rate.per_second(now), calming);
        for (_, history) in &self.histories {
            flood.fields.extend(history.repeated_fields.iter().cloned());
            if is_fight && history.other_writer.is_some() {
                flood.other_writer.clone_from(&history.other_writer);
            }
        }
        flood.fields.sort();
        flood.fields.dedup();
        flood
    }
}

impl Weighed for WrittenObject {
    fn weight(&self) -> usize {
        let mut bytes = size_of::<Self>() + self.key_bytes + self.own_writes.bytes();
        for entry in &self.histories {
            bytes += size_of_val(entry) + entry.1.bytes();
        }
        bytes
    }
}
