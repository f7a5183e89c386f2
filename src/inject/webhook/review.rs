//! Answering an AdmissionReview. Every pod is allowed: at worst it goes without the sidecar.

use kube::core::{
    DynamicObject, GroupVersionKind,
    admission::{
        AdmissionRequest, AdmissionResponse, AdmissionReview, Operation, SerializePatchError,
    },
};
use serde_json::Value;

use crate::inject::pod::{self, AdmissionContext, Injector, Refusal};

/// The start of the warning that a pod's creator gets if the pod cannot have the sidecar.
pub const NOT_INJECTED: &str = "kube-hush was not injected: ";

/// Why the webhook's registration has sent a pod here. Each reason has its own URL path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SelectedBy {
    /// The pod's own label or annotation.
    Pod,
    /// The label of the pod's namespace, which asks for the sidecar.
    Namespace,
}

/// The apiserver's request to review a pod.
pub struct PodReview {
    /// The request, without its object.
    request: AdmissionRequest<DynamicObject>,
    /// The request's object as plain JSON, or null if it has none.
    pod: Value,
    selected_by: SelectedBy,
}

/// The answer to a review could not be written as JSON.
#[derive(Debug, thiserror::Error)]
pub enum EncodeAnswerError {
    #[error(transparent)]
    Patch(#[from] SerializePatchError),
    #[error(transparent)]
    Review(#[from] serde_json::Error),
}

impl PodReview {
    /// Returns `None` if `body` is not an AdmissionReview with a request.
    pub fn parse(body: &[u8], selected_by: SelectedBy) -> Option<Self> {
        let review: AdmissionReview<DynamicObject> = serde_json::from_slice(body).ok()?;
        let mut request: AdmissionRequest<_> = review.try_into().ok()?;
        let pod = serde_json::to_value(request.object.take()).ok()?;
        Some(Self {
            request,
            pod,
            selected_by,
        })
    }

    /// The pod's namespace, or `""` if the request names none.
    pub fn namespace(&self) -> &str {
        self.request.namespace.as_deref().unwrap_or_default()
    }

    /// Whether the pod is to be injected. It fails if the pod's label has a wrong value, or if its
    /// namespace's label is not enough.
    pub fn needs_sidecar(&self) -> Result<bool, Refusal> {
        // The registration sends only new pods, but anyone can widen the registration.
        let is_new_pod = self.request.operation == Operation::Create
            && self.request.kind == GroupVersionKind::gvk("", "v1", "Pod");
        if !is_new_pod {
            return Ok(false);
        }
        if pod::is_injected(&self.pod) {
            // The apiserver calls again when a later webhook has changed the pod. If that webhook
            // has set the apiserver's address, the address belongs to the sidecar too.
            return Ok(pod::is_address_overridden(&self.pod));
        }
        if let Some(choice) = pod::wants_sidecar(&self.pod)? {
            return Ok(choice);
        }
        if self.selected_by != SelectedBy::Namespace {
            return Ok(false);
        }
        // The built-in controllers never compare a pod with its template, and others may.
        if let Some(owner) = pod::controller(&self.pod)
            && !matches!(
                owner["apiVersion"].as_str(),
                Some("v1" | "apps/v1" | "batch/v1")
            )
        {
            return Err(Refusal::CustomController(self.controller_kind().into()));
        }
        Ok(true)
    }

    fn controller_kind(&self) -> &str {
        let kind = pod::controller(&self.pod).and_then(|owner| owner["kind"].as_str());
        kind.unwrap_or_default()
    }

    /// Logs the outcome, and returns the AdmissionReview with the response, as JSON.
    pub fn answer(
        &self,
        injector: &Injector,
        surroundings: &AdmissionContext,
    ) -> Result<String, EncodeAnswerError> {
        let namespace = self.namespace();
        let metadata = &self.pod["metadata"];
        let name = metadata["name"]
            .as_str()
            .or(metadata["generateName"].as_str());

        let mut response = AdmissionResponse::from(&self.request);
        match self.patch(injector, surroundings) {
            Ok(None) => {}
            Ok(Some(patch)) => {
                response = response.with_patch(patch)?;
                let dry_run = self.request.dry_run;
                tracing::info!(namespace, pod = name, dry_run, "injected");
            }
            Err(cause) => {
                tracing::warn!(namespace, pod = name, %cause, "not injected");
                response.warnings = Some(vec![format!("{NOT_INJECTED}{cause}")]);
                let annotations = &mut response.audit_annotations;
                annotations.insert("not-injected".to_owned(), cause.to_string());
            }
        }
        Ok(serde_json::to_string(&response.into_review())?)
    }

    /// The patch that adds the sidecar, or `None` if the pod needs none.
    fn patch(
        &self,
        injector: &Injector,
        surroundings: &AdmissionContext,
    ) -> Result<Option<json_patch::Patch>, Refusal> {
        if !self.needs_sidecar()? {
            return Ok(None);
        }
        let injector = injector.for_kind(self.controller_kind());
        let injected = injector.inject(&self.pod, surroundings)?;
        Ok(Some(json_patch::diff(&self.pod, &injected)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::inject::pod::{
        LABEL,
        tests::{FINAL, admitted_pod, injector},
    };

    fn request() -> Value {
        let mut pod = admitted_pod();
        pod["metadata"] = json!({"labels": {LABEL: "enabled"}});
        json!({
            "uid": "7",
            "operation": "CREATE",
            "kind": {"group": "", "version": "v1", "kind": "Pod"},
            "resource": {"group": "", "version": "v1", "resource": "pods"},
            "userInfo": {},
            "object": pod,
        })
    }

    fn parse(request: &Value) -> Option<PodReview> {
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        PodReview::parse(review.to_string().as_bytes(), SelectedBy::Pod)
    }

    fn response(request: &Value) -> Value {
        let answer = parse(request).unwrap().answer(&injector(), &FINAL).unwrap();
        serde_json::from_str::<Value>(&answer).unwrap()["response"].take()
    }

    fn unchanged() -> Value {
        json!({"uid": "7", "allowed": true, "status": {}})
    }

    /// Does to the request's object what the apiserver would.
    fn apply_response(request: &mut Value) {
        let response: AdmissionResponse = serde_json::from_value(response(request)).unwrap();
        let patch: json_patch::Patch = serde_json::from_slice(&response.patch.unwrap()).unwrap();
        json_patch::patch(&mut request["object"], &patch).unwrap();
    }

    #[test]
    fn a_second_invocation_changes_nothing_even_after_another_webhook() {
        let mut request = request();
        apply_response(&mut request);
        assert!(pod::is_injected(&request["object"]));
        let containers = request["object"]["spec"]["containers"].as_array_mut();
        containers.unwrap().push(json!({"name": "mesh"}));
        assert_eq!(response(&request), unchanged());
    }

    #[test]
    fn an_address_that_a_later_webhook_sets_goes_to_the_sidecar() {
        let mut request = request();
        request["object"] = injector().inject(&request["object"], &FINAL).unwrap();
        request["object"]["spec"]["containers"][0]["env"][1]["value"] = "api.internal".into();
        apply_response(&mut request);
        let env = json!([{"name": "KUBERNETES_SERVICE_HOST", "value": "api.internal"}]);
        assert_eq!(request["object"]["spec"]["initContainers"][0]["env"], env);
        assert!(!pod::is_address_overridden(&request["object"]));
    }

    #[test]
    fn the_fields_of_a_newer_kubernetes_survive_the_patch() {
        let mut request = request();
        request["object"]["metadata"]["future"] = 1.into();
        request["object"]["spec"]["initContainers"] = json!([{"name": "first", "future": 2}]);
        apply_response(&mut request);
        let pod = &request["object"];
        assert_eq!(pod["metadata"]["future"], 1);
        assert_eq!(pod["spec"]["initContainers"][1]["future"], 2);
    }

    #[test]
    fn only_the_creation_of_a_labelled_pod_is_patched() {
        for (pointer, value) in [
            ("/operation", json!("UPDATE")),
            ("/kind/kind", json!("Binding")),
            (
                "/object/metadata/labels/kube-hush~1inject",
                json!("disabled"),
            ),
            ("/object/metadata", json!({})),
            ("/object", json!(null)),
        ] {
            let mut request = request();
            *request.pointer_mut(pointer).unwrap() = value;
            assert_eq!(response(&request), unchanged(), "{pointer}");
        }
    }

    #[test]
    fn what_is_not_a_review_gets_no_answer() {
        for body in ["", "[]", "{}", r#"{"request":{"uid":1}}"#] {
            assert!(
                PodReview::parse(body.as_bytes(), SelectedBy::Pod).is_none(),
                "{body}"
            );
        }
        for (pointer, value) in [("/object/metadata", json!(null)), ("/object", json!(3))] {
            let mut request = request();
            *request.pointer_mut(pointer).unwrap() = value;
            assert!(parse(&request).is_none(), "{pointer}");
        }
    }
}
