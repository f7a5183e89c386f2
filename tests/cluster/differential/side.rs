//! One namespace and its operator, whose replies are put in a form that both sides share.

use serde_json::{Value, json};
use testbed::specimen::{Kind, Specimen};
use testbed::wire::PROTOBUF;
use testbed::{Call, Client, Fixture, Reply, Stream, assert_same_reply};

use super::script::{Action, Change, Edit, KINDS, Request};

pub struct Side<'a> {
    t: &'a Fixture,
    operator: Client,
    objects: Vec<Tracked>,
}

struct Tracked {
    specimen: Specimen,
    watch: Stream,
    /// As of the operator's last successful request that changed or read the object.
    version: String,
}

impl<'a> Side<'a> {
    pub async fn new(t: &'a Fixture, operator: Client) -> Self {
        let mut objects = Vec::new();
        for kind in KINDS {
            let specimen = Specimen::create(t, kind, "a").await;
            objects.push(Tracked {
                watch: operator.stream(&specimen.watch()).await,
                version: specimen.version().into(),
                specimen,
            });
        }
        Self {
            t,
            operator,
            objects,
        }
    }

    pub async fn send(&mut self, request: Request) -> (u16, Value) {
        let tracked = &mut self.objects[request.object];
        let mut call = tracked.call(request);
        if request.is_dry_run {
            call = call.dry_run();
        }
        if request.wants_protobuf {
            call = call.accept(PROTOBUF);
        }
        let reply = self.operator.send(&call).await;
        let shows_object = reply.status.is_success() && request.action != Action::Delete;
        if !request.wants_protobuf {
            if shows_object && !request.is_dry_run {
                tracked.version = reply.resource_version();
            }
            return self.comparable(&reply);
        }

        // Protobuf is compared with what is stored, and that in turn with the other side.
        let stored = self.t.admin.send(&tracked.specimen.get()).await;
        if shows_object {
            tracked.version = stored.resource_version();
        }
        if shows_object && reply.is_local() {
            let get = Call::get(call.path()).accept(PROTOBUF);
            assert_same_reply(&reply, &self.t.admin.send(&get).await);
        }
        (reply.status.as_u16(), self.comparable(&stored).1)
    }

    /// Returns once the operator's watch has shown the edit, if there was anything to edit.
    pub async fn edit(&mut self, edit: Edit) {
        let Tracked {
            specimen: o, watch, ..
        } = &mut self.objects[edit.object];
        let label = json!({"metadata": {"labels": {"outside": edit.value.to_string()}}});
        let call = match edit.change {
            Change::Status if o.kind != Kind::ConfigMap => o.set_status(edit.value),
            Change::Status | Change::Label => Call::merge_patch(&o.path, &label),
            Change::Spec => o.set_spec(edit.value),
            Change::Delete => o.delete(),
            Change::Create => o.post(),
        };
        let reply = self.t.admin.send(&call.query("fieldManager=outside")).await;
        if matches!(reply.status.as_u16(), 404 | 409) {
            return;
        }
        let reply = reply.ok();
        let is_the_edit = |event: &Value| {
            let metadata = &event["object"]["metadata"];
            match edit.change {
                Change::Delete => {
                    event["type"] == "DELETED" && metadata["uid"] == reply["details"]["uid"]
                }
                _ => metadata["resourceVersion"] == reply["metadata"]["resourceVersion"],
            }
        };
        watch.event_where(is_the_edit).await;
    }

    pub async fn stored(&self) -> Vec<(u16, Value)> {
        let mut stored = Vec::new();
        for tracked in &self.objects {
            stored.push(self.comparable(&self.t.admin.send(&tracked.specimen.get()).await));
        }
        stored
    }

    fn comparable(&self, reply: &Reply) -> (u16, Value) {
        let text = reply.text().replace(&self.t.namespace, "NAMESPACE");
        let mut body = serde_json::from_str(&text).unwrap();
        drop_incidentals(&mut body);
        (reply.status.as_u16(), body)
    }
}

impl Tracked {
    fn call(&self, request: Request) -> Call {
        let (o, value) = (&self.specimen, request.value);
        let mut manifest = o.with(&o.spec(value));
        match request.action {
            Action::Apply => Call::apply(&o.path, &manifest),
            Action::Put => Call::put(&o.path, &manifest),
            Action::PutWithVersion => {
                manifest["metadata"]["resourceVersion"] = self.version.as_str().into();
                Call::put(&o.path, &manifest)
            }
            Action::MergePatch => o.set_spec(value),
            Action::StrategicPatch => Call::strategic_patch(&o.path, &manifest),
            Action::JsonPatch => {
                let path = match o.kind {
                    Kind::ConfigMap => "/data/key",
                    _ => "/spec/replicas",
                };
                let replace = json!({"op": "add", "path": path, "value": manifest.pointer(path)});
                Call::json_patch(&o.path, &json!([replace]))
            }
            Action::EmptyPatch => Call::merge_patch(&o.path, &json!({})),
            Action::GrowingPatch => {
                let nest = json!([
                    {"op": "copy", "from": "/spec", "path": "/spec/earlier"},
                    {"op": "remove", "path": "/spec/earlier/replicas"},
                ]);
                Call::json_patch(&o.path, &nest)
            }
            Action::PatchStatus => o.set_status(value),
            Action::ApplyStatus => Call::apply(&o.status_path(), &o.with(&o.status(value))),
            Action::PatchScale => Call::merge_patch(&o.scale_path(), &o.spec(value)),
            Action::Create => Call::post(&o.collection, &manifest),
            Action::Delete => o.delete(),
            Action::Get => o.get(),
        }
    }
}

/// Removes uids, versions and times, and the order that times give to managed fields.
fn drop_incidentals(body: &mut Value) {
    for part in ["/metadata", "/details"] {
        if let Some(Value::Object(fields)) = body.pointer_mut(part) {
            for name in ["uid", "resourceVersion", "creationTimestamp"] {
                fields.remove(name);
            }
        }
    }
    if let Some(Value::Array(entries)) = body.pointer_mut("/metadata/managedFields") {
        for entry in entries.iter_mut() {
            entry["time"].take();
        }
        entries.sort_by_key(Value::to_string);
    }
}
