//! The chart of requests over time, as stacked bars in SVG.

use std::{
    cmp::Reverse,
    fmt::{self, Formatter},
};

use super::Escaped;
use crate::{
    estimate::{
        coverage::SLICES,
        findings::{
            output::{AccountFinding, Findings},
            words::short_name,
        },
    },
    terminal::seconds,
};

/// This many accounts have a colour of their own. `page.css` has one more, for the others.
const COLOURED: usize = 5;

/// The accounts that have a colour, busiest first.
pub struct Palette<'a>(Vec<&'a AccountFinding>);

impl<'a> Palette<'a> {
    /// Picks the busiest of `accounts`.
    pub fn new(accounts: &'a [AccountFinding]) -> Self {
        let mut busiest: Vec<_> = accounts.iter().collect();
        busiest.sort_by_key(|account| Reverse(account.total.requests));
        busiest.truncate(COLOURED);
        Self(busiest)
    }

    /// Returns the number of an account's colour.
    pub fn colour(&self, account: &AccountFinding) -> usize {
        let position = self.0.iter().position(|it| it.user == account.user);
        position.unwrap_or(COLOURED)
    }
}

/// Writes the chart with its heading, or nothing if the log covers no time.
pub fn write(f: &mut Formatter<'_>, findings: &Findings, palette: &Palette<'_>) -> fmt::Result {
    let mut stacks = [[0; COLOURED + 1]; SLICES];
    for account in &findings.accounts {
        let colour = palette.colour(account);
        for (stack, requests) in stacks.iter_mut().zip(&account.timeline) {
            stack[colour] += requests;
        }
    }
    let peak: u64 = stacks.iter().map(|it| it.iter().sum()).max().unwrap_or(0);
    let (Some(from), Some(to)) = (&findings.from, &findings.to) else {
        return Ok(());
    };
    if peak == 0 || findings.seconds < 1.0 {
        return Ok(());
    }
    let mut names: Vec<_> = palette.0.iter().map(|it| short_name(&it.user)).collect();
    if findings.accounts.len() > COLOURED {
        names.push("all others".into());
    }

    let slice_seconds = findings.seconds / SLICES as f64;
    writeln!(
        f,
        "<h2>Requests over time</h2><p class=note>The top is {:.1} requests a second.</p>\n\
         <svg class=chart viewBox='0 0 {SLICES} 100' preserveAspectRatio=none role=img \
         aria-label='Requests over time, by account'>",
        peak as f64 / slice_seconds
    )?;
    for (slice, stack) in stacks.iter().enumerate() {
        let mut top = 100.0;
        for (colour, (name, requests)) in names.iter().zip(stack).enumerate() {
            let height = 100.0 * *requests as f64 / peak as f64;
            top -= height;
            if *requests > 0 {
                writeln!(
                    f,
                    "<rect class=c{colour} x={slice} y={top:.2} width=.88 height={height:.2}>\
                     <title>{}: {requests} requests, {} into the log</title></rect>",
                    Escaped(name),
                    seconds(slice as f64 * slice_seconds)
                )?;
            }
        }
    }
    writeln!(
        f,
        "</svg><p class='note axis'><span>{from}</span><span>{to}</span></p><p class=note>"
    )?;
    for (colour, name) in names.iter().enumerate() {
        writeln!(
            f,
            "<span class=key>{}{}</span>",
            bar("", colour, 1.0),
            Escaped(name)
        )?;
    }
    writeln!(f, "</p>")
}

/// Returns a horizontal bar that fills `share` of its box.
pub fn bar(class: &str, colour: usize, share: f64) -> String {
    let width = 100.0 * share;
    format!(
        "<svg class='{class}' aria-hidden=true>\
         <rect class=c{colour} width='{width:.1}%' height='100%'/></svg>"
    )
}
