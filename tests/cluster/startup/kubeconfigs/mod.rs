//! Kubeconfigs in the forms that kubectl takes. Each is given to kubectl too, as the measure.

mod fields;
mod oidc;
mod plugins;
mod tls;

use std::ffi::OsStr;

use serde_json::{Value, json};
use testbed::{Call, Client, Fixture, Kubeconfig, Process, ProxyBuilder, Tool, eventually};

const REVIEWS: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

/// Who the apiserver takes a client for, or why it never got that far.
type UserInfoOrError = Result<Value, String>;

fn review() -> Value {
    json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"})
}

async fn by_kubectl(t: &Fixture, kubeconfig: &OsStr) -> UserInfoOrError {
    let mut kubectl = Tool::Kubectl.command().await;
    kubectl
        .env("KUBECONFIG", kubeconfig)
        .env("HOME", t.dir.path());
    kubectl.args(["create", "--raw", REVIEWS, "-f"]);
    let finished = Process::run(kubectl.arg(t.write("review", review().to_string()))).await;
    let reply: Value = serde_json::from_str(&finished.stdout).map_err(|_| finished.stderr)?;
    Ok(reply["status"]["userInfo"].clone())
}

async fn by_proxy(kubeconfig: &OsStr) -> UserInfoOrError {
    let builder = ProxyBuilder::without_kubeconfig().env("KUBECONFIG", kubeconfig);
    let process = Process::spawn(&mut builder.command());
    eventually("the proxy to listen or exit", async || {
        process.exit_status().is_some() || process.stderr().contains("listening")
    })
    .await;
    if process.exit_status().is_some() {
        return Err(process.stderr());
    }
    let client =
        Client::from_kubeconfig(&Kubeconfig::read(&builder.state_dir().join("kubeconfig")));
    match client.try_send(&Call::post(REVIEWS, &review())).await {
        Ok(reply) if reply.status == 201 => Ok(reply.ok()["status"]["userInfo"].clone()),
        _ => {
            let is_explained = async || process.stderr().lines().count() > 1;
            eventually("the log to name the cause", is_explained).await;
            Err(process.stderr())
        }
    }
}

/// Collects the forms on which the proxy goes wrong, so that one failure shows them all.
struct Comparison<'a> {
    t: &'a Fixture,
    wrong: Vec<String>,
}

impl<'a> Comparison<'a> {
    fn new(t: &'a Fixture) -> Self {
        Self {
            t,
            wrong: Vec::new(),
        }
    }

    fn write(&self, config: &Kubeconfig) -> std::path::PathBuf {
        config.write(self.t.dir.path().join("config"))
    }

    async fn works(&mut self, form: &str, config: &Kubeconfig) {
        self.works_at(form, self.write(config)).await;
    }

    /// `kubeconfig` is the value of `KUBECONFIG`.
    async fn works_at(&mut self, form: &str, kubeconfig: impl AsRef<OsStr>) {
        let expected = by_kubectl(self.t, kubeconfig.as_ref()).await;
        assert!(expected.is_ok(), "kubectl refuses {form}: {expected:?}");
        let found = by_proxy(kubeconfig.as_ref()).await;
        if found != expected {
            self.wrong.push(format!("{form}: {found:?}"));
        }
    }

    async fn is_explained(&mut self, form: &str, config: &Kubeconfig, words: &[&str]) {
        match by_proxy(self.write(config).as_ref()).await {
            Err(message)
                if words.iter().all(|word| message.contains(word))
                    && !message.contains(&self.t.user.token) => {}
            found => self.wrong.push(format!("{form}: {found:?}")),
        }
    }

    async fn is_refused_by_both(&mut self, form: &str, config: &Kubeconfig, words: &[&str]) {
        let outcome = by_kubectl(self.t, self.write(config).as_ref()).await;
        assert!(outcome.is_err(), "kubectl takes {form}");
        self.is_explained(form, config, words).await;
    }

    fn finish(self) {
        assert!(self.wrong.is_empty(), "{}", self.wrong.join("\n"));
    }
}

/// The fixture's kubeconfig, with merge patches for its cluster and its user.
fn changed(t: &Fixture, cluster: Value, user: Value) -> Kubeconfig {
    let mut config = t.kubeconfig();
    json_patch::merge(&mut config.cluster, &cluster);
    json_patch::merge(&mut config.user, &user);
    config
}
