//! Sorting more than fits in memory: sorted runs go to unnamed temporary files, and are merged.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, binary_heap::PeekMut},
    fs::File,
    io::{
        BufRead, BufReader, BufWriter, Read, Seek, Write, {self},
    },
};

use serde::Serialize;

const RUN_BYTES: usize = 24 << 20;
/// More runs are first merged into one, so that open files and their buffers stay few.
const MOST_RUNS: usize = 128;
/// A request's texts are clipped to less.
const LARGEST_VALUE: usize = 16 << 10;
const BUFFER: usize = 64 << 10;

pub type Key = u128;

/// Values with equal keys come out in no particular order.
pub struct Sorter {
    run_bytes: usize,
    /// Encoding into a growing buffer would take twice as long.
    scratch: Vec<u8>,
    values: Vec<u8>,
    /// Each key, and where its value starts and ends.
    index: Vec<(Key, u32, u32)>,
    runs: Vec<File>,
    pub count: u64,
}

type Visit<'a> = &'a mut dyn FnMut(Key, &[u8]) -> io::Result<()>;

impl Sorter {
    pub fn new() -> Self {
        Self::with_runs_of(RUN_BYTES)
    }

    fn with_runs_of(run_bytes: usize) -> Self {
        Self {
            run_bytes,
            scratch: vec![0; LARGEST_VALUE],
            values: Vec::new(),
            index: Vec::new(),
            runs: Vec::new(),
            count: 0,
        }
    }

    pub fn push(&mut self, key: Key, value: &impl Serialize) -> io::Result<()> {
        let start = self.values.len() as u32;
        let encoded = postcard::to_slice(value, &mut self.scratch).map_err(io::Error::other)?;
        self.values.extend_from_slice(encoded);
        self.index.push((key, start, self.values.len() as u32));
        self.count += 1;
        if self.values.len() + size_of_val(&self.index[..]) >= self.run_bytes {
            self.spill()?;
        }
        Ok(())
    }

    /// Visits every value, in the order of the keys.
    pub fn drain(mut self, visit: Visit<'_>) -> io::Result<()> {
        if self.runs.is_empty() {
            return self.drain_memory(visit);
        }
        self.spill()?;
        (self.values, self.index) = Default::default();
        merge(self.runs, visit)
    }

    fn drain_memory(&mut self, visit: Visit<'_>) -> io::Result<()> {
        self.index.sort_unstable_by_key(|(key, ..)| *key);
        for (key, start, end) in self.index.drain(..) {
            visit(key, &self.values[start as usize..end as usize])?;
        }
        self.values.clear();
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        let run = write_run(|visit| self.drain_memory(visit))?;
        self.runs.push(run);
        if self.runs.len() >= MOST_RUNS {
            let runs = std::mem::take(&mut self.runs);
            self.runs.push(write_run(|visit| merge(runs, visit))?);
        }
        Ok(())
    }
}

fn write_run(source: impl FnOnce(Visit<'_>) -> io::Result<()>) -> io::Result<File> {
    let mut out = BufWriter::with_capacity(BUFFER, tempfile::tempfile()?);
    source(&mut |key, value| {
        out.write_all(&key.to_le_bytes())?;
        out.write_all(&(value.len() as u32).to_le_bytes())?;
        out.write_all(value)
    })?;
    let mut file = out.into_inner()?;
    file.rewind()?;
    Ok(file)
}

fn merge(runs: Vec<File>, visit: Visit<'_>) -> io::Result<()> {
    let reader = |file| BufReader::with_capacity(BUFFER, file);
    let mut runs: Vec<_> = runs.into_iter().map(reader).collect();
    let (mut heads, mut value) = (BinaryHeap::new(), Vec::new());
    for (at, run) in runs.iter_mut().enumerate() {
        heads.extend(next_key(run)?.map(|key| Reverse((key, at))));
    }
    while let Some(mut head) = heads.peek_mut() {
        let (Reverse((key, at)), mut length) = (*head, [0; 4]);
        runs[at].read_exact(&mut length)?;
        value.resize(u32::from_le_bytes(length) as usize, 0);
        runs[at].read_exact(&mut value)?;
        visit(key, &value)?;
        match next_key(&mut runs[at])? {
            Some(key) => *head = Reverse((key, at)),
            None => drop(PeekMut::pop(head)),
        }
    }
    Ok(())
}

fn next_key(run: &mut BufReader<File>) -> io::Result<Option<Key>> {
    if run.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut key = [0; size_of::<Key>()];
    run.read_exact(&mut key)?;
    Ok(Some(Key::from_le_bytes(key)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_comes_out_in_order_from_memory_from_runs_and_from_merged_runs() {
        for run_bytes in [RUN_BYTES, 10_000, 200] {
            let (mut sorter, mut rng) =
                (Sorter::with_runs_of(run_bytes), fastrand::Rng::with_seed(1));
            let mut keys: Vec<_> = (0..3000).map(|_| rng.u128(..1000)).collect();
            for key in &keys {
                sorter.push(*key, &key.to_string()).unwrap();
            }
            let mut sorted = Vec::new();
            let mut note = |key: Key, value: &[u8]| {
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
