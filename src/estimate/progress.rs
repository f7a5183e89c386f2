//! A progress bar on standard error, if that is a terminal.

use std::io::{
    Read, {self},
};

use indicatif::{ProgressBar, ProgressStyle};

use super::sort::{Key, Sorter};

/// Reading the clock for each record would cost more than some passes do.
const RECORDS_A_STEP: u64 = 4096;

pub struct Progress(ProgressBar);

impl Progress {
    /// `bytes` is the size of all inputs, if that is known.
    pub fn reading(bytes: Option<u64>) -> Self {
        let progress = Self(bytes.map_or_else(ProgressBar::no_length, ProgressBar::new));
        progress.style(match bytes {
            Some(_) => "reading   {wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}",
            None => "reading   {bytes}, {bytes_per_sec}",
        });
        progress
    }

    #[cfg(test)]
    pub fn hidden() -> Self {
        Self(ProgressBar::hidden())
    }

    pub fn follow(&self, input: impl Read) -> impl Read {
        self.0.wrap_read(input)
    }

    pub fn warn(&self, text: &str) {
        self.0.suspend(|| eprintln!("kube-hush: {text}"));
    }

    pub(super) fn drain(
        &self,
        pass: &str,
        sorter: Sorter,
        mut visit: impl FnMut(Key, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        self.0.reset();
        self.0.set_length(sorter.count);
        self.style(&format!("{pass:9} {{wide_bar}} {{percent}}%"));
        let mut count = 0;
        sorter.drain(&mut |key, value| {
            count += 1;
            if count % RECORDS_A_STEP == 0 {
                self.0.set_position(count);
            }
            visit(key, value)
        })
    }

    fn style(&self, template: &str) {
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
