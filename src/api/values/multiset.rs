//! Counting the values that a write sent, and crossing them off as the reply shows them.
//!
//! The apiserver stores a quantity in its own spelling: `0.1` comes back as `100m`. That is no
//! replacement, so whatever reads as a quantity is counted by its amount.

use foldhash::HashMap;

use crate::api::{Unreadable, id::Id, quantity};

/// A comparison gives up after this many lookups, for both bodies together. A long string can read
/// as a protobuf message with a value in every other byte.
pub(super) const MAX_VALUES: usize = 32_768;
/// Longer text is not worth reading as a quantity.
const LONGEST_QUANTITY: usize = 32;

/// What two values must share to count as the same.
#[derive(Clone, Copy)]
pub(super) enum MatchBy {
    FieldAndValue,
    Value,
}

/// Values, and how often each occurs. It keeps only their hashes.
pub(super) struct Multiset {
    counts: HashMap<Id, u32>,
    match_by: MatchBy,
    lookups: usize,
}

impl Multiset {
    pub(super) fn new(match_by: MatchBy) -> Self {
        Self {
            counts: HashMap::default(),
            match_by,
            lookups: 0,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    /// Adds one occurrence of a value.
    pub(super) fn add(&mut self, field: &[u8], value: &[u8]) -> Result<(), Unreadable> {
        self.count_lookup()?;
        let id = self.id_of(field, value);
        *self.counts.entry(id).or_default() += 1;
        Ok(())
    }

    /// Removes one occurrence of a value. Returns whether there was one.
    pub(super) fn remove(&mut self, field: &[u8], value: &[u8]) -> Result<bool, Unreadable> {
        self.count_lookup()?;
        let id = self.id_of(field, value);
        let Some(count) = self.counts.get_mut(&id) else {
            return Ok(false);
        };
        *count -= 1;
        if *count == 0 {
            self.counts.remove(&id);
        }
        Ok(true)
    }

    fn count_lookup(&mut self) -> Result<(), Unreadable> {
        self.lookups += 1;
        if self.lookups > MAX_VALUES {
            return Err(Unreadable);
        }
        Ok(())
    }

    fn id_of(&self, field: &[u8], value: &[u8]) -> Id {
        let field = match self.match_by {
            MatchBy::FieldAndValue => field,
            MatchBy::Value => b"",
        };
        if value.len() <= LONGEST_QUANTITY
            && let Ok(text) = str::from_utf8(value)
            && let Some(amount) = quantity::amount(text)
        {
            // Rounded, since two spellings of one amount can give floats that differ in a last bit.
            return Id::of((field, format!("{amount:.12e}").as_bytes()));
        }
        Id::of((field, value))
    }
}
