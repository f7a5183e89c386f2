//! Finds the audit events in a file, in whichever format a user has exported them.
//!
//! Start at [`read`]. The bytes take this path:
//!
//! 1. [`unpack`] turns gzip and UTF-16 into UTF-8, and [`window`] buffers the text.
//! 2. [`finder::stream`] splits the text into JSON values. [`csv`] and [`yaml`] convert theirs to JSON.
//! 3. [`finder`] searches each value for events, which an export may have wrapped many levels deep.
//! 4. [`kubernetes`], [`gke`] and [`legacy`] each parse one format into an [`Event`].
//!
//! Invariants:
//!
//! - No input is fatal. A damaged record is counted, and reading goes on after it.
//! - Memory is bounded by the longest record allowed, however long the file is.
//! - An event that has a line to itself is parsed in one pass, and borrows its strings from the
//!   buffer. The speed of `kube-hush estimate` depends on that.
//! - The fuzz crate includes this folder by path, so the folder may import only `crate::api` and
//!   the crates in `fuzz/Cargo.toml`.

mod csv;
mod ending;
mod event;
mod file_type;
mod finder;
mod gke;
mod kubernetes;
mod legacy;
mod locale;
mod origin;
mod partial_json;
mod record;
#[cfg(test)]
mod tests;
mod timestamp;
mod unpack;
mod window;
mod yaml;

use std::io::{self, Read};

use ending::{Ending, Opening};
pub use event::{Event, Stage, StatusReason};
use finder::EventFinder;
pub use finder::RecordCounts;
pub use locale::{DateOrder, TimeProblem};
pub use origin::{CutOff, Origin};
pub use partial_json::value_at;
pub use timestamp::Timestamp;
use window::Window;

/// The result of reading one input.
pub struct ReadSummary {
    pub counts: RecordCounts,
    /// A guess at the type of the file, to show if it has no events.
    pub looks_like: &'static str,
    /// The error that stopped the reading before the end of the input.
    pub failure: Option<io::Error>,
    pub cut_off: Option<CutOff>,
    /// Why some times in a CSV file could not be read.
    pub time_problem: Option<TimeProblem>,
}

/// Calls `on_event` for each usable event in `input`, in the order in which they appear.
pub fn read(
    input: impl Read,
    date_order: Option<DateOrder>,
    on_event: &mut dyn FnMut(&Event<'_>),
) -> ReadSummary {
    let mut text = match unpack::to_utf8(input) {
        Ok(text) => Ending::new(text),
        Err(error) => {
            return ReadSummary {
                counts: RecordCounts::default(),
                looks_like: "unreadable",
                failure: Some(error),
                cut_off: None,
                time_problem: None,
            };
        }
    };
    let mut window = Window::new(&mut text);
    let looks_like = file_type::guess(window.peek());
    let opening = Opening::of(window.peek());
    let mut finder = EventFinder::new(on_event);
    let mut has_unfinished_row = false;
    if let Some(header) = csv::Header::find(window.peek()) {
        has_unfinished_row = csv::read(header, date_order, &mut window, &mut finder).is_err();
    } else if yaml::has_events(window.peek()) {
        yaml::read(&mut window, &mut finder);
    } else {
        finder::stream::read(&mut window, &mut finder);
    }
    let failure = window.failure;
    let cut_off = if has_unfinished_row || text.is_unfinished(opening) || failure.is_some() {
        Some(CutOff::Unfinished)
    } else {
        finder.query.cut_off(finder.counts.total())
    };
    ReadSummary {
        counts: finder.counts,
        looks_like,
        failure,
        cut_off,
        time_problem: finder.time_problem,
    }
}
