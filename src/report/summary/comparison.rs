//! The verdict of observe mode: whether the answers that were withheld would have been right.

use serde::Serialize;

use super::Report;

/// How the withheld answers of a proxy in observe mode compare with the apiserver's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Comparison {
    /// At least one was compared, and none was wrong.
    AllRight,
    SomeWrong,
    /// The proxy has had no answer to compare yet.
    NoneCompared,
    /// None was wrong, and the proxy's release does not count those that it compares.
    NotCounted,
}

impl Report {
    /// `None` unless the proxy runs in observe mode.
    pub fn comparison(&self) -> Option<Comparison> {
        if !self.is_observing() {
            return None;
        }
        if self.mismatches > 0 {
            return Some(Comparison::SomeWrong);
        }
        Some(match self.compared {
            Some(0) => Comparison::NoneCompared,
            Some(_) => Comparison::AllRight,
            None => Comparison::NotCounted,
        })
    }
}
