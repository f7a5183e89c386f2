//! What changes with no event. The rig fails on any answer that outlasts its bound.

use http::{HeaderMap, Method, StatusCode};

use super::*;
use crate::engine::{
    Caller, Decision, OwnReply,
    tests::rig::{Sent, View},
};

const PACE: Duration = Duration::from_secs(30);
const PASSES_IN_AN_INTERVAL: usize = 20;

impl Rig {
    /// Sends `calls` at a steady pace. Returns the forwards, as the index of the call and the reason.
    fn idle(&mut self, calls: &[Call], passes: usize) -> Vec<(usize, Reason)> {
        self.is_telling = false;
        let mut forwards = Vec::new();
        for _ in 0..passes {
            self.pass_with(PACE, Rig::settle);
            for (index, call) in calls.iter().enumerate() {
                forwards.extend(self.send(*call).map(|reason| (index, reason)));
                self.settle();
            }
        }
        forwards
    }
}

/// With all of `calls` local, at their pace.
fn idling(calls: &[Call]) -> Rig {
    let mut rig = rig();
    (0..8).for_each(|name| rig.interfere(name, Op::Create));
    rig.idle(calls, 5);
    assert_eq!(rig.idle(calls, 1), []);
    rig
}

#[test]
fn a_forward_or_two_and_one_review_in_each_interval_speak_for_all_objects() {
    let calls = [0, 1, 4, 5, 6, 7].map(apply);
    let mut rig = idling(&calls);
    for _ in 0..3 {
        let forwards = rig.idle(&calls, PASSES_IN_AN_INTERVAL);
        assert!((1..=2).contains(&forwards.len()), "{forwards:?}");
        assert!(
            forwards
                .iter()
                .all(|(_, reason)| *reason == Reason::Verifying)
        );
    }
    assert_eq!(rig.count_asked("selfsubjectrulesreviews"), 3);
}

#[test]
fn a_check_that_finds_a_new_key_ends_the_younger_proofs_of_its_resource_too() {
    let (old, young) = (apply(0), apply(2));
    let mut rig = idling(&[old]);
    rig.idle(&[old], PASSES_IN_AN_INTERVAL / 4);
    rig.idle(&[old, young], 5);
    rig.rotate_key();
    let forwards = rig.idle(&[old, young], PASSES_IN_AN_INTERVAL);
    assert_eq!(
        forwards[..2],
        [(0, Reason::Verifying), (1, Reason::Invalidated)]
    );
}

#[test]
fn after_a_new_key_every_object_is_stored_anew_within_the_interval() {
    // In the second order, the first check is on an object that already has the new key.
    for calls in [[0, 1, 4].map(apply), [4, 1, 0].map(apply)] {
        let mut rig = idling(&calls);
        rig.rotate_key();
        rig.interfere(4, Op::SetStatus(1));
        rig.idle(&calls, PASSES_IN_AN_INTERVAL);
        assert!(
            calls
                .iter()
                .all(|call| !rig.server.stale.contains_key(&call.name))
        );
    }
}

#[test]
fn no_check_speaks_for_an_object_that_someone_else_has_written_since() {
    for name in [0, 1, 4] {
        let calls = [0, 1, 4].map(apply);
        let mut rig = idling(&calls);
        rig.idle(&calls, 2 * PASSES_IN_AN_INTERVAL);
        rig.write_under_old_key(name, 1);
        rig.idle(&calls, PASSES_IN_AN_INTERVAL);
        assert!(rig.server.stale.is_empty());
    }
}

#[test]
fn a_lost_connection_ends_every_proof() {
    let calls = [0, 2].map(apply);
    let mut rig = idling(&calls);
    rig.lose_connection();
    assert_eq!(
        rig.idle(&calls, 2),
        [(0, Reason::Invalidated), (1, Reason::Invalidated)]
    );
}

#[test]
fn a_write_after_an_unusual_pause_is_forwarded() {
    let mut rig = idling(&[apply(0)]);
    rig.pass_with(3 * PACE, Rig::settle);
    assert_eq!(
        [(); 2].map(|()| rig.send(apply(0))),
        [Some(Reason::UnusualPause), LOCAL]
    );
}

#[test]
fn a_revoked_role_is_refused_within_the_interval_whatever_the_authorizer() {
    let calls = [apply(0), Call::new(1, Op::Get), Call::new(9, Op::Delete)];
    for has_other_authorizer in [false, true] {
        let mut rig = idling(&calls);
        rig.outside.has_other_authorizer = has_other_authorizer;
        rig.idle(&calls, PASSES_IN_AN_INTERVAL);
        rig.set_revoked(true);
        rig.idle(&calls, PASSES_IN_AN_INTERVAL);
        assert_eq!(rig.idle(&calls, 1).len(), calls.len());
    }
}

#[test]
fn a_sign_of_a_revocation_or_a_policy_counts_at_once() {
    let ways: [fn(&mut Rig); 4] = [
        |rig| {
            rig.set_revoked(true);
            rig.send(apply(1));
        },
        |rig| {
            rig.set_revoked(true);
            rig.relay_binding();
        },
        |rig| {
            rig.deny(apply(0), Picks::Namespace);
            rig.send(apply(1));
        },
        |rig| {
            rig.deny(apply(0), Picks::Object);
            rig.relay_policy();
        },
    ];
    for change in ways {
        let mut rig = idling(&[apply(0)]);
        change(&mut rig);
        rig.settle();
        assert_ne!(rig.send(apply(0)), LOCAL);
    }
}

