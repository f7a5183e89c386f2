//! A controller-runtime operator in each shape of `e2e/operators/controller-runtime/shapes`,
//! directly and through the proxy. A flood keeps the cores busy, so these run one at a time.

mod calmed;
mod healthy;

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testbed::audit::Record;
use testbed::estimate::{estimate_json, without_bodies};
use testbed::{Call, Crd, Fixture, Process, Proxy, eventually};
use tokio::time::sleep;

use crate::operator::Operator;
use crate::scenarios::busy_plane;

const DIRECT: Option<&[&str]> = None;
const CALM: Option<&[&str]> = Some(&["--calm"]);

/// The requests that reached the apiserver in some time.
struct Sample {
    requests: Vec<Record>,
    seconds: f64,
}

impl Sample {
    /// In requests a second.
    fn rate(&self) -> f64 {
        self.requests.len() as f64 / self.seconds
    }

    /// The rate of the requests that have the verb and resource of one of `estimate`'s floods.
    fn rate_like(&self, flood: &Value) -> f64 {
        // Each run has an API group of its own.
        let plural = flood["resource"].as_str().unwrap().split('.').next();
        let is_like = |request: &&Record| {
            request.verb == flood["verb"] && Some(request.object.resource.as_str()) == plural
        };
        self.requests.iter().filter(is_like).count() as f64 / self.seconds
    }
}

struct Run {
    t: Fixture,
    crd: Crd,
    operator: Process,
    proxy: Option<Proxy>,
}

impl Run {
    /// The Widgets are `w-0` and so on, and have `spec`. `flags` are the proxy's, if there is to be one.
    async fn start(shape: &str, widgets: usize, spec: Value, flags: Option<&[&str]>) -> Self {
        let built = Operator::ControllerRuntime.built().await;
        let t = Fixture::on(busy_plane().await).await;
        let crd = Crd::namespaced().with_status().install(&t.admin).await;
        for number in 0..widgets {
            let widget = crd.object(&format!("w-{number}"), json!({"spec": spec}));
            let create = Call::post(&crd.collection(&t.namespace), &widget);
            t.admin.send(&create).await.ok();
        }
        let proxy = match flags {
            Some(flags) => Some(t.proxy(flags).await),
            None => None,
        };
        let kubeconfig = match &proxy {
            Some(proxy) => proxy.kubeconfig_path(),
            None => t.kubeconfig().write(t.dir.path().join("config")),
        };
        let mut command = built.shell("./shapes-operator", &kubeconfig, &t.namespace);
        let operator = Process::spawn(command.env("SHAPE", shape).env("GROUP", &crd.group));
        operator.wait_for_output("reconciled ").await;
        Self {
            t,
            crd,
            operator,
            proxy,
        }
    }

    fn path(&self, name: &str) -> String {
        self.crd.path(&self.t.namespace, name)
    }

    /// Makes or changes a Widget, and returns its generation.
    async fn edit(&self, name: &str, value: usize) -> Value {
        let widget = self.crd.object(name, json!({"spec": {"edit": value}}));
        let apply = Call::apply_as("user", &self.path(name), &widget);
        self.t.admin.send(&apply).await.ok()["metadata"]["generation"].take()
    }

    /// How long an edit takes to reach the operator.
    async fn time_to_see_edit(&self, name: &str, value: usize) -> Duration {
        let generation = self.edit(name, value).await;
        self.time_to_print(&format!("reconciled {name} at generation {generation}."))
            .await
    }

    async fn time_to_print(&self, line: &str) -> Duration {
        let start = Instant::now();
        self.operator.wait_for_output(line).await;
        start.elapsed()
    }

    async fn until_status(&self, name: &str, wanted: Value) {
        let is_there = async || self.t.admin.get(&self.path(name)).await["status"] == wanted;
        eventually("the status", is_there).await;
    }

    /// What reaches the apiserver over the next `seconds`.
    async fn sample(&self, seconds: u64) -> Sample {
        let so_far = || self.t.plane.audit.requests(&self.t.user.name);
        let start = Instant::now();
        let before = so_far().len();
        sleep(Duration::from_secs(seconds)).await;
        self.operator.assert_running();
        Sample {
            requests: so_far().split_off(before),
            seconds: start.elapsed().as_secs_f64(),
        }
    }

    async fn rate(&self, seconds: u64) -> f64 {
        self.sample(seconds).await.rate()
    }

    fn printed(&self, word: &str) -> usize {
        self.operator.stdout().matches(word).count()
    }

    async fn report(&self) -> Value {
        self.proxy.as_ref().unwrap().admin.get("/report").await
    }

    /// The floods that `estimate` finds in this run's log, with its bodies and without.
    async fn estimated_floods(&self) -> [Value; 2] {
        let log = self
            .t
            .plane
            .audit
            .lines_with(&format!("/namespaces/{}/", self.t.namespace));
        let user = ["--user", &self.t.user.name];
        let with = estimate_json(&log, &user).await["floods"].take();
        [
            with,
            estimate_json(&without_bodies(&log), &user).await["floods"].take(),
        ]
    }
}
