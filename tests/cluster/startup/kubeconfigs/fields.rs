use std::env::join_paths;
use std::fs;

use serde_json::json;
use testbed::Fixture;

use super::{Comparison, changed};

#[tokio::test]
async fn an_empty_field_is_unset() {
    let t = Fixture::new().await;
    let mut forms = Comparison::new(&t);
    for field in ["tls-server-name", "certificate-authority", "proxy-url"] {
        forms
            .works(field, &changed(&t, json!({field: ""}), json!({})))
            .await;
    }
    for fields in [
        json!({"tokenFile": ""}),
        json!({"username": "", "password": ""}),
        json!({"client-certificate": "", "client-key": ""}),
        json!({"client-certificate-data": "", "client-key-data": ""}),
        json!({"as": "", "as-uid": "", "as-groups": []}),
    ] {
        forms
            .works(&fields.to_string(), &changed(&t, json!({}), fields))
            .await;
    }
    let ca = t.write("ca", t.plane.ca.cert());
    let by_file = json!({"certificate-authority": ca, "certificate-authority-data": ""});
    forms
        .works("a CA file beside no data", &changed(&t, by_file, json!({})))
        .await;
    forms.finish();
}

#[tokio::test]
async fn values_are_read_as_kubectl_reads_them() {
    let t = Fixture::new().await;
    let mut forms = Comparison::new(&t);
    let address = t.plane.address();
    let config = t.kubeconfig();
    let (start, end) = config.cluster["certificate-authority-data"]
        .as_str()
        .unwrap()
        .split_at(64);
    for (form, cluster) in [
        (
            "a scheme in capitals",
            json!({"server": format!("HTTPS://{address}/")}),
        ),
        (
            "wrapped Base64",
            json!({"certificate-authority-data": format!("{start}\r\n{end}\n")}),
        ),
        (
            "no verification",
            json!({"certificate-authority-data": null, "insecure-skip-tls-verify": true}),
        ),
        (
            "an extension with no content",
            json!({"extensions": [{"name": "a"}]}),
        ),
    ] {
        forms.works(form, &changed(&t, cluster, json!({}))).await;
    }
    t.write("token", t.plane.new_operator().token);
    for (form, user) in [
        ("a token file before a token", json!({"tokenFile": "token"})),
        (
            "a key without a certificate",
            json!({"client-key": "token"}),
        ),
        (
            "impersonation",
            json!({"as": "ada", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"a/b c": ["1", "2"]}}),
        ),
    ] {
        forms.works(form, &changed(&t, json!({}), user)).await;
    }
    forms.finish();
}

#[tokio::test]
async fn files_are_read_and_merged_as_kubectl_does() {
    let t = Fixture::new().await;
    let mut forms = Comparison::new(&t);
    let whole = t.kubeconfig().write(t.dir.path().join("whole"));
    let text = fs::read_to_string(&whole).unwrap();
    let other_user =
        json!({"users": [{"name": "test", "user": {"token": t.plane.new_operator().token}}]});
    for (form, first) in [
        ("a missing file", t.dir.path().join("missing")),
        ("an empty file", t.write("empty", "")),
        (
            "no current context",
            t.write("blank", "current-context: \"\"\nclusters: null\n"),
        ),
        (
            "a user that comes first",
            t.write("user", other_user.to_string()),
        ),
    ] {
        forms
            .works_at(form, join_paths([&first, &whole]).unwrap())
            .await;
    }
    let utf16 = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (form, content) in [
        (
            "a repeated key",
            text.replacen('{', "{current-context: none, ", 1)
                .into_bytes(),
        ),
        ("a byte order mark", format!("\u{feff}{text}").into_bytes()),
        ("UTF-16", utf16),
    ] {
        forms.works_at(form, t.write("saved", content)).await;
    }
    forms.finish();
}

#[tokio::test]
async fn what_cannot_work_is_explained() {
    let t = Fixture::new().await;
    let mut forms = Comparison::new(&t);
    let provider = |name| json!({"token": null, "auth-provider": {"name": name}});
    let two_lines = format!("{}\nmore", t.user.token);
    for (cluster, user, words) in [
        (
            json!({"server": "https://127.0.0.1:port"}),
            json!({}),
            &["https://HOST:PORT"][..],
        ),
        (
            json!({"server": t.plane.address()}),
            json!({}),
            &["https://HOST:PORT"],
        ),
        (
            json!({"certificate-authority-data": "-----BEGIN"}),
            json!({}),
            &["certificate-authority-data", "Base64"],
        ),
        (
            json!({"proxy-url": "ftp://127.0.0.1"}),
            json!({}),
            &["ftp", "socks5"],
        ),
        (
            json!({}),
            json!({"token": two_lines}),
            &["token", "line break"],
        ),
        (
            json!({}),
            json!({"client-certificate-data": "AAAA"}),
            &["no client-key"],
        ),
        (
            json!({}),
            provider("gcp"),
            &["gcp", "gke-gcloud-auth-plugin"],
        ),
        (json!({}), provider("azure"), &["azure", "kubelogin"]),
    ] {
        forms
            .is_refused_by_both(words[0], &changed(&t, cluster, user), words)
            .await;
    }
    forms.finish();
}