#[test]
fn a_request_that_is_always_denied_and_an_unchanged_binding_cost_the_others_one_forward() {
    let mut rig = idling(&[apply(0)]);
    rig.deny(apply(1), Picks::Object);
    let mut forwards = 0;
    for _ in 0..10 {
        rig.send(apply(1));
        rig.relay_binding();
        forwards += rig.idle(&[apply(0)], 1).len();
    }
    assert_eq!(forwards, 1);
}

#[test]
fn a_policy_on_one_verb_subresource_version_or_namespace_is_found_within_the_interval() {
    let view = View {
        is_v2: true,
        is_metadata: false,
    };
    let calls = [
        apply(0),
        Call::new(1, Op::Create),
        Call::new(4, Op::SetStatus(0)),
        Call { view, ..apply(5) },
        apply(2),
    ];
    for denied in calls {
        let mut rig = idling(&calls);
        rig.deny(denied, Picks::Namespace);
        rig.idle(&calls, PASSES_IN_AN_INTERVAL + 1);
        assert_eq!(rig.send(denied), Some(Reason::Failing));
    }
}

#[test]
fn a_dry_run_and_a_filled_in_value_are_their_own_checks() {
    let calls = [
        apply(0),
        Call::new(1, Op::DryRun(0)),
        Call::new(4, Op::Refer),
    ];
    let mut rig = idling(&calls);
    rig.deny(calls[1], Picks::Object);
    rig.idle(&calls, PASSES_IN_AN_INTERVAL + 1);
    assert_eq!(rig.send(calls[1]), Some(Reason::Failing));

    let mut rig = idling(&calls);
    rig.change_password();
    rig.idle(&calls, PASSES_IN_AN_INTERVAL + 1);
    assert_eq!(rig.server.get(4).state.unwrap().spec, 1);
}

#[test]
fn drift_behind_a_hung_watch_is_repaired_within_the_interval() {
    for change in [DRIFT, Op::Delete] {
        let calls = [0, 1].map(apply);
        let mut rig = idling(&calls);
        rig.hang_watches();
        rig.interfere(1, change);
        rig.idle(&calls, PASSES_IN_AN_INTERVAL);
        assert_eq!(rig.server.get(1).state.unwrap().spec, 0);
        rig.idle(&calls, 10);
        assert_eq!(rig.idle(&calls, 1), []);
    }
}

#[test]
fn any_older_version_from_a_restore_under_a_running_apiserver_ends_every_proof() {
    let ways: [fn(&mut Rig); 3] = [
        |rig| {
            rig.start(Call::new(0, Op::Get), Caller::Other);
            rig.land(0);
            rig.reply(0);
        },
        |rig| rig.relay_list(View::default(), None, "", 0),
        |rig| _ = rig.send(Call::new(9, Op::Create)),
    ];
    for see in ways {
        let calls = [0, 1].map(|name| Call::new(name, Op::Apply(2)));
        let mut rig = idling(&calls);
        rig.hang_watches();
        rig.server.restore(4);
        see(&mut rig);
        assert_ne!(rig.send(calls[1]), LOCAL);
    }
}

#[test]
fn a_write_at_a_version_that_the_own_watch_has_passed_shows_a_restore() {
    let calls = [0, 1].map(apply);
    let mut rig = idling(&calls);
    (1..20).for_each(|status| rig.interfere(5, Op::SetStatus(status)));
    rig.idle(&calls, 1);
    rig.hang_watches();
    rig.server.restore(15);
    rig.send(Call::new(0, Op::SetStatus(7)));
    assert_ne!(rig.send(calls[1]), LOCAL);
}

#[test]
fn a_review_that_gets_a_401_is_not_repeated_at_once() {
    let mut rig = idling(&[apply(0)]);
    rig.relay_binding();
    rig.pass_with(2 * PACE, |rig| {
        rig.send(apply(0));
        let (code, headers) = (StatusCode::UNAUTHORIZED, &HeaderMap::new());
        rig.befall(
            1,
            OwnReply::Head {
                code,
                headers,
                connection: None,
            },
        );
    });
    assert_eq!(rig.count_asked("selfsubjectrulesreviews"), 2);
}

#[test]
fn a_reply_that_may_be_a_stream_is_never_read_first() {
    let mut rig = idling(&[apply(0)]);
    let path = "/apis/other.example/v1/namespaces/a/machines/b/console";
    for method in [Method::POST, Method::PUT] {
        let sent = Sent::new(method, path.into(), "octet-stream", "hello".into());
        let Decision::Forward(ticket) = rig.ask(&sent, Caller::Operator) else {
            panic!("it was answered");
        };
        for code in [StatusCode::OK, StatusCode::BAD_REQUEST] {
            assert!(!rig.engine.needs_reply(&ticket, code));
        }
    }
}

#[test]
fn a_newly_granted_watch_is_used_within_the_interval() {
    let mut rig = rig();
    rig.may_watch = false;
    rig.idle(&[apply(0)], 30 * PASSES_IN_AN_INTERVAL);
    rig.may_watch = true;
    rig.idle(&[apply(0)], PASSES_IN_AN_INTERVAL + 3);
    assert_eq!(rig.send(apply(0)), LOCAL);
}
