//! Passing the bytes of one watch to the operator, with some of its events held.
//!
//! `--calm` holds the repeats of a loop or a fight. `--coalesce` also holds other writers' changes:
//! an object's first one passes and opens a **window**, and further ones wait for its end. Neither
//! holds an echo outside a loop, since an operator that writes from its cache needs that at once.
//!
//! Bytes that can't be read pass through unchanged, after all that is held.

use std::{
    task::Waker,
    time::{Duration, Instant},
};

use super::{
    Floods, SHARE,
    queue::ObjectEvent,
    watch_key::WatchKey,
    watches::{Resume, Watch, WatchId},
};
use crate::{
    api::{
        ResourceVersion, Unreadable,
        event::{EventDecoder, EventKind, Frame},
        media::Encoding,
        object::{ExpectedForm, ReplyObjects},
    },
    engine::types::{ObjectKey, ResourceKey, ScopeHash},
};

/// While a watch has this many windows, the events of further objects pass at once.
const MAX_WINDOWS: usize = 4096;

/// A watch whose events may be held. Give it to [`Floods::close_watch`] when it has ended or failed.
pub struct ThinnedWatch {
    pub resume: Resume,
    pub key: WatchKey,
    pub resource: ResourceKey,
    pub(super) id: WatchId,
    pub(super) selection: ScopeHash,
    /// The version that its client resumes from.
    pub(super) named: Option<ResourceVersion>,
    /// That of `--coalesce`.
    pub(super) window: Option<Duration>,
    /// `None` before the reply, and once the rest passes unread.
    pub(super) decoder: Option<EventDecoder>,
}

impl ThinnedWatch {
    /// The bytes that are kept of an unfinished event.
    pub fn unfinished_bytes(&self) -> usize {
        self.decoder.as_ref().map_or(0, EventDecoder::held)
    }
}

/// The state of a watch after a call.
#[derive(Default)]
pub struct Thinned {
    /// When to call [`Floods::send_due`].
    pub next_due: Option<Instant>,
    /// How many events were dropped for a later one since the last call.
    pub replaced: u64,
    /// An event has overtaken another. That must outlast a restart before the client gets the bytes.
    pub has_reordered: bool,
}

/// These append what is to be sent to `out`.
impl Floods {
    /// The apiserver has accepted the watch. `encoding` is `None` if its body can't be cut into events.
    ///
    /// Returns whether a restarted proxy would have to make this watch's client list again.
    pub fn watch_accepted(
        &mut self,
        watch: &mut ThinnedWatch,
        encoding: Option<Encoding>,
        now: Instant,
    ) -> bool {
        if watch.resume == Resume::Relist
            && let Some(named) = watch.named
        {
            self.watches.refuse(watch.key, watch.selection, named, now);
        }
        watch.decoder =
            encoding.map(|encoding| EventDecoder::new(encoding, ExpectedForm::new("", "")));
        self.watches.needs_marker(watch.key)
    }

    /// Takes the watch's next chunk, which the engine has inspected.
    pub fn thin(
        &mut self,
        watch: &mut ThinnedWatch,
        chunk: &[u8],
        now: Instant,
        out: &mut Vec<u8>,
    ) {
        let Some(mut decoder) = watch.decoder.take() else {
            out.extend_from_slice(chunk);
            return;
        };
        let bytes_from_earlier_chunks = decoder.partial().len();
        let mut bytes_in_events = 0;
        let mut is_readable = true;
        // Most watches are of resources that the operator is not changing, and need not be read.
        let must_read = watch.window.is_some()
            || self.loops.follows(&watch.resource)
            || self
                .watches
                .get_mut(watch.id)
                .is_some_and(|watch| !watch.queue.is_idle());
        out.reserve(bytes_from_earlier_chunks + chunk.len());
        let decoded = decoder.feed(chunk, |frame| {
            bytes_in_events += frame.bytes.len();
            if !must_read {
                out.extend_from_slice(frame.bytes);
                return Ok(());
            }
            is_readable = is_readable && self.take_event(watch, frame, now, out).is_ok();
            if !is_readable {
                self.flush(watch, out);
                out.extend_from_slice(frame.bytes);
            }
            Ok(())
        });
        watch.decoder = Some(decoder);
        if decoded.is_err() || !is_readable {
            self.stop_thinning(watch, out);
        }
        if decoded.is_err() {
            // The decoder has neither emitted nor kept the bytes on which it failed.
            let consumed = bytes_in_events.saturating_sub(bytes_from_earlier_chunks);
            out.extend_from_slice(&chunk[consumed..]);
        }
    }

