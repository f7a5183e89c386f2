//! Whether a write that changed its object came straight after the version that was known.
//!
//! If not, it may have undone someone else's change that the watch had yet to deliver. The watch
//! tells only afterwards, so the answer is about the latest write that it has caught up with.

use crate::api::Version;

#[derive(Default)]
pub struct Succession {
    /// The last two versions that the proxy's watch delivered, the earlier first.
    delivered: (Version, Version),
    /// The versions before and after a write that the watch has not reached.
    awaited: Option<(Version, Version)>,
    was_direct: bool,
}

impl Succession {
    pub fn watch_delivered(&mut self, version: Version) {
        self.delivered = (self.delivered.1, version);
        self.compare();
    }

    /// Notes a write, and says whether the last one that could be checked was direct.
    pub fn wrote(&mut self, before: Version, after: Version) -> bool {
        self.awaited.get_or_insert((before, after));
        self.compare();
        self.was_direct
    }

    fn compare(&mut self) {
        let (previous, last) = self.delivered;
        if let Some((before, after)) = self.awaited.take_if(|(_, after)| *after <= last) {
            self.was_direct = last == after && previous <= before;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_direct_only_once_the_watch_shows_nothing_before_it() {
        for (delivered, is_direct) in [
            (&[][..], false),
            (&[2, 3], false),
            (&[3], true),
            (&[1, 3, 4], true),
        ] {
            let mut succession = Succession::default();
            assert!(!succession.wrote(1, 3));
            delivered
                .iter()
                .for_each(|version| succession.watch_delivered(*version));
            assert_eq!(succession.wrote(4, 9), is_direct, "{delivered:?}");
        }
    }
}
