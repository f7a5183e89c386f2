//! Putting into words why a target's requests are forwarded, and what would help.

use std::time::Duration;

use super::{
    changes::Field,
    failure::{Failure, Sort},
    history::History,
    lines::CauseLine,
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

const FIELDS_IN_WORDS: usize = 3;
const FIELDS_IN_JSON: usize = 20;
/// Writes that come faster than this to a watched object are likely to be waking their sender.
const LOOP_PACE: Duration = Duration::from_secs(5);

/// All that is known of a target.
pub struct Facts<'a> {
    pub target: &'a Target,
    pub history: Option<&'a History>,
    /// The operator watches its resource.
    pub is_watched: bool,
    /// RBAC has refused a watch of it, to the operator or to the proxy.
    pub is_unwatchable: bool,
}

/// The label, the explanation and the remedy.
type Words = (&'static str, String, String);

impl Facts<'_> {
    /// A line with no request counted yet.
    pub fn line(&self, cause: &Cause) -> CauseLine {
        let route = self.target.route();
        let fields = self.fields(&route, cause);
        let (label, explanation, remedy) = self.words(&route, cause, &fields);
        let fields = fields.iter().take(FIELDS_IN_JSON);
        CauseLine {
            verb: route.verb.as_str().into(),
            resource: match route.subresource {
                "" => route.resource.to_string(),
                subresource => format!("{}/{subresource}", route.resource),
            },
            objects: 1,
            namespace: route.namespace.into(),
            name: route.name.into(),
            path: self.target.path().into(),
            cause: label.into(),
            explanation,
            remedy,
            fields: fields.map(|field| field.path.clone()).collect(),
            ..CauseLine::default()
        }
    }

    /// Those that explain the cause, if any do.
    fn fields(&self, route: &Route<'_>, cause: &Cause) -> Vec<&Field> {
        let fields = |history| History::fields(history, route.subresource, *cause == Cause::Echo);
        let mut fields = self.history.map(fields).unwrap_or_default();
        match cause {
            Cause::Forwarded(Reason::New) | Cause::Echo => {}
            // A few orders come round again, and each then seems to have been undone.
            Cause::Undone(_) | Cause::Forwarded(Reason::Changed | Reason::Unproven)
                if is_only_order(&fields) => {}
            _ => fields.clear(),
        }
        fields
    }

    fn words(&self, route: &Route<'_>, cause: &Cause, fields: &[&Field]) -> Words {
        let words =
            |label, explanation: &str, remedy: &str| (label, explanation.into(), remedy.into());
        let over_budget = Cause::Forwarded(Reason::OverBudget);
        match cause {
            Cause::Echo => echo(fields),
            _ if is_only_order(fields) => (
                "reordered",
                format!("only the order of {} changes", named(fields)),
                "sort it in the operator".into(),
            ),
            _ if !fields.is_empty() => ("changing_fields", changing(fields), self.calm(route)),
            Cause::Forwarded(Reason::WatchForbidden) => missing_right(route.resource),
            Cause::Forwarded(Reason::NoWatch) if self.is_unwatchable => {
                missing_right(route.resource)
            }
            Cause::Repeated(remedy) if self.is_unwatchable && remedy.needs_watch() => {
                let (label, explanation, _) = missing_right(route.resource);
                (label, explanation, format!("then use {}", remedy.flag()))
            }
            Cause::Repeated(remedy) => repeated(*remedy),
            Cause::Failed(failure) => failed(route, failure),
            Cause::Rewritten => words(
                "rewritten",
                "the apiserver rewrites this identical request every time",
                "",
            ),
            Cause::Undone(Some(rival)) => {
                words("fight", &format!("fighting with field manager {rival}"), "")
            }
            Cause::Undone(None) => words(
                "fight",
                "keeps being undone, by its own field manager or by one that owns no field",
                "",
            ),
            // A reply that found no room counts as a failure for the request after it.
            Cause::Forwarded(Reason::Failing) if self.target.has_had(&over_budget) => {
                self.words(route, &over_budget, fields)
            }
            Cause::Forwarded(reason @ Reason::NonResource)
                if Class::of(route, self.target.path()) == Class::Discovery =>
            {
                let explanation = "discovery, which is asked again after --max-stale";
                words(reason.label(), explanation, "raise that flag for fewer")
            }
            Cause::Forwarded(reason @ Reason::List) => words(
                reason.label(),
                "a list that names a version, has pages or is too large to replay",
                "have the operator watch it",
            ),
            Cause::Forwarded(reason) => words(reason.label(), reason.explanation(), ""),
        }
    }

    fn calm(&self, route: &Route<'_>) -> String {
        match self.is_watched && self.target.pace() < LOOP_PACE {
            true => format!(
                "each write wakes the operator: see --coalesce {}=30s",
                route.resource
            ),
            false => String::new(),
        }
    }
}

fn is_only_order(fields: &[&Field]) -> bool {
    !fields.is_empty() && fields.iter().all(|field| field.is_reordered)
}

fn named(fields: &[&Field]) -> String {
    let first = fields.iter().take(FIELDS_IN_WORDS);
    let first: Vec<_> = first.map(|field| format!("`{}`", field.path)).collect();
    match fields.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

fn changing(fields: &[&Field]) -> String {
    match fields.len() {
        1 => format!("only {} changes", named(fields)),
        ..=FIELDS_IN_WORDS => format!("only {} change", named(fields)),
        _ => format!("{} change", named(fields)),
    }
}

fn echo(fields: &[&Field]) -> Words {
    let echoed = match fields {
        [] => "what it has read".into(),
        fields => named(fields),
    };
    (
        "echo",
        format!("changes nothing, and only echoes {echoed}, which someone else moves"),
        "have the operator patch, or skip a write that changes nothing".into(),
    )
}

fn missing_right(resource @ Resource { group, plural }: Resource<'_>) -> Words {
    let explanation = format!(
        "no right to watch {resource}: add the RBAC rule \
         {{apiGroups: [{group:?}], resources: [{plural:?}], verbs: [list, watch]}}"
    );
    (Reason::WatchForbidden.label(), explanation, String::new())
}

fn repeated(remedy: Remedy) -> Words {
    let (label, what) = match remedy {
        Remedy::CacheReads => ("repeated_read", "repeated read"),
        Remedy::CacheLists => ("repeated_list", "repeated list"),
        Remedy::JoinWatches => ("renewed_watch", "renewed watch"),
        Remedy::MaxStale => ("repeated_discovery", "repeated discovery"),
        Remedy::StretchLeases => ("lease", "leader election"),
    };
    let explanation = format!("{what}: see {}", remedy.flag());
    (label, explanation, String::new())
}

fn failed(route: &Route<'_>, Failure { code, reason, sort }: &Failure) -> Words {
    let can_be_replayed = matches!(route.verb, Verb::Get | Verb::List | Verb::Delete);
    let (why, remedy) = match sort {
        Sort::Unserved if can_be_replayed => (
            ": the cluster does not serve it",
            "install its CRD, or see --max-stale",
        ),
        Sort::Unserved => (": the cluster does not serve it", "install its CRD"),
        Sort::Rbac => (
            ": RBAC does not allow it",
            "grant the right, or turn that part of the operator off",
        ),
        Sort::Quota => (": a quota is full", "raise the ResourceQuota"),
        Sort::Policy => (": an admission policy denies it", "see the operator's log"),
        Sort::Webhook => (": an admission webhook stops it", "see the operator's log"),
        Sort::Other => ("", "see the operator's log"),
    };
    let explanation = format!("fails with {} {reason}{why}", code.as_u16());
    (Reason::Failing.label(), explanation, remedy.into())
}
