//! A client that writes a Lease the way client-go does: the object that it was last shown, with a
//! new spec.

use bytes::Bytes;
use http::Method;
use serde_json::{Value, json};
use testbed::wire::{JSON, edit_field, fields, varint};
use testbed::{Call, Client, Fixture, Reply, eventually};

use super::{MARK, collection, path};

/// The envelope's object, and the object's spec.
const PAYLOAD: u8 = 2;
const METADATA: u8 = 1;
const UID: u8 = 5;
const MAGIC: usize = 4;

pub struct Candidate {
    pub client: Client,
    pub name: &'static str,
    pub seconds: u64,
    /// The microseconds after 1970 that its last write gave as the time.
    pub clock: u64,
    /// Some clients name only the Lease and its version.
    pub writes_uid: bool,
    form: &'static str,
    path: String,
    seen: Bytes,
}

#[derive(Debug, PartialEq)]
pub struct Spec {
    pub holder: String,
    pub seconds: u64,
    pub clock: u64,
}

impl Candidate {
    /// It has read the Lease.
    pub async fn new(t: &Fixture, client: &Client, form: &'static str, seconds: u64) -> Self {
        let mut candidate = Self {
            client: client.clone(),
            name: "standby",
            seconds,
            clock: 0,
            writes_uid: true,
            form,
            path: path(t),
            seen: Bytes::new(),
        };
        assert_eq!(candidate.read().await.status, 200);
        candidate
    }

    pub async fn holding(t: &Fixture, client: &Client, form: &'static str, seconds: u64) -> Self {
        let lease = json!({"metadata": {"name": "lock"}});
        client.send(&Call::post(&collection(t), &lease)).await.ok();
        let mut candidate = Self::new(t, client, form, seconds).await;
        candidate.name = "leader";
        assert_eq!(candidate.renew().await.status, 200);
        candidate
    }

    /// As if another pod's sidecar had stretched the Lease from one duration to the other.
    pub async fn stretched_elsewhere(t: &Fixture, form: &'static str, from: u64, to: u64) -> Self {
        let mut leader = Self::holding(t, &t.admin, form, to).await;
        let mark = json!({"metadata": {"annotations": {MARK: format!("from={from} to={to}")}}});
        t.admin.send(&Call::merge_patch(&path(t), &mark)).await.ok();
        leader.read().await;
        leader
    }

    pub fn get(&self) -> Call {
        Call::get(&self.path).accept(self.form)
    }

    pub fn put(&mut self) -> Call {
        self.clock += 1000;
        let body = if self.form == JSON {
            let mut lease: Value = serde_json::from_slice(&self.seen).unwrap();
            lease["spec"] = json!({
                "holderIdentity": self.name,
                "leaseDurationSeconds": self.seconds,
                "acquireTime": "1970-01-01T00:00:01.000000Z",
                "leaseTransitions": 0,
                "renewTime": format!("1970-01-01T00:00:{:02}.{:06}Z", self.clock / 1_000_000, self.clock % 1_000_000),
            });
            if !self.writes_uid {
                lease["metadata"].as_object_mut().unwrap().remove("uid");
            }
            lease.to_string().into_bytes()
        } else {
            let time = [
                number(1, self.clock / 1_000_000),
                number(2, self.clock % 1_000_000 * 1000),
            ];
            let spec = [
                text(1, self.name.as_bytes()),
                number(2, self.seconds),
                text(3, &[number(1, 1), number(2, 0)].concat()),
                text(4, &time.concat()),
                number(5, 0),
            ];
            let (magic, envelope) = self.seen.split_at(MAGIC);
            let kept = |uid: &[u8]| uid.iter().filter(|_| self.writes_uid).copied().collect();
            let with_spec = |lease: &[u8]| {
                let lease = edit_field(lease, METADATA, |it| edit_field(it, UID, kept));
                edit_field(&lease, PAYLOAD, |_| spec.concat())
            };
            [magic, &edit_field(envelope, PAYLOAD, with_spec)].concat()
        };
        let call = Call::new(Method::PUT, &self.path).query("timeout=5s");
        let agent = "manager/v0.0.0 (linux/amd64) kubernetes/$Format/leader-election";
        call.body(self.form, body)
            .accept(self.form)
            .header("user-agent", agent)
    }

    pub async fn send(&mut self, call: &Call) -> Reply {
        let reply = self.client.send(call).await;
        if reply.status.is_success() {
            self.seen = reply.body.clone();
        }
        reply
    }

    pub async fn read(&mut self) -> Reply {
        self.send(&self.get()).await
    }

    pub async fn renew(&mut self) -> Reply {
        let put = self.put();
        self.send(&put).await
    }

    /// Renews until that is answered locally. Each success must show what was written.
    pub async fn until_local(&mut self) {
        eventually("a local renewal", async || {
            let reply = self.renew().await;
            match reply.status.as_u16() {
                200 => assert_eq!(Spec::of(&reply), self.written()),
                409 => assert_eq!(self.read().await.status, 200),
                _ => panic!("{reply:?}"),
            }
            reply.is_local()
        })
        .await;
    }

    pub fn written(&self) -> Spec {
        Spec {
            holder: self.name.into(),
            seconds: self.seconds,
            clock: self.clock,
        }
    }
}

impl Spec {
    pub fn of(reply: &Reply) -> Self {
        assert_eq!(reply.status, 200, "{reply:?}");
        if reply.header("content-type") == Some(JSON) {
            return Self::of_json(&reply.json());
        }
        let spec = content(content(&reply.body[MAGIC..], PAYLOAD), PAYLOAD);
        let time = content(spec, 4);
        Self {
            holder: String::from_utf8(content(spec, 1).into()).unwrap(),
            seconds: value(spec, 2),
            clock: value(time, 1) * 1_000_000 + value(time, 2) / 1000,
        }
    }

    pub fn of_json(lease: &Value) -> Self {
        let spec = &lease["spec"];
        let time = spec["renewTime"].as_str().unwrap();
        let digits = time.strip_prefix("1970-01-01T00:00:").unwrap();
        Self {
            holder: spec["holderIdentity"].as_str().unwrap().into(),
            seconds: spec["leaseDurationSeconds"].as_u64().unwrap(),
            clock: digits.replace(['.', 'Z'], "").parse().unwrap(),
        }
    }
}

fn content(message: &[u8], number: u8) -> &[u8] {
    let field = fields(message).find(|field| field.number == number);
    field.unwrap().content
}

fn value(message: &[u8], number: u8) -> u64 {
    let field = fields(message).find(|field| field.number == number);
    varint(&mut &field.unwrap().whole[1..]) as u64
}

fn number(field: u8, mut value: u64) -> Vec<u8> {
    let mut bytes = vec![field << 3];
    while value > 0x7f {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

fn text(field: u8, short: &[u8]) -> Vec<u8> {
    [&[field << 3 | 2, short.len() as u8], short].concat()
}
