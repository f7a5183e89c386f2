//! Decides what becomes of the pod of one workload.

use serde_json::Value;

use super::{admission, objects::ManifestObject};
use crate::inject::pod::{self, AdmissionContext, Injector, LABEL, Refusal, SIDECAR};

/// What to do to each workload.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    /// Add the sidecar. The slice has the ServiceAccounts and LimitRanges of all input files.
    Inject(&'a Injector, &'a [Value]),
    /// Take the sidecar out.
    Uninject,
}

/// What an action did to one workload.
pub enum Outcome {
    /// Its pod has changed. Each text is a notice for the user.
    Changed(Vec<String>),
    /// Its pod was already as the action would make it.
    Unchanged,
    /// It was skipped for this reason. Selecting it by name would inject it.
    Skipped(&'static str),
    /// It cannot be changed, and stays as it was.
    Refused(Refusal),
}

impl Action<'_> {
    /// Why `workload` is skipped unless the user names it. `None` if it is not skipped.
    pub(super) fn reason_to_skip(
        self,
        workload: &ManifestObject,
        pod: &Value,
    ) -> Option<&'static str> {
        if let Self::Uninject = self {
            return None;
        }
        let is_helm_hook = !workload.value["metadata"]["annotations"]["helm.sh/hook"].is_null();
        match pod::wants_sidecar(pod) {
            Ok(Some(false)) => Some("kube-hush/inject is disabled"),
            Ok(None) if is_helm_hook => Some("it is a Helm hook"),
            _ => None,
        }
    }

    /// Changes `pod`, which is a copy of the pod or pod template of `workload`.
    ///
    /// `in_file` has the ServiceAccounts and LimitRanges of the workload's own file.
    pub(super) fn apply(
        self,
        workload: &ManifestObject,
        pod: &mut Value,
        in_file: &[Value],
    ) -> Outcome {
        let mut notices = Vec::new();
        let result = match self {
            Self::Inject(injector, in_other_files) => {
                let admission_objects = in_file.iter().chain(in_other_files);
                inject(injector, workload, pod, admission_objects, &mut notices)
            }
            Self::Uninject => remove_sidecar(workload.value, pod),
        };
        match result {
            Err(refusal) => Outcome::Refused(refusal),
            Ok(changed) if changed == *pod => Outcome::Unchanged,
            Ok(changed) => {
                notices.extend(self.notice(workload.value, pod, &changed).map(String::from));
                *pod = changed;
                Outcome::Changed(notices)
            }
        }
    }

    /// What else the user should know when a workload's pod changes from `before` to `after`.
    fn notice(self, workload: &Value, before: &Value, after: &Value) -> Option<&'static str> {
        match self {
            Self::Inject(..) if workload["metadata"]["uid"].is_string() => Some(
                "it was read from a cluster. Written back, it can conflict with its next Helm \
                 upgrade or server-side apply; `kube-hush try` avoids that",
            ),
            Self::Uninject if asks_webhook(after) => Some(
                "its label kube-hush/inject still asks the webhook for a sidecar; \
                 uninject once more to turn that off",
            ),
            Self::Uninject if asks_webhook(before) => {
                Some("its sidecar came from the webhook, so kube-hush/inject is now disabled")
            }
            _ => None,
        }
    }
}

fn inject<'a>(
    injector: &Injector,
    workload: &ManifestObject,
    pod: &Value,
    admission_objects: impl Iterator<Item = &'a Value>,
    notices: &mut Vec<String>,
) -> Result<Value, Refusal> {
    if !workload.is_pod() {
        pod::check_workload_annotations(workload.value)?;
    }
    // Whatever the label says, the pod is to be injected. This refuses an invalid value.
    pod::wants_sidecar(pod)?;
    let context = admission::context(workload.namespace(), pod, admission_objects);
    let injector = injector.for_kind(workload.kind);
    let injected = injector.inject(pod, &context)?;
    notices.extend(notice_of_dropped_flags(pod, &injected));
    if context.limit_ranges.is_none() {
        let unbounded = AdmissionContext {
            limit_ranges: Some(Vec::new()),
            ..context
        };
        let modest = injector.inject(pod, &unbounded)?;
        notices.extend(notice_of_requests(&injected, &modest));
    }
    Ok(injected)
}

/// `--set` is stored nowhere, so injecting again without it takes a sidecar out of observe mode.
fn notice_of_dropped_flags(before: &Value, after: &Value) -> Option<String> {
    let kept = flags_of_sidecar(after);
    let mut dropped = flags_of_sidecar(before);
    dropped.retain(|(name, _)| kept.iter().all(|(other, _)| other != name));
    if dropped.is_empty() {
        return None;
    }
    let settings = dropped
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    Some(format!(
        "its sidecar no longer has {}; repeat --set to keep a setting",
        Vec::from_iter(settings).join(" ")
    ))
}

/// The name and the value of each `--NAME=VALUE`, which is the form that injection writes.
fn flags_of_sidecar(pod: &Value) -> Vec<(&str, &str)> {
    let Some(sidecar) = pod::containers(pod).find(|container| container["name"] == SIDECAR) else {
        return Vec::new();
    };
    let arguments = pod::list(&sidecar["args"]).iter();
    arguments
        .filter_map(|word| word.as_str()?.strip_prefix("--")?.split_once('='))
        .collect()
}

/// Says so if the sidecar in `injected` requests more than in `modest`, where no LimitRange is feared.
fn notice_of_requests(injected: &Value, modest: &Value) -> Option<String> {
    let requests = |pod: &Value| {
        let sidecar = pod::containers(pod).find(|container| container["name"] == SIDECAR)?;
        let amount = |name| Some(sidecar["resources"]["requests"][name].as_str()?.to_owned());
        Some((amount("cpu")?, amount("memory")?))
    };
    let (requested, needed) = (requests(injected)?, requests(modest)?);
    if requested == needed {
        return None;
    }
    Some(format!(
        "its sidecar requests {} and {}, to fit a LimitRange that the namespace may have. If it has \
         none, add --set cpu-request={} --set memory-request={}",
        requested.0, requested.1, needed.0, needed.1
    ))
}

/// Returns `pod`, the pod or pod template of `workload`, changed so that it runs with no sidecar.
///
/// A sidecar in the template is removed. If there is none but the label `kube-hush/inject` asks the
/// webhook for one, the label becomes `disabled`.
pub fn remove_sidecar(workload: &Value, pod: &Value) -> Result<Value, Refusal> {
    let mut restored = pod::uninject(pod)?;
    let had_sidecar = restored != *pod;
    if had_sidecar || !asks_webhook(pod) {
        return Ok(restored);
    }
    // A template's labels must go on matching the selector.
    if workload["spec"]["selector"].to_string().contains(LABEL) {
        return Err(Refusal::LabelInSelector);
    }
    for field in ["labels", "annotations"] {
        if let Some(map) = restored["metadata"].get_mut(field)
            && let Some(value) = map.get_mut(LABEL)
        {
            *value = "disabled".into();
        }
    }
    Ok(restored)
}

fn asks_webhook(pod: &Value) -> bool {
    matches!(pod::wants_sidecar(pod), Ok(Some(true)))
}
