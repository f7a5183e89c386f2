//! Noticing that a list lacks an object that it should hold.

use std::collections::VecDeque;

use foldhash::HashSet;

use super::{Ledger, ResourceKey, entry::Presence};
use crate::api::{
    Version,
    list::ListEnd,
    object::Object,
    route::{Route, Verb},
    selector::Selector,
};

const MAX_OPEN_LISTS: usize = 32;

/// A list that is passing through.
pub struct Listing {
    resource: ResourceKey,
    namespace: String,
    name: String,
    selector: Selector,
    /// The entries that it has shown.
    shown: HashSet<u64>,
    /// Later entries are proven by replies that are newer than the list.
    last_entry: u64,
    /// `shown` lacks nothing that the list held, so a miss says something about the selector.
    is_whole: bool,
}

/// Lists between two pages, by the token of the next.
#[derive(Default)]
pub struct Pages(VecDeque<(blake3::Hash, Listing)>);

impl Ledger {
    /// Call when the reply's headers have arrived, for a list or a watch that begins with one.
    pub fn begin_list(&mut self, route: &Route<'_>) -> Listing {
        let mut listing = Listing {
            resource: ResourceKey::new(route.resource),
            namespace: route.namespace.to_owned(),
            name: route.name.to_owned(),
            selector: Selector::of(route.query),
            shown: HashSet::default(),
            is_whole: route.verb == Verb::List,
            // A watch may send its headers before it takes its snapshot.
            last_entry: if route.verb == Verb::Watch {
                u64::MAX
            } else {
                self.objects.last_id()
            },
        };
        // Without the earlier pages their objects count as missing, which only costs forwards.
        if let Some(token) = route
            .query
            .get("continue")
            .filter(|token| !token.is_empty())
        {
            listing.is_whole = false;
            let token = blake3::hash(token.as_bytes());
            let continues = |(next, earlier): &(_, Listing)| {
                *next == token && earlier.resource == listing.resource
            };
            let at = self.pages.0.iter().position(continues);
            if let Some((_, earlier)) = at.and_then(|at| self.pages.0.remove(at)) {
                (listing.shown, listing.last_entry) = (earlier.shown, earlier.last_entry);
                listing.is_whole = earlier.is_whole;
            }
        }
        listing
    }

    pub fn saw_item(&mut self, listing: &mut Listing, object: &Object<'_>) {
        listing
            .shown
            .extend(self.observe(listing.resource.as_str(), object, None, false));
    }

    pub fn end_list(&mut self, listing: Listing, end: &ListEnd) {
        if !end.next_page.is_empty() {
            self.pages
                .0
                .push_front((blake3::hash(end.next_page.as_bytes()), listing));
            return self.pages.0.truncate(MAX_OPEN_LISTS);
        }
        if !self.tracks(&listing.resource) {
            return;
        }
        let missing = self.objects.keys_where(|key, entry| {
            key.resource() == listing.resource.as_str()
                && entry.id <= listing.last_entry
                && entry.newest <= end.version.unwrap_or(Version::MAX)
                && !listing.shown.contains(&entry.id)
                && !entry.misses.expects(listing.selector.id, entry.newest)
                && {
                    let (_, namespace, name) = key.parts();
                    (listing.namespace.is_empty() || listing.namespace == namespace)
                        && (listing.name.is_empty() || listing.name == name)
                        && listing
                            .selector
                            .may_select(namespace, name, entry.labels.as_ref())
                }
        });
        for key in missing {
            self.update(key.as_str(), |entry| {
                entry.heard(Presence::Absent);
                if listing.is_whole && end.version.is_some() && entry.newest > 0 {
                    entry.misses.note(listing.selector.id, entry.newest);
                }
            });
        }
    }
}
