//! Why a request to the apiserver failed, in words that are safe to print and to log.

use std::time::Duration;

use http::StatusCode;
use tower::BoxError;

use crate::{terminal::printable, upstream::SendError};

/// The failure of one request to the apiserver.
#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The apiserver answered with an error. `message` is in the apiserver's own words.
    #[error("{}", printable(message))]
    Refused { code: StatusCode, message: String },
    #[error("the apiserver gave no reply within {0:?}")]
    TimedOut(Duration),
    /// No reply came, because the connection or the credentials failed.
    #[error(transparent)]
    Send(#[from] SendError),
    /// The reply's body broke off, or was too large. The type is that of `http_body_util::Limited`.
    #[error(transparent)]
    Body(BoxError),
    /// The parser's error is dropped, because it can quote a value, such as one of a Secret.
    #[error("the apiserver's reply is unreadable")]
    Unreadable,
    /// kube could not build the request, or could not upgrade the connection to WebSocket.
    #[error(transparent)]
    Kube(Box<kube::Error>),
}

impl ApiError {
    /// The HTTP status of the apiserver's refusal, or `None` if the request failed otherwise.
    pub fn code(&self) -> Option<StatusCode> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the apiserver was busy, failing or out of reach, so that a later try may succeed.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Refused { code, .. } => {
                *code == StatusCode::TOO_MANY_REQUESTS || code.is_server_error()
            }
            Self::TimedOut(_) | Self::Send(_) | Self::Body(_) => true,
            Self::Unreadable | Self::Kube(_) => false,
        }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            // kube boxes the errors of `transport::send`, which are of this type already.
            kube::Error::Service(boxed) => match boxed.downcast::<Self>() {
                Ok(own) => *own,
                Err(other) => Self::Kube(Box::new(kube::Error::Service(other))),
            },
            kube::Error::SerdeError(_) | kube::Error::FromUtf8(_) => Self::Unreadable,
            other => Self::Kube(Box::new(other)),
        }
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        kube::Error::BuildRequest(error).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_comes_back_out_of_kube_as_printable_text() {
        let refusal = ApiError::Refused {
            code: StatusCode::CONFLICT,
            message: "a\u{1b}[2J".into(),
        };
        let error = ApiError::from(kube::Error::Service(refusal.into()));
        assert_eq!(error.code(), Some(StatusCode::CONFLICT));
        assert_eq!(error.to_string(), r"a\u{1b}[2J");
    }

    #[test]
    fn an_unreadable_reply_is_not_quoted() {
        let parsed = serde_json::from_str::<u8>(r#""password""#);
        let error = ApiError::from(kube::Error::SerdeError(parsed.unwrap_err()));
        assert!(!format!("{error} {error:?}").contains("password"));
    }
}
