//! Immutable URLs, discovery and kinds that are not served.

use std::time::Instant;

use http::{HeaderMap, Method, header};

use super::*;
use crate::engine::{
    Decision, InFlight,
    tests::rig::{DEFINITIONS, Sent, event},
};

const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";
const DEFINING: [&str; 2] = [DEFINITIONS, API_SERVICES];
const DEFINITION: &str =
    r#"{"metadata":{"name":"a.b","uid":"1","generation":1,"resourceVersion":"1"}}"#;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Page {
    Groups,
    /// Of the group that comes and goes.
    Resources,
    /// An object of that group's kind.
    Widget,
    Schema,
}

const PAGES: [Page; 4] = [Page::Groups, Page::Resources, Page::Widget, Page::Schema];
const CHANGING: [Page; 3] = [Page::Groups, Page::Resources, Page::Widget];

impl Page {
    fn request(self) -> Sent {
        let (path, query) = match self {
            Self::Groups => ("/apis", ""),
            Self::Resources => ("/apis/widgets.example/v1", ""),
            Self::Widget => ("/apis/widgets.example/v1/widgets/a", ""),
            Self::Schema => ("/openapi/v3/api/v1", "hash=1"),
        };
        let sent = Sent::new(Method::GET, path.into(), "json", String::new());
        Sent { query, ..sent }
    }

