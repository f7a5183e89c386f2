//! Paths, queries and selectors: every request has a route, and no input causes a panic.
#![no_main]

#[path = "../../src/api/mod.rs"]
mod api;

use api::{
    route::{Route, decode_path},
    selector::{Labels, Selector},
};

libfuzzer_sys::fuzz_target!(|target: &str| {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let path = decode_path(path);
    for method in [http::Method::GET, http::Method::DELETE] {
        let route = Route::parse(&method, &path, query);
        // The engine joins these with slashes.
        let parts = [
            route.resource.group,
            route.resource.plural,
            route.namespace,
            route.name,
        ];
        assert!(parts.iter().all(|part| !part.contains('/')));
        assert_eq!(route.verb.is_write(), method == http::Method::DELETE);
        route.query.is_dry_run();
        let selector = Selector::of(route.query);
        let selects =
            |labels: Option<&Labels>| selector.may_select(route.namespace, route.name, labels);
        // An object whose labels are unknown is selected whenever one without labels is.
        assert!(selects(None) || !selects(Some(&Labels::default())));
    }
});
