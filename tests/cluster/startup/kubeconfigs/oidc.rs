//! The issuer is a stand-in, whose ID token is a service account's, so that the apiserver takes it.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use parking_lot::Mutex;
use serde_json::{Value, json};
use testbed::server::{read_call, respond};
use testbed::{Authority, Call, Fixture, Kubeconfig, Protocol, ProxyBuilder, Server};

use super::{Comparison, by_kubectl, by_proxy};

#[derive(Default)]
struct State {
    id_token: String,
    /// A refresh token works once, if this is set.
    rotates: bool,
    wants_secret_in_form: bool,
    issued: usize,
}

struct Issuer {
    server: Server,
    ca: Authority,
    state: Arc<Mutex<State>>,
}

fn expired_token() -> String {
    let claims = json!({"sub": "ada", "exp": 1_000_000_000}).to_string();
    format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(claims))
}

impl State {
    fn refresh_token(&self) -> String {
        format!("renewal-{}", if self.rotates { self.issued } else { 0 })
    }

    fn answer(&mut self, call: &Call) -> (u16, Value) {
        if call.target == "/realm/.well-known/openid-configuration" {
            let host = call.headers["host"].to_str().unwrap();
            return (
                200,
                json!({"token_endpoint": format!("https://{host}/token")}),
            );
        }
        let form: HashMap<_, _> = form_urlencoded::parse(&call.body).collect();
        let basic = format!("Basic {}", STANDARD.encode("cli:a%2Bb"));
        let is_known = if self.wants_secret_in_form {
            form.get("client_secret")
                .is_some_and(|secret| secret == "a+b")
        } else {
            call.headers
                .get("authorization")
                .is_some_and(|header| *header == basic)
        };
        if !is_known || form["refresh_token"] != self.refresh_token() {
            return (400, json!({"error": "invalid_grant"}));
        }
        self.issued += 1;
        let id = &self.id_token;
        let refresh = self.refresh_token();
        (
            200,
            json!({"access_token": "unused", "id_token": id, "refresh_token": refresh}),
        )
    }
}

impl Issuer {
    fn start(state: State) -> Self {
        let ca = Authority::new("issuer");
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        let server = Server::start(&ca.loopback_cert(), &[Protocol::Http1], move |request| {
            let state = shared.clone();
            async move {
                let call = read_call(request).await?;
                let (code, body) = state.lock().answer(&call);
                Ok(respond(code, "application/json", body.to_string()))
            }
        });
        Self { server, ca, state }
    }

    fn kubeconfig(&self, t: &Fixture) -> Kubeconfig {
        t.kubeconfig()
            .with_user(json!({"auth-provider": {"name": "oidc", "config": {
                "idp-issuer-url": format!("{}/realm/", self.server.url()),
                "idp-certificate-authority-data": STANDARD.encode(self.ca.cert()),
                "client-id": "cli",
                "client-secret": "a+b",
                "id-token": expired_token(),
                "refresh-token": self.state.lock().refresh_token(),
            }}}))
    }
}

#[tokio::test]
async fn an_expired_token_is_refreshed_and_the_kubeconfig_is_left_alone() {
    let t = Fixture::new().await;
    for wants_secret_in_form in [false, true] {
        let issuer = Issuer::start(State {
            id_token: t.service_account("ada").await.token,
            wants_secret_in_form,
            ..State::default()
        });
        let path = issuer.kubeconfig(&t).write(t.dir.path().join("config"));
        let before = fs::read(&path).unwrap();
        let found = by_proxy(path.as_ref()).await.unwrap();
        assert_eq!(issuer.state.lock().issued, 1);
        assert_eq!(fs::read(&path).unwrap(), before);
        assert_eq!(Ok(found), by_kubectl(&t, path.as_ref()).await);
    }
}

#[tokio::test]
async fn a_refresh_token_that_works_once_is_shared_with_kubectl() {
    let t = Fixture::new().await;
    let issuer = Issuer::start(State {
        id_token: expired_token(),
        rotates: true,
        ..State::default()
    });
    let path = issuer.kubeconfig(&t).write(t.dir.path().join("config"));
    let commented = format!("# Mine.\n{}", fs::read_to_string(&path).unwrap());
    fs::write(&path, &commented).unwrap();
    let builder = ProxyBuilder::without_kubeconfig().env("KUBECONFIG", &path);
    let proxy = builder.start().await;
    assert_eq!(
        fs::read_to_string(&path).unwrap(),
        commented.replace("renewal-0", "renewal-1")
    );

    // kubectl spends the token that the proxy saved, and the proxy then needs the one that kubectl saved.
    by_kubectl(&t, path.as_ref()).await.unwrap_err();
    assert!(issuer.state.lock().issued > 1);
    issuer.state.lock().id_token = t.service_account("ada").await.token;
    proxy.send(&Call::get("/api")).await.ok();
    let issued = issuer.state.lock().issued;
    proxy.send(&Call::get("/api")).await.ok();
    by_kubectl(&t, path.as_ref()).await.unwrap();
    assert_eq!(issuer.state.lock().issued, issued);
    assert!(!proxy.log().contains("renewal-"));
}

#[tokio::test]
async fn a_token_that_cannot_be_refreshed_is_explained() {
    let t = Fixture::new().await;
    let mut forms = Comparison::new(&t);
    let issuer = Issuer::start(State::default());
    let another_ca = STANDARD.encode(t.plane.ca.cert());
    for (key, value, words) in [
        ("refresh-token", "", ["no refresh-token", "log in again"]),
        (
            "refresh-token",
            "revoked",
            ["invalid_grant", "log in again"],
        ),
        (
            "idp-certificate-authority-data",
            &another_ca,
            ["oidc", "UnknownIssuer"],
        ),
    ] {
        let mut config = issuer.kubeconfig(&t);
        config.user["auth-provider"]["config"][key] = value.into();
        forms.is_refused_by_both(words[0], &config, &words).await;
    }
    forms.finish();
}
