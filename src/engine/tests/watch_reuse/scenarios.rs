//! One story for each rule.

use std::time::Duration;

use super::{client::Ask, driver::Driver, server::Question};
use crate::{
    api::media::Encoding,
    engine::{Caller, ConnectionId, Settings},
};

const SECOND: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(290);

/// A stream's version stands still in most of these stories, which must not end it.
fn patient() -> Settings {
    Settings {
        max_age: Duration::from_hours(6),
        verify_interval: Duration::from_hours(6),
        ..Settings::for_tests()
    }
}

fn driver() -> Driver {
    Driver::new(patient())
}

fn from(version: u64) -> Ask {
    Ask {
        question: Question {
            selector: None,
            bookmarks: true,
            encoding: Encoding::Json,
        },
        from: Some(version),
        timeout: Some(TIMEOUT),
        caller: Caller::Operator,
    }
}

impl Driver {
    /// Whether it joined. It has all its events by then.
    fn watch(&mut self, client: usize, ask: Ask) -> bool {
        let is_joined = self.send(client, ask);
        self.settle();
        is_joined
    }

    /// Client 0 hangs up, and watches again.
    fn renew(&mut self, version: u64) -> bool {
        self.hang_up(0);
        self.watch(0, from(version))
    }

    /// Client 0 renews at each timeout, and each health check gets `code`.
    fn idle(&mut self, time: Duration, code: u16) {
        let (end, ask) = (self.now + time, from(self.server.version));
        while self.now < end {
            if !self.is_watching(0) {
                self.watch(0, ask);
            }
            self.pass(5 * SECOND);
            self.answer_check(Some(code));
            self.settle();
        }
    }

    /// As [`Self::idle`], with a bookmark each minute whose version has moved.
    fn idle_with_bookmarks(&mut self, minutes: u32) {
        for _ in 0..minutes {
            self.server.version += 1;
            for feed in &mut self.feeds {
                feed.watch.bookmark(&self.server);
            }
            self.settle();
            self.idle(60 * SECOND, 200);
        }
    }

    /// Client 0 has joined a stream, and a health check waits for its answer.
    fn being_checked() -> Self {
        let mut driver = driver();
        driver.idle(TIMEOUT + 5 * SECOND, 200);
        driver.pass(10 * SECOND);
        assert_eq!((driver.count("join"), driver.checks.len()), (1, 1));
        driver
    }
}

#[test]
fn an_idle_day_takes_one_stream_for_each_max_age() {
    let mut d = driver();
    d.idle(Duration::from_hours(23), 200);
    assert_eq!(d.count("forward"), 4);
    assert!(d.count("check") <= d.count("join"));
}

#[test]
fn a_hidden_health_check_ends_nothing() {
    for code in [403, 404] {
        let mut d = driver();
        d.idle(Duration::from_hours(2), code);
        assert!(d.count("forward") == 1 && d.count("check") > 0);
    }
}

#[test]
fn an_older_resume_gets_its_events_again() {
    let mut d = driver();
    d.watch(0, from(10));
    let versions = [0, 1, 2].map(|name| d.server.write(name, 0));
    d.settle();
    assert!(d.renew(versions[0]));
    assert_eq!(d.clients[&0].versions, versions[1..]);
    assert!(!d.renew(10));
}

#[test]
fn a_version_that_the_stream_has_not_delivered_is_forwarded() {
    let mut d = driver();
    d.watch(0, from(10));
    d.server.version += 1;
    let between = d.server.version;
    d.server.write(0, 0);
    d.settle();
    assert!(!d.renew(between));
    let ahead = d.server.write(0, 0);
    assert!(!d.renew(ahead));
}

#[test]
fn a_hang_up_within_an_event_loses_none_of_it() {
    for encoding in [Encoding::Json, Encoding::Protobuf] {
        let (mut d, mut ask) = (driver(), from(10));
        ask.question.encoding = encoding;
        d.watch(0, ask);
        let version = d.server.write(0, 100);
        for _ in 0..50 {
            d.deliver(0, 2);
            d.hang_up(0);
            assert!(d.send(0, ask));
        }
        d.settle();
        assert_eq!(d.clients[&0].versions, [version]);
    }
}

#[test]
fn the_objects_that_a_watch_begins_with_are_no_place_to_resume() {
    for ends_with_a_bookmark in [false, true] {
        let mut d = driver();
        let last = [2, 1, 0].map(|name| d.server.write(name, 0))[2];
        d.watch(
            0,
            Ask {
                from: None,
                ..from(0)
            },
        );
        if ends_with_a_bookmark {
            d.feeds[0].watch.bookmark(&d.server);
            d.settle();
        }
        assert!(!d.renew(last - 1));
        d.feeds[1].watch.cut();
        d.settle();
        assert_eq!(d.renew(last), ends_with_a_bookmark);
    }
}

#[test]
fn nothing_joins_behind_an_error_even_before_the_streams_end() {
    let mut d = driver();
    d.watch(0, from(10));
    d.feeds[0].watch.expire();
    d.deliver(0, usize::MAX);
    assert!(d.clients[&0].is_gone);
    assert!(!d.renew(10));
}

#[test]
fn an_event_that_went_unread_leaves_nothing_to_join() {
    let mut d = driver();
    d.watch(0, from(10));
    d.server.write(0, 1000);
    d.deliver(0, 500);
    d.shed(0);
    d.settle();
    assert!(!d.renew(10));
}

#[test]
fn a_stream_waits_half_a_minute_for_its_client() {
    for (wait, is_joined) in [(29, true), (31, false)] {
        let mut d = driver();
        d.watch(0, from(10));
        d.hang_up(0);
        d.pass(wait * SECOND);
        assert_eq!(d.feeds.len(), usize::from(is_joined));
        assert_eq!(d.renew(10), is_joined);
    }
}

