//! etcd and kube-apiserver on loopback.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::audit::{AuditLog, METADATA_POLICY};
use super::call::Call;
use super::client::Client;
use super::identity::{Authority, Kubeconfig, User};
use super::port::Port;
use super::process::{Process, Signal, scratch_dir};
use super::tcp_relay::TcpRelay;
use super::tools::Tool;
use super::wait::eventually;

/// Members have every right, but through RBAC and flow control, unlike `system:masters`.
pub const OPERATORS_GROUP: &str = "operators";

/// The apiserver reads its token file once, so users are made ahead.
const USERS_OF_EACH_SORT: usize = 2000;

#[derive(Default)]
pub struct PlaneOptions {
    /// They follow the usual flags, and so override them.
    pub apiserver_flags: Vec<String>,
    pub audit_policy: Option<String>,
    /// Puts [`ControlPlane::etcd_link`] between the apiserver and etcd.
    pub relay_etcd: bool,
    /// As under kubeadm, so that the version in a quiet watch's bookmarks moves.
    pub notify_progress: bool,
}

pub struct ControlPlane {
    /// Signs the serving certificate, and is trusted for client certificates.
    pub ca: Authority,
    pub audit: AuditLog,
    apiserver: Mutex<Option<Arc<Process>>>,
    etcd: Mutex<Option<Arc<Process>>>,
    etcd_link: Option<TcpRelay>,
    flags: Vec<String>,
    notify_progress: bool,
    secret: u128,
    users_taken: AtomicUsize,
    port: Port,
    etcd_port: Port,
    etcd_peer_port: Port,
    dir: TempDir,
}

/// A copy of etcd's data.
pub struct Snapshot(TempDir);

/// A further apiserver on a control plane's etcd, killed on drop. Its requests are not audited.
pub struct Peer {
    /// Has no token.
    pub client: Client,
    _process: Process,
    port: Port,
}

impl Peer {
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }
}

impl ControlPlane {
    /// The instance that this process's tests share. Don't stop it.
    pub async fn shared() -> Arc<Self> {
        static SHARED: OnceCell<Arc<ControlPlane>> = OnceCell::const_new();
        SHARED
            .get_or_init(|| Self::start(PlaneOptions::default()))
            .await
            .clone()
    }

    pub async fn with_flags(flags: &[&str]) -> Arc<Self> {
        let apiserver_flags = flags.iter().map(ToString::to_string).collect();
        Self::start(PlaneOptions {
            apiserver_flags,
            ..Default::default()
        })
        .await
    }

