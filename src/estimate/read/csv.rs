//! A console's CSV export. Each row becomes a JSON object of strings, under its columns' names.

use std::io::Read;

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::{
    window::{LONGEST_RECORD, Window},
    wrapper::{Finder, Place},
};

/// One of these columns holds the event, or shows that the others do.
const KNOWN: [&str; 8] = [
    "@message",
    "message",
    "log",
    "log_s",
    "line",
    "auditid",
    "_raw",
    "properties",
];
const MOST_COLUMNS: usize = 1024;
/// Some put a title above the header.
const MOST_TITLE_LINES: usize = 16;
const LONGEST_HEADER: usize = 64 << 10;

pub struct Header {
    delimiter: u8,
    names: Vec<String>,
    /// Where the rows begin.
    end: usize,
}

impl Header {
    pub fn find(ahead: &[u8]) -> Option<Self> {
        let (start, mut end) = (&ahead[..ahead.len().min(LONGEST_HEADER)], 0);
        let lines = start.split_inclusive(|byte| matches!(byte, b'\n' | b'\r'));
        let mut lines = lines
            .take_while(|line| !line.contains(&b'{'))
            .take(2 * MOST_TITLE_LINES);
        lines.find_map(|line| {
            end += line.len();
            let line = String::from_utf8_lossy(line);
            let mut headers = [b',', b';', b'\t', b'|'].into_iter().map(|delimiter| Self {
                delimiter,
                names: line.split(char::from(delimiter)).map(column).collect(),
                end,
            });
            headers.find(|it| {
                it.names
                    .iter()
                    .any(|name| KNOWN.contains(&&*name.to_lowercase()))
            })
        })
    }
}

/// Azure's portal adds the time zone, as in `TimeGenerated [UTC]`.
fn column(cell: &str) -> String {
    let name = cell.trim().trim_matches('"');
    name.strip_suffix(" [UTC]").unwrap_or(name).trim().into()
}

pub fn read(header: Header, window: &mut Window<impl Read>, finder: &mut Finder<'_>) {
    window.pass(header.end);
    let mut reader = ReaderBuilder::new().delimiter(header.delimiter).build();
    let (mut cells, mut ends) = (vec![0; LONGEST_RECORD], [0; MOST_COLUMNS]);
    loop {
        let ahead = window.ahead();
        let (mut result, read, written, mut count) =
            reader.read_record(ahead, &mut cells, &mut ends);
        // The last row may lack its newline.
        if result == ReadRecordResult::InputEmpty && ahead.len() < LONGEST_RECORD {
            let (last, _, _, more) =
                reader.read_record(&[], &mut cells[written..], &mut ends[count..]);
            (result, count) = (last, count + more);
        }
        match result {
            ReadRecordResult::End => return,
            ReadRecordResult::Record => {
                finder.record(
                    &object(&header.names, &cells, &ends[..count]),
                    Place::default(),
                );
                window.pass(read);
            }
            _ => {
                finder.unreadable += 1;
                reader.reset();
                window.pass(read);
                window.pass_line();
            }
        }
    }
}

fn object(names: &[String], cells: &[u8], ends: &[usize]) -> Vec<u8> {
    let starts = [0].iter().chain(ends);
    let cells = starts.zip(ends).map(|(start, end)| &cells[*start..*end]);
    let member =
        |(name, cell): (&String, _)| (name.clone(), String::from_utf8_lossy(cell).trim().into());
    let row: serde_json::Map<_, _> = names.iter().zip(cells).map(member).collect();
    serde_json::Value::Object(row).to_string().into_bytes()
}
