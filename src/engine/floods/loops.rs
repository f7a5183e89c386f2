//! The objects that the operator has written lately, and which of them are in a loop or a fight.

use std::{
    borrow::Cow,
    time::{Duration, Instant},
};

use super::{
    calm::{Calmed, Outlook, Trial},
    finding::{Calming, Flood, RATE_WINDOW},
    history::{Content, EventClass},
    owners::ChildChanges,
    rate::Rate,
    watch_key::WatchKey,
    written::{Write, WrittenObject},
};
use crate::{
    api::ResourceVersion,
    engine::{
        rules::floods::run::{BUSY_RESOURCE, LONGEST_GAP, MANY_LOOPS, NOTABLE_RATE, Pace},
        store::{Cache, Weighed},
        types::{ObjectKey, ResourceKey, ScopeHash},
    },
};

const RESOURCES_BUDGET_BYTES: usize = 64 << 10;
const VERSIONS_BUDGET_BYTES: usize = 256 << 10;

/// How a [`Write`] has ended.
#[derive(Clone, Copy)]
pub enum WriteOutcome {
    /// Its reply has this version.
    Stored(ResourceVersion),
    Conflict,
    Other,
}

/// What the caller has to do with the object's held events.
#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum HeldEvents {
    Keep,
    Release,
}

struct LastVersion(ResourceVersion);

struct WrittenResource {
    rate: Rate,
    trial: Trial,
}

/// The table of written objects.
pub struct Loops {
    objects: Cache<ObjectKey, WrittenObject>,
    /// The version in the last reply, for the objects that are not followed. Most writes are no-ops
    /// or come once, and should take no more room than that.
    last_versions: Cache<ScopeHash, LastVersion>,
    resources: Cache<ResourceKey, WrittenResource>,
    child_changes: ChildChanges,
    /// When an object last wrote in what may become a run.
    last_suspicious_write: Option<Instant>,
    budget: usize,
    rng: fastrand::Rng,
}