    /// A private instance, which costs seconds of CPU and 300 MB.
    pub async fn start(options: PlaneOptions) -> Arc<Self> {
        let dir = scratch_dir();
        let etcd_port = Port::reserve();
        let plane = Self {
            ca: Authority::new("test cluster"),
            audit: AuditLog::new(dir.path().join("audit.log")),
            apiserver: Mutex::default(),
            etcd: Mutex::default(),
            etcd_link: options
                .relay_etcd
                .then(|| TcpRelay::start(etcd_port.address())),
            flags: options.apiserver_flags,
            notify_progress: options.notify_progress,
            secret: fastrand::u128(..),
            users_taken: AtomicUsize::new(0),
            port: Port::reserve(),
            etcd_port,
            etcd_peer_port: Port::reserve(),
            dir,
        };
        plane.write_files(options.audit_policy.as_deref().unwrap_or(METADATA_POLICY));
        plane.start_etcd().await;
        plane.start_apiserver().await;
        plane.empower_operators().await;
        Arc::new(plane)
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address())
    }

    pub fn kubeconfig(&self, user: &User) -> Kubeconfig {
        Kubeconfig::new(&self.url(), &self.ca.cert(), &user.token)
    }

    pub fn client(&self, user: &User) -> Client {
        Client::from_kubeconfig(&self.kubeconfig(user))
    }

    pub fn admin_user(&self) -> User {
        self.user("admin".into())
    }

    pub fn admin(&self) -> Client {
        self.client(&self.admin_user())
    }

    /// A user that nobody has used yet, with every right.
    pub fn new_operator(&self) -> User {
        self.take_user("operator")
    }

    /// A user that nobody has used yet, with no role.
    pub fn new_unprivileged_user(&self) -> User {
        self.take_user("user")
    }

    /// The minor version that the apiserver reports, as in 1.`34`.
    pub async fn minor_version(&self) -> u32 {
        let version = self.admin().get("/version").await;
        version["minor"]
            .as_str()
            .unwrap()
            .trim_end_matches('+')
            .parse()
            .unwrap()
    }

    pub fn etcd_link(&self) -> &TcpRelay {
        self.etcd_link
            .as_ref()
            .expect("start the control plane with relay_etcd")
    }

    /// Returns once it is ready. After a stop it has the same address, users and audit log.
    pub async fn start_apiserver(&self) {
        let process = self.spawn_apiserver().await;
        wait_until_ready(&process, &self.admin()).await;
    }

    /// Starts another apiserver with the same users and certificates, and waits until it is ready.
    /// `etcd` is [`ControlPlane::etcd_address`] or a relay to it. `flags` override the first one's.
    pub async fn start_peer(&self, etcd: SocketAddr, flags: &[&str]) -> Peer {
        let port = Port::reserve();
        let mut command = self.apiserver_command(etcd, &port).await;
        let process = Process::spawn(command.arg("--audit-log-path=").args(flags));
        let client = Client::new(&format!("https://{}", port.address()), &self.ca.cert());
        wait_until_ready(&process, &client.with_token(&self.admin_user().token)).await;
        Peer {
            client,
            _process: process,
            port,
        }
    }

    /// Starts the apiserver without waiting for it.
    pub async fn spawn_apiserver(&self) -> Arc<Process> {
        let etcd = self
            .etcd_link
            .as_ref()
            .map_or(self.etcd_port.address(), TcpRelay::address);
        let mut command = self.apiserver_command(etcd, &self.port).await;
        let process = Arc::new(Process::spawn(&mut command));
        *self.apiserver.lock() = Some(process.clone());
        process
    }

    /// Kills the apiserver, as a crash would.
    pub fn stop_apiserver(&self) {
        self.apiserver
            .lock()
            .take()
            .expect("a running apiserver")
            .kill();
    }

    pub fn signal_apiserver(&self, signal: Signal) {
        self.apiserver
            .lock()
            .as_ref()
            .expect("a running apiserver")
            .signal(signal);
    }

    pub async fn restart_apiserver(&self) {
        self.stop_apiserver();
        self.start_apiserver().await;
    }

    pub async fn start_etcd(&self) {
        let url = format!("http://{}", self.etcd_port.address());
        let peer = format!("http://{}", self.etcd_peer_port.address());
        let process = Arc::new(Process::spawn(
            Tool::Etcd
                .command()
                .await
                .arg("--data-dir")
                .arg(self.etcd_data())
                .args([
                    "--listen-client-urls",
                    &url,
                    "--advertise-client-urls",
                    &url,
                ])
                .args([
                    "--listen-peer-urls",
                    &peer,
                    "--initial-advertise-peer-urls",
                    &peer,
                ])
                .arg(format!("--initial-cluster=default={peer}"))
                .args(["--heartbeat-interval=20", "--election-timeout=100"])
                .args(
                    self.notify_progress
                        .then_some("--experimental-watch-progress-notify-interval=5s"),
                )
                .arg("--unsafe-no-fsync"),
        ));
        *self.etcd.lock() = Some(process.clone());
        let client = Client::new(&url, "");
        eventually("etcd to be healthy", async || {
            process.assert_running();
            let reply = client.try_send(&Call::get("/health")).await;
            reply.is_ok_and(|reply| reply.status == 200)
        })
        .await;
    }

    /// Stops etcd in good order, so that it keeps its data.
    pub async fn stop_etcd(&self) {
        let process = self.etcd.lock().take().expect("a running etcd");
        process.signal(Signal::SIGTERM);
        process.wait().await;
    }

    /// Copies etcd's data. Only etcd pauses for it: no connection breaks.
    pub async fn snapshot_etcd(&self) -> Snapshot {
        // Without fsync, etcd holds its latest writes in memory for up to its 100 ms batch.
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        let process = self.etcd.lock().clone().expect("a running etcd");
        let snapshot = scratch_dir();
        process.signal(Signal::SIGSTOP);
        copy_dir(&self.etcd_data(), &snapshot.path().join("data")).await;
        process.signal(Signal::SIGCONT);
        Snapshot(snapshot)
    }

    /// Restarts etcd and the apiserver on older data, so that resourceVersions go back.
    pub async fn restore_etcd(&self, snapshot: &Snapshot) {
        self.stop_apiserver();
        self.stop_etcd().await;
        self.start_etcd_from(snapshot).await;
        self.start_apiserver().await;
    }

    /// Restarts only etcd on older data. The apiserver's watches stay open, and hear nothing of it.
    pub async fn restore_etcd_under_apiserver(&self, snapshot: &Snapshot) {
        self.etcd.lock().take().expect("a running etcd").kill();
        self.start_etcd_from(snapshot).await;
        let admin = self.admin();
        let read = Call::get("/api/v1/namespaces/default");
        eventually("kube-apiserver to reach etcd again", async || {
            admin.send(&read).await.status == 200
        })
        .await;
    }

    pub fn etcd_address(&self) -> SocketAddr {
        self.etcd_port.address()
    }

    /// What etcd holds under `/registry/KEY`, as in `secrets/NAMESPACE/NAME`.
    pub async fn stored_bytes(&self, key: &str) -> Vec<u8> {
        let etcd = Client::new(&format!("http://{}", self.etcd_address()), "");
        let range = json!({"key": STANDARD.encode(format!("/registry/{key}"))});
        let found = etcd.send(&Call::post("/v3/kv/range", &range)).await.ok();
        let Some(value) = found["kvs"][0]["value"].as_str() else {
            panic!("etcd has no key {key}");
        };
        STANDARD.decode(value).unwrap()
    }

    async fn start_etcd_from(&self, snapshot: &Snapshot) {
        fs::remove_dir_all(self.etcd_data()).unwrap();
        copy_dir(&snapshot.0.path().join("data"), &self.etcd_data()).await;
        self.start_etcd().await;
    }

    async fn apiserver_command(&self, etcd: SocketAddr, port: &Port) -> Command {
        let mut command = Tool::KubeApiserver.command().await;
        command
            .current_dir(self.dir.path())
            // Trades memory for a faster start.
            .env("GOGC", "200")
            .arg(format!("--etcd-servers=http://{etcd}"))
            .arg(format!("--secure-port={}", port.number))
            .args(APISERVER_FLAGS)
            .args(&self.flags);
        command
    }

    fn etcd_data(&self) -> PathBuf {
        self.dir.path().join("etcd")
    }

    fn user(&self, name: String) -> User {
        User {
            token: format!("{name}.{:x}", self.secret),
            name,
        }
    }

    fn take_user(&self, sort: &str) -> User {
        let number = self.users_taken.fetch_add(1, Ordering::Relaxed);
        assert!(
            number < USERS_OF_EACH_SORT,
            "the control plane has run out of users"
        );
        self.user(format!("{sort}-{number}"))
    }

    fn write_files(&self, audit_policy: &str) {
        let line = |name: String, group: &str| {
            let User { name, token } = self.user(name);
            format!("{token},{name},{name},{group}\n")
        };
        let mut tokens = line("admin".into(), "system:masters");
        for number in 0..USERS_OF_EACH_SORT {
            tokens += &line(format!("operator-{number}"), OPERATORS_GROUP);
            tokens += &line(format!("user-{number}"), "users");
        }
        let serving = self.ca.loopback_cert();
        let signer = rcgen::KeyPair::generate().unwrap();
        for (name, content) in [
            ("tokens.csv", tokens),
            ("ca.crt", self.ca.cert()),
            ("serving.crt", serving.cert),
            ("serving.key", serving.key),
            ("signer.key", signer.serialize_pem()),
            ("signer.pub", signer.public_key_pem()),
            ("audit-policy.yaml", audit_policy.into()),
            ("audit.log", String::new()),
        ] {
            fs::write(self.dir.path().join(name), content).unwrap();
        }
    }

    async fn empower_operators(&self) {
        let binding = json!({
            "metadata": {"name": OPERATORS_GROUP},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "Group", "name": OPERATORS_GROUP}],
        });
        let bindings = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
        self.admin()
            .send(&Call::post(bindings, &binding))
            .await
            .ok();
        let operator = self.client(&self.new_operator());
        let list = Call::get("/api/v1/namespaces");
        eventually("RBAC to apply", async || {
            operator.send(&list).await.status == 200
        })
        .await;
    }
}

