//! What the injection tests share.

use std::path::{Path, PathBuf};
use std::process::Command;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use testbed::*;

pub const IMAGE: &str = "kube-hush:0.2.0";
pub const CONFIGURATIONS: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn shipped(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn with(mut object: Value, change: Value) -> Value {
    json_patch::merge(&mut object, &change);
    object
}

pub fn decoded(value: &Value) -> String {
    String::from_utf8(STANDARD.decode(value.as_str().unwrap_or_default()).unwrap()).unwrap()
}

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

pub fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|it| it["kind"] == kind).expect(kind)
}

pub fn has_sidecar(pod: &Value) -> bool {
    pod["spec"]["initContainers"][0]["name"] == "kube-hush"
}

pub async fn piped(command: &mut Command, input: &str) -> Finished {
    Process::spawn_with_input(command, input.as_bytes())
        .wait()
        .await
}

pub async fn inject(input: &str, flags: &[&str]) -> Finished {
    let inject = ["inject", "-f", "-", "--image", IMAGE];
    piped(kube_hush().args(inject).args(flags), input).await
}

pub async fn uninject(input: &str) -> String {
    piped(kube_hush().args(["uninject", "-f", "-"]), input)
        .await
        .success()
}

/// With no default namespace but `default`.
pub async fn kubectl(test: &Fixture) -> Command {
    let kubeconfig = test.plane.kubeconfig(&test.user);
    let mut command = Tool::Kubectl.command().await;
    command
        .env(
            "KUBECONFIG",
            kubeconfig.write(test.dir.path().join("kubectl")),
        )
        .env("KUBECACHEDIR", test.dir.path().join("cache"));
    command
}

/// A directory with `kustomization`, in which `repository` leads to this repository.
pub fn overlay(kustomization: Value) -> tempfile::TempDir {
    let dir = scratch_dir();
    std::os::unix::fs::symlink(in_repository(""), dir.path().join("repository")).unwrap();
    std::fs::write(
        dir.path().join("kustomization.yaml"),
        kustomization.to_string(),
    )
    .unwrap();
    dir
}

pub async fn kustomize(dir: &Path) -> Vec<Value> {
    let built = Process::run(Tool::Kubectl.command().await.arg("kustomize").arg(dir)).await;
    documents(&built.success())
}

pub async fn label_namespace(test: &Fixture, key: &str, value: &str) {
    let label = json!({"metadata": {"labels": {key: value}}});
    let namespace = format!("/api/v1/namespaces/{}", test.namespace);
    test.admin
        .send(&Call::merge_patch(&namespace, &label))
        .await
        .ok();
}

/// Applies an object in the test's namespace.
pub async fn store(test: &Fixture, resource: &str, object: &Value) -> Value {
    let [version, name] =
        [&object["apiVersion"], &object["metadata"]["name"]].map(|it| it.as_str().unwrap());
    test.admin
        .send(&Call::apply(&test.path(version, resource, name), object))
        .await
        .ok()
}

/// `kube-hush`, as the test's user and in its namespace.
pub async fn in_cluster(test: &Fixture, arguments: &str) -> Finished {
    let kubeconfig = test.kubeconfig().write(test.dir.path().join("own"));
    let mut command = kube_hush();
    command
        .env("KUBE_HUSH_IMAGE", IMAGE)
        .args(arguments.split(' '));
    Process::run(command.arg("--kubeconfig").arg(kubeconfig)).await
}

/// Named `operator`, with the pod as its template.
pub fn deployment_of(pod: Value) -> Value {
    let template = with(
        pod,
        json!({"apiVersion": null, "kind": null, "metadata": {"name": null, "labels": {"app": "operator"}}}),
    );
    let spec = json!({"selector": {"matchLabels": {"app": "operator"}}, "template": template});
    fixture::object("apps/v1", "Deployment", "operator", json!({"spec": spec}))
}

pub fn unlabelled_pod() -> Value {
    with(labelled_pod(), json!({"metadata": {"labels": null}}))
}

