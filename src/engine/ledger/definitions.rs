//! What passes through about a CRD. A new schema or storage version can turn a no-op into a write,
//! and the old watches outlive it for a while, so the proxy ends its own and waits.

use std::time::Instant;

use super::{
    continuity::CRD_SETTLING,
    store::LANDING_TIME,
    upkeep::{Ledger, Void},
};
use crate::{
    api::{
        object::{Digest, Object},
        resource::Resource,
    },
    engine::{
        cache::Weighed,
        key::{Kinds, ScopeHash},
        request::{Access, Evidence, Subject},
    },
};

impl Weighed for Digest {
    fn weight(&self) -> usize {
        size_of::<Self>()
    }
}

impl Ledger {
    /// No watch of the resource may start, since it could still get the old definition.
    pub fn is_being_redefined(&self, resource: Resource<'_>, now: Instant) -> bool {
        self.changing.is_ahead(|| ScopeHash::around(resource), now)
    }

    /// A CRD that is seen for the first time may be one that has just changed.
    pub(super) fn saw_definition(
        &mut self,
        definition: &Object<'_>,
        is_deleted: bool,
        now: Instant,
    ) {
        let (kinds, generations) = (Kinds::defined_by(&definition.name), &mut self.generations);
        let generation = definition.generation().ok().filter(|_| !is_deleted);
        if generation.is_none() || generations.touch(&kinds.reach()).copied() != generation {
            generation.map(|generation| generations.put(kinds.reach(), generation));
            self.redefine(kinds, now, now);
            self.trim(now);
        }
    }

    /// Takes in the reply to a request on the CRD of `kinds`, beyond the CRDs that it shows.
    pub(super) fn heard_of_definition(
        &mut self,
        kinds: Kinds,
        subject: &Subject,
        evidence: &Evidence<'_>,
        is_unknown: bool,
        now: Instant,
    ) {
        let may_land = is_unknown && subject.is_write();
        match evidence {
            Evidence::Object(object, _) if subject.access != Access::DryRun => {
                self.saw_definition(object, false, now)
            }
            Evidence::Nothing | Evidence::Exists | Evidence::Object(..) => {}
            Evidence::Others(_) if subject.access == Access::Read => {}
            _ => self.redefine(kinds, if may_land { now + LANDING_TIME } else { now }, now),
        }
    }

    fn redefine(&mut self, kinds: Kinds, stored_by: Instant, now: Instant) {
        self.changing
            .extend(kinds.reach(), stored_by + CRD_SETTLING);
        self.void(kinds, Void::Redefined, now);
    }
}
