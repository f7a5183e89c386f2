//! Reads a console's CSV export. Each row becomes a JSON object of strings, keyed by column name.

use std::io::Read;

use csv_core::{ReadRecordResult, ReaderBuilder};
use serde_json::{Map, Value};

use super::{
    Timestamp,
    finder::{EventFinder, Surroundings},
    locale::{self, DateOrder, TimeProblem},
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
/// The columns with a time, which is written in the locale of whoever saved the file.
const TIME_COLUMNS: [&str; 8] = [
    "TimeGenerated",
    "RequestReceivedTime",
    "StageReceivedTime",
    "requestReceivedTimestamp",
    "stageTimestamp",
    "@timestamp",
    "timestamp",
    "time",
];
/// The other columns that are read, as the parsers spell them. A header may have any letter case.
const OTHER_COLUMNS: [&str; 28] = [
    "@message",
    "@log",
    "@logStream",
    "AuditId",
    "Stage",
    "RequestUri",
    "Verb",
    "User",
    "ImpersonatedUser",
    "SourceIps",
    "UserAgent",
    "ObjectRef",
    "ResponseStatus",
    "RequestObject",
    "ResponseObject",
    "PodName",
    "ExpectedRows",
    "ResourceId",
    "_ResourceId",
    "_BilledSize",
    "cluster",
    "user.username",
    "user_username",
    "objectRef.name",
    "objectRef_name",
    "responseStatus.code",
    "responseStatus_code",
    "logStreamName",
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
                let columns = column_names(&line, char::from(delimiter));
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

fn column_names(line: &str, delimiter: char) -> Vec<String> {
    let mut is_quoted = false;
    let ends_cell = |character| {
        is_quoted ^= character == '"';
        character == delimiter && !is_quoted
    };
    line.split(ends_cell).map(column_name).collect()
}

/// Strips the quotes, and the time zone that Azure's portal adds, as in `TimeGenerated [UTC]`.
fn column_name(cell: &str) -> String {
    let cell = cell.trim().trim_matches('"');
    let name = cell.split(" [").next().unwrap_or_default().trim();
    let mut known = TIME_COLUMNS.into_iter().chain(OTHER_COLUMNS);
    let spelling = known.find(|known| known.eq_ignore_ascii_case(name));
    spelling.unwrap_or(name).into()
}

/// A row's cells, each with the name of its column.
type Row = Map<String, Value>;

/// The file stops in the middle of a row.
pub struct UnfinishedRow;

/// Searches each row for events. `window` must be at the start of the file.
pub fn read(
    header: Header,
    date_order: Option<DateOrder>,
    window: &mut Window<impl Read>,
    finder: &mut EventFinder<'_>,
) -> Result<(), UnfinishedRow> {
    window.consume(header.end);
    finder.query.is_query = true;
    let mut date_order = date_order.or_else(|| find_date_order(&header, window.peek()));
    for_each_row(&header, window, |row| {
        let Some(mut row) = row else {
            finder.counts.unreadable += 1;
            return;
        };
        date_order = date_order.or_else(|| order_shown_by(&row));
        for column in TIME_COLUMNS {
            if let Some(Value::String(cell)) = row.get_mut(column)
                && !cell.is_empty()
                && Timestamp::parse(cell).is_none()
            {
                match locale::parse_time(cell, date_order) {
                    Ok(time) => *cell = time.0.to_string(),
                    Err(_) if locale::order_shown_by(cell).is_some() => {
                        finder.time_problem = Some(TimeProblem::OtherOrder);
                    }
                    Err(problem) => finder.time_problem = Some(problem),
                }
            }
        }
        let json = Value::Object(row).to_string();
        finder.search(json.as_bytes(), Surroundings::default());
    })
}

/// Looks ahead for a day after the 12th, which tells how the dates before it are meant.
fn find_date_order(header: &Header, rows: &[u8]) -> Option<DateOrder> {
    let mut order = None;
    // These are only the first rows, so the last of them may well be unfinished.
    let _ = for_each_row(header, &mut Window::new(rows), |row| {
        order = order.or_else(|| order_shown_by(&row?));
    });
    order
}

fn order_shown_by(row: &Row) -> Option<DateOrder> {
    TIME_COLUMNS
        .into_iter()
        .find_map(|column| locale::order_shown_by(row.get(column)?.as_str()?))
}

/// Visits each row. One that is too long, or has too many columns, is given as `None`.
fn for_each_row(
    header: &Header,
    window: &mut Window<impl Read>,
    mut visit: impl FnMut(Option<Row>),
) -> Result<(), UnfinishedRow> {
    let mut reader = ReaderBuilder::new().delimiter(header.delimiter).build();
    let mut cells = vec![0; MAX_RECORD_BYTES];
    let mut cell_ends = [0; MAX_COLUMNS];
    loop {
        let input = window.peek();
        let (mut result, bytes_read, bytes_written, mut cell_count) =
            reader.read_record(input, &mut cells, &mut cell_ends);
        let mut is_unfinished = false;
        if result == ReadRecordResult::InputEmpty && input.len() < MAX_RECORD_BYTES {
            // The last row may lack its newline. An empty input tells the reader to finish the row.
            let (last_result, _, _, more_cells) = reader.read_record(
                &[],
                &mut cells[bytes_written..],
                &mut cell_ends[cell_count..],
            );
            result = last_result;
            cell_count += more_cells;
            let has_open_quote = memchr::memchr_iter(b'"', input).count() % 2 == 1;
            is_unfinished = has_open_quote || cell_count < header.columns.len();
        }
        match result {
            ReadRecordResult::End => return Ok(()),
            ReadRecordResult::Record => {
                visit(Some(row(&header.columns, &cells, &cell_ends[..cell_count])));
                if is_unfinished {
                    return Err(UnfinishedRow);
                }
                window.consume(bytes_read);
            }
            ReadRecordResult::InputEmpty
            | ReadRecordResult::OutputFull
            | ReadRecordResult::OutputEndsFull => {
                visit(None);
                reader.reset();
                window.consume(bytes_read);
                window.skip_line();
            }
        }
    }
}

/// `cells` has the text of all the row's cells back to back, and `cell_ends` says where each ends.
fn row(columns: &[String], cells: &[u8], cell_ends: &[usize]) -> Row {
    let mut row = Row::new();
    let mut start = 0;
    for (column, &end) in columns.iter().zip(cell_ends) {
        let cell = String::from_utf8_lossy(&cells[start..end]);
        row.insert(column.clone(), cell.trim().into());
        start = end;
    }
    row
}
