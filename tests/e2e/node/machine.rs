//! The node that `scripts/with-node` has started.

use std::path::{Path, PathBuf};
use std::process::Command;

use testbed::install::run_to_end;
use testbed::{Process, Tool, tools::isolated_command};
use tokio::sync::{OnceCell, RwLock};

use crate::operator::Operator;

pub const IMAGE: &str = "localhost/kube-hush:1";
/// The same image, as an upgrade would name it.
pub const NEWER_IMAGE: &str = "localhost/kube-hush:2";
/// The controller-runtime operator, and `/busybox`.
pub const OPERATOR_IMAGE: &str = "localhost/operator:1";

/// Each test holds it to read. One that restarts the kubelet holds it to write.
pub static KUBELET: RwLock<()> = RwLock::const_new(());

pub struct Node {
    pub dir: PathBuf,
}

impl Node {
    /// With the images, the Site kind and the webhook's chart.
    pub async fn shared() -> &'static Self {
        static NODE: OnceCell<Node> = OnceCell::const_new();
        NODE.get_or_init(Self::prepare).await
    }

    async fn prepare() -> Self {
        let dir =
            std::env::var_os("KUBE_HUSH_TEST_NODE").expect("run this under scripts/with-node");
        let node = Self { dir: dir.into() };
        for (tool, name) in [(Tool::Helm, "helm"), (Tool::Helm3, "helm3")] {
            std::os::unix::fs::symlink(tool.path().await, node.dir.join("bin").join(name)).unwrap();
        }
        let operator = Operator::ControllerRuntime
            .built()
            .await
            .dir
            .join("site-operator");
        let script = format!(
            r#"scripts/image {IMAGE} "$HOME/image.tar" "$(which kube-hush)"
            e2e/node/image "$HOME/operator.tar" {OPERATOR_IMAGE} /operator '{}:/operator' "$(which busybox):/busybox"
            for archive in image operator; do ctr -n k8s.io images import "$HOME/$archive.tar"; done
            ctr -n k8s.io images tag {IMAGE} {NEWER_IMAGE}
            kubectl apply -f e2e/operators/site-crd.yaml
            helm install kube-hush manifests/chart -n webhooks --create-namespace --wait \
              --set image.repository=localhost/kube-hush --set-string image.tag=1 --set monitoring.dashboard=true
            until kube-hush check -n default; do ((SECONDS < 300)); sleep 1; done"#,
            operator.display()
        );
        let command = node.shell(&node.dir, &format!("cd \"$REPOSITORY\"\n{script}"));
        let outcome = tokio::task::spawn_blocking(move || run_to_end(&command)).await;
        outcome.unwrap().unwrap_or_else(|error| panic!("{error:#}"));
        node
    }

    pub async fn restart(&self, program: &str) {
        Process::run(self.command("restart").arg(program))
            .await
            .success();
    }

    fn command(&self, verb: &str) -> Command {
        let mut command = isolated_command(repository().join("e2e/node/node"));
        command.arg(verb).arg(&self.dir);
        command.env(
            "KUBE_HUSH_TEST_KUBERNETES",
            testbed::tools::kubernetes_version(),
        );
        command
    }

    /// It stops at the first command that fails.
    pub fn shell(&self, home: &Path, script: &str) -> Command {
        let mut command = self.command("exec");
        command
            .current_dir(home)
            .args(["env", "-u", "XDG_CACHE_HOME"]);
        command.arg(format!("HOME={}", home.display()));
        command.arg(format!("REPOSITORY={}", repository().display()));
        command.arg(format!("KUBE_HUSH_IMAGE={IMAGE}"));
        command.args(["bash", "-euo", "pipefail", "-c", script]);
        command
    }
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}
