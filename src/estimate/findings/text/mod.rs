//! Prints the findings for a terminal: a summary that fits one screen, or some accounts in full.

mod screen;

use std::collections::HashMap;

use screen::{Screen, shorten};
use unicode_width::UnicodeWidthStr;

use super::{
    floods::FloodFinding,
    output::{AccountFinding, Findings},
    words::{Row, counted, figures},
};
use crate::terminal::{percent, printable};

/// The height of the summary.
const MAX_LINES: usize = 50;
/// The lines that the head and the notes may reach, and then the floods. The rest is for accounts.
const END_OF_HEAD: usize = 18;
const END_OF_FLOODS: usize = 28;
/// The summary shows no more accounts than this for which it advises nothing.
const MAX_UNADVISED: usize = 8;
/// A narrower terminal has to wrap the lines itself.
const MIN_WIDTH: usize = 40;
/// Columns are dropped until the names have this much room.
const MIN_NAME_WIDTH: usize = 20;
const HEADER: [&str; 6] = [
    "ACCOUNT",
    "REQUESTS",
    "COST",
    "SAVED",
    "SAVED COST",
    "WORTH IT",
];
/// The columns that a narrow terminal does without, in this order.
const DISPENSABLE: [usize; 4] = [4, 2, 1, 3];
const GAP: &str = "  ";
/// The width of the bar for a category that has all of an account's requests.
const BAR_WIDTH: usize = 20;

/// Which text to print.
#[derive(Clone, Copy)]
pub enum Layout {
    /// One screen.
    Summary,
    /// Every flood and every account in full.
    Detail,
}

impl Findings {
    /// Returns the text for a terminal of `width` columns.
    pub fn to_text(&self, layout: Layout, width: usize) -> String {
        let mut screen = Screen::new(width.max(MIN_WIDTH));
        screen.paragraph(0, &self.headline());
        match layout {
            Layout::Summary => self.write_summary(&mut screen),
            Layout::Detail => self.write_detail(&mut screen),
        }
        screen.into_text()
    }

    fn write_summary(&self, screen: &mut Screen) {
        for text in self
            .saving()
            .iter()
            .chain([&self.basis()])
            .chain(&self.notes)
        {
            screen.paragraph(0, text);
        }
        if screen.lines.len() > END_OF_HEAD {
            screen.lines.truncate(END_OF_HEAD - 1);
            screen.line(0, "… -o html has the rest.");
        }

        let groups = group_by_title(&self.floods);
        let shown = write_while_room(screen, END_OF_FLOODS, &groups, |screen, group| {
            write_flood_group(screen, group);
        });
        if shown < groups.len() {
            let rest = (groups.len() - shown) as u64;
            screen.line(0, &format!("… and {}.", counted(rest, "more flood")));
        }

        let mut footer = Screen::new(screen.width);
        footer.blank();
        footer.paragraph(
            0,
            &format!(
                "Figures are {}. --user NAME shows an account in full, and -o html makes a page.",
                match self.no_verdict {
                    Some(_) => "of the log",
                    None => "for a month",
                }
            ),
        );
        screen.blank();
        // One line is kept for the number of accounts that are left out.
        self.write_table(screen, MAX_LINES - footer.lines.len() - 1);
        screen.lines.extend(footer.lines);
    }

    fn write_table(&self, screen: &mut Screen, last_line: usize) {
        let advised = self.accounts.iter().filter(|it| it.verdict.is_advised());
        let advised = advised.count();
        let candidates = self
            .accounts
            .iter()
            .take(MAX_LINES.min(advised + MAX_UNADVISED));
        let rows: Vec<_> = candidates.map(|it| (self.row(it), &it.command)).collect();
        let header = HEADER.map(String::from);
        let all_rows = rows.iter().map(|(row, _)| row).chain([&header]);
        let widths = column_widths(all_rows, screen.width);

        screen.lines.push(format_row(&header, widths));
        let shown = write_while_room(screen, last_line, &rows, |screen, (row, command)| {
            screen.lines.push(format_row(row, widths));
            if let Some(command) = command {
                screen.command(2, command);
            }
        });
        if shown < self.accounts.len() {
            let rest = counted((self.accounts.len() - shown) as u64, "more account");
            let line = match advised.saturating_sub(shown) {
                0 => format!("… and {rest}."),
                more => format!("… and {rest}, {more} worth a try."),
            };
            screen.line(0, &line);
        }
    }

    fn write_detail(&self, screen: &mut Screen) {
        for text in [&self.basis()].into_iter().chain(&self.notes) {
            screen.paragraph(0, text);
        }
        for flood in &self.floods {
            write_flood(screen, flood);
        }
        for account in &self.accounts {
            self.write_account(screen, account);
        }
    }