    /// Sends or holds one event. An error, a table's row and an unreadable event are left to the caller.
    fn take_event(
        &mut self,
        thinned: &ThinnedWatch,
        frame: Frame<'_>,
        now: Instant,
        out: &mut Vec<u8>,
    ) -> Result<(), Unreadable> {
        let watch = self.watches.get_mut(thinned.id).ok_or(Unreadable)?;
        let event = frame.event()?;
        if event.kind == EventKind::Bookmark {
            watch
                .queue
                .pass_bookmark(event.version()?, frame.bytes, out);
            return Ok(());
        }
        let ReplyObjects::Object(shown) = event.shown()? else {
            return Err(Unreadable);
        };
        let revision = shown.revision()?;
        let version = revision.version;
        let object = ObjectKey::new(thinned.resource.resource(), &shown.namespace, &shown.name);
        if event.kind != EventKind::Modified {
            watch.windows.pop(&object);
            watch.queue.pass(&object, version, frame.bytes, out);
            return Ok(());
        }

        let class = self.loops.class_of(thinned.key, &object, version);
        let mut due = None;
        if class.is_repeat {
            due = self.loops.held_until(&object, now);
        }
        // An echo must not take along what the window holds back.
        let is_for_window = !revision.deleting && (!class.is_echo || watch.queue.holds(&object));
        if due.is_none() && is_for_window {
            due = watch
                .windows
                .peek(&object)
                .copied()
                .filter(|end| *end > now);
        }
        let Some(due) = due else {
            watch.queue.drop_held(&object);
            watch.queue.pass(&object, version, frame.bytes, out);
            if is_for_window {
                open_window(watch, object, thinned.window, now);
            }
            return Ok(());
        };
        let event = ObjectEvent {
            object,
            version,
            is_echo: class.is_echo,
            bytes: frame.bytes.into(),
        };
        watch.queue.hold(event, due);
        self.keep_within_budget(thinned, out);
        Ok(())
    }

    /// Frees what costs least first. Last of all, the held events are released.
    fn keep_within_budget(&mut self, thinned: &ThinnedWatch, out: &mut Vec<u8>) {
        let budget = self.settings.max_bytes / SHARE;
        if self.watches.bytes() > budget {
            self.watches.drop_closed(|_| true);
        }
        if self.watches.bytes() > budget
            && let Some(watch) = self.watches.get_mut(thinned.id)
        {
            watch.queue.flush(out);
            watch.queue.forget_late_events();
        }
    }

    /// Sends the held events that are due. `waker` is woken if others become due before `next_due`.
    pub fn send_due(
        &mut self,
        thinned: &ThinnedWatch,
        waker: &Waker,
        now: Instant,
        out: &mut Vec<u8>,
    ) -> Thinned {
        let Some(watch) = self.watches.get_mut(thinned.id) else {
            return Thinned::default();
        };
        while watch.windows.peek_lru().is_some_and(|(_, end)| *end <= now) {
            watch.windows.pop_lru();
        }
        for object in watch.queue.take_due(now, out) {
            // Without a new window, an object that never rests would get two events through in each.
            open_window(watch, object, thinned.window, now);
        }
        let next_due = watch.queue.next_due();
        watch.waker = next_due.map(|_| waker.clone());
        Thinned {
            next_due,
            replaced: std::mem::take(&mut watch.queue.replaced),
            has_reordered: watch.queue.has_reordered,
        }
    }

    /// Sends everything, even the start of an unfinished event. Later chunks pass unchanged.
    pub fn stop_thinning(&mut self, watch: &mut ThinnedWatch, out: &mut Vec<u8>) {
        self.flush(watch, out);
        if let Some(decoder) = watch.decoder.take() {
            out.extend_from_slice(decoder.partial());
        }
    }

    fn flush(&mut self, thinned: &ThinnedWatch, out: &mut Vec<u8>) {
        if let Some(watch) = self.watches.get_mut(thinned.id) {
            watch.queue.flush(out);
        }
    }

    /// The watch has ended, or has failed to start.
    pub fn close_watch(&mut self, watch: &ThinnedWatch, now: Instant) {
        self.watches.close(watch.id, now);
    }
}

fn open_window(watch: &mut Watch, object: ObjectKey, window: Option<Duration>, now: Instant) {
    // A full table evicts nothing. If it did, changes that cycle over more objects than fit would
    // never find their window open.
    if let Some(window) = window
        && (watch.windows.len() < MAX_WINDOWS || watch.windows.contains(&object))
    {
        watch.windows.put(object, now + window);
    }
}
