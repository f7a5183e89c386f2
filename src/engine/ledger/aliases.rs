//! One object under two API groups, as when an aggregated API serves a CRD's objects. A write
//! through one group must end the proofs under the other before the operator gets its reply.

use std::time::Instant;

use http::StatusCode;

use super::{continuity::Watch, store::Entry, upkeep::Ledger};
use crate::{
    api::{ResourceVersion, reply::Reply, route::Verb},
    engine::{
        key::{ObjectKey, ScopeHash},
        request::{Evidence, Subject},
    },
};

impl Ledger {
    pub(super) fn doubt_aliases(
        &mut self,
        write: &Subject,
        evidence: &Evidence<'_>,
        code: StatusCode,
        reply: Option<&Reply<'_>>,
        now: Instant,
    ) {
        // A 406 is about the reply's form, and can come after the write was stored.
        let is_refused = code.is_client_error() && code != StatusCode::NOT_ACCEPTABLE;
        if is_refused && write.verb != Verb::DeleteCollection {
            return;
        }
        let key = &write.key;
        match evidence {
            Evidence::Nothing => {}
            Evidence::Object(object, revision) => {
                let version = Some(revision.version);
                if let Some(uid) = object.uid() {
                    self.doubt_under_other_groups(key, ScopeHash::uid(&uid), |_, alias, _| {
                        alias.known.newest() != version
                    });
                }
                self.doubt_under_other_groups(
                    key,
                    ScopeHash::namesakes(key),
                    |alias_key, alias, progress| {
                        // An absent object has no uid, and Calico shows another under each group.
                        let may_be_created =
                            code == StatusCode::CREATED && !alias.known.is_present();
                        let is_same_plural = alias_key.resource().plural == key.resource().plural;
                        // Had the write changed it at an earlier version, its watch would have shown that.
                        let is_unseen = alias.known.newest().max(progress) < version;
                        may_be_created || is_same_plural && is_unseen
                    },
                );
            }
            Evidence::Deleted(objects) => {
                for object in objects {
                    self.doubt_all_aliases(&object.key, object.uid.as_deref());
                }
            }
            // These are not told by the reply, or the request does not name them.
            _ if key.name().is_empty() => {
                if write.verb == Verb::DeleteCollection {
                    let namespace = ScopeHash::namespace(key.namespace());
                    self.verifier.invalidations.invalidate(namespace, now);
                }
            }
            // A delete, or a write whose result is not shown.
            _ => {
                let uid = reply.and_then(|reply| reply.uid(&write.origin));
                self.doubt_all_aliases(key, uid.as_deref());
            }
        }
    }

    fn doubt_all_aliases(&mut self, written: &ObjectKey, uid: Option<&str>) {
        self.doubt_under_other_groups(written, ScopeHash::namesakes(written), |_, _, _| true);
        if let Some(uid) = uid {
            self.doubt_under_other_groups(written, ScopeHash::uid(uid), |_, _, _| true);
        }
    }

    /// `may_have_changed` also gets the version that the object's watch has reached.
    fn doubt_under_other_groups(
        &mut self,
        written: &ObjectKey,
        tag: ScopeHash,
        may_have_changed: impl Fn(&ObjectKey, &Entry, Option<ResourceVersion>) -> bool,
    ) {
        let mut aliases = Vec::new();
        for key in self.objects.with_tag_outside(tag, written.resource().group) {
            let Some(entry) = self.objects.get(key.as_str()) else {
                continue;
            };
            let progress = self.watches.get(&entry.watch).map(Watch::progress);
            if may_have_changed(key, entry, progress) {
                aliases.push(key.clone());
            }
        }
        for key in aliases {
            self.doubt(key.as_str());
            self.sightings.unknown(key.resource());
        }
    }
}
