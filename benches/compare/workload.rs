//! The Deployments that are applied over and over.

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use testbed::{Call, Fixture, Proxy};

use crate::load::{Load, Target};

/// About 1.6 KB as the apiserver returns it. It has no name, so one body suits every path.
fn deployment() -> Value {
    let labels = json!({"app": "web"});
    let container = json!({"name": "web", "image": "example.invalid/web:1", "ports": [{"containerPort": 8080}], "env": [{"name": "MODE", "value": "serve"}], "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}}});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"labels": labels},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    })
}

pub fn path(t: &Fixture, number: usize) -> String {
    t.path("apps/v1", "deployments", &name(number))
}

fn name(number: usize) -> String {
    format!("web-{number:06}")
}

/// Applies `count` Deployments in turn.
pub fn applies(t: &Fixture, count: usize) -> Load {
    let apply = |number| Call::apply(&path(t, number), &Value::Null).target;
    Load {
        paths: (0..count).map(apply).collect(),
        ..Load::of(t, &Call::apply(&path(t, 0), &deployment()))
    }
}

/// Creates them, and gives the load that applies each again.
pub async fn create(t: &Fixture, count: usize) -> Load {
    let apply = async |number| {
        let mut object = deployment();
        object["metadata"]["name"] = name(number).into();
        t.admin
            .send(&Call::apply(&path(t, number), &object))
            .await
            .ok();
    };
    stream::iter(0..count).map(apply).buffered(8).count().await;
    applies(t, count)
}

/// Repeats the load until a whole pass is answered locally.
pub async fn prove(proxy: &Proxy, load: &Load) {
    let pass = Target::from(proxy).with_requests(load.paths.len());
    for _ in 0..8 {
        let saved = proxy.metrics().await.saved();
        load.run(&pass).await;
        if proxy.metrics().await.saved() == saved + load.paths.len() {
            return;
        }
    }
    panic!("some of {} objects are still forwarded", load.paths.len());
}

pub async fn forwarded(proxy: &Proxy) -> usize {
    proxy
        .metrics()
        .await
        .count("kube_hush_forwarded_requests_total", &[])
}
