//! What has passed through the proxy about one object, and which answers that leaves possible.

use super::{
    server::{Moment, Op, Server, Stored},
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
        self.saw_unselected(at);
        self.unlabelled = self.unlabelled.max(at);
    }

    pub fn saw_unselected(&mut self, at: Moment) {
        self.labelled = self.labelled.max(at);
    }

    pub fn saw_reply(&mut self, op: Op, code: u16, at: Moment) {
        match (code, op) {
            (409, _) => self.saw_present(at),
            (404, _) | (201, Op::DryRun(_)) | (_, Op::Delete | Op::DeleteAll) => {
                self.saw_absent(at)
            }
            _ => self.saw(at),
        }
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
        let mut held_until = server.moment;
        let spans = server.states(call.name).map(|stored| {
            (
                stored,
                std::mem::replace(&mut held_until, stored.since.saturating_sub(1)),
            )
        });
        let earliest = self.absent.min(self.labelled).min(self.unlabelled);
        spans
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
