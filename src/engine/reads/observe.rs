//! Observe mode: whether a list or a document that would have been replayed was right.

use http::StatusCode;

use crate::{api::reply::Reply, engine::answer::Answer};

/// What differs, in words that hold none of the content. `is_same` compares the bodies.
pub fn difference(
    withheld: StatusCode,
    real: StatusCode,
    is_same: impl FnOnce() -> bool,
) -> Option<String> {
    // A busy or failing apiserver says nothing about the answer.
    if real == StatusCode::TOO_MANY_REQUESTS || real.is_server_error() {
        return None;
    }
    if real != withheld {
        let (real, withheld) = (real.as_u16(), withheld.as_u16());
        return Some(format!("the status code was {real}, not {withheld}"));
    }
    (!is_same()).then(|| "the reply's content".into())
}

/// Two apiservers may compress one document differently.
pub fn has_same_body(withheld: &Answer, real: &Reply<'_>) -> bool {
    if real.raw.is_none_or(|raw| raw == withheld.stored) {
        return true;
    }
    let headers = withheld.head.headers.iter().cloned().collect();
    let withheld = Reply::new(withheld.head.code, &headers, Some(&withheld.stored));
    withheld.body().is_some() && withheld.body() == real.body()
}
