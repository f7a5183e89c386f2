//! The operator's lists that could be replayed: sent, executed, and replied to, each in a step.

use std::time::Instant;

use http::{HeaderMap, Method, StatusCode, header};

use super::{
    Circumstances, Rig, Sent, View, note,
    server::{Moment, State, namespace},
    wire,
};
use crate::{
    api::route::Route,
    engine::{Caller, Decision, InFlight, Reason},
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ListCall {
    /// `None` stands for all.
    pub namespace: Option<usize>,
    pub selection: Selection,
    pub view: View,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Selection {
    #[default]
    All,
    Labelled(bool),
    /// The same objects, by a field that the engine can't evaluate.
    ByField(bool),
    /// Object 0.
    Named,
}

#[derive(Default)]
pub struct Lists {
    pub flights: Vec<(InFlight, Made)>,
    /// Those whose replies have passed through.
    pub(super) made: Vec<Made>,
    /// When a write's reply or a 410 last passed through.
    pub(super) ended: Option<Instant>,
}

/// A forwarded list. Its body is empty until it has been executed.
pub struct Made {
    pub(super) call: ListCall,
    pub(super) circumstances: Circumstances,
    pub(super) at: Moment,
    pub(super) body: String,
}

impl Selection {
    pub(super) fn selects(self, name: usize, state: State) -> bool {
        match self {
            Self::All => true,
            Self::Labelled(wanted) | Self::ByField(wanted) => state.is_labelled == wanted,
            Self::Named => name == 0,
        }
    }

    fn query(self) -> &'static str {
        match self {
            Self::All => "",
            Self::Labelled(true) => "labelSelector=mine%3Dtrue",
            Self::Labelled(false) => "labelSelector=mine+notin+(true)",
            Self::ByField(true) => "fieldSelector=mine%3Dtrue",
            Self::ByField(false) => "fieldSelector=mine%3Dfalse",
            Self::Named => "fieldSelector=metadata.name%3Dn0",
        }
    }
}

impl ListCall {
    pub(super) fn covers(self, name: usize) -> bool {
        self.namespace.is_none_or(|own| own == namespace(name))
    }

    pub fn send(self, group: &str) -> Sent {
        let path = self.view.collection(group, self.namespace);
        let mut sent = Sent::new(Method::GET, path, "json", String::new());
        let accept = if self.view.is_metadata {
            "metadata"
        } else {
            "*/*"
        };
        sent.headers.insert(header::ACCEPT, accept.parse().unwrap());
        sent.query = self.selection.query();
        sent
    }
}

impl Rig {
    /// Returns whether it was replayed. If not, it is the last of the lists in flight.
    pub fn start_list(&mut self, call: ListCall, caller: Caller) -> bool {
        match self.ask(&call.send(self.group), caller) {
            Decision::Answer(answer) => {
                note!(self, "{call:?} is answered with {:?}", answer.body());
                self.check_replay(call, caller, &answer);
                true
            }
            Decision::Join(_) | Decision::Hold(_) => unreachable!("it is no watch and no proof"),
            Decision::Forward(ticket) => {
                note!(self, "{call:?} is forwarded");
                let circumstances = Circumstances {
                    sent: self.now,
                    identity: self.identity,
                    generation: 0,
                };
                let (at, body) = Default::default();
                let made = Made {
                    call,
                    circumstances,
                    at,
                    body,
                };
                self.lists.flights.push((ticket, made));
                false
            }
        }
    }

    pub fn land_list(&mut self, index: usize) {
        let flight = self.lists.flights.get_mut(index);
        let Some((_, made)) = flight.filter(|(_, made)| made.body.is_empty()) else {
            return;
        };
        let (server, call) = (&self.server, made.call);
        let names = server.names().filter(|name| call.covers(*name));
        let items = names.map(|name| (name, server.get(name)));
        let items = items.filter(|(name, stored)| {
            (stored.state).is_some_and(|state| call.selection.selects(*name, state))
        });
        made.body = call.view.list(server.version, items, "");
        (made.at, made.circumstances.generation) = (server.moment, server.generation);
        note!(self, "{call:?} is made at {}", server.version);
    }

    /// Gives the reason for the forward, if the list had been executed.
    pub fn reply_list(&mut self, index: usize) -> Option<Reason> {
        let flight = self.lists.flights.get(index);
        flight.filter(|(_, made)| !made.body.is_empty())?;
        let (ticket, made) = self.lists.flights.remove(index);
        let (call, at) = (made.call, made.at);
        note!(self, "{call:?} gets its reply of {at}");
        for (&name, seen) in self.seen.iter_mut().filter(|(name, _)| call.covers(**name)) {
            let state = self.server.at(name, at).state;
            match call.selection {
                _ if state.is_some_and(|it| call.selection.selects(name, it)) => {
                    seen.knowledge.saw(at)
                }
                Selection::Named if name != 0 => {}
                Selection::All | Selection::Named => seen.knowledge.saw_absent(at),
                Selection::Labelled(wanted) | Selection::ByField(wanted) => {
                    seen.knowledge.saw_without(wanted, at)
                }
            }
        }
        let sent = call.send(self.group);
        let reason = self.deliver_reply(ticket, 200, &made.body);
        self.relay_since(made.circumstances.sent, &sent.path, sent.query, &made.body);
        self.lists.made.push(made);
        Some(reason)
    }

    /// A whole exchange with nothing in between. `None` is a replay.
    pub fn list(&mut self, call: ListCall) -> Option<Reason> {
        if self.start_list(call, Caller::Operator) {
            return None;
        }
        self.land_list(self.lists.flights.len() - 1);
        self.reply_list(self.lists.flights.len() - 1)
    }

    /// The operator's watch is told that its version is too old, inside its stream or by its status.
    pub fn relay_gone(&mut self, is_in_stream: bool) {
        note!(self, "the operator's watch gets a 410");
        let path = View::default().collection(self.group, None);
        if is_in_stream {
            self.relay(
                &path,
                "watch=true",
                &wire::event("ERROR", r#"{"code":410}"#),
            );
        } else {
            let (route, headers) = (
                Route::parse(&Method::GET, &path, "watch=true"),
                HeaderMap::new(),
            );
            self.enter(|engine, now| {
                engine.begin_inspection(&route, &headers, now, StatusCode::GONE, &headers, now)
            });
        }
        self.lists.ended = Some(self.now);
    }
}
