//! Every way to get a local answer. Each is saved, and each is forwarded again after drift that
//! only the operator's watch has shown.

use http::Method;
use serde_json::json;
use testbed::specimen::{DESIRED, Kind, Specimen};
use testbed::wire::{METADATA, PROTOBUF, PROTOBUF_METADATA, YAML};
use testbed::{Call, Fixture, assert_same_reply};

use super::relayed_proxy;

const DRIFTED: u32 = 7;

pub struct Way {
    pub name: &'static str,
    kind: Kind,
    drift: Drift,
    then: Then,
    request: fn(&Specimen) -> Call,
}

/// What somebody else changes.
#[derive(Clone, Copy, PartialEq)]
enum Drift {
    Spec,
    Status,
    Deletion,
    Creation,
}

/// What the request does after the drift.
#[derive(Clone, Copy)]
enum Then {
    Repairs,
    /// It leaves the drift as it is, and gets this status code.
    Gets(u16),
}

impl Way {
    /// Sets the object up so that the request is, or soon becomes, a no-op.
    pub async fn prepare(&self, t: &Fixture) -> (Specimen, Call) {
        let name = self.name.replace('_', "-");
        let specimen = match self.drift {
            Drift::Creation => Specimen::absent(self.kind, &t.namespace, &name).await,
            _ => Specimen::create(t, self.kind, &name).await,
        };
        let request = (self.request)(&specimen);
        (specimen, request)
    }

    async fn is_saved_until_drift(&self) {
        let cache_reads = format!("--cache-reads={}", self.name.starts_with("get"));
        let (t, relay, proxy) = relayed_proxy(&[&cache_reads]).await;
        let (specimen, request) = self.prepare(&t).await;
        let mut watch = proxy.client.watch(&specimen.collection).await;
        let answer = t.assert_saved(&proxy, &request).await;
        let before = self.drifting_part(&t, &specimen).await;

        relay.hold_own_watches();
        let drift = match self.drift {
            Drift::Spec => specimen.set_spec(DRIFTED),
            Drift::Status => specimen.set_status(DRIFTED),
            Drift::Deletion => specimen.delete(),
            Drift::Creation => specimen.post(),
        };
        let drifted = t.admin.send(&drift).await.ok();
        let version = &drifted["metadata"]["resourceVersion"];
        watch
            .event_where(|event| {
                event["type"] == "DELETED"
                    || event["object"]["metadata"]["resourceVersion"] == *version
            })
            .await;
        assert_ne!(self.drifting_part(&t, &specimen).await, before);

        let reply = proxy.send(&request).await.forwarded();
        assert_ne!(reply.body, answer.body);
        let after = self.drifting_part(&t, &specimen).await;
        match self.then {
            Then::Repairs => {
                assert!(reply.status.is_success(), "{}", reply.text());
                assert_eq!(after, before);
            }
            Then::Gets(code) => {
                assert_eq!(reply.status, code, "{}", reply.text());
                assert_ne!(after, before);
            }
        }

        relay.release_own_watches();
        if reply.status.is_success() || request.method == Method::GET {
            let again = proxy.until_local(&request).await;
            // What a dry run changes is stamped with the time of its reply.
            if !request.target.contains("dryRun") {
                assert_same_reply(&again, &t.admin.send(&request).await);
            }
        } else {
            t.assert_always_forwarded(&proxy, &request).await;
        }
    }

    async fn drifting_part(&self, t: &Fixture, specimen: &Specimen) -> String {
        let stored = t.admin.send(&specimen.get()).await;
        match self.drift {
            Drift::Spec => specimen.spec_in(&stored.ok()).to_string(),
            Drift::Status => stored.ok()["status"].to_string(),
            Drift::Deletion | Drift::Creation => stored.status.to_string(),
        }
    }
}

fn replace(target: &str, pointer: &str) -> Call {
    let patch = json!([{"op": "replace", "path": pointer, "value": DESIRED}]);
    Call::json_patch(target, &patch)
}

fn put_status(o: &Specimen) -> Call {
    Call::put(&o.status_path(), &o.with(&o.status(DESIRED)))
}

macro_rules! ways {
    ($($name:ident: $kind:ident, $drift:ident, $then:expr, $request:expr;)*) => {
        pub const WAYS: &[Way] = {
            use Then::*;
            &[$(Way {
                name: stringify!($name),
                kind: Kind::$kind,
                drift: Drift::$drift,
                then: $then,
                request: $request,
            },)*]
        };

        $(#[tokio::test]
        async fn $name() {
            let way = WAYS.iter().find(|way| way.name == stringify!($name));
            way.unwrap().is_saved_until_drift().await;
        })*
    };
}

