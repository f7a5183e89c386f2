//! The `Status` object, in which the apiserver reports failures.

use http::StatusCode;
use serde::Deserialize;

use super::{
    Unreadable,
    media::Encoding,
    protobuf::{
        Envelope, {self},
    },
    resource::Resource,
};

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
    pub fn read(bytes: &[u8], encoding: Encoding) -> Result<Self, Unreadable> {
        let status: Self = match encoding {
            Encoding::Json => serde_json::from_slice(bytes).map_err(|_| Unreadable)?,
            Encoding::Yaml => super::yaml::read(bytes, super::MAX_OBJECT)?,
            Encoding::Protobuf => {
                let Envelope { kind, message, .. } = Envelope::open(bytes)?;
                Self {
                    kind: kind.to_owned(),
                    message: protobuf::find_text(message, 3)?.to_owned(),
                    reason: protobuf::find_text(message, 4)?.to_owned(),
                    details: Some(Details {
                        uid: protobuf::find_text(protobuf::find(message, 5)?, 6)?.to_owned(),
                    }),
                }
            }
        };
        if status.kind == "Status" {
            Ok(status)
        } else {
            Err(Unreadable)
        }
    }

    /// Whether storage itself reported the object absent. A webhook's refusal can borrow the code
    /// and the reason, but the apiserver prefixes its message.
    pub fn says_absent(&self, resource: Resource<'_>, name: &str) -> bool {
        self.reason == "NotFound" && self.message == format!("{resource} \"{name}\" not found")
    }

    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// That of the object which a DELETE has removed.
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

/// The user that RBAC's refusal names.
pub fn refused_user(body: &[u8]) -> Option<String> {
    let message = match Status::read(body, Encoding::Json) {
        Ok(status) => status.message,
        Err(Unreadable) => Status::read(body, Encoding::Protobuf).ok()?.message,
    };
    let (_, rest) = message.split_once("forbidden: User ")?;
    let (quoted, _) = rest.rsplit_once(" cannot ")?;
    serde_json::from_str(quoted).ok()
}

/// The body of a failure that the proxy itself reports.
pub fn failure(code: StatusCode, message: &str) -> String {
    let reason = match code {
        StatusCode::BAD_REQUEST
        | StatusCode::URI_TOO_LONG
        | StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE => "BadRequest",
        StatusCode::FORBIDDEN => "Forbidden",
        StatusCode::CONFLICT => "Conflict",
        StatusCode::SERVICE_UNAVAILABLE => "ServiceUnavailable",
        _ => "InternalError",
    };
    let status = serde_json::json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "message": format!("kube-hush: {message}"), "reason": reason, "code": code.as_u16(),
    });
    format!("{status}\n")
}
