//! What is known of one object. Proofs live inside the state that they are about, and go with it.

use std::time::Instant;

use super::{
    proofs::{Proof, Proofs},
    view::{Source, View},
};
use crate::api::{
    ResourceVersion,
    object::{Difference, Digests, Form, Object, Revision, Shape},
};

enum State {
    /// Becomes `Present` when a newer version is seen or a forward finds it, and `Absent` when a
    /// forward finds it missing.
    Unknown,
    /// Becomes `Present` when a newer version is seen, and `Unknown` on any other sign of it.
    Absent(Proofs),
    /// Becomes `Unknown` on a deletion, a 404, or a write that did not show its result.
    Present(Vec<View>),
}

pub struct Known {
    state: State,
    /// The highest version seen anywhere. A view is current only while it is at this version.
    newest: Option<ResourceVersion>,
    /// How far the own watch had come when tracking began.
    tracked_from: ResourceVersion,
    /// The own watch has shown, or will show, every version after `newest`.
    is_followed: bool,
    /// Counts the news that has no place among the versions. Each voids the baselines then in use.
    interruptions: u64,
}

impl Known {
    /// `earlier` is from the request's last reply, since which anything may have happened.
    pub fn new(
        tracked_from: ResourceVersion,
        earlier: Option<ResourceVersion>,
        state: Option<(Form, Digests)>,
    ) -> Self {
        let view = |(form, digests)| View::new(form, earlier, Some(digests));
        let present = |_| State::Present(state.map(view).into_iter().collect());
        Self {
            state: earlier.map_or(State::Unknown, present),
            newest: earlier,
            tracked_from,
            is_followed: false,
            interruptions: 0,
        }
    }

    /// Takes in one version, and returns the most that it was seen to differ by. `object` is `None`
    /// where only the version is real, as in a dry run's reply.
    pub fn saw(
        &mut self,
        revision: Revision,
        object: Option<&Object<'_>>,
        source: Source,
    ) -> Option<Difference> {
        let version = revision.version;
        let previous = self.newest;
        self.newest = previous.max(Some(version));
        let (is_newer, is_newest) = (self.newest != previous, self.newest == Some(version));
        match self.state {
            _ if revision.deleting && is_newest => self.doubt(),
            State::Present(_) => {}
            _ if is_newer || is_newest && source == Source::Forward => {
                self.state = State::Present(Vec::new())
            }
            State::Absent(_) if source == Source::OwnWatch => self.doubt(),
            State::Absent(_) | State::Unknown => {}
        }
        let State::Present(views) = &mut self.state else {
            return None;
        };
        self.is_followed |= is_newest && source != Source::Elsewhere;
        if previous.is_none() && version <= self.tracked_from {
            // Only a failing create is proven without a version, and it came after this one.
            views.iter_mut().for_each(|view| view.date(version));
        }
        if let Some(object) = object.filter(|object| is_newest && object.form.shape == Shape::Full)
        {
            view_in(views, object.form);
        }
        let show = |view: &mut View| view.saw(version, object, source);
        views.iter_mut().map(show).max().flatten()
    }

    /// From elsewhere, the object may only have left a selector. The own watch is believed even
    /// when it seems late, since a 409 or a 404 has no version to set against it.
    pub fn saw_deleted(&mut self, version: ResourceVersion, source: Source) {
        let is_old =
            Some(version) < self.newest || Some(version) == self.newest && !self.is_present();
        if source == Source::OwnWatch && self.is_absent() {
            self.interruptions += 1;
        } else if source == Source::OwnWatch || !is_old {
            self.doubt();
        }
        self.newest = self.newest.max(Some(version));
    }

    /// News without a version, such as a 404. It may be stale, so it can only contradict.
    pub fn heard(&mut self, is_present: bool) {
        match (&self.state, is_present) {
            (State::Present(_), true) | (State::Absent(_), false) => self.interruptions += 1,
            _ => self.doubt(),
        }
    }

    /// Something may have happened to the object.
    pub fn doubt(&mut self) {
        (self.state, self.is_followed) = (State::Unknown, false);
        self.interruptions += 1;
    }

    /// The own watch may have skipped a version, so it can confirm nothing that is under way.
    pub fn lose_track(&mut self) {
        self.is_followed = false;
        self.interruptions += 1;
        self.retain_proofs(|proof| proof.pending.is_none());
    }

    /// A forward has found the object absent.
    pub fn prove_absent(&mut self, proof: Proof, now: Instant) {
        if !self.is_absent() {
            self.state = State::Absent(Proofs::default());
        }
        if let State::Absent(proofs) = &mut self.state {
            proofs.add(proof, now);
        }
    }

    /// A forward has found it present. Gives the view that the proof belongs to.
    pub fn prove_present(&mut self, form: Form) -> Option<&mut View> {
        if !self.is_present() {
            self.state = State::Present(Vec::new());
        }
        match &mut self.state {
            State::Present(views) => Some(view_in(views, form)),
            _ => None,
        }
    }

    pub fn retain_proofs(&mut self, keep: impl Fn(&mut Proof) -> bool) {
        match &mut self.state {
            State::Unknown => {}
            State::Absent(proofs) => proofs.retain(keep),
            State::Present(views) => views.iter_mut().for_each(|view| view.proofs.retain(&keep)),
        }
    }

    /// Each set of proofs, and whether it is about the newest version.
    pub fn proofs(&self) -> impl Iterator<Item = (&Proofs, bool)> {
        let of_absence = match &self.state {
            State::Absent(proofs) => Some((proofs, true)),
            _ => None,
        };
        let views = self.views().iter();
        let of_views = views.map(|view| (&view.proofs, view.version() == self.newest));
        of_views.chain(of_absence)
    }

    pub fn views(&self) -> &[View] {
        match &self.state {
            State::Present(views) => views,
            _ => &[],
        }
    }

    pub fn view(&self, form: Form) -> Option<&View> {
        self.views().iter().find(|view| view.form == form)
    }

    pub fn newest(&self) -> Option<ResourceVersion> {
        self.newest
    }

    pub fn is_present(&self) -> bool {
        matches!(self.state, State::Present(_))
    }

    pub fn is_absent(&self) -> bool {
        matches!(self.state, State::Absent(_))
    }

    pub fn is_followed(&self) -> bool {
        self.is_followed
    }

    pub fn interruptions(&self) -> u64 {
        self.interruptions
    }
}

fn view_in(views: &mut Vec<View>, form: Form) -> &mut View {
    let at = views.iter().position(|view| view.form == form);
    let at = at.unwrap_or_else(|| {
        views.reserve_exact(1);
        views.push(View::new(form, None, None));
        views.len() - 1
    });
    &mut views[at]
}
