//! When objects pile up: the operator keeps creating more of them than it deletes.

use std::time::Duration;

use http::StatusCode;

use crate::api::route::{Route, Verb};

/// The creates of one large install are over sooner.
const SHORTEST_PILE_UP: Duration = Duration::from_secs(30);
const LEAST_PER_SECOND: f64 = 0.5;

/// Whether a request can store or remove an object. A review, a token and a dry run get 201 too.
pub fn counts_toward_pile_up(route: &Route<'_>) -> bool {
    !route.resource.is_review() && route.subresource.is_empty() && !route.query.is_dry_run()
}

/// What such a request adds to the number of objects, if its reply has `code`.
pub fn growth(verb: Verb, code: StatusCode) -> i64 {
    match verb {
        _ if code == StatusCode::CREATED => 1,
        Verb::Delete if code.is_success() => -1,
        _ => 0,
    }
}

/// Whether creates less deletes, at this rate and for this long, are a pile-up.
pub fn is_pile_up(per_second: f64, duration: Duration) -> bool {
    per_second >= LEAST_PER_SECOND && duration >= SHORTEST_PILE_UP
}
