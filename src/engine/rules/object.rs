//! What is known of one tracked object, and how replies and events change that.
//!
//! They arrive late, twice and out of order. So the known version only rises, and what comes
//! without a version can only take proofs away. Proofs live inside the state that they are about,
//! and go with it.
//!
//! ```text
//! apply           answered locally; the object is at version 7
//!                 someone else edits the object: 8
//! relayed event   taken in here, and only then delivered      the proof, at 7, is not current
//! apply           forwarded; the reply is at 9                the repair, and no proof
//! own watch       8, then 9                                   nothing new
//! ```

use std::time::Instant;

use super::{
    freshness::Freshness,
    proof::{Proof, ProofSet},
    view::{Source, View},
};
use crate::api::{
    ResourceVersion,
    object::{Difference, Digests, Form, Object, Revision, Shape},
};

enum Presence {
    /// Becomes `Present` when a newer version is seen or a forward finds the object, and `Absent`
    /// when a forward gets a 404.
    Unknown,
    /// Becomes `Present` when a newer version is seen, and `Unknown` on any other sign of the
    /// object but an old version from a relayed list or watch.
    Absent(ProofSet),
    /// Becomes `Unknown` on a deletion, a 404, or a write that did not show its result.
    Present(Vec<View>),
}

/// All that is known of one object, with the proofs about it.
pub struct ObjectState {
    presence: Presence,
    /// Has the highest version seen anywhere. A view is current only while it is at that version.
    freshness: Freshness,
    /// How far the own watch had come when tracking began.
    tracked_from: ResourceVersion,
    /// The own watch has shown, or will show, every version after the newest.
    is_followed: bool,
}

/// Proofs, and whether they are about the newest version that has been seen.
pub struct KeptProofs<'a> {
    pub set: &'a ProofSet,
    pub is_about_newest: bool,
}

impl ObjectState {
    /// Starts tracking. `version` and `content` are from the last reply to a request on the object,
    /// since which anything may have happened.
    pub fn new(
        tracked_from: ResourceVersion,
        version: Option<ResourceVersion>,
        content: Option<(Form, Digests)>,
    ) -> Self {
        let mut state = Self {
            presence: Presence::Unknown,
            freshness: Freshness::default(),
            tracked_from,
            is_followed: false,
        };
        if let Some(version) = version {
            state.freshness.saw(version);
            state.presence = Presence::Present(match content {
                Some((form, digests)) => vec![View::new(form, Some(version), Some(digests))],
                None => Vec::new(),
            });
        }
        state
    }

    /// Takes in one version of the object, and returns the most that it was seen to differ by.
    /// `object` is `None` where only the version is real, as in a dry run's reply.
    pub fn saw(
        &mut self,
        revision: Revision,
        object: Option<&Object<'_>>,
        source: Source,
    ) -> Option<Difference> {
        let version = revision.version;
        let previous = self.newest();
        self.freshness.saw(version);
        let is_newest = self.newest() == Some(version);
        if revision.deleting && Some(version) > previous {
            // Whatever it tolerates, no proof outlasts a change of an object that is being deleted.
            // The only new one can be that of a DELETE: see `Evidence::obstacle`.
            self.doubt();
            return None;
        }
        if !self.is_present() {
            // A version that was known before may be a late echo of a deleted object. Only a
            // forward's reply can't be late.
            if Some(version) > previous || is_newest && source == Source::Forward {
                self.presence = Presence::Present(Vec::new());
            } else if self.is_absent() && source == Source::OwnWatch {
                self.doubt();
            }
        }
        let Presence::Present(views) = &mut self.presence else {
            return None;
        };
        if is_newest && source != Source::Elsewhere {
            self.is_followed = true;
        }
        if previous.is_none() && version <= self.tracked_from {
            // Only a failing create is proven without a version, and it came after this version.
            for view in views.iter_mut() {
                view.set_first_version(version);
            }
        }
        if is_newest
            && let Some(object) = object
            && object.form.shape == Shape::Full
        {
            find_or_add_view(views, object.form);
        }
        let mut most = None;
        for view in views {
            most = most.max(view.saw(version, object, source));
        }
        most
    }

