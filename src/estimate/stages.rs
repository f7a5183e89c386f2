//! The pass in order of audit id: merges the records of a request's stages into one request.

use std::{hash::BuildHasher, io};

use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

use super::{
    clusters::ClusterId,
    period::Period,
    read::{Stage, Timestamp},
    request::{Request, RequestFacts},
    sort::{SortKey, Sorter, decode},
};

/// A request, with the size of the records of all its stages.
#[derive(Deserialize, Serialize)]
pub struct MergedRequest<'a> {
    /// From the record that says most, but with the earliest time in any record as `received`.
    #[serde(borrow)]
    pub request: Request<'a>,
    pub bytes: u64,
    /// The bytes that are not in GKE's free log.
    pub billed_bytes: u64,
}

/// Returns the key that brings the records with one audit id together. Its last byte is `cluster`.
pub fn sort_key(audit_id: &str, cluster: ClusterId) -> SortKey {
    let half = |seed| FixedState::with_seed(seed).hash_one(audit_id);
    SortKey::from(half(1)) << 64 | SortKey::from(half(2) << 8 | u64::from(cluster))
}

/// Returns the cluster in a [`sort_key`].
pub fn cluster_of(key: SortKey) -> ClusterId {
    key as ClusterId
}

/// Turns records that are sorted by audit id into [`MergedRequest`]s.
pub struct StageMerger {
    period: Period,
    /// The request whose records are being added.
    current: Option<PartialRequest>,
    /// The encoded record that has `current.fullest`. The buffer is reused for each request.
    fullest_record: Vec<u8>,
    by_time: Sorter,
}

/// What the records so far say about one request.
struct PartialRequest {
    key: SortKey,
    /// The facts of the record that says most.
    fullest: RequestFacts,
    /// Indexed by stage. A stage counts once, by its largest copy, however often it was exported.
    sizes: [RecordSize; Stage::COUNT],
    earliest: Option<Timestamp>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct RecordSize {
    bytes: u32,
    is_free: bool,
}

impl StageMerger {
    /// Creates a merger that leaves out the requests outside `period`.
    pub fn new(period: Period) -> Self {
        Self {
            period,
            current: None,
            fullest_record: Vec::new(),
            by_time: Sorter::new(),
        }
    }

    /// Adds an encoded [`Request`]. Records must be added in the order of their [`sort_key`].
    pub fn add(&mut self, key: SortKey, record: &[u8]) -> io::Result<()> {
        if let Some(complete) = self.current.take_if(|request| request.key != key) {
            self.emit(&complete)?;
        }
        let facts = decode::<Request>(record)?.facts;
        let current = self.current.get_or_insert_with(|| {
            record.clone_into(&mut self.fullest_record);
            PartialRequest {
                key,
                fullest: facts,
                sizes: Default::default(),
                earliest: None,
            }
        });
        if facts > current.fullest {
            current.fullest = facts;
            record.clone_into(&mut self.fullest_record);
        }
        let size = &mut current.sizes[facts.stage as usize];
        *size = (*size).max(RecordSize {
            bytes: facts.bytes,
            is_free: facts.is_free,
        });
        let times = [current.earliest, facts.received, facts.logged];
        current.earliest = times.into_iter().flatten().min();
        Ok(())
    }

    /// Returns a sorter of the [`MergedRequest`]s, keyed by time.
    pub fn finish(mut self) -> io::Result<Sorter> {
        if let Some(complete) = self.current.take() {
            self.emit(&complete)?;
        }
        Ok(self.by_time)
    }

    fn emit(&mut self, complete: &PartialRequest) -> io::Result<()> {
        if !self.period.contains(complete.earliest) {
            return Ok(());
        }
        let mut merged = MergedRequest {
            request: decode(&self.fullest_record)?,
            bytes: 0,
            billed_bytes: 0,
        };
        merged.request.facts.received = complete.earliest;
        for size in complete.sizes {
            merged.bytes += u64::from(size.bytes);
            if !size.is_free {
                merged.billed_bytes += u64::from(size.bytes);
            }
        }
        // Half of the audit id's key breaks ties, so that the order of the log changes nothing.
        let micros = complete.earliest.map_or(0, |time| time.0);
        let key = SortKey::from(micros) << 64 | complete.key >> 64;
        self.by_time.push(key, &merged)
    }
}
