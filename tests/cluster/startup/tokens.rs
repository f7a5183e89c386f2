//! A pod's service-account tokens, as they are published, rotated out and revoked.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use testbed::port::Port;
use testbed::proxy::kube_hush_path;
use testbed::{
    Call, Client, Fixture, Kubeconfig, Process, Protocol, ProxyBuilder, Tool, eventually,
};

const SHARED_DIR: &str = "/var/run/kube-hush";

/// A sidecar in a sandbox that has a pod's paths.
struct Pod {
    t: Fixture,
    port: Port,
}

impl Pod {
    /// Its account's directory has the token that [`Self::revoke`] knows as `first`.
    async fn new() -> Self {
        let mut t = Fixture::new().await;
        t.user = t.service_account("operator").await;
        let resources = ["configmaps", "secrets"];
        let rules = json!([{"apiGroups": [""], "resources": resources, "verbs": ["*"]}]);
        t.grant(&t.user, Some(&t.namespace), rules).await;
        for dir in ["account", "published"] {
            fs::create_dir(t.dir.path().join(dir)).unwrap();
        }
        t.write("account/ca.crt", t.plane.ca.cert());
        t.write("account/namespace", &t.namespace);
        let port = Port::reserve();
        let mut pod = Self { t, port };
        pod.t.user.token = pod.issue("first").await;
        pod
    }

    /// Gives the pod a new token, which lives as long as a Secret called `name`.
    async fn issue(&self, name: &str) -> String {
        let t = &self.t;
        let secret = json!({"metadata": {"name": name}});
        let create = Call::post(&t.collection("v1", "secrets"), &secret);
        t.admin.send(&create).await.ok();
        let bound = json!({"apiVersion": "v1", "kind": "Secret", "name": name});
        let path = t.path("v1", "serviceaccounts", "operator/token");
        let request = Call::post(&path, &json!({"spec": {"boundObjectRef": bound}}));
        let issued = t.admin.send(&request).await.ok();
        let token = issued["status"]["token"].as_str().unwrap();
        let next = t.write("next-token", token);
        fs::rename(next, self.file("account/token")).unwrap();
        token.into()
    }

    /// Returns once the sidecar has published the new token.
    async fn rotate(&self, name: &str) -> String {
        let token = self.issue(name).await;
        eventually("the new token to be published", async || {
            self.inline_token().starts_with(&token)
        })
        .await;
        // The proxy's own copy can be one refresh behind.
        let client = self.client(&self.inline_token());
        let review = Call::post(
            "/apis/authentication.k8s.io/v1/selfsubjectreviews",
            &json!({}),
        );
        let wanted = self.direct(&token).send(&review).await.ok();
        eventually("the new token to be used", async || {
            client.send(&review).await.ok()["status"] == wanted["status"]
        })
        .await;
        token
    }

    /// The apiserver caches a token's authentication for 10 s, so this takes that long.
    async fn revoke(&self, name: &str, token: &str) {
        let secret = self.t.path("v1", "secrets", name);
        self.t.admin.send(&Call::delete(&secret)).await.ok();
        let direct = self.direct(token);
        eventually("the apiserver to refuse the token", async || {
            direct.send(&Call::get("/api")).await.status == 401
        })
        .await;
    }

    fn file(&self, name: &str) -> PathBuf {
        self.t.dir.path().join(name)
    }

    fn inline_token(&self) -> String {
        let published = Kubeconfig::read(&self.file("published/kubeconfig"));
        published.token().into()
    }

    fn direct(&self, token: &str) -> Client {
        self.t.admin.with_token(token)
    }

    fn client(&self, token: &str) -> Client {
        Client::from_kubeconfig(&Kubeconfig::read(&self.file("state/kubeconfig"))).with_token(token)
    }

    async fn container(&self, program: PathBuf) -> Command {
        let mut command = Tool::Bubblewrap.command().await;
        command.args(["--dev-bind", "/", "/", "--unshare-pid", "--die-with-parent"]);
        command.args(["--tmpfs", "/run", "--ro-bind"]);
        command.arg(self.file("account"));
        command.arg("/run/secrets/kubernetes.io/serviceaccount");
        command.arg("--bind").arg(self.file("published"));
        command.arg("/run/kube-hush").arg(program);
        command
    }

