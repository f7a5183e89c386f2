//! Writes the findings as one page, which has no script and loads nothing.
//!
//! Invariant: text from the log goes through [`Escaped`], and never into an attribute.

mod chart;

use std::fmt::{self, Display, Formatter, Write};

use chart::{Palette, bar};

use super::{
    output::{AccountFinding, Findings},
    words::{counted, figures},
};
use crate::terminal::{percent, printable};

/// A cluster has an account for each node, and the page must stay small enough for a ticket.
const MAX_ROWS: usize = 200;
const MAX_WITH_EVIDENCE: usize = 30;

/// Text that stays text in a page.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for character in printable(self.0).chars() {
            match character {
                '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", u32::from(character))?,
                _ => f.write_char(character)?,
            }
        }
        Ok(())
    }
}

impl Findings {
    /// Returns the page of `-o html`.
    pub fn to_html(&self) -> String {
        Page(self).to_string()
    }
}

struct Page<'a>(&'a Findings);

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let findings = self.0;
        writeln!(
            f,
            "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
             <meta name=viewport content='width=device-width, initial-scale=1'>\n\
             <meta http-equiv=Content-Security-Policy \
             content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>kube-hush estimate</title>\n<style>\n{}</style>\n\
             <p class=note>kube-hush estimate</p>\n<h1>{}</h1>",
            include_str!("page.css"),
            Escaped(&findings.headline())
        )?;
        paragraphs(f, "lead", findings.saving())?;
        paragraphs(f, "note", [findings.basis()])?;
        paragraphs(f, "note", &findings.notes)?;

        let palette = Palette::new(&findings.accounts);
        chart::write(f, findings, &palette)?;
        write_floods(f, findings)?;
        write_accounts(f, findings, &palette)?;
        writeln!(f, "<h2>Evidence</h2>")?;
        for (rank, account) in findings.accounts.iter().take(MAX_WITH_EVIDENCE).enumerate() {
            let open = if rank == 0 { " open" } else { "" };
            writeln!(
                f,
                "<details{open}><summary>{}</summary>",
                Escaped(&account.user)
            )?;
            write_evidence(f, findings, account, palette.colour(account))?;
            writeln!(f, "</details>")?;
        }
        writeln!(f, "</html>")
    }
}

fn paragraphs(
    f: &mut Formatter<'_>,
    class: &str,
    texts: impl IntoIterator<Item = impl AsRef<str>>,
) -> fmt::Result {
    for text in texts {
        writeln!(f, "<p class='{class}'>{}</p>", Escaped(text.as_ref()))?;
    }
    Ok(())
}

fn number_cells(f: &mut Formatter<'_>, numbers: &[String]) -> fmt::Result {
    for number in numbers {
        write!(f, "<td class=number>{number}")?;
    }
    Ok(())
}

fn write_floods(f: &mut Formatter<'_>, findings: &Findings) -> fmt::Result {
    if !findings.floods.is_empty() {
        writeln!(f, "<h2>Floods</h2>")?;
    }
    for flood in findings.floods.iter().take(MAX_ROWS) {
        writeln!(
            f,
            "<div class=flood><strong>{}</strong>",
            Escaped(&flood.title())
        )?;
        paragraphs(f, "", [flood.request(), flood.rate()])?;
        paragraphs(f, "note", [format!("Audit id: {}", flood.audit_id)])?;
        writeln!(f, "</div>")?;
    }
    write_left_out(f, findings.floods.len(), "more flood")
}

fn write_accounts(
    f: &mut Formatter<'_>,
    findings: &Findings,
    palette: &Palette<'_>,
) -> fmt::Result {
    writeln!(
        f,
        "<h2>By account, {}</h2><div class=scroll><table><tr><th>Account<th>Share\
         <th class=number>Requests<th class=number>Cost<th class=number>Saved\
         <th class=number>Saved cost<th>Worth it",
        findings.unit()
    )?;
    for account in findings.accounts.iter().take(MAX_ROWS) {
        let [name, numbers @ .., verdict] = findings.row(account);
        let share = account.total.requests as f64 / findings.total.requests as f64;
        let bar = bar("bar", palette.colour(account), share);
        write!(f, "<tr><td class=name>{}<td>{bar}", Escaped(&name))?;
        number_cells(f, &numbers)?;
        writeln!(f, "<td>{verdict}")?;
        if let Some(command) = &account.command {
            writeln!(
                f,
                "<tr class=command><td colspan=7><code>{}</code>",
                Escaped(command)
            )?;
        }
    }
    writeln!(f, "</table></div>")?;
    write_left_out(f, findings.accounts.len(), "more account")
}

fn write_left_out(f: &mut Formatter<'_>, all: usize, noun: &str) -> fmt::Result {
    if all <= MAX_ROWS {
        return Ok(());
    }
    let rest = counted((all - MAX_ROWS) as u64, noun);
    paragraphs(f, "note", [format!("-o json has {rest}.")])
}

fn write_evidence(
    f: &mut Formatter<'_>,
    findings: &Findings,
    account: &AccountFinding,
    colour: usize,
) -> fmt::Result {
    paragraphs(f, "", [account.long_verdict()])?;
    if findings.has_savings() {
        paragraphs(f, "", account.savings())?;
        paragraphs(f, "note", &account.notes)?;
    }
    paragraphs(f, "note", account.counts())?;
    writeln!(
        f,
        "<div class=scroll><table><tr><th>What it sends {}<th>Share<th>\
         <th class=number>Requests<th class=number>Size<th class=number>Cost",
        findings.unit()
    )?;
    for (name, share, amount) in account.categories() {
        write!(f, "<tr><td>{name}<td>{}", bar("bar", colour, share))?;
        number_cells(f, &[percent(share)])?;
        number_cells(f, &figures(amount))?;
    }
    writeln!(f, "</table></div>")?;
    if account.top_objects.is_empty() || !findings.has_savings() {
        return Ok(());
    }
    writeln!(
        f,
        "<div class=scroll><table><tr><th>Request<th class=number>In the log\
         <th class=number>Surely saved<th>Audit id"
    )?;
    for object in &account.top_objects {
        write!(
            f,
            "<tr><td class=name>{} {}",
            object.verb,
            Escaped(&object.path)
        )?;
        number_cells(f, &[object.requests.to_string(), object.saved.to_string()])?;
        writeln!(f, "<td><code>{}</code>", Escaped(&object.audit_id))?;
    }
    writeln!(f, "</table></div>")
}
