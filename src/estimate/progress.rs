//! A progress bar on standard error, shown only if that is a terminal.

use std::{
    fmt::Display,
    io::{self, Read},
};

use indicatif::{ProgressBar, ProgressStyle};

use super::sort::{SortKey, Sorter};

/// Updating the bar reads the clock. Doing so for each record would cost more than some passes do.
const RECORDS_PER_UPDATE: u64 = 4096;

/// One bar, which shows the reading and then each pass. Dropping it clears the bar.
pub struct Progress(ProgressBar);

impl Progress {
    /// Shows the bar for reading. `total_bytes` is the size of all inputs, if that is known.
    pub fn reading(total_bytes: Option<u64>) -> Self {
        let progress = Self(total_bytes.map_or_else(ProgressBar::no_length, ProgressBar::new));
        progress.set_template(match total_bytes {
            Some(_) => "reading   {wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}",
            None => "reading   {bytes}, {bytes_per_sec}",
        });
        progress
    }

    /// Creates a bar that is never drawn.
    #[cfg(test)]
    pub fn hidden() -> Self {
        Self(ProgressBar::hidden())
    }

    /// Wraps `input` so that reading from it advances the bar.
    pub fn wrap_read(&self, input: impl Read) -> impl Read {
        self.0.wrap_read(input)
    }

    /// Prints a warning above the bar.
    pub fn warn(&self, warning: impl Display) {
        self.0.suspend(|| eprintln!("kube-hush: {warning}"));
    }

    /// Runs [`Sorter::drain`], and shows its progress under the name `label`.
    pub(super) fn drain(
        &self,
        label: &str,
        sorter: Sorter,
        mut visit: impl FnMut(SortKey, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        self.0.reset();
        self.0.set_length(sorter.count());
        self.set_template(&format!("{label:9} {{wide_bar}} {{percent}}%"));
        let mut count = 0;
        sorter.drain(&mut |key, value| {
            count += 1;
            if count % RECORDS_PER_UPDATE == 0 {
                self.0.set_position(count);
            }
            visit(key, value)
        })
    }

    fn set_template(&self, template: &str) {
        let style = ProgressStyle::with_template(template);
        self.0
            .set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
