//! The Grafana dashboard, against a real Prometheus.

mod figures;
mod live;
mod prometheus;

use serde_json::Value;

fn dashboard() -> Value {
    serde_json::from_str(include_str!("../../../../grafana/kube-hush.json")).unwrap()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// The panels that have queries, which are all but the rows.
fn panels() -> Vec<Value> {
    let mut panels = items(&dashboard()["panels"]).to_vec();
    panels.retain(|panel| panel["type"] != "row");
    panels
}

fn queries(panel: &Value) -> impl Iterator<Item = &str> {
    let targets = items(&panel["targets"]);
    assert!(!targets.is_empty());
    targets.iter().map(|target| text(&target["expr"]))
}

/// The heading of a table's column, or the legend of any other panel's query.
fn caption<'a>(panel: &'a Value, target: &'a Value) -> &'a str {
    if panel["type"] != "table" {
        return text(&target["legendFormat"]);
    }
    let field = format!("Value #{}", text(&target["refId"]));
    let mut overrides = items(&panel["fieldConfig"]["overrides"]).iter();
    let column = overrides.find(|it| it["matcher"]["options"] == field);
    let mut properties = items(&column.expect(&field)["properties"]).iter();
    text(&properties.find(|it| it["id"] == "displayName").unwrap()["value"])
}

/// The query that a reader sees as `name` in the panel `title`.
fn query(title: &str, name: &str) -> String {
    let panels = panels();
    let panel = panels.iter().find(|it| it["title"] == title).expect(title);
    let mut targets = items(&panel["targets"]).iter();
    let target = targets.find(|it| caption(panel, it) == name).expect(name);
    text(&target["expr"]).to_owned()
}

#[test]
fn it_begins_with_three_questions_and_a_table_of_operators_for_each() {
    let dashboard = dashboard();
    let mut all = items(&dashboard["panels"]).to_vec();
    all.sort_by_key(|panel| panel["gridPos"]["y"].as_u64());
    let sections: Vec<_> = all.chunk_by(|_, next| next["type"] != "row").collect();
    let questions = ["What does it save?", "Is it safe?", "Who is looping?"];
    for (section, question) in sections.iter().zip(questions) {
        assert_eq!(section[0]["title"], question);
        let table = section.iter().find(|it| it["type"] == "table").unwrap();
        for query in queries(table) {
            assert!(query.contains("by (namespace, workload"), "{query}");
        }
    }
}

#[test]
fn every_panel_is_described_has_a_unit_and_follows_the_variables() {
    let dashboard = dashboard();
    let variables = items(&dashboard["templating"]["list"]).iter();
    let names: Vec<_> = variables.map(|variable| &variable["name"]).collect();
    assert_eq!(
        names,
        ["datasource", "job", "namespace", "workload", "pod", "price"]
    );
    let filter = r#"job=~"$job", namespace=~"$namespace", workload=~"$workload", pod=~"$pod""#;
    for panel in panels() {
        let title = &panel["title"];
        assert_ne!(text(&panel["description"]), "", "{title}");
        assert_ne!(text(&panel["fieldConfig"]["defaults"]["unit"]), "");
        assert_eq!(panel["datasource"]["uid"], "${datasource}", "{title}");
        for target in items(&panel["targets"]) {
            let query = text(&target["expr"]);
            let count = |text| query.matches(text).count();
            assert_eq!(count("rate("), count("[$__rate_interval]"), "{query}");
            let selectors = count("kube_hush_") + count("process_");
            assert_eq!(count(filter), selectors, "{query}");
            // An address and a port tell a reader nothing.
            assert!(!caption(&panel, target).contains("instance"), "{title}");
        }
    }
}