const APISERVER_FLAGS: &[&str] = &[
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.0.0.0/16",
    "--tls-cert-file=serving.crt",
    "--tls-private-key-file=serving.key",
    "--client-ca-file=ca.crt",
    "--token-auth-file=tokens.csv",
    "--authorization-mode=RBAC",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--service-account-key-file=signer.pub",
    "--service-account-signing-key-file=signer.key",
    "--audit-policy-file=audit-policy.yaml",
    "--audit-log-path=audit.log",
    "--audit-log-mode=blocking",
    // In megabytes. The log must never rotate under its reader.
    "--audit-log-maxsize=1000000",
    // etcd 3.4.16 can't serve it, and every watch that names no version would fail.
    "--feature-gates=WatchList=false",
    // On by default in 1.30 alone, where it logs a watch's end at its start, and its start twice.
    "--feature-gates=APIServingWithRoutine=false",
];

async fn wait_until_ready(apiserver: &Process, admin: &Client) {
    eventually("kube-apiserver to be ready", async || {
        apiserver.assert_running();
        let reply = admin.try_send(&Call::get("/readyz")).await;
        reply.is_ok_and(|reply| reply.status == 200)
    })
    .await;
}

async fn copy_dir(from: &Path, to: &Path) {
    Process::run(Command::new("cp").arg("-Rp").arg(from).arg(to))
        .await
        .success();
}
