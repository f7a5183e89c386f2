//! The `Status` object, in which the apiserver reports failures.
//!
//! The status code alone says little, because an admission webhook can refuse with any code and any
//! reason. Only the message shows who refused, so several checks here compare its exact words.
//! A successful DELETE can return a `Status` too, with the uid of the object that it removed.

use std::time::Duration;

use http::{HeaderMap, StatusCode, header};
use serde::Deserialize;

use super::{
    MAX_OBJECT, Unreadable,
    media::Encoding,
    protobuf::{Envelope, find, find_text},
    resource::Resource,
    yaml,
};

// The protobuf field numbers of a `Status`, and of the uid in its details.
const MESSAGE: u64 = 3;
const REASON: u64 = 4;
const DETAILS: u64 = 5;
const DETAILS_UID: u64 = 6;

/// The fields that are read from a `Status`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    kind: String,
    message: String,
    reason: String,
    details: Option<Details>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Details {
    uid: String,
}

impl Status {
    /// Reads a body that is not compressed. Fails if its kind is not `Status`.
    pub fn read(bytes: &[u8], encoding: Encoding) -> Result<Self, Unreadable> {
        let status: Self = match encoding {
            Encoding::Json => serde_json::from_slice(bytes).map_err(|_| Unreadable)?,
            Encoding::Yaml => yaml::read(bytes, MAX_OBJECT)?,
            Encoding::Protobuf => Self::from_protobuf(bytes)?,
        };
        if status.kind != "Status" {
            return Err(Unreadable);
        }
        Ok(status)
    }

    fn from_protobuf(bytes: &[u8]) -> Result<Self, Unreadable> {
        let Envelope { kind, message, .. } = Envelope::open(bytes)?;
        let details = Details {
            uid: find_text(find(message, DETAILS)?, DETAILS_UID)?.to_owned(),
        };
        Ok(Self {
            kind: kind.to_owned(),
            message: find_text(message, MESSAGE)?.to_owned(),
            reason: find_text(message, REASON)?.to_owned(),
            details: Some(details),
        })
    }

    /// Whether storage itself reported the object absent. A webhook's refusal can borrow the code
    /// and the reason, but the apiserver prefixes its message.
    pub fn says_absent(&self, resource: Resource<'_>, name: &str) -> bool {
        self.reason == "NotFound" && self.message == format!("{resource} \"{name}\" not found")
    }

    /// The machine-readable reason, such as `NotFound`. Empty if there is none.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The uid of the object that a DELETE has removed.
    pub fn uid(&self) -> Option<&str> {
        let uid = self.details.as_ref()?.uid.as_str();
        (!uid.is_empty()).then_some(uid)
    }

    /// Whether a webhook or an admission policy refused the request. Either can pick any code.
    pub fn is_from_admission(&self) -> bool {
        ["admission webhook", "calling webhook", "AdmissionPolicy"]
            .iter()
            .any(|words| self.mentions(words))
    }

    /// Whether the message contains `words`.
    pub fn mentions(&self, words: &str) -> bool {
        self.message.contains(words)
    }

    /// Whether the apiserver has no such path at all.
    pub fn says_unserved(&self) -> bool {
        self.message == "the server could not find the requested resource"
    }

    /// Whether storage itself reported the name taken, by an object that is not being deleted.
    pub fn says_exists(&self, resource: Resource<'_>, name: &str) -> bool {
        self.reason == "AlreadyExists"
            && self.message == format!("{resource} \"{name}\" already exists")
    }
}

/// The user that a refusal by RBAC names, as in `pods is forbidden: User "alice" cannot list …`.
///
/// `body` may be JSON or protobuf. `None` if it is no such refusal.
pub fn refused_user(body: &[u8]) -> Option<String> {
    let message = match Status::read(body, Encoding::Json) {
        Ok(status) => status.message,
        Err(Unreadable) => Status::read(body, Encoding::Protobuf).ok()?.message,
    };
    let (_, rest) = message.split_once("forbidden: User ")?;
    let (quoted, _) = rest.rsplit_once(" cannot ")?;
    // The name is quoted and escaped, much as a JSON string is.
    serde_json::from_str(quoted).ok()
}

/// The JSON `Status` for a failure that the proxy itself reports. Its message names kube-hush.
pub fn failure(code: StatusCode, message: &str) -> String {
    let reason = match code {
        StatusCode::BAD_REQUEST
        | StatusCode::URI_TOO_LONG
        | StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE => "BadRequest",
        StatusCode::FORBIDDEN => "Forbidden",
        StatusCode::CONFLICT => "Conflict",
        StatusCode::GONE => "Expired",
        StatusCode::SERVICE_UNAVAILABLE => "ServiceUnavailable",
        _ => "InternalError",
    };
    let status = serde_json::json!({
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": format!("kube-hush: {message}"),
        "reason": reason,
        "code": code.as_u16(),
    });
    format!("{status}\n")
}

/// The watch event, in JSON, that makes a client list again.
pub fn expired_event() -> String {
    let cause = "too old resource version: an event that was held is no longer known";
    let status = failure(StatusCode::GONE, cause);
    format!("{{\"type\":\"ERROR\",\"object\":{}}}\n", status.trim_end())
}

/// The wait that a reply's `Retry-After` asks for, up to five minutes. The apiserver gives seconds.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds: u64 = headers
        .get(header::RETRY_AFTER)?
        .to_str()
        .ok()?
        .parse()
        .ok()?;
    Some(Duration::from_secs(seconds).min(Duration::from_mins(5)))
}