    /// The kind is served in every other edition of the cluster.
    fn reply(self, edition: u32) -> (u16, String) {
        match self {
            Self::Resources | Self::Widget if edition.is_multiple_of(2) => {
                (404, "404 page not found\n".into())
            }
            Self::Schema => (200, "{}".into()),
            _ => (200, format!(r#"{{"edition":{edition}}}"#)),
        }
    }
}

struct Flight {
    page: Page,
    ticket: InFlight,
    sent: Instant,
    identity: u64,
    edition: u32,
}

/// A cluster whose APIs change, and an oracle for what is replayed of them.
struct Catalog {
    rig: Rig,
    edition: u32,
    flights: Vec<Flight>,
    /// The page, the time of sending, the identity and the edition of each reply so far.
    replies: Vec<(Page, Instant, u64, u32)>,
    /// What was sent earlier may not be replayed.
    valid_from: Instant,
}

impl Catalog {
    fn new(settings: Settings) -> Self {
        let rig = Rig::new(BUILT_IN, settings);
        let (edition, flights, replies) = Default::default();
        let valid_from = rig.now;
        Self {
            rig,
            edition,
            flights,
            replies,
            valid_from,
        }
    }

    /// With every page replayed.
    fn learnt() -> Self {
        let mut catalog = Self::new(settings());
        assert_eq!(PAGES.map(|page| catalog.get(page)), [false; 4]);
        // The first 404 for the object has outdated the pages before it.
        assert_eq!(
            PAGES.map(|page| catalog.get(page)),
            [false, false, true, true]
        );
        assert_eq!(PAGES.map(|page| catalog.get(page)), [true; 4]);
        catalog
    }

    /// Returns whether it was replayed. If not, the apiserver has made its reply.
    fn start(&mut self, page: Page, sent: &Sent, caller: Caller) -> bool {
        let answer = match self.rig.ask(sent, caller) {
            Decision::Answer(answer) => answer,
            Decision::Join(_) | Decision::Hold(_) => unreachable!("no watch has a part in it"),
            Decision::Forward(ticket) => {
                let (sent, identity, edition) = (self.rig.now, self.rig.identity, self.edition);
                self.flights.push(Flight {
                    page,
                    ticket,
                    sent,
                    identity,
                    edition,
                });
                return false;
            }
        };
        let (rig, answer) = (&self.rig, (answer.head.code.as_u16(), answer.body()));
        let replies = || self.replies.iter().filter(|(own, ..)| *own == page);
        let is_its_source = |&(_, sent, identity, edition): &(Page, Instant, u64, u32)| {
            let is_young = match (page, rig.settings.max_stale) {
                (Page::Schema, _) => rig.now - sent <= rig.settings.max_age,
                (_, max_stale) => sent >= self.valid_from && Some(rig.now - sent) <= max_stale,
            };
            let (code, body) = page.reply(edition);
            is_young && identity == rig.identity && answer == (code, body.into())
        };
        assert!(replies().any(is_its_source), "{page:?} is stale");
        let newest = replies().map(|(.., edition)| *edition).max().unwrap();
        let (code, body) = page.reply(newest);
        assert_eq!(
            answer,
            (code, body.into()),
            "a newer {page:?} has passed through"
        );
        true
    }

    fn finish(&mut self, index: usize) -> Reason {
        let Flight {
            page,
            ticket,
            sent,
            identity,
            edition,
        } = self.flights.remove(index);
        let ((code, body), mut headers) = (page.reply(edition), HeaderMap::new());
        if page == Page::Schema {
            headers.insert(header::CACHE_CONTROL, "public, immutable".parse().unwrap());
        }
        self.replies.push((page, sent, identity, edition));
        self.rig.deliver(ticket, code, &headers, &body)
    }

    /// A whole exchange. Returns whether it was replayed.
    fn send(&mut self, page: Page, sent: &Sent, caller: Caller) -> bool {
        let is_local = self.start(page, sent, caller);
        if !is_local {
            self.finish(self.flights.len() - 1);
        }
        is_local
    }

    fn get(&mut self, page: Page) -> bool {
        self.send(page, &page.request(), Caller::Operator)
    }

    fn get_fresh(&mut self, page: Page) {
        let mut sent = page.request();
        sent.headers
            .insert(header::CACHE_CONTROL, "no-cache".parse().unwrap());
        assert!(!self.send(page, &sent, Caller::Operator));
    }

    fn start_on(&mut self, collection: &str, method: Method) -> InFlight {
        let sent = Sent::new(method, format!("{collection}/a.b"), "json", "{}".into());
        match self.rig.ask(&sent, Caller::Other) {
            Decision::Forward(ticket) => ticket,
            _ => panic!("another caller was answered"),
        }
    }

    /// Something about a CRD or an APIService passes through, in one of [`SIGNS`] ways.
    fn sign(&mut self, collection: &str, way: usize) {
        let list = format!(r#"{{"metadata":{{"resourceVersion":"1"}},"items":[{DEFINITION}]}}"#);
        match way {
            0 => self
                .rig
                .relay(collection, "watch=true", &event("ADDED", DEFINITION)),
            1 => self.rig.relay(collection, "watch=true", "unreadable\n"),
            2 => self.rig.relay(collection, "", &list),
            _ => {
                let method = [Method::GET, Method::PUT, Method::DELETE][way - 3].clone();
                let ticket = self.start_on(collection, method);
                self.rig.deliver(ticket, 200, &HeaderMap::new(), DEFINITION);
            }
        }
        self.valid_from = self.valid_from.max(self.rig.now + 5 * SECOND);
    }
}

const SIGNS: usize = 6;

#[test]
fn by_default_only_an_immutable_url_is_replayed_and_only_until_max_age() {
    let max_age = 100 * SECOND;
    let mut catalog = Catalog::new(Settings {
        max_age,
        ..Settings::for_tests()
    });
    assert_eq!(PAGES.map(|page| catalog.get(page)), [false; 4]);
    catalog.sign(DEFINITIONS, 0);
    catalog.rig.pass(max_age - SECOND);
    assert_eq!(
        PAGES.map(|page| catalog.get(page)),
        [false, false, false, true]
    );
    catalog.rig.pass(SECOND);
    assert_eq!([(); 2].map(|()| catalog.get(Page::Schema)), [false, true]);
    assert_eq!(catalog.rig.asked, [""; 0]);
}

#[test]
fn a_hash_in_the_url_is_not_enough() {
    let mut rig = Rig::new(BUILT_IN, settings());
    for _ in 0..3 {
        let Decision::Forward(ticket) = rig.ask(&Page::Schema.request(), Caller::Operator) else {
            panic!("it was answered");
        };
        rig.deliver(ticket, 200, &HeaderMap::new(), "{}");
    }
}

#[test]
fn a_new_api_goes_unseen_for_max_stale_and_no_longer() {
    let mut catalog = Catalog::learnt();
    catalog.edition += 1;
    catalog.rig.pass(MAX_STALE - SECOND);
    assert_eq!(PAGES.map(|page| catalog.get(page)), [true; 4]);
    catalog.rig.pass(SECOND);
    assert_eq!(
        PAGES.map(|page| catalog.get(page)),
        [false, false, false, true]
    );
}

#[test]
fn any_sign_of_a_crd_or_an_api_service_ends_them_and_nothing_is_kept_just_after() {
    for (collection, way) in DEFINING
        .into_iter()
        .flat_map(|it| (0..SIGNS).map(move |way| (it, way)))
    {
        let mut catalog = Catalog::learnt();
        catalog.sign(collection, way);
        for wait in [Duration::ZERO, 4 * SECOND, 2 * SECOND] {
            catalog.rig.pass(wait);
            assert_eq!(
                CHANGING.map(|page| catalog.get(page)),
                [false; 3],
                "{collection} {way}"
            );
        }
        assert_eq!(PAGES.map(|page| catalog.get(page)), [true; 4]);
    }
}

#[test]
fn a_bookmark_is_no_sign() {
    let mut catalog = Catalog::learnt();
    let bookmark = event("BOOKMARK", r#"{"metadata":{"resourceVersion":"9"}}"#);
    catalog.rig.relay(DEFINITIONS, "watch=true", &bookmark);
    assert_eq!(PAGES.map(|page| catalog.get(page)), [true; 4]);
}

#[test]
fn nothing_is_replayed_or_kept_while_a_write_to_a_crd_may_still_land() {
    for collection in DEFINING {
        let mut catalog = Catalog::learnt();
        let ticket = catalog.start_on(collection, Method::PUT);
        assert_eq!(CHANGING.map(|page| catalog.get(page)), [false; 3]);
        drop(ticket);
        catalog.rig.pass(30 * SECOND);
        assert_eq!(CHANGING.map(|page| catalog.get(page)), [false; 3]);
        catalog.rig.pass(LANDING - 30 * SECOND);
        assert_eq!(CHANGING.map(|page| catalog.get(page)), [false; 3]);
    }
}

#[test]
fn a_change_that_one_fresh_reply_shows_ends_the_others() {
    for fresh in CHANGING {
        let mut catalog = Catalog::learnt();
        catalog.edition += 1;
        catalog.get_fresh(fresh);
        for other in CHANGING.into_iter().filter(|page| *page != fresh) {
            assert!(!catalog.get(other), "{other:?} after {fresh:?}");
        }
    }
}

#[test]
fn a_create_that_conflicts_or_may_have_landed_ends_the_404_of_its_kind() {
    let object = Page::Widget.request().path;
    let collection = object.strip_suffix("/a").unwrap();
    let body = r#"{"metadata":{"name":"a"}}"#;
    let create = Sent::new(Method::POST, collection.into(), "json", body.into());
    let delete = Sent::new(Method::DELETE, object.clone(), "json", String::new());
    for (code, is_ended) in [(409, true), (504, true), (404, false)] {
        let mut catalog = Catalog::new(settings());
        assert!(!catalog.send(Page::Widget, &delete, Caller::Operator));
        let Decision::Forward(ticket) = catalog.rig.ask(&create, Caller::Operator) else {
            panic!("it was answered");
        };
        catalog.rig.deliver(ticket, code, &HeaderMap::new(), "{}");
        catalog.rig.pass(LANDING);
        let is_local = catalog.send(Page::Widget, &delete, Caller::Operator);
        assert_eq!(is_local, !is_ended, "{code}");
    }
}

#[test]
fn a_kind_that_has_gone_ends_discovery() {
    let mut catalog = Catalog::new(settings());
    catalog.edition = 1;
    catalog.get(Page::Widget);
    catalog.rig.pass(SETTLING);
    catalog.get(Page::Groups);
    assert!(catalog.get(Page::Groups));
    catalog.edition += 1;
    catalog.get(Page::Widget);
    assert!(!catalog.get(Page::Groups));
}

#[test]
fn a_reply_that_was_overtaken_is_not_replayed() {
    let mut catalog = Catalog::new(settings());
    catalog.start(Page::Groups, &Page::Groups.request(), Caller::Operator);
    catalog.edition += 1;
    catalog.get(Page::Groups);
    catalog.finish(0);
    assert_eq!([(); 2].map(|()| catalog.get(Page::Groups)), [false, true]);
}

#[test]
fn nothing_serves_another_caller_or_outlives_the_identity_that_asked() {
    for page in PAGES {
        let mut catalog = Catalog::learnt();
        assert!(!catalog.send(page, &page.request(), Caller::Other));
        catalog.rig.change_identity();
        assert!(!catalog.start(page, &page.request(), Caller::Operator));
        catalog.rig.change_identity();
        catalog.finish(0);
        assert_eq!([(); 2].map(|()| catalog.get(page)), [false, true]);
    }
}

#[test]
fn no_document_is_stale_whatever_the_order_of_events() {
    let mut replays = [0; PAGES.len()];
    for seed in 0..60 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (max_stale, max_age) = (Some(20 * SECOND), 60 * SECOND);
        let mut catalog = Catalog::new(Settings {
            max_stale,
            max_age,
            ..settings()
        });
        catalog.rig.is_telling = false;
        for _ in 0..300 {
            let (page, flights) = (rng.choice(PAGES).unwrap(), catalog.flights.len());
            match rng.u8(..100) {
                0..40 if flights < 4 => {
                    let is_local = catalog.start(page, &page.request(), Caller::Operator);
                    replays[page as usize] += usize::from(is_local);
                }
                40..75 if flights > 0 => _ = catalog.finish(rng.usize(..flights)),
                75..78 => catalog.get_fresh(page),
                78..81 => catalog.edition += 1,
                81..83 => catalog.sign(rng.choice(DEFINING).unwrap(), rng.usize(..SIGNS)),
                83 => catalog.rig.change_identity(),
                84.. => catalog.rig.pass(rng.u32(1..8) * SECOND),
                _ => {}
            }
        }
    }
    assert!(replays.iter().all(|count| *count >= 100), "{replays:?}");
}

#[test]
fn a_change_of_any_object_that_the_operator_is_shown_ends_all_but_an_immutable_url() {
    let mut catalog = Catalog::learnt();
    catalog.rig.interfere(0, Op::Create);
    assert!(catalog.rig.relay_event(View::default()));
    assert_eq!(
        PAGES.map(|page| catalog.get(page)),
        [false, false, false, true]
    );
    assert_eq!(PAGES.map(|page| catalog.get(page)), [true; 4]);
}

#[test]
fn an_operator_that_polls_for_its_new_api_waits_at_most_half_as_long_again() {
    for (collection, seconds) in [(DEFINITIONS, 6), (API_SERVICES, 100)] {
        let mut catalog = Catalog::learnt();
        catalog.sign(collection, 4);
        for _ in 0..seconds {
            catalog.rig.pass(SECOND);
            catalog.get(Page::Resources);
        }
        catalog.edition += 1;
        catalog.rig.pass(seconds * SECOND / 2);
        assert!(!catalog.get(Page::Resources), "{collection}");
    }
}

#[test]
fn the_preset_alone_replays_no_404_for_a_read() {
    let stale_reads = false;
    let mut catalog = Catalog::new(Settings {
        stale_reads,
        ..settings()
    });
    (0..3).for_each(|_| _ = PAGES.map(|page| catalog.get(page)));
    assert_eq!(
        PAGES.map(|page| catalog.get(page)),
        [true, true, false, true]
    );
}
