//! A flood as the engine names it, for the report, the metrics and the log.

use std::time::Duration;

use http::StatusCode;
use serde::{Deserialize, Serialize};

use crate::{api::route::Verb, engine::types::ObjectKey};

/// A flood's rate is taken over one or two of these, and it is named for one more after it has ended.
pub const RATE_WINDOW: Duration = Duration::from_secs(30);

/// The kinds of flood. `rules/floods/` describes those that can be slowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FloodKind {
    Loop,
    Fight,
    RetryStorm,
    /// The operator creates far more objects, or Events, than it deletes.
    PileUp,
}

impl FloodKind {
    pub const ALL: [Self; 4] = [Self::Loop, Self::Fight, Self::RetryStorm, Self::PileUp];

    /// Its name at the start of a line of text.
    pub fn title(self) -> &'static str {
        match self {
            Self::Loop => "Hot loop",
            Self::Fight => "Fight",
            Self::RetryStorm => "Retry storm",
            Self::PileUp => "Pile-up",
        }
    }

    /// Its name in JSON and in metrics.
    pub fn label(self) -> &'static str {
        match self {
            Self::Loop => "loop",
            Self::Fight => "fight",
            Self::RetryStorm => "retry_storm",
            Self::PileUp => "pile_up",
        }
    }
}

/// What `--calm` does about one flood.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Calming {
    /// The flag is off, or the proxy only observes.
    Off,
    Slowed,
    /// It is on, and does not slow this one.
    NotSlowed,
}

/// The flood on one object, or for a pile-up on one resource.
#[derive(Debug)]
pub struct Flood {
    pub kind: FloodKind,
    /// Its name is empty for a collection.
    pub object: ObjectKey,
    pub verb: Verb,
    /// The requests that reach the apiserver. For a pile-up, creates less deletes.
    pub per_second: f64,
    pub calming: Calming,
    /// For a loop or a fight, some of the fields that change.
    pub fields: Vec<String>,
    /// For a fight, the other field manager, if `managedFields` has shown it writing.
    pub other_writer: Option<String>,
    /// For a retry storm.
    pub code: Option<StatusCode>,
    /// For a pile-up, creates less deletes since the proxy started.
    pub piled_up: Option<u64>,
}

impl Flood {
    /// A flood without any of the details that only some kinds have.
    pub(super) fn new(
        kind: FloodKind,
        object: &ObjectKey,
        verb: Verb,
        per_second: f64,
        calming: Calming,
    ) -> Self {
        Self {
            kind,
            object: object.clone(),
            verb,
            per_second,
            calming,
            fields: Vec::new(),
            other_writer: None,
            code: None,
            piled_up: None,
        }
    }
}
