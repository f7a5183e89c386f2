//! One test's namespace on the node, and a shell whose kubeconfig points at it.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use testbed::{Finished, Process, scratch_dir};
use tokio::sync::RwLockReadGuard;

use super::machine::{KUBELET, Node};
use super::workloads::grant_operator;

/// The kubelet starts a pod in seconds, but four tests share two cores with it.
const PATIENCE: Duration = Duration::from_secs(180);

pub struct Space {
    pub name: &'static str,
    pub patience: Duration,
    dir: TempDir,
    node: &'static Node,
    kubelet: Option<RwLockReadGuard<'static, ()>>,
}

impl Space {
    /// With the account `operator`, the operator's rights, and one Site.
    pub async fn new(name: &'static str, labels: Value) -> Self {
        let space = Self {
            name,
            patience: PATIENCE,
            dir: scratch_dir(),
            node: Node::shared().await,
            kubelet: Some(KUBELET.read().await),
        };
        let kubeconfig = std::fs::read_to_string(space.node.dir.join("admin.kubeconfig")).unwrap();
        space.write(
            "kubeconfig",
            kubeconfig.replace("user: admin}", &format!("user: admin, namespace: {name}}}")),
        );
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}});
        space
            .apply(&[vec![namespace], grant_operator(name)].concat())
            .await;
        space
    }

    pub async fn restricted(name: &'static str) -> Self {
        Self::new(
            name,
            json!({"pod-security.kubernetes.io/enforce": "restricted"}),
        )
        .await
    }

    pub fn write(&self, file: &str, content: impl ToString) {
        let path = self.dir.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content.to_string()).unwrap();
    }

    pub async fn attempt(&self, script: &str) -> Finished {
        let script = format!("export KUBECONFIG=$HOME/kubeconfig\n{script}");
        let process = Process::spawn(&mut self.node.shell(self.dir.path(), &script));
        let deadline = Instant::now() + 2 * PATIENCE;
        while process.exit_status().is_none() && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        process.wait().await
    }

    pub async fn run(&self, script: &str) -> String {
        self.attempt(script).await.success()
    }

    /// Repeats `script` until it succeeds.
    pub async fn until(&self, script: &str) -> String {
        let deadline = Instant::now() + self.patience;
        loop {
            let finished = self.attempt(script).await;
            if finished.status.success() {
                return finished.stdout;
            }
            if Instant::now() > deadline {
                let state = self
                    .attempt("kubectl get pods; kubectl get events | tail -20")
                    .await
                    .stdout;
                panic!(
                    "gave up on {script}\n{}{}{state}",
                    finished.stdout, finished.stderr
                );
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub async fn apply(&self, objects: &[Value]) {
        self.write("objects.json", list(objects));
        self.run("kubectl apply -f objects.json").await;
    }

    pub async fn apply_injected(&self, objects: &[Value]) {
        self.write("objects.json", list(objects));
        self.run("kube-hush inject objects.json | kubectl apply -f -")
            .await;
    }

    /// Waits until only the pods of its present template are left, and gives the first.
    pub async fn rolled_out(&self, deployment: &str) -> Value {
        let script = format!(
            "kubectl rollout status deployment/{deployment} --timeout=5s >&2
            kubectl get pods -l app={deployment} -o json | jq -e '.items | select(all(.metadata.deletionTimestamp == null)) | .[0]'"
        );
        serde_json::from_str(&self.until(&script).await).unwrap()
    }

    /// Waits until the workload's sidecars have answered more requests, and gives their report.
    pub async fn saving(&self, workload: &str) -> Value {
        let report = format!("kube-hush report {workload} --json");
        let before = self.until(&format!("{report} | jq .saved.requests")).await;
        let script = format!("{report} | jq -e 'select(.saved.requests > {before})'");
        serde_json::from_str(&self.until(&script).await).unwrap()
    }

    /// Waits until the operator has mended a change to its ConfigMap.
    pub async fn repairs(&self) {
        self.until(r#"kubectl patch configmap blog -p '{"data":{"index.html":"drifted"}}'"#)
            .await;
        self.until("kubectl get configmap blog -o json | jq -e '.data[] == \"hello\"'")
            .await;
    }

    /// Gives every pod of the node a new token. The other tests wait meanwhile.
    pub async fn rotate_tokens(&mut self, pod: &str) {
        self.kubelet = None;
        let alone = KUBELET.write().await;
        let token = format!("kubectl exec {pod} -- /busybox cat /var/run/kube-hush/token");
        self.run(&format!("{token} >old-token")).await;
        self.node.restart("kubelet").await;
        self.until(&format!("{token} >new-token; ! cmp -s old-token new-token"))
            .await;
        self.kubelet = Some(alone.downgrade());
    }

    /// To the sidecar of the pod that a jq filter picks, from outside its container.
    pub async fn signal_sidecar(&self, pod: &str, signal: &str) {
        let id = format!(
            "$(kubectl get pods -o json | jq -r '{pod} | .status.initContainerStatuses[0].containerID')"
        );
        self.until(&format!(
            "id={id}; ctr -n k8s.io tasks kill --signal {signal} \"${{id#*//}}\""
        ))
        .await;
    }

    /// Its operators would take the cores from later tests.
    pub async fn end(self) {
        self.run("kubectl delete deployments,jobs,pods --all --wait=false")
            .await;
    }
}

pub fn list(objects: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": objects})
}
