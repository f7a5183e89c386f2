//! Making one request of all the records that share an audit id.

use std::{hash::BuildHasher, io};

use serde::{Deserialize, Serialize};

use super::{
    read::Timestamp,
    request::{Facts, Request},
    sort::{Key, Sorter},
};

/// A request with the cost of all its stages.
#[derive(Deserialize, Serialize)]
pub struct Whole<'a> {
    #[serde(borrow)]
    pub request: Request<'a>,
    pub bytes: u64,
    /// Without GKE's free log.
    pub billed_bytes: u64,
}

#[derive(Default)]
pub struct Stages {
    key: Key,
    /// The fullest record so far.
    fullest: Option<Facts>,
    encoded: Vec<u8>,
    /// Each stage counts once, however often it was exported. The largest copy stands for it.
    sizes: [(u32, bool); 3],
    first_logged: Option<Timestamp>,
}

/// The times that requests are taken from.
#[derive(Clone, Copy, Default)]
pub struct Period {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl Period {
    pub(super) fn narrow(&self, (first, last): (Timestamp, Timestamp)) -> (Timestamp, Timestamp) {
        let last = self.until.map_or(last, |until| until.min(last));
        (self.since.map_or(first, |since| since.max(first)), last)
    }

    /// A request without a time is in no period but the whole log.
    fn holds(&self, time: Option<Timestamp>) -> bool {
        self.since.is_none_or(|since| time >= Some(since))
            && self
                .until
                .is_none_or(|until| time.is_some_and(|it| it < until))
    }
}

pub fn key_of(id: &str) -> Key {
    let half = |seed| foldhash::quality::FixedState::with_seed(seed).hash_one(id);
    Key::from(half(1)) << 64 | Key::from(half(2))
}

impl Stages {
    /// Records come in the order of [`key_of`]. `out` gets the requests, keyed by their time.
    pub fn take(
        &mut self,
        key: Key,
        encoded: &[u8],
        period: Period,
        out: &mut Sorter,
    ) -> io::Result<()> {
        if key != self.key {
            self.flush(period, out)?;
        }
        let facts = decode::<Request>(encoded)?.facts;
        if Some(facts) > self.fullest {
            self.fullest = Some(facts);
            encoded.clone_into(&mut self.encoded);
        }
        let size = &mut self.sizes[usize::from(facts.stage).min(2)];
        *size = (facts.bytes, facts.is_free).max(*size);
        let times = [self.first_logged, facts.received, facts.logged];
        (self.key, self.first_logged) = (key, times.into_iter().flatten().min());
        Ok(())
    }

    pub fn flush(&mut self, period: Period, out: &mut Sorter) -> io::Result<()> {
        let (sizes, time) = (std::mem::take(&mut self.sizes), self.first_logged.take());
        if self.fullest.take().is_none() || !period.holds(time) {
            return Ok(());
        }
        let mut request = decode::<Request>(&self.encoded)?;
        request.facts.received = time;
        let size = |(bytes, _): &(u32, bool)| u64::from(*bytes);
        let whole = Whole {
            request,
            bytes: sizes.iter().map(size).sum(),
            billed_bytes: sizes.iter().filter(|(_, is_free)| !is_free).map(size).sum(),
        };
        out.push(
            Key::from(time.map_or(0, |it| it.0)) << 64 | self.key >> 64,
            &whole,
        )
    }
}

pub fn decode<'a, T: Deserialize<'a>>(encoded: &'a [u8]) -> io::Result<T> {
    postcard::from_bytes(encoded).map_err(io::Error::other)
}
