//! One try at giving a stretched Lease its own duration back. The driver reads the Lease, and
//! writes what [`HandBack::edit`] makes of it.

use bytes::Bytes;
use http::{HeaderName, HeaderValue};

use crate::{
    api::lease::{Edit, Lease},
    engine::key::ObjectKey,
};

#[derive(Debug)]
pub struct HandBack {
    pub path: String,
    /// For the read and the write. They are the operator's, whose user agent names the field manager.
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub(super) key: ObjectKey,
    pub(super) stretched: Stretched,
    /// A renewal has failed, and none has succeeded for its whole duration, so the operator no longer
    /// leads. Directly, a rival could take over by now.
    pub(super) has_run_out: bool,
}

/// The renewals that this proxy has sent stretched, and the last that they stand for.
#[derive(Clone, Debug)]
pub struct Stretched {
    pub last: Lease,
    /// The stretched duration.
    pub seconds: u32,
    /// The `renewTime` of each that may be stored. There are several after a lost reply.
    pub times: Vec<Vec<u8>>,
}

impl Stretched {
    /// The holder's name is not enough: a pod of a StatefulSet has its predecessor's.
    pub fn includes(&self, stored: &Lease) -> bool {
        stored.holder == self.last.holder && self.has_set_duration_of(stored)
    }

    /// Also after an admin has put in another holder, to force a failover.
    fn has_set_duration_of(&self, stored: &Lease) -> bool {
        stored.seconds == self.seconds && self.times.contains(&stored.renewed)
    }
}

impl HandBack {
    /// The body of the PUT, or `None` if the stretch is not stored. It keeps the version and the uid
    /// that were read, so a late write changes nothing, and does not bring a deleted Lease back.
    pub fn edit(&self, stored: &[u8]) -> Option<Bytes> {
        let last = &self.stretched.last;
        let lease = Lease::read(stored, last.encoding).ok()?;
        if !self.stretched.has_set_duration_of(&lease) {
            return None;
        }
        let edit = Edit {
            holder: (self.has_run_out && lease.holder == last.holder).then_some(""),
            seconds: Some(last.seconds),
            renewed: Some(&last.renewed),
            ..Edit::default()
        };
        Some(edit.apply(stored, last.encoding).ok()?.into())
    }
}
