//! Putting into words why a target's requests are forwarded, and what would help.

use super::{
    diff::ChangedField,
    failure::{Failure, FailureKind},
    history::WriteHistory,
    target::{Cause, Target},
};
use crate::{
    api::{
        resource::Resource,
        route::{Route, Verb},
    },
    engine::{Class, Reason},
    report::remedy::Remedy,
};

const MAX_FIELDS_IN_SENTENCE: usize = 3;

/// All that is known of a target when a report is made.
pub struct TargetFacts<'a> {
    pub target: &'a Target,
    /// `None` if the target's bodies are not kept.
    pub history: Option<&'a WriteHistory>,
    /// Whether RBAC has refused a watch of the target's resource, to the operator or to the proxy.
    pub is_watch_forbidden: bool,
}

/// One cause in words. The fields become those of a [`CauseLine`](super::CauseLine).
pub struct Wording<'a> {
    /// The line's `cause`.
    pub label: &'static str,
    pub explanation: String,
    /// Empty if there is no advice beyond the explanation.
    pub remedy: String,
    /// The changing fields that the explanation is about.
    pub fields: Vec<&'a ChangedField>,
}

impl<'a> Wording<'a> {
    fn new(label: &'static str, explanation: impl Into<String>) -> Self {
        Self {
            label,
            explanation: explanation.into(),
            remedy: String::new(),
            fields: Vec::new(),
        }
    }

    fn with_remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedy = remedy.into();
        self
    }

    fn with_fields(mut self, fields: Vec<&'a ChangedField>) -> Self {
        self.fields = fields;
        self
    }
}

impl<'a> TargetFacts<'a> {
    /// Puts one of the target's causes into words.
    pub fn wording(&self, cause: &Cause) -> Wording<'a> {
        let route = self.target.route();
        let fields = match self.history {
            None => Vec::new(),
            Some(history) if *cause == Cause::Echo => history.echoed_fields(),
            Some(history) => history.settable_fields(route.subresource),
        };
        let is_only_order = !fields.is_empty() && fields.iter().all(|field| field.is_reordered);
        match cause {
            Cause::Echo => echo(fields),
            Cause::Engine(Reason::New) if is_only_order => reordered(fields),
            Cause::Engine(Reason::New) if !fields.is_empty() => changing_fields(fields),
            // A short list has few orders. So a body comes round again, is not new to the engine,
            // and seems to have been undone by the writes between.
            Cause::Undone { .. } | Cause::Engine(Reason::Changed | Reason::Unproven)
                if is_only_order =>
            {
                reordered(fields)
            }
            Cause::Engine(reason) => self.engine_reason(&route, *reason),
            Cause::FlagIsOff(remedy) if self.is_watch_forbidden && remedy.needs_watch() => {
                missing_right(route.resource).with_remedy(format!("then use {}", remedy.flag()))
            }
            Cause::FlagIsOff(remedy) => flag_is_off(*remedy),
            Cause::Failed(failure) => failed(route.verb, failure),
            Cause::Rewritten => Wording::new(
                "rewritten",
                "the apiserver rewrites this identical request every time",
            ),
            Cause::Undone { by: Some(manager) } => {
                Wording::new("fight", format!("fighting with field manager {manager}"))
                    .with_remedy("have one of the two leave that field alone")
            }
            Cause::Undone { by: None } => Wording::new(
                "fight",
                "keeps being undone, and managedFields does not show by whom",
            ),
        }
    }

    /// Uses the engine's own explanation, unless the facts allow a more useful one.
    fn engine_reason(&self, route: &Route<'_>, reason: Reason) -> Wording<'a> {
        match reason {
            Reason::WatchForbidden => missing_right(route.resource),
            Reason::NoWatch if self.is_watch_forbidden => missing_right(route.resource),
            // To the engine, a reply that had no room in the budget is a failure. It then forwards
            // the next request as `Failing`.
            Reason::Failing if self.target.has_cause(&Cause::Engine(Reason::OverBudget)) => {
                Wording::new(Reason::OverBudget.label(), Reason::OverBudget.explanation())
            }
            Reason::NonResource if Class::of(route, self.target.path()) == Class::Discovery => {
                let explanation = "discovery, which is asked again after --max-stale";
                Wording::new(reason.label(), explanation).with_remedy("raise that flag for fewer")
            }
            Reason::List => {
                let explanation =
                    "a list that names a version, has pages or is too large to replay";
                Wording::new(reason.label(), explanation).with_remedy("have the operator watch it")
            }
            _ => Wording::new(reason.label(), reason.explanation()),
        }
    }
}