    async fn start(&self, flags: &[&str]) -> Process {
        let mut command = self.container(kube_hush_path()).await;
        let apiserver = self.t.plane.address();
        command
            .args(["proxy", "--listen", &self.port.address().to_string()])
            .args(["--admin-listen", "127.0.0.1:0", "--log-level", "debug"])
            .args(flags)
            .env("KUBE_HUSH_STATE_DIR", self.file("state"))
            .env("KUBE_HUSH_PUBLISH_DIR", SHARED_DIR)
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .env("KUBERNETES_SERVICE_PORT", apiserver.port().to_string());
        let sidecar = Process::spawn(&mut command);
        sidecar.wait_for_output("listening").await;
        sidecar
    }

    /// The sandbox's first process ends before the proxy in it does.
    async fn stop(&self, sidecar: Process) {
        sidecar.kill();
        let state = fs::File::open(self.file("state")).unwrap();
        eventually("the proxy to end", async || {
            state.try_lock().is_ok() && self.client("").connect().await.is_err()
        })
        .await;
    }
}

async fn until_local(client: &Client, call: &Call) {
    eventually("a local answer", async || {
        let reply = client.send(call).await;
        reply.ok();
        reply.is_local()
    })
    .await;
}

#[tokio::test]
async fn a_rotated_out_token_is_saved_again_until_the_cluster_refuses_it() {
    let pod = Pod::new().await;
    let sidecar = pod.start(&[]).await;
    let old = pod.client(&pod.t.user.token);
    let apply = pod.t.apply_config_map("a", "1");
    until_local(&old, &apply).await;

    let new = pod.client(&pod.rotate("second").await);
    new.send(&apply).await.local();
    old.send(&apply).await.forwarded().ok();
    until_local(&old, &apply).await;

    // After a restart only the state directory knows the token.
    pod.stop(sidecar).await;
    let _sidecar = pod.start(&[]).await;
    until_local(&new, &apply).await;
    old.send(&apply).await.forwarded().ok();
    until_local(&old, &apply).await;

    pod.revoke("first", &pod.t.user.token).await;
    let secret = Call::get(&pod.t.path("v1", "secrets", "second"));
    assert_eq!(old.send(&secret).await.forwarded().status, 401);
    until_local(&new, &apply).await;
    assert_eq!(old.send(&apply).await.forwarded().status, 401);

    // This succeeds as an anonymous request, which says nothing of the token.
    let anonymous = Call::get("/version").header("connection", "authorization");
    old.send(&anonymous).await.ok();
    assert_eq!(old.send(&apply).await.forwarded().status, 401);
}

#[tokio::test]
async fn a_revoked_token_that_only_gets_local_answers_is_refused_after_the_verify_interval() {
    let pod = Pod::new().await;
    let _sidecar = pod.start(&["--verify-interval", "3s"]).await;
    let new = pod.client(&pod.rotate("second").await);
    let old = pod.client(&pod.t.user.token);
    let apply = pod.t.apply_config_map("a", "1");
    until_local(&old, &apply).await;

    pod.revoke("first", &pod.t.user.token).await;
    until_local(&new, &apply).await;
    assert_eq!(old.send(&apply).await.forwarded().status, 401);
}

#[tokio::test]
async fn a_token_of_the_same_account_that_was_never_published_is_always_forwarded() {
    let pod = Pod::new().await;
    let _sidecar = pod.start(&[]).await;
    let apply = pod.t.apply_config_map("a", "1");
    until_local(&pod.client(&pod.t.user.token), &apply).await;
    let other = pod.client(&pod.t.service_account("operator").await.token);
    for _ in 0..4 {
        other.send(&apply).await.forwarded().ok();
    }
}