#[test]
fn a_long_silence_without_pings_is_not_trusted() {
    for (connection, forwards) in [(Some(ConnectionId(1)), 1), (None, 2)] {
        let mut d = driver();
        d.connection = connection;
        d.idle(4 * TIMEOUT, 200);
        assert_eq!(d.count("forward"), forwards);
    }
}

#[test]
fn a_failed_check_ends_only_the_streams_of_its_connection() {
    let mut d = Driver::being_checked();
    d.connection = Some(ConnectionId(2));
    d.watch(1, from(10));
    d.answer_check(Some(500));
    assert!(!d.is_watching(0) && d.is_watching(1));
}

#[test]
fn a_check_that_gets_no_answer_has_failed() {
    let mut d = Driver::being_checked();
    d.pass(61 * SECOND);
    assert!(!d.is_watching(0) && d.checks.is_empty());
}

#[test]
fn a_closing_connection_serves_its_watch_to_the_end_and_no_other() {
    let mut d = Driver::being_checked();
    d.answer_check(None);
    assert!(d.is_watching(0));
    assert!(!d.renew(10));
}

#[test]
fn a_check_never_ends_a_watch_so_soon_that_its_client_lists_again() {
    let mut d = driver();
    d.watch(
        0,
        Ask {
            timeout: None,
            ..from(10)
        },
    );
    d.pass(2 * TIMEOUT);
    assert!(d.renew(10));
    d.pass(2 * SECOND);
    assert!(d.checks.is_empty());
    d.pass(2 * SECOND);
    assert_eq!(d.checks.len(), 1);
}

#[test]
fn a_check_that_always_fails_costs_next_to_nothing_and_joining_comes_back() {
    let (mut d, day) = (driver(), Duration::from_hours(24));
    d.idle(day, 500);
    let direct = (day.as_secs() / TIMEOUT.as_secs()) as usize;
    let requests = d.count("forward") + d.count("check");
    assert!(requests <= direct + direct / 20, "{requests} for {direct}");

    d.idle(d.settings.max_age + 2 * TIMEOUT, 200);
    assert!(d.renew(10));
}

#[test]
fn a_watch_that_was_sent_under_the_old_identity_is_never_joined() {
    let mut d = driver();
    d.send(0, from(10));
    d.change_identity();
    d.settle();
    assert!(!d.renew(10));
    assert!(d.renew(10));
}

#[test]
fn abandoned_streams_are_few_and_crowd_out_no_renewal() {
    let mut d = driver();
    for client in 1..=200 {
        d.send(
            client,
            Ask {
                from: None,
                ..from(0)
            },
        );
        d.land(0);
        d.hang_up(client);
    }
    assert_eq!(d.feeds.len(), 128);
    d.watch(0, from(10));
    assert!(d.renew(10));
}

#[test]
fn many_busy_streams_share_the_room_and_are_still_joined() {
    let mut d = Driver::new(Settings {
        max_bytes: 1 << 20,
        ..Settings::for_tests()
    });
    for client in 0..20 {
        d.watch(client, from(d.server.version));
        for _ in 0..10 {
            d.server.write(0, 500);
            d.settle();
        }
    }
    assert!(d.held() > 0);
    assert!(d.renew(d.server.version));
}

#[test]
fn observe_mode_counts_what_enforce_mode_joins() {
    let [enforcing, observing] = [false, true].map(|observe_only| {
        let mut d = Driver::new(Settings {
            observe_only,
            ..patient()
        });
        d.idle(Duration::from_hours(8), 200);
        d
    });
    assert_eq!(observing.count("forward"), enforcing.count("forward"));
    assert_eq!(observing.count("observed"), enforcing.count("join"));
    assert_eq!(observing.count("check"), 0);
}

#[test]
fn a_stream_whose_version_moves_costs_one_review_for_each_interval_and_no_health_check() {
    let mut d = Driver::new(Settings::for_tests());
    d.idle_with_bookmarks(50);
    let counts = ["forward", "review", "check"].map(|name| d.count(name));
    assert_eq!(counts, [1, 5, 0]);
}

#[test]
fn a_stream_whose_version_stands_still_is_replaced_in_each_interval() {
    let mut d = Driver::new(Settings::for_tests());
    d.idle(Duration::from_mins(45), 200);
    assert_eq!(d.count("forward"), 5);
}

#[test]
fn a_client_leaves_a_hung_stream_within_the_interval() {
    let mut d = Driver::new(Settings::for_tests());
    d.idle_with_bookmarks(7);
    d.feeds[0].watch.hung = Some(d.now);
    d.idle(d.settings.verify_interval, 200);
    assert!(d.feeds[d.feed_of(0).unwrap()].watch.hung.is_none());
}

#[test]
fn a_joined_watch_ends_within_the_interval_of_its_right() {
    for minutes in 6..16 {
        let mut d = Driver::new(Settings::for_tests());
        d.idle_with_bookmarks(minutes);
        d.revoked = Some(d.now);
        d.idle_with_bookmarks(10);
        assert!(!d.is_watching(0) && d.count("refused") > 0);
    }
}

#[test]
fn a_relayed_403_ends_a_joined_watch_at_once() {
    let mut d = Driver::new(Settings::for_tests());
    d.idle_with_bookmarks(7);
    d.revoked = Some(d.now);
    d.watch(1, from(d.server.version));
    d.pass(SECOND / 4);
    assert!(!d.is_watching(0));
    assert!(!d.renew(d.server.version));
}
