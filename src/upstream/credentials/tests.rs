use std::{
    fs,
    time::{Duration, Instant},
};

use http::{Request, StatusCode, request};
use rcgen::{CertificateParams, DnType, Issuer, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Credentials;
use crate::{
    pki::Authority,
    upstream::{Cluster, Upstream, principal::jwt},
};

async fn upstream(dir: &TempDir, user: Value) -> Upstream {
    let ca = Authority::generate("cluster").unwrap();
    fs::write(dir.path().join("ca"), ca.cert_pem()).unwrap();
    let cluster = json!({"server": "https://127.0.0.1:1", "certificate-authority": "ca"});
    let file = json!({
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user}],
    });
    let path = dir.path().join("config");
    fs::write(&path, file.to_string()).unwrap();
    let cluster = Cluster::find(Some(&path), None).unwrap();
    Upstream::new(&cluster, Duration::MAX).await.unwrap()
}

fn account(issuer: &str, subject: &str, uid: &str) -> String {
    jwt(&json!({
        "iss": issuer, "sub": subject, "jti": fastrand::u64(..),
        "kubernetes.io": {"serviceaccount": {"uid": uid}},
    }))
}

/// Each token, and whether it names the same identity as the one before it.
fn successions() -> Vec<(String, bool)> {
    let person = |groups: [&str; 2]| jwt(&json!({"sub": "ada", "groups": groups}));
    vec![
        (account("cluster", "me", "1"), true),
        (account("cluster", "me", "2"), false),
        (account("cluster", "you", "2"), false),
        (account("other", "you", "2"), false),
        (account("other", "you", "2"), true),
        (person(["a", "b"]), false),
        (person(["b", "a"]), true),
        (person(["a", "c"]), false),
        (jwt(&json!({"jti": 1})), false),
        (jwt(&json!({"jti": 2})), false),
        ("opaque".into(), false),
        ("opaque".into(), true),
        ("another".into(), false),
    ]
}

fn shares(credentials: &Credentials, token: &str) -> bool {
    credentials.shares_identity_with(token.as_bytes(), None, Duration::MAX)
}

fn reply(credentials: &Credentials, request: request::Builder, token: &str, code: u16) {
    let request = request.header("authorization", format!("bearer {token}"));
    let (head, ()) = request.body(()).unwrap().into_parts();
    credentials.note_reply(&head, Instant::now(), StatusCode::from_u16(code).unwrap());
}

#[tokio::test]
async fn only_a_reply_that_took_authentication_renews_a_replaced_token() {
    let dir = tempfile::tempdir().unwrap();
    let old = account("cluster", "me", "1");
    fs::write(dir.path().join("token"), &old).unwrap();
    let upstream = upstream(&dir, json!({"tokenFile": "token"})).await;
    let credentials = upstream.credentials();
    fs::write(dir.path().join("token"), account("cluster", "me", "1")).unwrap();
    credentials.refresh().await;
    let get = || Request::get("/api/v1/pods");
    for (request, code, renews) in [
        (get(), 200, true),
        (get(), 404, true),
        (get(), 409, true),
        (get(), 403, false),
        (get(), 429, false),
        (get(), 503, false),
        (get().header("connection", "Authorization"), 200, false),
        (get().header("authorization", "Bearer another"), 200, false),
        (Request::options("/api/v1/pods"), 204, false),
        (Request::get("/healthz"), 200, false),
    ] {
        let case = format!("{code} to {request:?}");
        assert!(!shares(credentials, &old), "{case}");
        reply(credentials, request, &old, code);
        assert_eq!(shares(credentials, &old), renews, "{case}");
        assert!(!credentials.shares_identity_with(old.as_bytes(), None, Duration::ZERO));
        reply(credentials, get(), &old, 401);
    }
}

#[tokio::test]
async fn a_token_does_not_borrow_the_client_certificate_that_is_configured_beside_it() {
    let dir = tempfile::tempdir().unwrap();
    let token = account("cluster", "me", "1");
    let pair = Authority::generate("someone else").unwrap();
    fs::write(dir.path().join("token"), &token).unwrap();
    fs::write(dir.path().join("crt"), pair.cert_pem()).unwrap();
    fs::write(dir.path().join("key"), pair.key_pem()).unwrap();
    let user = json!({"tokenFile": "token", "client-certificate": "crt", "client-key": "key"});
    let upstream = upstream(&dir, user).await;
    assert!(!shares(upstream.credentials(), &token));
}