ways! {
    put: ServiceAccount, Spec, Repairs, Specimen::put;
    put_with_defaults_left_out: Deployment, Spec, Repairs, Specimen::put;
    put_with_version: ServiceAccount, Spec, Gets(409), |o| Call::put(&o.path, &o.stored);
    put_custom_resource: Widget, Spec, Gets(409), |o| Call::put(&o.path, &o.stored);
    put_before_a_deletion: ServiceAccount, Deletion, Gets(404), Specimen::put;
    put_protobuf: ServiceAccount, Spec, Repairs, |o| o.put().protobuf(&o.manifest_protobuf());
    put_protobuf_with_version: Deployment, Spec, Gets(409),
        |o| o.put().protobuf(&o.stored_protobuf);
    put_yaml: ServiceAccount, Spec, Repairs, |o| o.put().body(YAML, o.manifest_yaml());
    put_for_a_yaml_reply: Deployment, Spec, Repairs, |o| o.put().accept(YAML);
    put_without_content_type: ServiceAccount, Spec, Repairs, |o| {
        let mut call = o.put();
        call.headers.clear();
        call
    };
    put_of_status: Deployment, Status, Repairs, put_status;
    put_of_status_in_protobuf: Deployment, Status, Repairs,
        |o| put_status(o).protobuf(&o.manifest_protobuf());
    put_of_status_with_version: Widget, Status, Gets(409),
        |o| Call::put(&o.status_path(), &o.stored);
    put_of_scale: Deployment, Spec, Repairs, |o| Call::put(&o.scale_path(), &o.scale(DESIRED));
    put_of_scale_for_protobuf: Deployment, Spec, Repairs,
        |o| Call::put(&o.scale_path(), &o.scale(DESIRED)).accept(PROTOBUF);

    apply_yaml: Deployment, Spec, Repairs,
        |o| o.apply().body("application/apply-patch+yaml", o.manifest_yaml());
    apply_for_protobuf: Deployment, Spec, Repairs, |o| o.apply().accept(PROTOBUF);
    apply_for_metadata: Deployment, Spec, Repairs, |o| o.apply().accept(METADATA);
    apply_for_protobuf_metadata: ConfigMap, Spec, Repairs, |o| o.apply().accept(PROTOBUF_METADATA);
    apply_for_indented_json: ConfigMap, Spec, Repairs, |o| o.apply().header("user-agent", "curl/8");
    apply_of_status: Widget, Status, Repairs,
        |o| Call::apply(&o.status_path(), &o.with(&o.status(DESIRED)));
    apply_of_scale: Deployment, Spec, Repairs, |o| Call::apply(&o.scale_path(), &o.scale(DESIRED));

    merge_patch: Widget, Spec, Repairs, |o| o.set_spec(DESIRED);
    merge_patch_with_version: Deployment, Status, Gets(409), |o| {
        Call::merge_patch(&o.path, &json!({"metadata": {"resourceVersion": o.version()}}))
    };
    merge_patch_of_status: Widget, Status, Repairs, |o| o.set_status(DESIRED).accept("*/*");
    merge_patch_of_scale: Widget, Spec, Repairs,
        |o| Call::merge_patch(&o.scale_path(), &o.spec(DESIRED));
    strategic_patch: Deployment, Spec, Repairs, |o| Call::strategic_patch(&o.path, &o.manifest);
    strategic_patch_of_status: Deployment, Status, Repairs,
        |o| Call::strategic_patch(&o.status_path(), &o.status(DESIRED));
    strategic_patch_of_scale: Deployment, Spec, Repairs,
        |o| Call::strategic_patch(&o.scale_path(), &o.spec(DESIRED));
    json_patch: Widget, Spec, Repairs, |o| replace(&o.path, "/spec/replicas");
    json_patch_of_status: Deployment, Status, Repairs,
        |o| replace(&o.status_path(), "/status/replicas");
    json_patch_of_scale: Deployment, Spec, Repairs, |o| replace(&o.scale_path(), "/spec/replicas");
    json_patch_that_tests_status: Widget, Status, Gets(422), |o| {
        let patch = json!([{"op": "test", "path": "/status/replicas", "value": DESIRED}]);
        Call::json_patch(&o.path, &patch)
    };
    empty_merge_patch: ServiceAccount, Spec, Gets(200), |o| Call::merge_patch(&o.path, &json!({}));
    empty_strategic_patch: Deployment, Spec, Gets(200),
        |o| Call::strategic_patch(&o.path, &json!({}));
    empty_json_patch: Widget, Spec, Gets(200), |o| Call::json_patch(&o.path, &json!([]));
    empty_patch_of_status: Widget, Status, Gets(200),
        |o| Call::merge_patch(&o.status_path(), &json!({}));
    empty_patch_of_scale: Deployment, Status, Gets(200),
        |o| Call::merge_patch(&o.scale_path(), &json!({}));

    create: ConfigMap, Deletion, Repairs, Specimen::post;
    create_custom_resource: Widget, Deletion, Repairs, Specimen::post;
    create_protobuf: Deployment, Deletion, Repairs, |o| o.post().protobuf(&o.manifest_protobuf());
    create_yaml: ConfigMap, Deletion, Repairs,
        |o| o.post().body(YAML, o.manifest_yaml()).accept(YAML);
    delete_for_protobuf: ConfigMap, Creation, Repairs, |o| o.delete().accept(PROTOBUF);

    dry_run_put: ConfigMap, Spec, Gets(200), |o| o.put().dry_run();
    dry_run_patch: Widget, Status, Gets(200), |o| o.set_spec(DESIRED).dry_run();
    dry_run_protobuf: Deployment, Spec, Gets(409),
        |o| o.put().protobuf(&o.stored_protobuf).dry_run();

    get: ConfigMap, Spec, Gets(200), Specimen::get;
    get_with_status: Widget, Status, Gets(200), Specimen::get;
    get_protobuf: Deployment, Status, Gets(200), |o| o.get().accept(PROTOBUF);
    get_metadata: Deployment, Spec, Gets(200), |o| o.get().accept(METADATA);
    get_scale: Deployment, Spec, Gets(200), |o| Call::get(&o.scale_path());
    get_absent: Widget, Creation, Gets(200), Specimen::get;
    get_absent_protobuf: ConfigMap, Creation, Gets(200), |o| o.get().accept(PROTOBUF);
    get_before_a_deletion: ConfigMap, Deletion, Gets(404), Specimen::get;
}
