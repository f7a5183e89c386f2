//! Answering an AdmissionReview. Every pod is allowed: at worst it goes without the sidecar.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::inject::pod::{
    Injector, Refusal, Surroundings, {self},
};

/// How the warning to a pod's creator begins.
pub const NOT_INJECTED: &str = "kube-hush was not injected: ";

pub struct Review {
    request: Value,
    /// The registration sends it here because its namespace asks for the sidecar.
    is_for_namespace: bool,
}

impl Review {
    /// `None` if `body` is not a review.
    pub fn read(body: &[u8], is_for_namespace: bool) -> Option<Self> {
        let mut review: Value = serde_json::from_slice(body).ok()?;
        let request = review.get_mut("request")?.take();
        request["uid"].is_string().then_some(Self {
            request,
            is_for_namespace,
        })
    }

    pub fn namespace(&self) -> &str {
        self.request["namespace"].as_str().unwrap_or_default()
    }

    /// The webhook's registration says much the same, but anyone can widen that.
    pub fn needs_sidecar(&self) -> Result<bool, Refusal> {
        let (request, pod) = (&self.request, &self.request["object"]);
        let is_new_pod = request["operation"] == "CREATE"
            && request["kind"] == json!({"group": "", "version": "v1", "kind": "Pod"});
        match is_new_pod {
            false => Ok(false),
            // A later webhook's address belongs to the sidecar too.
            true if pod::is_injected(pod) => Ok(pod::is_overridden(pod)),
            true => Ok(pod::wants_sidecar(pod)?.unwrap_or(self.is_for_namespace)),
        }
    }

    pub fn answer(&self, injector: &Injector, around: &Surroundings) -> Value {
        let (pod, namespace) = (&self.request["object"], self.namespace());
        let name = pod["metadata"]["name"]
            .as_str()
            .or(pod["metadata"]["generateName"].as_str());
        let mut response = json!({"uid": self.request["uid"], "allowed": true});
        let inject = |is_needed: bool| is_needed.then(|| injector.inject(pod, around)).transpose();
        match self.needs_sidecar().and_then(inject) {
            Ok(None) => {}
            Ok(Some(injected)) => {
                let dry_run = self.request["dryRun"] == true;
                tracing::info!(namespace, pod = name, dry_run, "injected");
                let patch = json!(json_patch::diff(pod, &injected));
                response["patchType"] = "JSONPatch".into();
                response["patch"] = STANDARD.encode(patch.to_string()).into();
            }
            Err(cause) => {
                tracing::warn!(namespace, pod = name, %cause, "not injected");
                response["warnings"] = json!([format!("{NOT_INJECTED}{cause}")]);
                response["auditAnnotations"] = json!({"not-injected": cause.to_string()});
            }
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inject::pod::{
        LABEL,
        tests::{FINAL, admitted_pod, injector},
    };

    fn request() -> Value {
        let mut pod = admitted_pod();
        pod["metadata"] = json!({"labels": {LABEL: "enabled"}});
        let kind = json!({"group": "", "version": "v1", "kind": "Pod"});
        json!({"uid": "7", "operation": "CREATE", "kind": kind, "object": pod})
    }

    fn response(request: &Value) -> Value {
        let body = json!({"request": request}).to_string();
        Review::read(body.as_bytes(), false)
            .unwrap()
            .answer(&injector(), &FINAL)["response"]
            .take()
    }

    #[test]
    fn a_second_invocation_changes_nothing_even_after_another_webhook() {
        let mut request = request();
        let patch = STANDARD.decode(response(&request)["patch"].as_str().unwrap());
        let patch: json_patch::Patch = serde_json::from_slice(&patch.unwrap()).unwrap();
        json_patch::patch(&mut request["object"], &patch).unwrap();
        assert!(pod::is_injected(&request["object"]));
        let containers = request["object"]["spec"]["containers"].as_array_mut();
        containers.unwrap().push(json!({"name": "mesh"}));
        assert_eq!(response(&request), json!({"uid": "7", "allowed": true}));
    }

    #[test]
    fn an_address_that_a_later_webhook_sets_goes_to_the_sidecar() {
        let mut request = request();
        request["object"] = injector().inject(&request["object"], &FINAL).unwrap();
        request["object"]["spec"]["containers"][0]["env"][1]["value"] = "api.internal".into();
        let patch = STANDARD.decode(response(&request)["patch"].as_str().unwrap());
        let patch: json_patch::Patch = serde_json::from_slice(&patch.unwrap()).unwrap();
        json_patch::patch(&mut request["object"], &patch).unwrap();
        let env = json!([{"name": "KUBERNETES_SERVICE_HOST", "value": "api.internal"}]);
        assert_eq!(request["object"]["spec"]["initContainers"][0]["env"], env);
        assert!(!pod::is_overridden(&request["object"]));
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
            ("/object/metadata", json!(null)),
            ("/object", json!(3)),
        ] {
            let mut request = request();
            *request.pointer_mut(pointer).unwrap() = value;
            assert_eq!(
                response(&request),
                json!({"uid": "7", "allowed": true}),
                "{pointer}"
            );
        }
    }

    #[test]
    fn what_is_not_a_review_gets_no_answer() {
        for body in ["", "[]", "{}", r#"{"request":{"uid":1}}"#] {
            assert!(Review::read(body.as_bytes(), false).is_none(), "{body}");
        }
    }
}