#[tokio::test]
async fn a_token_file_that_names_someone_else_raises_the_identity_and_ends_the_old_token() {
    let dir = tempfile::tempdir().unwrap();
    let mut old = account("cluster", "me", "1");
    fs::write(dir.path().join("token"), &old).unwrap();
    let upstream = upstream(&dir, json!({"tokenFile": "token"})).await;
    let credentials = upstream.credentials();
    for (at, (new, is_same)) in successions().into_iter().enumerate() {
        let before = credentials.identity();
        fs::write(dir.path().join("token"), &new).unwrap();
        assert_eq!(shares(credentials, &new), new == old, "{at}");
        credentials.refresh().await;
        assert_eq!(credentials.identity() == before, is_same, "{at}");
        reply(credentials, Request::get("/api"), &old, 200);
        assert_eq!(shares(credentials, &old), is_same, "{at}");
        assert!(shares(credentials, &new), "{at}");
        old = new;
    }
}

#[tokio::test]
async fn a_plugins_token_that_names_someone_else_raises_the_identity_before_it_is_used() {
    let dir = tempfile::tempdir().unwrap();
    let api = "client.authentication.k8s.io/v1";
    let printed = dir.path().join("out");
    let print = |token: &str| {
        let status = json!({"token": token, "expirationTimestamp": "2000-01-01T00:00:00Z"});
        let credential = json!({"apiVersion": api, "kind": "ExecCredential", "status": status});
        fs::write(&printed, credential.to_string()).unwrap();
    };
    print(&account("cluster", "me", "1"));
    let exec =
        json!({"apiVersion": api, "interactiveMode": "Never", "command": "cat", "args": [printed]});
    let upstream = upstream(&dir, json!({"exec": exec})).await;
    let credentials = upstream.credentials();
    for (at, (new, is_same)) in successions().into_iter().enumerate() {
        let before = credentials.identity();
        print(&new);
        let header = credentials.authorization().await.unwrap().unwrap();
        assert_eq!(header, format!("Bearer {new}"));
        assert_eq!(credentials.identity() == before, is_same, "{at}");
    }
}

#[tokio::test]
async fn a_certificate_that_names_someone_else_raises_the_identity_and_retires_its_connections() {
    let dir = tempfile::tempdir().unwrap();
    let issue = |names: [&str; 3]| {
        let [mut ca, mut params] = [(); 2].map(|()| CertificateParams::default());
        ca.distinguished_name.push(DnType::CommonName, names[0]);
        let subject = &mut params.distinguished_name;
        subject.push(DnType::CommonName, names[1]);
        subject.push(DnType::OrganizationName, names[2]);
        let key = KeyPair::generate().unwrap();
        let ca_key = KeyPair::generate().unwrap();
        let signed = params.signed_by(&key, &Issuer::new(ca, ca_key)).unwrap();
        fs::write(dir.path().join("crt"), signed.pem()).unwrap();
        fs::write(dir.path().join("key"), key.serialize_pem()).unwrap();
    };
    issue(["ca", "me", "ours"]);
    let user = json!({"client-certificate": "crt", "client-key": "key"});
    let upstream = upstream(&dir, user).await;
    let credentials = upstream.credentials();
    for (names, is_same) in [
        (["ca", "me", "ours"], true),
        (["ca", "you", "ours"], false),
        (["ca", "you", "theirs"], false),
        (["other", "you", "theirs"], false),
        (["other", "you", "theirs"], true),
    ] {
        let before = credentials.identity();
        let generation = credentials.tls_generation();
        issue(names);
        credentials.refresh().await;
        assert!(credentials.tls_generation() > generation, "{names:?}");
        assert_eq!(credentials.identity() == before, is_same, "{names:?}");
        assert_eq!(
            credentials.has_current_identity(generation),
            is_same,
            "{names:?}"
        );
        assert!(credentials.has_current_identity(credentials.tls_generation()));
    }
}
