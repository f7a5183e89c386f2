use std::fs;

use serde_json::{Value, json};
use testbed::control_plane::OPERATORS_GROUP;
use testbed::{Call, Fixture, Kubeconfig, ProxyBuilder};

use super::{Comparison, by_kubectl, by_proxy};

const API: &str = "client.authentication.k8s.io/v1beta1";

/// Its plugin runs `script`, and then prints `status`.
fn with_plugin(t: &Fixture, script: &str, status: Value) -> Kubeconfig {
    let credential = json!({"apiVersion": API, "kind": "ExecCredential", "status": status});
    t.write("credential", credential.to_string());
    let script = format!(r#"cd "$0"; {script}; cat credential"#);
    let exec = json!({"apiVersion": API, "command": "sh", "args": ["-c", script, t.dir.path()]});
    t.kubeconfig().with_user(json!({"exec": exec}))
}

#[tokio::test]
async fn a_plugin_is_used_as_kubectl_uses_it() {
    let t = Fixture::new().await;
    let mut forms = Comparison::new(&t);
    let token = &t.user.token;
    let pair = t.plane.ca.client_cert("certified", OPERATORS_GROUP);
    for (form, status) in [
        (
            "a zone",
            json!({"token": token, "expirationTimestamp": "2100-01-01T00:00:00.5+02:00"}),
        ),
        (
            "empty fields",
            json!({"token": token, "clientCertificateData": "", "clientKeyData": "", "expirationTimestamp": null}),
        ),
        (
            "both",
            json!({"token": token, "clientCertificateData": pair.cert, "clientKeyData": pair.key}),
        ),
    ] {
        forms.works(form, &with_plugin(&t, ":", status)).await;
    }
    let mut config = with_plugin(&t, ":", json!({"token": token}));
    for (field, value) in [
        ("env", Value::Null),
        ("provideClusterInfo", Value::Null),
        ("interactiveMode", "".into()),
    ] {
        config.user["exec"][field] = value;
    }
    forms.works("unset fields", &config).await;
    let mut config = t.kubeconfig().with_client_cert(&pair);
    config.user["exec"] = with_plugin(&t, "exit 1", json!({})).user["exec"].take();
    forms.works("a certificate before a plugin", &config).await;
    forms.finish();
}

#[tokio::test]
async fn a_plugin_is_told_what_kubectl_tells_it() {
    let t = Fixture::new().await;
    let script = r#"printf %s "$KUBERNETES_EXEC_INFO" >told"#;
    let mut config = with_plugin(&t, script, json!({"token": t.user.token}));
    config.user["exec"]["provideClusterInfo"] = true.into();
    config.cluster["tls-server-name"] = "localhost".into();
    let extension = json!({"name": "client.authentication.k8s.io/exec", "extension": {"a": 1}});
    config.cluster["extensions"] = json!([extension]);
    let path = config.write(t.dir.path().join("config"));
    let told =
        || serde_json::from_slice::<Value>(&fs::read(t.dir.path().join("told")).unwrap()).unwrap();
    by_kubectl(&t, path.as_ref()).await.unwrap();
    let expected = told();
    t.write("told", "");
    by_proxy(path.as_ref()).await.unwrap();
    assert_eq!(told(), expected);
}

#[tokio::test]
async fn a_plugins_certificate_is_replaced_when_it_expires() {
    let t = Fixture::new().await;
    let expired = |user: &str| {
        let pair = t.plane.ca.client_cert(user, OPERATORS_GROUP);
        let status = json!({
            "clientCertificateData": pair.cert, "clientKeyData": pair.key,
            "expirationTimestamp": "2000-01-01T00:00:00Z",
        });
        with_plugin(&t, ":", status)
    };
    let proxy = ProxyBuilder::new(&expired("first")).start().await;
    for user in ["first", "second"] {
        expired(user);
        let reply = proxy
            .send(&Call::post(super::REVIEWS, &super::review()))
            .await;
        assert_eq!(reply.ok()["status"]["userInfo"]["username"], user);
    }
}

#[tokio::test]
async fn a_plugin_that_fails_is_explained() {
    let t = Fixture::new().await;
    let mut forms = Comparison::new(&t);
    let mut config = with_plugin(&t, "echo log in first >&2; exit 3", json!({}));
    config.user["exec"]["interactiveMode"] = "Never".into();
    forms
        .is_refused_by_both("an error", &config, &["log in first", "status: 3"])
        .await;
    config.user["exec"]["command"] = "no-such-plugin".into();
    config.user["exec"]["installHint"] = "ask the platform team".into();
    forms
        .is_refused_by_both(
            "no plugin",
            &config,
            &["no-such-plugin", "ask the platform team"],
        )
        .await;
    let config = with_plugin(&t, ":", json!({}));
    forms
        .is_refused_by_both("no credential", &config, &["neither a token"])
        .await;
    let config = with_plugin(&t, &format!("echo {}; exit", t.user.token), json!({}));
    forms
        .is_refused_by_both("a bare token", &config, &["ExecCredential"])
        .await;
    forms.finish();
}
