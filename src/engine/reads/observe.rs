//! Observe mode: whether a list or a document that would have been replayed was right.

use http::StatusCode;

use crate::{
    api::reply::Reply,
    engine::{rules::verification, types::Answer},
};

/// What differs, in words that hold none of the content. `is_same` compares the bodies.
pub fn difference(
    withheld: StatusCode,
    real: StatusCode,
    is_same: impl FnOnce() -> bool,
) -> Option<String> {
    if !verification::is_conclusive(real) {
        return None;
    }
    if real != withheld {
        let withheld = withheld.as_u16();
        return Some(format!(
            "the status code was {}, not {withheld}",
            real.as_u16()
        ));
    }
    if is_same() {
        return None;
    }
    Some("the reply's content".into())
}

/// Whether two replies have the same content. Two apiservers may compress one document differently.
pub fn has_same_body(withheld: &Answer, real: &Reply<'_>) -> bool {
    if real.raw.is_none_or(|raw| raw == withheld.stored) {
        return true;
    }
    let headers = withheld.head.headers.iter().cloned().collect();
    let withheld = Reply::new(withheld.head.code, &headers, Some(&withheld.stored));
    withheld.body().is_some() && withheld.body() == real.body()
}
