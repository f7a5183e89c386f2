//! An endless seeded sequence of an operator's requests and other people's edits.

use testbed::specimen::Kind;

pub const KINDS: [Kind; 3] = [Kind::ConfigMap, Kind::Deployment, Kind::Widget];

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Request(Request),
    Outside(Edit),
    /// The proxy's own watches stop delivering.
    HoldWatches,
    ReleaseWatches,
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// An index into [`KINDS`].
    pub object: usize,
    pub action: Action,
    pub value: u32,
    pub is_dry_run: bool,
    pub wants_protobuf: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Apply,
    Put,
    /// Names the version of the last successful reply, which an outside edit makes stale.
    PutWithVersion,
    MergePatch,
    StrategicPatch,
    JsonPatch,
    EmptyPatch,
    GrowingPatch,
    PatchStatus,
    ApplyStatus,
    PatchScale,
    Create,
    Delete,
    Get,
}

#[derive(Clone, Copy, Debug)]
pub struct Edit {
    pub object: usize,
    pub change: Change,
    /// Never used before, so that the edit is a write on both sides.
    pub value: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Spec,
    Status,
    Label,
    Delete,
    Create,
}

/// Like an operator, it repeats a few requests, and now and then changes one of them.
pub struct Script {
    rng: fastrand::Rng,
    habits: Vec<Request>,
    /// The value that the operator wants in each object.
    desired: [u32; KINDS.len()],
    edits: u32,
}

impl Script {
    const HABITS: usize = 6;

    pub fn new(seed: u64) -> Self {
        let mut script = Self {
            rng: fastrand::Rng::with_seed(seed),
            habits: Vec::new(),
            desired: [1; KINDS.len()],
            edits: 0,
        };
        script.habits = (0..Self::HABITS).map(|_| script.new_habit()).collect();
        script
    }

    fn new_habit(&mut self) -> Request {
        use Action::*;
        let object = self.rng.usize(..KINDS.len());
        let kind = KINDS[object];
        let mut actions = vec![Apply, Apply, Create, Delete, Get, Get];
        actions.extend([PutWithVersion, MergePatch, JsonPatch, EmptyPatch]);
        actions.extend(match kind {
            Kind::ConfigMap | Kind::ServiceAccount => &[Put, StrategicPatch][..],
            Kind::Deployment => &[Put, StrategicPatch, PatchStatus, ApplyStatus, PatchScale],
            Kind::Widget => &[GrowingPatch, PatchStatus, ApplyStatus, PatchScale],
        });
        let action = self.rng.choice(actions).unwrap();
        let is_dry_run = action != Get && self.rng.u8(..8) == 0;
        Request {
            object,
            action,
            value: 0,
            is_dry_run,
            wants_protobuf: kind != Kind::Widget && !is_dry_run && self.rng.u8(..4) == 0,
        }
    }

    fn new_edit(&mut self) -> Edit {
        use Change::*;
        let changes = [Spec, Spec, Status, Status, Label, Delete, Create, Create];
        self.edits += 1;
        Edit {
            object: self.rng.usize(..KINDS.len()),
            change: self.rng.choice(changes).unwrap(),
            value: 100 + self.edits,
        }
    }
}

impl Iterator for Script {
    type Item = Step;

    fn next(&mut self) -> Option<Step> {
        let habit = self.rng.usize(..Self::HABITS);
        match self.rng.u8(..100) {
            0..8 => return Some(Step::Outside(self.new_edit())),
            8..10 => return Some(Step::HoldWatches),
            10..12 => return Some(Step::ReleaseWatches),
            12..14 => self.desired[self.habits[habit].object] = self.rng.u32(1..4),
            14..20 => self.habits[habit] = self.new_habit(),
            _ => {}
        }
        let request = self.habits[habit];
        Some(Step::Request(Request {
            value: self.desired[request.object],
            ..request
        }))
    }
}
