//! What has passed through the proxy about one object, and which answers that leaves possible.

use super::{
    server::{Moment, Op, Server, State, Stored},
    wire::Call,
};

/// For each kind of state, the moment before which it is known to be out of date.
#[derive(Clone, Copy, Debug, Default)]
pub struct Knowledge {
    absent: Moment,
    labelled: Moment,
    unlabelled: Moment,
}

impl Knowledge {
    pub fn saw(&mut self, at: Moment) {
        self.saw_absent(at);
        self.saw_present(at);
    }

    pub fn saw_present(&mut self, at: Moment) {
        self.absent = self.absent.max(at);
    }

    pub fn saw_absent(&mut self, at: Moment) {
        self.saw_without(true, at);
        self.saw_without(false, at);
    }

    /// A list of the labelled objects, or of the others, has left it out.
    pub fn saw_without(&mut self, is_labelled: bool, at: Moment) {
        match is_labelled {
            true => self.labelled = self.labelled.max(at),
            false => self.unlabelled = self.unlabelled.max(at),
        }
    }

    pub fn saw_reply(&mut self, op: Op, code: u16, at: Moment) {
        match (code, op) {
            (400 | 403, _) => {}
            (409, _) => self.saw_present(at),
            (404, _) | (201, Op::DryRun(_)) | (_, Op::Delete | Op::DeleteAll) => {
                self.saw_absent(at)
            }
            _ => self.saw(at),
        }
    }

    /// Whether a list could still show the object as `listed`, or leave it out if that is `None`.
    pub fn admits_listed(
        self,
        server: &Server,
        name: usize,
        listed: Option<Stored>,
        selects: impl Fn(State) -> bool,
    ) -> bool {
        let earliest = match listed.and_then(|stored| stored.state) {
            Some(state) if state.is_labelled => self.labelled,
            Some(_) => self.unlabelled,
            // To be left out of other lists too contradicts nothing.
            None => self.absent.min(self.labelled).min(self.unlabelled),
        };
        spans(server, name)
            .take_while(|(_, until)| *until >= earliest)
            .any(|(stored, _)| match listed {
                Some(listed) => (stored.version, stored.state) == (listed.version, listed.state),
                None => !stored.state.is_some_and(&selects),
            })
    }

    /// Whether the apiserver would have given this answer and changed nothing, at some moment that
    /// is not ruled out and under this generation of the CRD.
    pub fn admits(
        self,
        server: &Server,
        (group, generation): (&str, u64),
        call: Call,
        code: u16,
        body: &[u8],
    ) -> bool {
        let earliest = self.absent.min(self.labelled).min(self.unlabelled);
        spans(server, call.name)
            .take_while(|(_, until)| *until >= earliest)
            .any(|(stored, until)| {
                let earliest = match stored.state {
                    None => self.absent,
                    Some(state) if state.is_deleting => return false,
                    Some(state) if state.is_labelled => self.labelled,
                    Some(_) => self.unlabelled,
                };
                let (real_code, state) = call.op.effect(stored, generation, 0);
                until >= earliest
                    && (state == stored.state || !call.op.is_write())
                    && real_code == code
                    && call
                        .reply(group, code, Stored { state, ..stored })
                        .as_bytes()
                        == body
            })
    }
}

/// Each state of the object, the newest first, with the last moment at which it held.
fn spans(server: &Server, name: usize) -> impl Iterator<Item = (Stored, Moment)> {
    let mut held_until = server.moment;
    server.states(name).map(move |stored| {
        let until = std::mem::replace(&mut held_until, stored.since.saturating_sub(1));
        (stored, until)
    })
}
