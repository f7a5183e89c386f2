//! Answering an AdmissionReview. Every pod is allowed: at worst it goes without the sidecar.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::inject::pod::{self, Injector, TokenMounts};

const LABEL: &str = "kube-hush/inject";

/// `None` if `body` is not a review.
pub fn answer(injector: &Injector, body: &[u8]) -> Option<Value> {
    let review: Value = serde_json::from_slice(body).ok()?;
    let request = &review["request"];
    let mut response = json!({"uid": request["uid"].as_str()?, "allowed": true});
    let pod = &request["object"];
    if asks_for_sidecar(request) && !pod::is_injected(pod) {
        let metadata = &pod["metadata"];
        let name = metadata["name"]
            .as_str()
            .or(metadata["generateName"].as_str());
        let namespace = request["namespace"].as_str();
        match injector.inject(pod, TokenMounts::Final) {
            Ok(injected) => {
                tracing::info!(namespace, pod = name, "injected");
                let patch = json!(json_patch::diff(pod, &injected));
                response["patchType"] = "JSONPatch".into();
                response["patch"] = STANDARD.encode(patch.to_string()).into();
            }
            Err(cause) => {
                tracing::warn!(namespace, pod = name, %cause, "not injected");
                response["warnings"] = json!([format!("kube-hush was not injected: {cause}")]);
                response["auditAnnotations"] = json!({"not-injected": cause.to_string()});
            }
        }
    }
    Some(
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
    )
}

/// The webhook's registration says the same, but anyone can widen that.
fn asks_for_sidecar(request: &Value) -> bool {
    request["operation"] == "CREATE"
        && request["kind"] == json!({"group": "", "version": "v1", "kind": "Pod"})
        && request["object"]["metadata"]["labels"][LABEL] == "enabled"
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inject::pod::tests::{admitted_pod, injector};

    fn request() -> Value {
        let mut pod = admitted_pod();
        pod["metadata"] = json!({"labels": {LABEL: "enabled"}});
        let kind = json!({"group": "", "version": "v1", "kind": "Pod"});
        json!({"uid": "7", "operation": "CREATE", "kind": kind, "object": pod})
    }

    fn response(request: &Value) -> Value {
        let body = json!({"request": request}).to_string();
        answer(&injector(), body.as_bytes()).unwrap()["response"].take()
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
            assert_eq!(answer(&injector(), body.as_bytes()), None, "{body}");
        }
    }
}
