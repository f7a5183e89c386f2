//! What becomes of one workload of a file.

use serde_json::Value;

use super::workloads::{Object, withholds_token};
use crate::inject::pod::{
    Injector, LABEL, Refusal, Surroundings, TokenMounts, {self},
};

#[derive(Clone, Copy)]
pub enum Action<'a> {
    /// With the [`neighbours`](super::neighbours) of the other files.
    Inject(&'a Injector, &'a [Value]),
    Uninject,
}

/// Why a workload that nobody has named is passed over. `None` if it is not.
pub fn exemption(action: Action, owner: &Object, pod: &Value) -> Option<&'static str> {
    let is_hook = !owner.value["metadata"]["annotations"]["helm.sh/hook"].is_null();
    match (action, pod::wants_sidecar(pod)) {
        (Action::Uninject, _) => None,
        (_, Ok(Some(false))) => Some("kube-hush/inject is disabled"),
        (_, Ok(None)) if is_hook => Some("it is a Helm hook"),
        _ => None,
    }
}

pub fn act(
    action: Action,
    owner: &Object,
    pod: &Value,
    neighbours: &[Value],
) -> Result<Value, Refusal> {
    let Action::Inject(injector, elsewhere) = action else {
        return take_out(owner.value, pod);
    };
    if !std::ptr::eq(owner.value, pod) {
        pod::check_owner(owner.value)?;
    }
    pod::wants_sidecar(pod)?;
    let is_near = |other: &&Value| {
        let namespaces = other["metadata"]["namespace"]
            .as_str()
            .zip(owner.namespace());
        namespaces.is_none_or(|(theirs, own)| theirs == own)
    };
    let near: Vec<_> = neighbours.iter().chain(elsewhere).filter(is_near).collect();
    let of_kind = |kind: &'static str| near.iter().copied().filter(move |it| it["kind"] == kind);
    let account_automounts = !of_kind("ServiceAccount").any(|it| withholds_token(it, pod));
    let ranges: Vec<_> = of_kind("LimitRange").cloned().collect();
    let around = Surroundings {
        limit_ranges: Some(ranges).filter(|it| !it.is_empty()),
        ..Surroundings::unknown(TokenMounts::Pending { account_automounts })
    };
    injector.inject(pod, &around)
}

/// A pod that gets the sidecar from the webhook has its label turned off.
pub fn take_out(owner: &Value, pod: &Value) -> Result<Value, Refusal> {
    let mut restored = pod::uninject(pod)?;
    if restored != *pod || !matches!(pod::wants_sidecar(pod), Ok(Some(true))) {
        return Ok(restored);
    }
    if owner["spec"]["selector"].to_string().contains(LABEL) {
        return Err(Refusal::LabelInSelector);
    }
    for map in ["labels", "annotations"] {
        if let Some(value) = restored["metadata"]
            .get_mut(map)
            .and_then(|it| it.get_mut(LABEL))
        {
            *value = "disabled".into();
        }
    }
    Ok(restored)
}

/// What else the user should know of a change from `pod` to `changed`.
pub fn notice(action: Action, owner: &Value, pod: &Value, changed: &Value) -> Option<&'static str> {
    let is_labelled = |pod| matches!(pod::wants_sidecar(pod), Ok(Some(true)));
    match action {
        Action::Inject(..) if owner["metadata"]["uid"].is_string() => Some(
            "it was read from a cluster. Written back, it can conflict with its next Helm upgrade or server-side apply; `kube-hush try` avoids that",
        ),
        Action::Uninject if is_labelled(changed) => Some(
            "its label kube-hush/inject still asks the webhook for a sidecar; uninject once more to turn that off",
        ),
        Action::Uninject if is_labelled(pod) => {
            Some("its sidecar came from the webhook, so kube-hush/inject is now disabled")
        }
        _ => None,
    }
}
