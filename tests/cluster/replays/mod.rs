//! Immutable URLs, `--cache-lists` and `--max-stale`.

mod controllers;
mod documents;
mod flags;
mod informer;
mod lists;
mod observe;
mod unwatched;

use testbed::{Call, Fixture, Proxy, Reply, assert_same_reply, eventually_some};

/// Asserts that repeats of `call` come to stay away from the apiserver, and get its last reply byte
/// for byte. A new reply would differ, since a list's version moves with the whole cluster.
async fn assert_replayed(t: &Fixture, proxy: &Proxy, call: &Call) -> Reply {
    let mut real = None;
    let probe = async || match proxy.send(call).await {
        reply if reply.is_local() => Some(reply),
        reply => real.replace(reply.forwarded()).and(None),
    };
    let answer = eventually_some(&format!("a replay of {}", call.target), probe).await;
    let real = real.expect("it was local from the start");
    assert_same_reply(&answer, &real);
    for name in ["etag", "cache-control", "vary"] {
        assert_eq!(answer.header(name), real.header(name), "{name}");
    }
    let before = t.forwarded().len();
    assert_same_reply(&proxy.send(call).await.local(), &real);
    assert_eq!(t.forwarded().len(), before, "a replay is in the audit log");
    answer
}

fn config_maps(t: &Fixture) -> Call {
    Call::get(&t.collection("v1", "configmaps"))
}

/// A small schema, by the URL that has its hash.
async fn hashed_schema(t: &Fixture) -> Call {
    let index = t.admin.get("/openapi/v3").await;
    let url = &index["paths"]["apis/coordination.k8s.io/v1"]["serverRelativeURL"];
    Call::get(url.as_str().unwrap())
}

fn names(list: &Reply) -> Vec<String> {
    let list = list.ok();
    let items = list["items"].as_array().unwrap().iter();
    let names = items.map(|item| item["metadata"]["name"].as_str().unwrap().into());
    names.collect()
}
