//! Finding audit events in whatever a user has exported. It knows nothing of the engine.
//!
//! Bytes are unpacked ([`unpack`]) and seen through a window of fixed size ([`window`]). JSON is
//! read however it is laid out or wrapped ([`stream`], [`wrapper`]). CSV and YAML are turned into
//! JSON first, and the legacy format has a reader of its own.

mod csv;
mod event;
mod gke;
mod kubernetes;
mod legacy;
mod members;
mod sniff;
mod stream;
#[cfg(test)]
mod tests;
mod timestamp;
mod unpack;
mod window;
mod wrapper;
mod yaml;

use std::io::{
    Read, {self},
};

pub use event::{Event, Refusal, Stage};
pub use timestamp::Timestamp;
use window::Window;
use wrapper::Finder;

/// What came of one input.
pub struct Summary {
    pub events: u64,
    /// Events that were cut short, and still said who asked for what.
    pub rescued: u64,
    /// What looked like an event, and did not say that.
    pub unreadable: u64,
    /// What it would be if it is no audit log.
    pub semblance: &'static str,
    /// Why it was not read to its end.
    pub failure: Option<io::Error>,
}

pub fn read(input: impl Read, emit: &mut dyn FnMut(&Event<'_>)) -> Summary {
    let mut finder = Finder::new(emit);
    let (semblance, failure) = match unpack::unpack(input) {
        Ok(plain) => {
            let mut window = Window::new(plain);
            let semblance = sniff::semblance(window.ahead());
            read_plain(&mut window, &mut finder);
            (semblance, window.failure)
        }
        Err(error) => ("unreadable", Some(error)),
    };
    Summary {
        events: finder.events,
        rescued: finder.rescued,
        unreadable: finder.unreadable,
        semblance,
        failure,
    }
}

fn read_plain(window: &mut Window<impl Read>, finder: &mut Finder<'_>) {
    if let Some(header) = csv::Header::find(window.ahead()) {
        csv::read(header, window, finder);
    } else if yaml::holds_events(window.ahead()) {
        yaml::read(window, finder);
    } else {
        stream::read(window, finder);
    }
}
