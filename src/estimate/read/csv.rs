//! Reads a console's CSV export. Each row becomes a JSON object of strings, keyed by column name.

use std::io::Read;

use csv_core::{ReadRecordResult, ReaderBuilder};
use serde_json::{Map, Value};

use super::{
    finder::{EventFinder, Surroundings},
    window::{MAX_RECORD_BYTES, Window},
};

/// A line is a header if it names one of these columns. `auditid` means that the event is spread
/// over many columns, and each of the others contains the whole event.
const EVENT_COLUMNS: [&str; 8] = [
    "@message",
    "message",
    "log",
    "log_s",
    "line",
    "auditid",
    "_raw",
    "properties",
];
const DELIMITERS: [u8; 4] = *b",;\t|";
const MAX_COLUMNS: usize = 1024;
/// Some exports put a title above the header.
const MAX_TITLE_LINES: usize = 16;
/// The header must be within this many bytes of the start of the file.
const MAX_HEADER_BYTES: usize = 64 << 10;

/// The header row of a CSV export.
pub struct Header {
    delimiter: u8,
    columns: Vec<String>,
    /// The offset in the file at which the rows begin.
    end: usize,
}

impl Header {
    /// Looks for a header in the first lines of a file. `None` means that it is not a CSV export.
    pub fn find(start: &[u8]) -> Option<Self> {
        let start = &start[..start.len().min(MAX_HEADER_BYTES)];
        let lines = start.split_inclusive(|byte| matches!(byte, b'\n' | b'\r'));
        let mut end = 0;
        // A line that ends in CRLF is split in two.
        for line in lines.take(2 * MAX_TITLE_LINES) {
            if line.contains(&b'{') {
                // JSON has begun, and no header came before it.
                return None;
            }
            end += line.len();
            let line = String::from_utf8_lossy(line);
            for delimiter in DELIMITERS {
                let columns: Vec<_> = line.split(char::from(delimiter)).map(column_name).collect();
                if columns.iter().any(|name| is_event_column(name)) {
                    return Some(Self {
                        delimiter,
                        columns,
                        end,
                    });
                }
            }
        }
        None
    }
}

fn is_event_column(name: &str) -> bool {
    EVENT_COLUMNS.contains(&name.to_lowercase().as_str())
}

/// Strips the quotes, and the time zone that Azure's portal adds, as in `TimeGenerated [UTC]`.
fn column_name(cell: &str) -> String {
    let name = cell.trim().trim_matches('"');
    name.strip_suffix(" [UTC]").unwrap_or(name).trim().into()
}

/// Searches each row for events. `window` must be at the start of the file.
pub fn read(header: Header, window: &mut Window<impl Read>, finder: &mut EventFinder<'_>) {
    window.consume(header.end);
    let mut reader = ReaderBuilder::new().delimiter(header.delimiter).build();
    let mut cells = vec![0; MAX_RECORD_BYTES];
    let mut cell_ends = [0; MAX_COLUMNS];
    loop {
        let input = window.peek();
        let (mut result, bytes_read, bytes_written, mut cell_count) =
            reader.read_record(input, &mut cells, &mut cell_ends);
        if result == ReadRecordResult::InputEmpty && input.len() < MAX_RECORD_BYTES {
            // The last row may lack its newline. An empty input tells the reader to finish the row.
            let (last_result, _, _, more_cells) = reader.read_record(
                &[],
                &mut cells[bytes_written..],
                &mut cell_ends[cell_count..],
            );
            result = last_result;
            cell_count += more_cells;
        }
        match result {
            ReadRecordResult::End => return,
            ReadRecordResult::Record => {
                let row = row_as_json(&header.columns, &cells, &cell_ends[..cell_count]);
                finder.search(row.as_bytes(), Surroundings::default());
                window.consume(bytes_read);
            }
            // The row is too long, or has too many columns.
            ReadRecordResult::InputEmpty
            | ReadRecordResult::OutputFull
            | ReadRecordResult::OutputEndsFull => {
                finder.counts.unreadable += 1;
                reader.reset();
                window.consume(bytes_read);
                window.skip_line();
            }
        }
    }
}

/// `cells` has the text of all the row's cells back to back, and `cell_ends` says where each ends.
fn row_as_json(columns: &[String], cells: &[u8], cell_ends: &[usize]) -> String {
    let mut row = Map::new();
    let mut start = 0;
    for (column, &end) in columns.iter().zip(cell_ends) {
        let cell = String::from_utf8_lossy(&cells[start..end]);
        row.insert(column.clone(), cell.trim().into());
        start = end;
    }
    Value::Object(row).to_string()
}
