//! Every form in which the operator can learn of drift before the proxy's own watch does.

use serde_json::json;
use testbed::specimen::{Kind, Specimen};
use testbed::wire::*;
use testbed::{Call, Proxy, assert_same_reply};

use crate::writes::relayed_proxy;

/// Shows in every form of an event, as a label.
const MARK: &str = "drift-mark";

/// A look at an unchanged object costs no proof. A look at an edited or a deleted one does.
async fn reads_are_inspected(look: fn(&Specimen) -> Call) {
    let (t, relay, proxy) = relayed_proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ConfigMap, "b").await;
    let look = look(&o);
    let is_gzipped = look.headers.contains_key("accept-encoding");
    let padding = "x".repeat(if is_gzipped { GZIP_SIZE } else { 1 });
    for name in ["a", "c"] {
        t.admin.send(&t.apply_config_map(name, &padding)).await.ok();
    }
    let manifest = o.with(&json!({"data": {"padding": padding}}));
    let apply = Call::apply(&o.path, &manifest);

    for drift in [o.set_spec(7), o.delete()] {
        proxy.until_local(&apply).await;
        relay.hold_own_watches();
        let seen = proxy.send(&look).await.forwarded();
        assert_eq!(seen.status, 200, "{}", seen.text());
        assert_eq!(seen.header("content-encoding").is_some(), is_gzipped);
        read_further_pages(&proxy, &look).await;
        proxy.send(&apply).await.local();

        t.admin.send(&drift).await.ok();
        // Nobody has seen the drift yet, so only the next look can be what ends the answers.
        proxy.send(&apply).await.local();
        proxy.send(&look).await.forwarded();
        read_further_pages(&proxy, &look).await;
        proxy.send(&apply).await.forwarded();
        assert_eq!(t.admin.get(&o.path).await["data"], manifest["data"]);
        relay.release_own_watches();
    }
}

async fn read_further_pages(proxy: &Proxy, list: &Call) {
    let mut page = Some(list.clone()).filter(|list| list.target.contains("limit="));
    while let Some(call) = page {
        let reply = proxy.send(&call).await.ok();
        let token = reply["metadata"]["continue"].as_str();
        page = token.map(|token| list.clone().query(&format!("continue={token}")));
    }
}

/// An event about another object costs no proof. One about an edit or a deletion does.
async fn events_are_inspected(refine: fn(Call) -> Call) {
    let (t, relay, proxy) = relayed_proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ConfigMap, "a").await;
    let mut watch = proxy.client.stream(&refine(o.watch())).await;
    assert_eq!(watch.status, 200);
    let mut edit = o.spec(7);
    edit["metadata"] = json!({"labels": {"mark": MARK}});

    let drifts = [
        (Call::merge_patch(&o.path, &edit), MARK),
        (o.delete(), "DELETED"),
    ];
    for (round, (drift, sign)) in drifts.into_iter().enumerate() {
        proxy.until_local(&o.apply()).await;
        relay.hold_own_watches();
        let bystander = format!("bystander-{round}");
        t.admin.send(&t.apply_config_map(&bystander, "")).await.ok();
        watch.skip_event_with(&bystander).await;
        proxy.send(&o.apply()).await.local();

        t.admin.send(&drift).await.ok();
        watch.skip_event_with(sign).await;
        proxy.send(&o.apply()).await.forwarded();
        assert_eq!(t.admin.get(&o.path).await["data"], o.manifest["data"]);
        relay.release_own_watches();
    }
}

fn list(o: &Specimen) -> Call {
    Call::get(&o.collection)
}

macro_rules! cases {
    ($check:ident { $($name:ident: $call:expr,)* }) => {
        $(#[tokio::test]
        async fn $name() {
            $check($call).await;
        })*
    };
}

cases!(reads_are_inspected {
    get_in_protobuf: |o| o.get().accept(PROTOBUF),
    get_in_yaml: |o| o.get().accept(YAML),
    get_in_indented_json: |o| o.get().query("pretty=true"),
    get_in_gzip: |o| o.get().accept_gzip(),
    get_as_table: |o| o.get().accept(TABLE),
    get_as_metadata: |o| o.get().accept(PROTOBUF_METADATA),
    list_in_json: list,
    list_in_indented_json: |o| list(o).query("pretty=true"),
    list_in_protobuf: |o| list(o).accept(PROTOBUF),
    list_in_gzipped_json: |o| list(o).accept_gzip(),
    list_in_gzipped_protobuf: |o| list(o).accept(PROTOBUF).accept_gzip(),
    list_as_table: |o| list(o).accept(TABLE),
    list_as_table_of_objects: |o| list(o).accept(TABLE).query("includeObject=Object"),
    list_as_metadata: |o| list(o).accept(METADATA_LIST),
    list_as_protobuf_metadata: |o| list(o).accept(PROTOBUF_METADATA_LIST),
    list_in_pages: |o| list(o).query("limit=1"),
    list_by_label: |o| list(o).accept(PROTOBUF).query("labelSelector=app%3Dtest"),
});

cases!(events_are_inspected {
    watch_in_json: |watch| watch,
    watch_in_protobuf: |watch| watch.accept(PROTOBUF),
    watch_that_accepts_gzip: Call::accept_gzip,
    watch_as_table: |watch| watch.accept(TABLE),
    watch_as_metadata: |watch| watch.accept(METADATA),
    watch_as_protobuf_metadata: |watch| watch.accept(PROTOBUF_METADATA),
});

#[tokio::test]
async fn what_is_inspected_arrives_byte_for_byte() {
    let (t, _relay, proxy) = relayed_proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ConfigMap, "a").await;
    let large = t.apply_config_map("large", &"x".repeat(GZIP_SIZE));
    let version = t.admin.send(&large).await.resource_version();
    proxy.until_local(&o.apply()).await;

    let exact = format!("resourceVersion={version}&resourceVersionMatch=Exact");
    for form in [JSON, PROTOBUF, METADATA_LIST, YAML] {
        let plain = list(&o).query(&exact).accept(form);
        for call in [plain.clone().accept_gzip(), plain] {
            let real = t.admin.send(&call).await;
            assert_eq!(real.status, 200, "{}", real.text());
            assert_same_reply(&proxy.send(&call).await.inflated(), &real.inflated());
        }
    }
}
