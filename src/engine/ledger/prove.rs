//! Whether a forward has proved that its request changes nothing. A reply alone never shows that.

use super::{object::Known, proofs::Span, view::Changes};
use crate::api::{
    ResourceVersion,
    object::{Difference, Form},
};

/// What was known of the object when the forward was sent, under a caught-up watch.
pub struct Baseline {
    pub version: Option<ResourceVersion>,
    pub was_followed: bool,
    interruptions: u64,
    /// The views that had compared that very version.
    compared: Vec<(Form, Changes)>,
}

/// What a reply that changed nothing may say.
#[derive(Clone, Copy)]
pub enum Found {
    Absent,
    Exists,
    At(ResourceVersion),
}

pub enum Ruling {
    Unproven,
    Proven,
    /// Proven if the own watch confirms the span.
    Pending(Span),
}

impl Baseline {
    pub fn of(known: &Known) -> Self {
        let views = known.views().iter();
        let compared =
            views.filter(|view| view.version() == known.newest() && view.is_comparable());
        Self {
            version: known.newest(),
            was_followed: known.is_followed(),
            interruptions: known.interruptions(),
            compared: compared.map(|view| (view.form, view.changes())).collect(),
        }
    }

    /// Whether nothing has happened since that could make the reply stale unnoticed.
    pub fn stands(&self, known: &Known) -> bool {
        self.interruptions == known.interruptions()
    }

    pub fn compared(&self, form: Form) -> Option<Changes> {
        self.compared
            .iter()
            .find_map(|(own, changes)| (*own == form).then_some(*changes))
    }
}

/// `known` has taken in the reply. `tolerance` is asked for last, since it takes a parse.
pub fn rule(
    baseline: &Baseline,
    found: Found,
    known: &Known,
    form: Form,
    tolerance: impl FnOnce() -> Difference,
) -> Ruling {
    // No version has appeared, by this request or by any other.
    if known.newest() == baseline.version {
        return Ruling::Proven;
    }
    // Some version has. It must be comparable with the baseline's, and within the tolerance.
    let compared = baseline.compared(form).and(known.view(form));
    let (Some(before), Some(view)) = (baseline.version, compared) else {
        return Ruling::Unproven;
    };
    let after = match found {
        _ if view.changes().exceed(Difference::Status, before) => return Ruling::Unproven,
        Found::Absent => return Ruling::Unproven,
        Found::Exists => before,
        Found::At(version) => version,
    };
    let span = Span {
        before,
        after,
        tolerance: tolerance(),
    };
    match view.held(span) {
        Some(false) => Ruling::Unproven,
        // The later versions are other people's.
        _ if after == before => Ruling::Proven,
        // This request raised the version. Only the own watch can tell that it repaired nothing.
        _ if baseline.was_followed => Ruling::Pending(span),
        _ => Ruling::Unproven,
    }
}