    /// Takes in a DELETED event. On a relayed watch, the object may only have left a selector.
    pub fn saw_deleted(&mut self, version: ResourceVersion, source: Source) {
        if source == Source::OwnWatch {
            // The own watch is believed even when it seems late, since a 409 or a 404 has no
            // version to set against it.
            self.saw_without_version(Exists::No);
        } else {
            let is_late = Some(version) < self.newest();
            let is_known = Some(version) == self.newest() && !self.is_present();
            if !is_late && !is_known {
                self.doubt();
            }
        }
        self.freshness.saw(version);
    }

    /// Takes in a 404, a failed create or a list that lacks the object. These may be stale, so they
    /// never make a state. They end one that they contradict.
    pub fn saw_without_version(&mut self, exists: Exists) {
        match (&self.presence, exists) {
            // The object may have been otherwise in between, so a forward in flight proves nothing.
            (Presence::Present(_), Exists::Yes) | (Presence::Absent(_), Exists::No) => {
                self.freshness.doubt();
            }
            _ => self.doubt(),
        }
    }

    /// Something may have happened to the object. All its proofs go.
    pub fn doubt(&mut self) {
        self.presence = Presence::Unknown;
        self.is_followed = false;
        self.freshness.doubt();
    }

    /// The own watch may have skipped a version, so it can confirm nothing that is under way.
    pub fn lose_track(&mut self) {
        self.is_followed = false;
        self.freshness.doubt();
        self.retain_proofs(|proof| proof.pending.is_none());
    }

    /// Keeps the proof of a forward that has found the object absent.
    pub fn prove_absent(&mut self, proof: Proof, now: Instant) {
        if !self.is_absent() {
            self.presence = Presence::Absent(ProofSet::default());
        }
        if let Presence::Absent(proofs) = &mut self.presence {
            proofs.add(proof, now);
        }
    }

    /// A forward has found the object present. Returns the view that its proof belongs to.
    pub fn prove_present(&mut self, form: Form) -> Option<&mut View> {
        if !self.is_present() {
            self.presence = Presence::Present(Vec::new());
        }
        match &mut self.presence {
            Presence::Present(views) => Some(find_or_add_view(views, form)),
            Presence::Unknown | Presence::Absent(_) => None,
        }
    }

    /// Drops the proofs that `keep` refuses.
    pub fn retain_proofs(&mut self, keep: impl Fn(&mut Proof) -> bool) {
        match &mut self.presence {
            Presence::Unknown => {}
            Presence::Absent(proofs) => proofs.retain(keep),
            Presence::Present(views) => {
                for view in views {
                    view.proofs.retain(&keep);
                }
            }
        }
    }

    /// The proofs of each view, or those about the object's absence.
    pub fn proofs(&self) -> impl Iterator<Item = KeptProofs<'_>> {
        let of_absence = match &self.presence {
            Presence::Absent(set) => Some(KeptProofs {
                set,
                is_about_newest: true,
            }),
            Presence::Unknown | Presence::Present(_) => None,
        };
        let of_views = self.views().iter().map(|view| KeptProofs {
            set: &view.proofs,
            is_about_newest: view.version() == self.newest(),
        });
        of_views.chain(of_absence)
    }

    /// One view for each form in which the object has been seen whole.
    pub fn views(&self) -> &[View] {
        match &self.presence {
            Presence::Present(views) => views,
            Presence::Unknown | Presence::Absent(_) => &[],
        }
    }

    /// The view in this form.
    pub fn view(&self, form: Form) -> Option<&View> {
        self.views().iter().find(|view| view.form == form)
    }

    /// The highest version seen anywhere. It may be that of a deletion.
    pub fn newest(&self) -> Option<ResourceVersion> {
        self.freshness.newest()
    }

    /// What has been seen of the object, in order.
    pub fn freshness(&self) -> &Freshness {
        &self.freshness
    }

    /// Whether the object is known to exist.
    pub fn is_present(&self) -> bool {
        matches!(self.presence, Presence::Present(_))
    }

    /// Whether the object is known not to exist.
    pub fn is_absent(&self) -> bool {
        matches!(self.presence, Presence::Absent(_))
    }

    /// Whether the own watch has shown, or will show, every version after the newest.
    pub fn is_followed(&self) -> bool {
        self.is_followed
    }
}

/// What a reply without a version says of an object.
#[derive(Clone, Copy)]
pub enum Exists {
    Yes,
    No,
}

fn find_or_add_view(views: &mut Vec<View>, form: Form) -> &mut View {
    if let Some(at) = views.iter().position(|view| view.form == form) {
        return &mut views[at];
    }
    views.reserve_exact(1);
    views.push_mut(View::new(form, None, None))
}
