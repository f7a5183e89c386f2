//! An external merge sort, for more values than fit in memory.
//!
//! Values collect in memory, and are then written in order to an unnamed temporary file, called a
//! run. Each entry in a run is a key, the length of the value as a `u32`, and the value.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, binary_heap::PeekMut},
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
};

use serde::{Deserialize, Serialize};

/// How much memory the values and their index may take before they are written as a run.
const RUN_BYTES: usize = 24 << 20;
/// This many runs are merged into one, so that open files and their buffers stay few.
const MAX_RUNS: usize = 128;
/// The strings in a request are truncated to less than this in total.
const MAX_VALUE_BYTES: usize = 16 << 10;
const FILE_BUFFER_BYTES: usize = 64 << 10;

/// What values are sorted by.
pub type SortKey = u128;

/// A callback that gets each key with its encoded value.
type Visitor<'a> = &'a mut dyn FnMut(SortKey, &[u8]) -> io::Result<()>;

/// Sorts values by a key. Values with equal keys come out in no particular order.
pub struct Sorter {
    run_bytes: usize,
    /// Each value is encoded here first. Encoding into a growing buffer would take twice as long.
    scratch: Vec<u8>,
    /// The encoded values that are not yet in a run, back to back.
    values: Vec<u8>,
    index: Vec<IndexEntry>,
    runs: Vec<File>,
    count: u64,
}

/// A key, and where its value is in [`Sorter::values`].
struct IndexEntry {
    key: SortKey,
    start: u32,
    end: u32,
}

impl Sorter {
    /// Creates an empty sorter. It makes no file until its memory is full.
    pub fn new() -> Self {
        Self::with_run_size(RUN_BYTES)
    }

    fn with_run_size(run_bytes: usize) -> Self {
        Self {
            run_bytes,
            scratch: vec![0; MAX_VALUE_BYTES],
            values: Vec::new(),
            index: Vec::new(),
            runs: Vec::new(),
            count: 0,
        }
    }

    /// Returns how many values have been pushed.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Encodes and adds a value.
    pub fn push(&mut self, key: SortKey, value: &impl Serialize) -> io::Result<()> {
        let encoded = postcard::to_slice(value, &mut self.scratch).map_err(io::Error::other)?;
        let start = self.values.len() as u32;
        self.values.extend_from_slice(encoded);
        let end = self.values.len() as u32;
        self.index.push(IndexEntry { key, start, end });
        self.count += 1;
        if self.values.len() + size_of_val(&self.index[..]) >= self.run_bytes {
            self.spill()?;
        }
        Ok(())
    }

    /// Visits every value in the order of the keys. Use [`decode`] to read a value.
    pub fn drain(mut self, visit: Visitor<'_>) -> io::Result<()> {
        if self.runs.is_empty() {
            return self.drain_memory(visit);
        }
        self.spill()?;
        // Free the memory now, since `visit` may fill another sorter.
        drop(self.values);
        drop(self.index);
        merge(self.runs, visit)
    }

    fn drain_memory(&mut self, visit: Visitor<'_>) -> io::Result<()> {
        self.index.sort_unstable_by_key(|entry| entry.key);
        for IndexEntry { key, start, end } in self.index.drain(..) {
            visit(key, &self.values[start as usize..end as usize])?;
        }
        self.values.clear();
        Ok(())
    }

    /// Moves the values in memory to a new run.
    fn spill(&mut self) -> io::Result<()> {
        let run = write_run(|write| self.drain_memory(write))?;
        self.runs.push(run);
        if self.runs.len() >= MAX_RUNS {
            let runs = std::mem::take(&mut self.runs);
            self.runs.push(write_run(|write| merge(runs, write))?);
        }
        Ok(())
    }
}

/// Decodes a value that [`Sorter::drain`] has passed to its visitor.
pub fn decode<'a, T: Deserialize<'a>>(encoded: &'a [u8]) -> io::Result<T> {
    postcard::from_bytes(encoded).map_err(io::Error::other)
}

/// Writes a run of the entries that `produce` passes to its argument, and rewinds the file.
fn write_run(produce: impl FnOnce(Visitor<'_>) -> io::Result<()>) -> io::Result<File> {
    let mut out = BufWriter::with_capacity(FILE_BUFFER_BYTES, tempfile::tempfile()?);
    produce(&mut |key, value| {
        out.write_all(&key.to_le_bytes())?;
        out.write_all(&(value.len() as u32).to_le_bytes())?;
        out.write_all(value)
    })?;
    let mut file = out.into_inner()?;
    file.rewind()?;
    Ok(file)
}

/// Visits the entries of all runs in the order of their keys.
fn merge(runs: Vec<File>, visit: Visitor<'_>) -> io::Result<()> {
    let mut runs: Vec<_> = runs
        .into_iter()
        .map(|file| BufReader::with_capacity(FILE_BUFFER_BYTES, file))
        .collect();
    // The next key of each run, with the index of the run. The smallest key is on top.
    let mut next_keys = BinaryHeap::new();
    for (index, run) in runs.iter_mut().enumerate() {
        if let Some(key) = read_key(run)? {
            next_keys.push(Reverse((key, index)));
        }
    }
    let mut value = Vec::new();
    while let Some(mut smallest) = next_keys.peek_mut() {
        let Reverse((key, index)) = *smallest;
        read_value(&mut runs[index], &mut value)?;
        visit(key, &value)?;
        if let Some(next_key) = read_key(&mut runs[index])? {
            *smallest = Reverse((next_key, index));
        } else {
            PeekMut::pop(smallest);
        }
    }
    Ok(())
}

/// Reads the key of the next entry, or returns `None` at the end of the run.
fn read_key(run: &mut BufReader<File>) -> io::Result<Option<SortKey>> {
    if run.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut key = [0; size_of::<SortKey>()];
    run.read_exact(&mut key)?;
    Ok(Some(SortKey::from_le_bytes(key)))
}

/// Reads the value after the key that was just read.
fn read_value(run: &mut BufReader<File>, value: &mut Vec<u8>) -> io::Result<()> {
    let mut length = [0; size_of::<u32>()];
    run.read_exact(&mut length)?;
    value.resize(u32::from_le_bytes(length) as usize, 0);
    run.read_exact(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_comes_out_in_order_from_memory_from_runs_and_from_merged_runs() {
        for run_bytes in [RUN_BYTES, 10_000, 200] {
            let mut sorter = Sorter::with_run_size(run_bytes);
            let mut rng = fastrand::Rng::with_seed(1);
            let mut keys: Vec<_> = (0..3000).map(|_| rng.u128(..1000)).collect();
            for key in &keys {
                sorter.push(*key, &key.to_string()).unwrap();
            }
            let mut sorted = Vec::new();
            let mut note = |key: SortKey, value: &[u8]| {
                assert_eq!(
                    postcard::from_bytes::<&str>(value).unwrap(),
                    key.to_string()
                );
                sorted.push(key);
                Ok(())
            };
            sorter.drain(&mut note).unwrap();
            keys.sort();
            assert_eq!(sorted, keys);
        }
    }
}