    fn write_account(&self, screen: &mut Screen, account: &AccountFinding) {
        screen.blank();
        let mut title = account.user.clone();
        if !account.workloads.is_empty() {
            title += &format!(" ({})", account.workloads.join(", "));
        }
        screen.paragraph(0, &title);
        let [requests, bytes, cost] = figures(&account.total);
        let mut total = format!("{requests} requests {}: {bytes}", self.unit());
        if account.total.per_day.is_some() {
            total += &format!(", {cost}");
        }
        screen.paragraph(2, &total);
        for (name, share, amount) in account.categories() {
            let [requests, bytes, cost] = figures(amount);
            let mut line = format!("{name:14} {:>4} {requests:>7}", percent(share));
            let bar = "█".repeat((share * BAR_WIDTH as f64).ceil() as usize);
            for more in [format!(" {bytes:>10} {cost:>9}"), format!("  {bar}")] {
                if 4 + line.width() + more.width() > screen.width {
                    break;
                }
                line += &more;
            }
            screen.line(4, &line);
        }
        for text in account.counts() {
            screen.paragraph(2, &text);
        }
        if self.has_savings() {
            write_evidence(screen, account);
        }
        screen.paragraph(2, account.long_verdict());
        if let Some(command) = &account.command {
            screen.command(4, command);
        }
    }
}

/// One looping operator floods every resource that it writes, and must not crowd out the others.
fn group_by_title(floods: &[FloodFinding]) -> Vec<Vec<&FloodFinding>> {
    let mut groups: Vec<Vec<_>> = Vec::new();
    let mut positions = HashMap::new();
    for flood in floods {
        let position = *positions.entry(flood.title()).or_insert(groups.len());
        match groups.get_mut(position) {
            Some(group) => group.push(flood),
            None => groups.push(vec![flood]),
        }
    }
    groups
}

/// Writes a group's flood on a status, which is the usual cause, or else its largest.
fn write_flood_group(screen: &mut Screen, group: &[&FloodFinding]) {
    let on_status = group.iter().find(|flood| flood.path.ends_with("/status"));
    let flood = on_status.unwrap_or(&group[0]);
    let mut title = flood.title();
    if group.len() > 1 {
        title += &format!(", in {} kinds of request, such as:", group.len());
    }
    screen.blank();
    screen.line(0, &title);
    screen.line(2, &flood.request());
    screen.paragraph(2, &flood.rate());
}

fn write_flood(screen: &mut Screen, flood: &FloodFinding) {
    screen.blank();
    screen.paragraph(0, &flood.title());
    screen.paragraph(2, &flood.request());
    screen.paragraph(2, &flood.rate());
    screen.paragraph(2, &format!("Audit id: {}", flood.audit_id));
}

fn write_evidence(screen: &mut Screen, account: &AccountFinding) {
    for text in account.savings() {
        screen.paragraph(2, &text);
    }
    for object in &account.top_objects {
        screen.line(4, &format!("{} {}", object.verb, object.path));
        let (requests, saved, id) = (object.requests, object.saved, &object.audit_id);
        screen.paragraph(
            6,
            &format!("{requests} in the log, {saved} surely saved. Audit id: {id}"),
        );
    }
    for note in &account.notes {
        screen.paragraph(2, note);
    }
}

/// Writes items until the next one would go past `last_line`. Returns how many were written.
fn write_while_room<T>(
    screen: &mut Screen,
    last_line: usize,
    items: &[T],
    write: impl Fn(&mut Screen, &T),
) -> usize {
    for (count, item) in items.iter().enumerate() {
        let lines_before = screen.lines.len();
        write(screen, item);
        if screen.lines.len() > last_line {
            screen.lines.truncate(lines_before);
            return count;
        }
    }
    items.len()
}

/// Returns the width of each column, which is 0 for one that does not fit in `room`.
fn column_widths<'a>(rows: impl Iterator<Item = &'a Row>, room: usize) -> [usize; 6] {
    let mut widths = [0; 6];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = printable(cell).width().max(*width);
        }
    }
    let room_for_names = |widths: &[usize; 6]| {
        let others = widths[1..].iter().filter(|width| **width > 0);
        room.saturating_sub(others.map(|width| GAP.len() + width).sum())
    };
    for column in DISPENSABLE {
        if room_for_names(&widths) < widths[0].min(MIN_NAME_WIDTH) {
            widths[column] = 0;
        }
    }
    widths[0] = widths[0].min(room_for_names(&widths));
    widths
}

fn format_row([name, figures @ .., verdict]: &Row, widths: [usize; 6]) -> String {
    let mut line = shorten(name, widths[0]);
    line += &" ".repeat(widths[0].saturating_sub(line.width()));
    for (figure, &width) in figures.iter().zip(&widths[1..]) {
        if width > 0 {
            line += &format!("{GAP}{figure:>width$}");
        }
    }
    format!("{line}{GAP}{verdict}")
}
