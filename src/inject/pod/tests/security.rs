//! The sidecar's security context, in pods that constrain it.

use super::*;

#[test]
fn both_the_sidecar_and_the_operator_can_read_the_token() {
    let user = |mode: u32, shared: Value, own: Value| {
        let ca = json!({"configMap": {"items": [{"path": "ca.crt", "mode": if mode == 0o600 { 0o644 } else { mode }}]}});
        let sources = json!([{"serviceAccountToken": {"path": "token"}}, ca]);
        let volume =
            json!({"name": "token", "projected": {"defaultMode": mode, "sources": sources}});
        let pod = with(
            admitted_pod(),
            json!({"spec": {"securityContext": shared, "volumes": [volume]}}),
        );
        let injected =
            injector().inject(&operator_with(pod, json!({"securityContext": own})), &FINAL);
        injected
            .ok()
            .map(|mut it| it["spec"]["initContainers"][0]["securityContext"]["runAsUser"].take())
    };
    let (none, of) = (|| json!({}), |user: u32| json!({"runAsUser": user}));
    assert_eq!(user(0o644, none(), none()), Some(Value::Null));
    assert_eq!(user(0o644, of(1000), none()), Some(Value::Null));
    assert_eq!(user(0o644, of(0), none()), Some(65532.into()));
    assert_eq!(user(0o400, of(0), none()), Some(0.into()));
    assert_eq!(user(0o400, none(), none()), Some(0.into()));
    assert_eq!(
        user(0o400, json!({"runAsUser": 0, "fsGroup": 7}), none()),
        Some(65532.into())
    );
    assert_eq!(user(0o600, none(), of(1000)), Some(1000.into()));
    assert_eq!(user(0o400, none(), of(1000)), None);
}

#[test]
fn the_sidecar_names_a_seccomp_profile_only_in_a_pod_that_does() {
    let profile = |pod: Value| sidecar_of(&pod)["securityContext"]["seccompProfile"]["type"].take();
    let own = json!({"securityContext": {"seccompProfile": {"type": "Localhost"}}});
    assert_eq!(profile(pod()), Value::Null);
    assert_eq!(profile(operator_with(pod(), own.clone())), "RuntimeDefault");
    assert_eq!(profile(with(pod(), json!({"spec": own}))), "RuntimeDefault");
}
