//! One running operator, with its own namespace, user and link to the apiserver.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use testbed::{ControlPlane, Fixture, Process, Proxy, TcpRelay, eventually};
use tokio::sync::Mutex;

use crate::operator::Operator;
use crate::site;

/// An operator, and the variables that it runs with.
#[derive(Clone, Copy)]
pub struct Variant(pub Operator, pub &'static [(&'static str, &'static str)]);

pub const HTTP1: (&str, &str) = ("DISABLE_HTTP2", "true");
pub const NO_ELECTION: (&str, &str) = ("LEADER_ELECT", "false");
const RESYNC_SECONDS: &str = "2";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Direct,
    Proxied,
    /// Through a proxy with `--preset quiet --stretch-leases 2m`.
    Quiet,
}

pub struct Side {
    pub t: Fixture,
    pub operator: Process,
    pub proxy: Option<Proxy>,
    /// The last hop to the apiserver, which is where outages happen.
    pub link: TcpRelay,
    way: Way,
}

/// A namespace with a Site, and a user with the operator's roles and no other.
pub async fn prepare(plane: Arc<ControlPlane>, operator: Operator) -> Fixture {
    let mut t = Fixture::on(plane).await;
    t.user = t.plane.new_unprivileged_user();
    for mut role in operator.roles() {
        let namespace = (role["kind"] == "Role").then_some(t.namespace.as_str());
        t.grant(&t.user, namespace, role["rules"].take()).await;
    }
    site::publish(&t, 1).await;
    t
}

/// Returns once the operator has reconciled.
pub async fn launch(t: &Fixture, variant: Variant, kubeconfig: &Path) -> Process {
    // A build, or many starts at once, would starve a running leader of the time to renew.
    static STARTING: Mutex<()> = Mutex::const_new(());
    for operator in Operator::ALL {
        operator.built().await;
    }
    let _turn = STARTING.lock().await;
    let Variant(operator, variables) = variant;
    let process = Process::spawn(
        (operator.built().await)
            .command(kubeconfig, &t.namespace)
            .env("RESYNC_SECONDS", RESYNC_SECONDS)
            .envs(variables.iter().copied()),
    );
    process.wait_for_output("reconciled ").await;
    process
}

impl Side {
    pub async fn start(plane: Arc<ControlPlane>, variant: Variant, way: Way) -> Self {
        let t = prepare(plane, variant.0).await;
        let link = TcpRelay::start(t.plane.address());
        let proxy = match way {
            Way::Direct => None,
            Way::Proxied => Some(t.proxy_via(&link.url(), &[]).await),
            Way::Quiet => Some(
                t.proxy_via(&link.url(), &["--preset=quiet", "--stretch-leases=2m"])
                    .await,
            ),
        };
        let kubeconfig = match &proxy {
            Some(proxy) => proxy.kubeconfig_path(),
            None => (t.kubeconfig().with_server(&link.url())).write(t.dir.path().join("config")),
        };
        Self {
            operator: launch(&t, variant, &kubeconfig).await,
            t,
            proxy,
            link,
            way,
        }
    }

    /// Waits until the operator is idle again: the Site is realised, every kind is watched, and
    /// resyncs pass. A proxy must be answering some of them, or it would have nothing to get wrong.
    pub async fn settle(&self) {
        self.until("realise the Site", async || {
            site::is_realised(&self.t).await
        })
        .await;
        self.until("watch every kind", async || self.watches_every_kind())
            .await;
        self.resync(3).await;
        if let Some(proxy) = &self.proxy {
            let saved = proxy.metrics().await.saved();
            self.until("be answered locally", async || {
                proxy.metrics().await.saved() > saved
            })
            .await;
        }
    }

    /// Waits for this many more passes.
    pub async fn resync(&self, count: usize) {
        let goal = self.passes() + count;
        self.until("resync", async || self.passes() >= goal).await;
    }

    #[track_caller]
    pub fn assert_running(&self) {
        let status = self.operator.exit_status();
        assert!(
            status.is_none(),
            "the {:?} operator ended with {status:?}",
            self.way
        );
    }

    /// How often the operator has fetched a whole collection, by a list or by a streaming list.
    pub fn lists(&self) -> usize {
        let mut requests = self.t.forwarded();
        requests.retain(|it| it.verb == "list" || it.uri.contains("sendInitialEvents=true"));
        requests.retain(|it| it.response.code == 200);
        requests.len()
    }

    async fn until(&self, what: &str, mut condition: impl AsyncFnMut() -> bool) {
        eventually(
            &format!("the {:?} operator to {what}", self.way),
            async || {
                self.assert_running();
                condition().await
            },
        )
        .await;
    }

    pub fn passes(&self) -> usize {
        self.operator.stdout().matches("reconciled ").count()
    }

    fn watches_every_kind(&self) -> bool {
        let open = self.t.plane.audit.open_watches(&self.t.user.name);
        let watched: BTreeSet<_> = (open.iter().filter(|it| !it.is_own()))
            .map(|it| it.object.resource.as_str())
            .collect();
        site::KINDS.iter().all(|(_, kind)| watched.contains(kind))
    }
}
