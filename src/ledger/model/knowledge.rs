//! The oracle. An answer is right if the apiserver would have given it, and changed nothing, at
//! some moment that nothing which has passed through the proxy rules out.

use super::{
    server::{Server, State, Stored},
    wire::Call,
};
use crate::api::Version;

/// For each kind of state, the moment before which it is known to be out of date.
#[derive(Clone, Copy, Debug, Default)]
pub struct Knowledge {
    absent: Version,
    labelled: Version,
    unlabelled: Version,
}

impl Knowledge {
    pub fn saw(&mut self, at: Version) {
        self.saw_absent(at);
        self.saw_present(at);
    }

    pub fn saw_present(&mut self, at: Version) {
        self.absent = self.absent.max(at);
    }

    pub fn saw_absent(&mut self, at: Version) {
        self.saw_unselected(at);
        self.unlabelled = self.unlabelled.max(at);
    }

    pub fn saw_unselected(&mut self, at: Version) {
        self.labelled = self.labelled.max(at);
    }

    pub fn admits(self, server: &Server, call: Call, code: u16, body: &[u8]) -> bool {
        let mut held_until = server.version();
        server.history(call.name, server.version()).any(|stored| {
            let last_moment = std::mem::replace(&mut held_until, stored.version.saturating_sub(1));
            let earliest = match stored.state {
                None => self.absent,
                Some(State {
                    is_deleting: true, ..
                }) => return false,
                Some(State {
                    is_labelled: true, ..
                }) => self.labelled,
                Some(_) => self.unlabelled,
            };
            let (real_code, state) = call.op.effect(stored, 0);
            last_moment >= earliest
                && (state == stored.state || !call.op.is_write())
                && real_code == code
                && call.reply(code, Stored { state, ..stored }).as_bytes() == body
        })
    }
}
