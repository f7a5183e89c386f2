//! What a check has found. The types here are the JSON of `check --json`.

use std::fmt;

use serde::Serialize;

use crate::terminal::printable;

#[derive(Default, Serialize)]
pub struct Findings {
    pub workloads: usize,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Finding {
    /// Such as `my-namespace/deployment/my-operator`, `cluster` or `webhook`.
    subject: String,
    /// Otherwise it is only a note.
    is_problem: bool,
    what: String,
    remedy: String,
}

/// Takes the findings on one subject.
pub struct Notes<'a> {
    subject: String,
    findings: &'a mut Vec<Finding>,
}

impl Findings {
    pub fn on(&mut self, subject: impl Into<String>) -> Notes<'_> {
        Notes {
            subject: subject.into(),
            findings: &mut self.findings,
        }
    }

    pub fn problems(&self) -> usize {
        self.findings.iter().filter(|it| it.is_problem).count()
    }
}

impl Notes<'_> {
    pub fn problem(&mut self, what: impl Into<String>, remedy: impl Into<String>) {
        self.add(true, what.into(), remedy.into());
    }

    pub fn note(&mut self, what: impl Into<String>, remedy: impl Into<String>) {
        self.add(false, what.into(), remedy.into());
    }

    /// `cause` is a [`Refusal`](crate::inject::pod::Refusal), most of which end with their remedy.
    pub fn refusal(&mut self, context: &str, cause: &str) {
        let (what, remedy) = cause
            .rsplit_once("; ")
            .unwrap_or((cause, "change that, or leave the pod without the sidecar"));
        self.problem(format!("{context}{what}"), remedy);
    }

    fn add(&mut self, is_problem: bool, what: String, remedy: String) {
        let subject = self.subject.clone();
        self.findings.push(Finding {
            subject,
            is_problem,
            what,
            remedy,
        });
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sort = if self.is_problem { "problem" } else { "note" };
        let [subject, what, remedy] =
            [&self.subject, &self.what, &self.remedy].map(|it| printable(it));
        write!(f, "{subject}: {sort}: {what}\n  remedy: {remedy}")
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings
            .iter()
            .try_for_each(|it| writeln!(f, "{it}"))?;
        let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let (workloads, problems) = (
            counted(self.workloads, "workload"),
            counted(self.problems(), "problem"),
        );
        writeln!(f, "Checked {workloads}, and found {problems}.")
    }
}