fn changing_fields(fields: Vec<&ChangedField>) -> Wording<'_> {
    let names = field_list(&fields);
    let explanation = match fields.len() {
        1 => format!("only {names} changes"),
        ..=MAX_FIELDS_IN_SENTENCE => format!("only {names} change"),
        _ => format!("{names} change"),
    };
    Wording::new("changing_fields", explanation).with_fields(fields)
}

/// The first few paths in backticks, and the number of the others.
fn field_list(fields: &[&ChangedField]) -> String {
    let named: Vec<_> = fields
        .iter()
        .take(MAX_FIELDS_IN_SENTENCE)
        .map(|field| format!("`{}`", field.path))
        .collect();
    match fields.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

fn reordered(fields: Vec<&ChangedField>) -> Wording<'_> {
    let explanation = format!("only the order of {} changes", field_list(&fields));
    Wording::new("reordered", explanation)
        .with_remedy("sort it in the operator")
        .with_fields(fields)
}

fn echo(fields: Vec<&ChangedField>) -> Wording<'_> {
    let echoed = if fields.is_empty() {
        "what it has read".into()
    } else {
        field_list(&fields)
    };
    let explanation =
        format!("changes nothing, and only echoes {echoed}, which someone else moves");
    Wording::new("echo", explanation)
        .with_remedy("have the operator patch, or skip a write that changes nothing")
        .with_fields(fields)
}

fn missing_right(resource: Resource<'_>) -> Wording<'static> {
    let Resource { group, plural } = resource;
    let explanation = format!(
        "no right to watch {resource}: add the RBAC rule \
         {{apiGroups: [{group:?}], resources: [{plural:?}], verbs: [list, watch]}}"
    );
    Wording::new(Reason::WatchForbidden.label(), explanation)
}

fn flag_is_off(remedy: Remedy) -> Wording<'static> {
    let (label, what) = match remedy {
        Remedy::CacheReads => ("repeated_read", "repeated read"),
        Remedy::CacheLists => ("repeated_list", "repeated list"),
        Remedy::JoinWatches => ("renewed_watch", "renewed watch"),
        Remedy::MaxStale => ("repeated_discovery", "repeated discovery"),
        Remedy::StretchLeases => ("lease", "leader election"),
    };
    Wording::new(label, format!("{what}: see {}", remedy.flag()))
}

fn failed(verb: Verb, failure: &Failure) -> Wording<'static> {
    let detail = match failure.kind {
        FailureKind::NotServed => ": the cluster does not serve it",
        FailureKind::Rbac => ": RBAC does not allow it",
        FailureKind::Quota => ": a quota is full",
        FailureKind::AdmissionPolicy => ": an admission policy denies it",
        FailureKind::AdmissionWebhook => ": an admission webhook stops it",
        FailureKind::Other => "",
    };
    let max_stale_can_answer = matches!(verb, Verb::Get | Verb::List | Verb::Delete);
    let remedy = match failure.kind {
        FailureKind::NotServed if max_stale_can_answer => "install its CRD, or see --max-stale",
        FailureKind::NotServed => "install its CRD",
        FailureKind::Rbac => "grant the right, or turn that part of the operator off",
        FailureKind::Quota => "raise the ResourceQuota",
        FailureKind::AdmissionPolicy | FailureKind::AdmissionWebhook | FailureKind::Other => {
            "see the operator's log"
        }
    };
    let code = failure.code.as_u16();
    let explanation = format!("fails with {code} {}{detail}", failure.reason);
    Wording::new(Reason::Failing.label(), explanation).with_remedy(remedy)
}
