//! An apiserver with one Lease.

use http::Method;
use serde_json::{Value, json};

use crate::{api::lease::ANNOTATION, engine::Caller};

pub const COLLECTION: &str = "/apis/coordination.k8s.io/v1/namespaces/ns/leases";

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    pub name: String,
    pub query: &'static str,
    pub header: Option<(&'static str, &'static str)>,
    pub body: Value,
    pub caller: Caller,
    pub agent: &'static str,
}

#[derive(Clone, Debug)]
pub struct Response {
    pub code: u16,
    pub body: Value,
    pub is_local: bool,
}

#[derive(Default)]
pub struct Server {
    pub lease: Option<Value>,
    /// Each event's type and object. Its version is its place here, from 2 on.
    events: Vec<(&'static str, Value)>,
    /// How many requests it has had, apart from the sidecars' lists and watches.
    pub requests: usize,
    /// The last version that was not stretched.
    snapshot: Option<Value>,
}

impl Request {
    pub fn new(method: Method, body: Value) -> Self {
        Self {
            method,
            name: "lock".into(),
            query: "",
            header: None,
            body,
            caller: Caller::Operator,
            agent: "manager/v0.0.0 (linux/amd64) kubernetes/$Format",
        }
    }

    pub fn get() -> Self {
        Self::new(Method::GET, Value::Null)
    }

    /// What the sidecar sends before this write, if it needs the record.
    pub fn read_before(&self) -> Self {
        Self {
            name: self.name.clone(),
            header: self.header,
            caller: self.caller,
            ..Self::get()
        }
    }

    /// Creates the Lease, or replaces the one that was `seen`.
    pub fn write(seen: Option<&Value>, holder: &str, seconds: u64, millis: u128) -> Self {
        let (method, mut lease) = match seen {
            Some(seen) => (Method::PUT, seen.clone()),
            None => (
                Method::POST,
                json!({"metadata": {"name": "lock", "namespace": "ns"}}),
            ),
        };
        let (minute, second) = (millis / 60_000, millis / 1000 % 60);
        let (hour, minute, micros) = (minute / 60, minute % 60, millis % 1000 * 1000);
        lease["spec"] = json!({
            "holderIdentity": holder,
            "acquireTime": "2030-01-01T00:00:00.000000Z",
            "leaseTransitions": 0,
            "leaseDurationSeconds": seconds,
            "renewTime": format!("2030-01-01T{hour:02}:{minute:02}:{second:02}.{micros:06}Z"),
        });
        Self::new(method, lease)
    }

    /// As another sidecar would send it.
    pub fn marked(mut self, from: u64) -> Self {
        let mark = format!("from={from} to={}", seconds(&self.body));
        self.body["metadata"]["annotations"][ANNOTATION] = mark.into();
        self
    }

    pub fn path(&self) -> String {
        match self.method {
            Method::POST => COLLECTION.into(),
            _ => format!("{COLLECTION}/{}", self.name),
        }
    }
}

impl Response {
    pub fn failure(code: u16) -> Self {
        Self {
            code,
            body: json!({"kind": "Status", "apiVersion": "v1", "code": code}),
            is_local: false,
        }
    }

    pub fn is_success(&self) -> bool {
        self.code < 300
    }
}

impl Server {
    pub fn version(&self) -> u64 {
        self.events.len() as u64 + 1
    }

    pub fn event_after(&self, version: u64) -> Option<&(&'static str, Value)> {
        self.events.get(version as usize - 1)
    }

    pub fn stored(&self) -> &Value {
        self.lease.as_ref().expect("a Lease")
    }

    pub fn execute(&mut self, request: &Request) -> Response {
        self.requests += 1;
        let (mut lease, mut code) = (request.body.clone(), 200);
        match (&request.method, &self.lease) {
            (&Method::GET, None) => return Response::failure(404),
            (&Method::GET, Some(stored)) => lease = stored.clone(),
            (&Method::POST, None) => {
                lease["metadata"]["uid"] = self.version().to_string().into();
                (lease, code) = (self.store("ADDED", lease), 201);
            }
            (&Method::PUT, Some(stored)) if version(stored) == version(&lease) => {
                if *stored != lease && request.query != "dryRun=All" {
                    lease = self.store("MODIFIED", lease);
                }
            }
            (&Method::PATCH, Some(stored)) => {
                let mut patched = stored.clone();
                json_patch::merge(&mut patched, &lease);
                lease = self.store("MODIFIED", patched);
            }
            // A PUT of a Lease that is gone fails on its uid.
            _ => return Response::failure(409),
        }
        Response {
            code,
            body: lease,
            is_local: false,
        }
    }

    /// A person changes the Lease, if there is one.
    pub fn edit(&mut self, patch: &Value) {
        if let Some(mut lease) = self.lease.clone() {
            json_patch::merge(&mut lease, patch);
            self.store("MODIFIED", lease);
        }
    }

    pub fn annotate(&mut self) {
        self.edit(&json!({"metadata": {"annotations": {"at": self.version().to_string()}}}));
    }

    pub fn seize(&mut self) {
        self.edit(&json!({"spec": {"holderIdentity": "a person"}}));
    }

    pub fn delete(&mut self) {
        if let Some(lease) = self.lease.clone() {
            self.store("DELETED", lease);
            self.lease = None;
        }
    }

    pub fn would_restore(&self, name: &str) -> bool {
        self.snapshot != self.lease && self.snapshot.as_ref().is_some_and(|it| holder(it) == name)
    }

    /// etcd goes back to before the stretch, which sends no event.
    pub fn restore(&mut self) {
        self.lease = self.snapshot.clone();
    }

    /// A restore after which versions are used again, so that an open watch hears nothing for long.
    pub fn rewind_to(&mut self, version: u64) {
        self.events.truncate(version as usize);
        self.lease = self.events.last().map(|(_, lease)| lease.clone());
    }

    fn store(&mut self, event: &'static str, mut lease: Value) -> Value {
        lease["metadata"]["resourceVersion"] = (self.version() + 1).to_string().into();
        (lease["kind"], lease["apiVersion"]) = ("Lease".into(), "coordination.k8s.io/v1".into());
        self.events.push((event, lease.clone()));
        if seconds(&lease) <= super::LEASE.as_secs() {
            self.snapshot = Some(lease.clone());
        }
        self.lease.insert(lease).clone()
    }
}

pub fn version(lease: &Value) -> u64 {
    let text = lease["metadata"]["resourceVersion"].as_str();
    text.map_or(0, |text| text.parse().unwrap())
}

pub fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap()
}

pub fn seconds(lease: &Value) -> u64 {
    lease["spec"]["leaseDurationSeconds"].as_u64().unwrap()
}