impl Loops {
    /// A table of at most `budget` bytes. An object that finds no room is neither named nor slowed.
    pub fn new(budget: usize, seed: u64) -> Self {
        Self {
            objects: Cache::new(budget),
            last_versions: Cache::new(VERSIONS_BUDGET_BYTES),
            resources: Cache::new(RESOURCES_BUDGET_BYTES),
            child_changes: ChildChanges::new(),
            last_suspicious_write: None,
            budget,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// Whether the events of this resource are of interest.
    pub fn follows(&self, resource: &ResourceKey) -> bool {
        self.objects.len() > 0 && self.resources.peek(resource).is_some()
    }

    /// Whether the events of all resources are of interest, for [`Self::child_changed`].
    pub fn follows_children(&self, now: Instant) -> bool {
        self.last_suspicious_write
            .is_some_and(|at| now - at <= LONGEST_GAP)
    }

    /// Someone else has changed `child`, which names `owners`.
    pub fn child_changed(&mut self, child: &ObjectKey, owners: &[Cow<'_, str>]) {
        let before = self.child_changes.count(child.name());
        for owner in owners {
            self.child_changes.add(owner);
        }
        // A child often has its owner's name, and is no child of its own.
        let added = self.child_changes.count(child.name()).wrapping_sub(before);
        self.objects.change(child, |object| {
            object.child_changes = object.child_changes.wrapping_add(added);
        });
    }

    /// Starts to follow the object of a write, unless it is followed already.
    pub fn follow(&mut self, write: &Write) {
        let resource = ResourceKey::new(write.object.resource());
        if self.resources.touch(&resource).is_none() {
            let rate = Rate::new(RATE_WINDOW, write.sent);
            let trial = Trial::default();
            self.resources
                .put(resource, WrittenResource { rate, trial });
        }
        if self.objects.touch(&write.object).is_none() {
            self.objects
                .put(write.object.clone(), WrittenObject::new(write));
        }
    }

    /// Follows an object from the second version that its writes return.
    fn follow_if_changing(&mut self, write: &Write, version: ResourceVersion) {
        let hash = ScopeHash::of(&write.object);
        if self
            .last_versions
            .peek(&hash)
            .is_some_and(|last| last.0 != version)
        {
            self.last_versions.remove(&hash);
            self.follow(write);
        } else {
            self.last_versions.put(hash, LastVersion(version));
        }
    }

    /// A write is forwarded. `manager` gives its field manager.
    pub fn write_sent(&mut self, write: &Write, manager: impl FnOnce() -> String) {
        self.objects.change(&write.object, |object| {
            object
                .own_writes
                .sent(manager(), write.is_status, write.sent);
        });
    }

    /// Takes in how that write has ended.
    pub fn write_ended(
        &mut self,
        write: &Write,
        outcome: WriteOutcome,
        now: Instant,
    ) -> HeldEvents {
        let key = &write.object;
        if let WriteOutcome::Stored(version) = outcome
            && self.objects.peek(key).is_none()
        {
            self.follow_if_changing(write, version);
        }
        let resource = self.resources.touch(&ResourceKey::new(key.resource()));
        let (Some(resource), Some(object)) = (resource, self.objects.touch(key)) else {
            return match outcome {
                WriteOutcome::Conflict => HeldEvents::Release,
                WriteOutcome::Stored(_) | WriteOutcome::Other => HeldEvents::Keep,
            };
        };
        let version = match outcome {
            WriteOutcome::Stored(version) => Some(version),
            WriteOutcome::Conflict | WriteOutcome::Other => None,
        };
        let written = object.own_writes.replied(version, write.is_status);
        let mut outlook = Outlook::GoOn;
        let mut must_release = false;
        if written.has_new_version {
            resource.rate.add(1.0, now);
            outlook = object.count_change(write, self.child_changes.count(key.name()), now);
            if object.run.has_begun() {
                self.last_suspicious_write = Some(now);
            }
        }
        // The operator may be writing from a cache that lacks a held event.
        if matches!(outcome, WriteOutcome::Conflict) {
            must_release = true;
            if let Some(calmed) = &mut object.calmed {
                outlook = calmed.conflicted(now);
            }
        }
        if let Some(version) = written.mistaken_echo {
            must_release = true;
            for (_, history) in &mut object.histories {
                history.disown(version);
            }
        }
        if !must_release && outlook == Outlook::GoOn {
            return HeldEvents::Keep;
        }
        object.end_hold(key, outlook, &mut resource.trial, now);
        HeldEvents::Release
    }

    /// Takes in a MODIFIED event of the watch `watch`. `read_content` is called only if need be.
    ///
    /// Returns whether the event is part of a flood that `--calm` would slow. With a `shortest_hold`, it does.
    pub fn event(
        &mut self,
        watch: WatchKey,
        key: &ObjectKey,
        version: ResourceVersion,
        read_content: impl FnOnce() -> Option<Content>,
        shortest_hold: Option<Duration>,
        now: Instant,
    ) -> bool {
        let add = |object: &mut WrittenObject| object.add_event(watch, version, read_content, now);
        let Some((Some(class), _)) = self.objects.change(key, add) else {
            return false;
        };
        let pace = self.pace_if_not_calmed(key, now);
        let resource = self.resources.touch(&ResourceKey::new(key.resource()));
        let (Some(resource), Some(object)) = (resource, self.objects.touch(key)) else {
            return false;
        };
        if !class.is_repeat {
            // This event passes and wakes the operator, whose next write is thus no sign of anything.
            object.end_hold(key, Outlook::GoOn, &mut resource.trial, now);
            return false;
        }
        if object.calmed.is_none() {
            let is_busy = resource.rate.per_second(now) >= BUSY_RESOURCE;
            let pace = match pace {
                Some(Pace::Even(_)) if !is_busy => return false,
                Some(pace) => pace,
                None => return false,
            };
            if shortest_hold.is_none() {
                return true;
            }
            let is_admitted = object.rest.is_over(now)
                && (matches!(pace, Pace::Quick(_)) || resource.trial.admits(key, pace.gap(), now));
            if !is_admitted {
                return false;
            }
            object.calmed = Some(Calmed::new(pace.gap(), now));
        }
        if object.held_until(now).is_none() {
            self.begin_hold(key, shortest_hold.unwrap_or_default(), now);
        }
        true
    }

    /// The pace of the object's run, if it has one and has yet to be calmed.
    fn pace_if_not_calmed(&self, key: &ObjectKey, now: Instant) -> Option<Pace> {
        let object = self.objects.peek(key)?;
        if object.calmed.is_some() {
            return None;
        }
        let pace = object.run.pace();
        if matches!(pace, Some(Pace::Quick(_))) {
            return pace;
        }
        if let Some(short_pace) = object.run.short_pace()
            && self.has_many_loops(key, now)
        {
            return Some(short_pace);
        }
        pace
    }

    /// Whether many objects of the same resource as `key` are calmed.
    fn has_many_loops(&self, key: &ObjectKey, now: Instant) -> bool {
        let objects = self.objects.iter();
        let calmed = objects
            .filter(|(other, object)| other.resource() == key.resource() && object.is_calmed(now));
        calmed.take(MANY_LOOPS).count() == MANY_LOOPS
    }

    fn begin_hold(&mut self, key: &ObjectKey, shortest: Duration, now: Instant) {
        let objects = self.objects.iter();
        let count = objects.filter(|(_, object)| object.is_calmed(now)).count();
        if let Some(object) = self.objects.touch(key)
            && let Some(calmed) = &mut object.calmed
        {
            calmed.begin_hold(count as u32, self.rng.f64(), shortest, now);
        }
    }

    /// What was made of an event. It is no echo and no repeat if its object is not followed.
    pub fn class_of(
        &self,
        watch: WatchKey,
        key: &ObjectKey,
        version: ResourceVersion,
    ) -> EventClass {
        let Some(object) = self.objects.peek(key) else {
            return EventClass::default();
        };
        let history = object.histories.iter().find(|(own, _)| *own == watch);
        history
            .and_then(|(_, history)| history.class_of(version))
            .unwrap_or_default()
    }

    /// The end of the object's hold, if one is going on.
    pub fn held_until(&self, key: &ObjectKey, now: Instant) -> Option<Instant> {
        self.objects.peek(key)?.held_until(now)
    }

    /// The object has been deleted.
    pub fn forget(&mut self, key: &ObjectKey) {
        self.objects.remove(key);
    }

    pub fn expire(&mut self, now: Instant) {
        self.objects.trim(self.budget, |object| {
            !object.is_calmed(now) && now - object.last_change > LONGEST_GAP
        });
    }

    pub fn bytes(&self) -> usize {
        self.objects.bytes()
    }

    /// Adds the loops and fights to `floods`. `uncalmed` is for those that are not being slowed.
    pub fn find(&self, floods: &mut Vec<Flood>, uncalmed: Calming, now: Instant) {
        for (key, object) in self.objects.iter() {
            if object.is_calmed(now) {
                floods.push(object.flood(key, Calming::Slowed, now));
                continue;
            }
            let window = if object.is_fight(now) {
                LONGEST_GAP
            } else {
                RATE_WINDOW
            };
            let is_repeating = object.last_own_repeat.is_some_and(|at| now - at <= window);
            let is_flood = match object.run.pace() {
                None => false,
                Some(Pace::Quick(_)) => true,
                // A slow loop may be a timer that is meant. A slow fight is still a fault.
                Some(Pace::Even(_)) if object.is_fight(now) => true,
                Some(Pace::Even(_)) => {
                    let resource = self.resources.peek(&ResourceKey::new(key.resource()));
                    resource.is_some_and(|it| it.rate.per_second(now) >= NOTABLE_RATE)
                }
            };
            if is_repeating && is_flood {
                floods.push(object.flood(key, uncalmed, now));
            }
        }
    }
}

impl Weighed for WrittenResource {
    fn weight(&self) -> usize {
        size_of::<Self>()
    }
}

impl Weighed for LastVersion {
    fn weight(&self) -> usize {
        size_of::<Self>()
    }
}
