//! What a check has found. The types here are the JSON of `check --json`.

use std::fmt;

use serde::Serialize;

use crate::terminal::printable;

/// The result of a check.
#[derive(Default, Serialize)]
pub struct Findings {
    /// How many workloads were checked.
    pub workloads: usize,
    pub findings: Vec<Finding>,
}

/// One problem or note, with its remedy.
#[derive(Serialize)]
pub struct Finding {
    /// Such as `my-namespace/deployment/my-operator`, `cluster` or `webhook`.
    subject: String,
    /// A problem makes the command fail. A finding that is no problem is a note.
    is_problem: bool,
    what: String,
    remedy: String,
}

/// Adds findings about one subject to [`Findings`].
pub struct SubjectFindings<'a> {
    subject: String,
    findings: &'a mut Vec<Finding>,
}

impl Findings {
    /// Starts adding findings about `subject`.
    pub fn about(&mut self, subject: impl Into<String>) -> SubjectFindings<'_> {
        SubjectFindings {
            subject: subject.into(),
            findings: &mut self.findings,
        }
    }

    /// How many of the findings are problems.
    pub fn problems(&self) -> usize {
        let findings = self.findings.iter();
        findings.filter(|finding| finding.is_problem).count()
    }
}

impl SubjectFindings<'_> {
    /// Adds a finding that makes the command fail.
    pub fn problem(&mut self, what: impl Into<String>, remedy: impl Into<String>) {
        self.findings.push(Finding {
            subject: self.subject.clone(),
            is_problem: true,
            what: what.into(),
            remedy: remedy.into(),
        });
    }

    /// Adds a finding that does not make the command fail.
    pub fn note(&mut self, what: impl Into<String>, remedy: impl Into<String>) {
        self.findings.push(Finding {
            subject: self.subject.clone(),
            is_problem: false,
            what: what.into(),
            remedy: remedy.into(),
        });
    }

    /// Adds a problem from a message of the form `CAUSE; REMEDY`, with `prefix` before the cause.
    ///
    /// Most [`Refusal`](crate::inject::pod::Refusal)s have that form. Other messages get a general
    /// remedy.
    pub fn refusal(&mut self, prefix: &str, message: impl fmt::Display) {
        let message = message.to_string();
        match message.rsplit_once("; ") {
            Some((cause, remedy)) => self.problem(format!("{prefix}{cause}"), remedy),
            None => self.problem(
                format!("{prefix}{message}"),
                "change that, or leave the pod without the sidecar",
            ),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.is_problem { "problem" } else { "note" };
        let subject = printable(&self.subject);
        let what = printable(&self.what);
        let remedy = printable(&self.remedy);
        write!(f, "{subject}: {severity}: {what}\n  remedy: {remedy}")
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            writeln!(f, "{finding}")?;
        }
        let workloads = count_of(self.workloads, "workload");
        let problems = count_of(self.problems(), "problem");
        writeln!(f, "Checked {workloads}, and found {problems}.")
    }
}

fn count_of(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}
