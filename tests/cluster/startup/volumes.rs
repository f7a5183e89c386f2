//! State and publish directories that can't be written to.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use testbed::{
    Call, Fixture, Process, Proxy, ProxyBuilder, Tool, eventually, proxy::kube_hush_path,
};

const ACCOUNT_DIR: &str = "/run/secrets/kubernetes.io/serviceaccount";

#[derive(Clone, Copy)]
enum Volume {
    Writable,
    Full,
    ReadOnly,
}

/// A pod's sidecar, whose directories are both on one volume.
struct Sidecar {
    t: Fixture,
    volume: PathBuf,
    /// A proxy that has run and stopped, and whose client carries on.
    first: Proxy,
}

impl Sidecar {
    async fn after_a_first_run() -> Self {
        let t = Fixture::new().await;
        let volume = t.dir.path().join("volume");
        let first = ProxyBuilder::new(&t.kubeconfig())
            .env("KUBE_HUSH_STATE_DIR", volume.join("state"))
            .start()
            .await;
        first.stop().await;
        fs::create_dir(t.dir.path().join("account")).unwrap();
        t.write("account/token", &t.user.token);
        t.write("account/ca.crt", t.plane.ca.cert());
        t.write("account/namespace", &t.namespace);
        let sidecar = Self { t, volume, first };
        sidecar.assert_serves(Volume::Writable).await;
        sidecar
    }

    async fn command(&self, volume: Volume) -> Command {
        let (dir, path) = (self.t.dir.path(), &self.volume);
        let mut command = Tool::Bubblewrap.command().await;
        command.args(["--dev-bind", "/", "/", "--unshare-pid", "--die-with-parent"]);
        command.args(["--tmpfs", "/run", "--ro-bind"]);
        command.arg(dir.join("account")).arg(ACCOUNT_DIR);
        match volume {
            Volume::Writable => &mut command,
            Volume::ReadOnly => command.arg("--ro-bind").args([path, path]),
            Volume::Full => {
                command
                    .arg("--ro-bind")
                    .args([path, Path::new("/run/saved")]);
                command.args(["--size", "1048576", "--tmpfs"]).arg(path);
                let fill =
                    r#"cp -Rp /run/saved/* "$0" && ! cat /dev/zero >"$0/filler" && exec "$@""#;
                command.args(["sh", "-c", fill]).arg(path)
            }
        };
        let listen = self
            .first
            .kubeconfig
            .server()
            .trim_start_matches("https://");
        let apiserver = self.t.plane.address();
        command
            .arg(kube_hush_path())
            .args(["proxy", "--listen", listen, "--admin-listen", "127.0.0.1:0"])
            .env("KUBE_HUSH_STATE_DIR", path.join("state"))
            .env("KUBE_HUSH_PUBLISH_DIR", path.join("published"))
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .env("KUBERNETES_SERVICE_PORT", apiserver.port().to_string());
        command
    }

    async fn start(&self, volume: Volume) -> Process {
        let process = Process::spawn(&mut self.command(volume).await);
        process.wait_for_output("listening").await;
        self.first.send(&Call::get("/api")).await.ok();
        process
    }

    /// The sandbox's first process ends before the proxy in it does.
    async fn stop(&self, process: Process) {
        process.kill();
        let state = fs::File::open(self.volume.join("state")).unwrap();
        eventually("the proxy to end", async || {
            state.try_lock().is_ok() && self.first.client.connect().await.is_err()
        })
        .await;
    }

    async fn assert_serves(&self, volume: Volume) {
        self.stop(self.start(volume).await).await;
    }
}

#[tokio::test]
async fn a_full_or_read_only_volume_whose_files_are_right_will_do() {
    let sidecar = Sidecar::after_a_first_run().await;
    for volume in [Volume::Full, Volume::ReadOnly] {
        sidecar.assert_serves(volume).await;
    }
}

#[tokio::test]
async fn a_rotated_token_that_cannot_be_mirrored_is_logged_and_stops_nothing() {
    let sidecar = Sidecar::after_a_first_run().await;
    let rotated = sidecar.t.plane.new_operator().token;
    sidecar.t.write("account/token", rotated);
    let process = sidecar.start(Volume::Full).await;
    process.wait_for_output("token will go stale").await;
}

#[tokio::test]
async fn a_file_that_is_wrong_and_cannot_be_replaced_is_named() {
    for file in [
        "state/kubeconfig",
        "published/kubeconfig",
        "published/ca.crt",
    ] {
        let sidecar = Sidecar::after_a_first_run().await;
        fs::write(sidecar.volume.join(file), "stale").unwrap();
        for (volume, cause) in [(Volume::Full, "No space"), (Volume::ReadOnly, "Read-only")] {
            let finished = Process::run(&mut sidecar.command(volume).await).await;
            let message = finished.stderr.lines().last().unwrap();
            assert!(!finished.status.success());
            assert!(
                message.contains(file) && message.contains(cause),
                "{message}"
            );
        }
    }
}