#[tokio::test]
async fn the_apiserver_takes_the_inline_token_for_the_accounts() {
    let pod = Pod::new().await;
    let _sidecar = pod.start(&[]).await;
    let inline = pod.inline_token();
    let local = Kubeconfig::read(&pod.file("state/kubeconfig"));
    assert_eq!(inline, format!("{} {}", pod.t.user.token, local.token()));
    let review = Call::post(
        "/apis/authentication.k8s.io/v1/selfsubjectreviews",
        &json!({}),
    );
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let direct = pod.direct(&inline).with_protocol(protocol);
        let reviewed = direct.send(&review).await.ok();
        assert_eq!(reviewed["status"]["userInfo"]["username"], pod.t.user.name);
    }

    // Services such as Vault check a token that they are shown in this way.
    let path = "/apis/authentication.k8s.io/v1/tokenreviews";
    let review = Call::post(path, &json!({"spec": {"token": inline}}));
    let reviewed = pod.t.admin.send(&review).await.ok();
    assert_eq!(reviewed["status"]["user"]["username"], pod.t.user.name);
}

#[tokio::test]
async fn a_published_kubeconfig_is_refused_as_the_upstream_at_any_address() {
    let pod = Pod::new().await;
    let sidecar = pod.start(&[]).await;
    pod.stop(sidecar).await;
    let user = json!({"token": pod.inline_token()});
    let refusal = ProxyBuilder::new(&pod.t.kubeconfig().with_user(user))
        .env("KUBE_HUSH_STATE_DIR", pod.file("state"))
        .refusal()
        .await;
    assert!(refusal.contains("points back at this proxy"), "{refusal}");
}

#[tokio::test]
async fn clients_that_loaded_the_kubeconfig_once_outlive_the_accounts_token() {
    let pod = Pod::new().await;
    let t = &pod.t;
    let sidecar = pod.start(&[]).await;
    let apply = t.apply_config_map("a", "1");
    t.admin.send(&apply).await.ok();
    let inline = pod.inline_token();

    let mut python = pod.container(Tool::Python.path().await).await;
    python.args(["-c", include_str!("tokens.py"), &t.namespace]);
    python.arg(pod.file("revoked"));
    let python = Process::spawn(python.env("KUBECONFIG", format!("{SHARED_DIR}/kubeconfig")));
    python.wait_for_output("loaded\n").await;

    // kube-rs runs outside the sandbox, where the files have another path.
    let text = fs::read_to_string(pod.file("published/kubeconfig")).unwrap();
    assert!(text.contains("tokenFile"));
    let text = text.replace(SHARED_DIR, pod.file("published").to_str().unwrap());
    let loaded = kube::config::Kubeconfig::from_yaml(&text).unwrap();
    let config = kube::Config::from_custom_kubeconfig(loaded, &Default::default()).await;
    let mut config = config.unwrap();
    config.proxy_url = None;
    let kube_rs = kube::Api::<ConfigMap>::default_namespaced(config.try_into().unwrap());
    kube_rs.get("a").await.unwrap();

    pod.rotate("second").await;
    pod.revoke("first", &t.user.token).await;
    t.write("revoked", "");
    assert_eq!(python.wait().await.success(), "loaded\n1\n");
    kube_rs.get("a").await.unwrap();
    let client = pod.client(&inline);
    until_local(&client, &apply).await;

    let watch = Call::get(&t.collection("v1", "configmaps"))
        .query("watch=true")
        .header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header("origin", "https://localhost")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", "dGhlIHNhbXBsZSBub25jZQ==");
    assert_eq!(client.request(&watch).await.unwrap().status(), 101);

    let log = sidecar.stderr();
    assert!(log.contains("forwarded"));
    assert!(inline.split(' ').all(|token| !log.contains(token)));
}

#[tokio::test]
async fn a_rotated_out_token_joins_no_watch() {
    let pod = Pod::new().await;
    let _sidecar = pod.start(&[]).await;
    let old = pod.client(&pod.t.user.token);
    let new = pod.client(&pod.rotate("second").await);
    let apply = pod.t.apply_config_map("a", "1");
    until_local(&old, &apply).await;

    let version = old.send(&apply).await.resource_version();
    let query = format!("watch=true&resourceVersion={version}&timeoutSeconds=1");
    let renewal = Call::get(&pod.t.collection("v1", "configmaps")).query(&query);
    eventually("a joined renewal", async || {
        new.send(&renewal).await.is_local()
    })
    .await;
    assert_eq!(old.send(&renewal).await.forwarded().status, 200);
}