/// A test whose namespace enforces the `restricted` Pod Security Standard.
pub async fn restricted() -> Fixture {
    let test = Fixture::new().await;
    test.service_account("default").await;
    label_namespace(&test, "pod-security.kubernetes.io/enforce", "restricted").await;
    let lax =
        json!({"metadata": {"name": "lax"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    eventually("pod security to be enforced", async || {
        dry_run(&test, &lax)
            .await
            .text()
            .contains("violates PodSecurity")
    })
    .await;
    test
}

pub fn restricted_container(name: &str) -> Value {
    json!({"name": name, "image": "python", "securityContext": {
        "runAsUser": 1000,
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }})
}

pub fn labelled_pod() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "operator", "labels": {"kube-hush/inject": "enabled"}},
        "spec": {"containers": [restricted_container("manager")]},
    })
}

pub async fn create(test: &Fixture, pod: &Value) -> Value {
    test.admin
        .send(&Call::post(&test.collection("v1", "pods"), pod))
        .await
        .ok()
}

pub async fn dry_run(test: &Fixture, pod: &Value) -> Reply {
    let call = Call::post(&test.collection("v1", "pods"), pod).query("dryRun=All");
    test.admin.send(&call).await
}

pub async fn until_injecting(test: &Fixture) {
    eventually("the apiserver to call the webhook", async || {
        has_sidecar(&dry_run(test, &labelled_pod()).await.ok())
    })
    .await;
}

/// Points the shipped registration at a loopback port, for this test's namespace only.
pub fn on_loopback(test: &Fixture, port: &Port, configuration: &mut Value) {
    for webhook in configuration["webhooks"].as_array_mut().unwrap() {
        let path = webhook["clientConfig"]["service"]["path"].as_str().unwrap();
        let change = json!({
            "clientConfig": {"service": null, "url": format!("https://{}{path}", port.address())},
            // A loaded machine must not look like a webhook that is down.
            "timeoutSeconds": 30,
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": test.namespace}},
        });
        json_patch::merge(webhook, &change);
    }
}

/// Registers the shipped webhook under the name of the test's namespace, with its empty Secret.
pub async fn register(test: &Fixture, port: &Port) {
    let mut configuration = documents(&shipped("manifests/webhook/configuration.yaml")).remove(0);
    configuration["metadata"]["name"] = json!(test.namespace);
    on_loopback(test, port, &mut configuration);
    test.admin
        .send(&Call::post(CONFIGURATIONS, &configuration))
        .await
        .ok();
    let objects = documents(&shipped("manifests/webhook/own-certificate.yaml"));
    let secret = Call::post(
        &test.collection("v1", "secrets"),
        of_kind(&objects, "Secret"),
    );
    test.admin.send(&secret).await.ok();
}

pub async fn published_ca(test: &Fixture, configuration: &str) -> String {
    let configuration = test
        .admin
        .get(&format!("{CONFIGURATIONS}/{configuration}"))
        .await;
    decoded(&configuration["webhooks"][0]["clientConfig"]["caBundle"])
}

pub fn spawn_webhook(test: &Fixture, port: &Port, flags: &[&str]) -> Process {
    let kubeconfig = test.dir.path().join(port.number.to_string());
    Process::spawn(
        kube_hush()
            .env("KUBECONFIG", test.kubeconfig().write(kubeconfig))
            .args([
                "webhook",
                "--image",
                IMAGE,
                "--configuration",
                &test.namespace,
            ])
            .arg(format!("--listen={}", port.address()))
            .args(flags),
    )
}

/// A webhook that the apiserver is calling.
pub async fn start_webhook(test: &Fixture, flags: &[&str]) -> (Process, Port) {
    let port = Port::reserve();
    register(test, &port).await;
    let process = spawn_webhook(test, &port, flags);
    process.wait_for_output("listening").await;
    until_injecting(test).await;
    (process, port)
}

pub fn webhook_client(port: &Port, ca: &str) -> Client {
    Client::new(&format!("https://{}", port.address()), ca)
}

pub async fn is_trusted(port: &Port, ca: &str) -> bool {
    let reply = webhook_client(port, ca)
        .try_send(&Call::get("/readyz"))
        .await;
    reply.is_ok_and(|reply| reply.status == 200)
}
