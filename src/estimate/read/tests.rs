use std::io::Write;

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, write::GzEncoder};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{ReadSummary, read, window::MAX_RECORD_BYTES};

const TIME: &str = "2026-01-02T03:04:05.000000Z";
const URI: &str = "/api/v1/namespaces/a/services/b";

fn event(id: &str) -> Value {
    json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "RequestResponse",
        "auditID": id, "stage": "ResponseComplete", "requestURI": URI, "verb": "patch",
        "user": {"username": "me"}, "sourceIPs": ["192.0.2.1"], "responseStatus": {"code": 200},
        "requestObject": {"spec": {"text": "a \"{\" and a \\"}},
        "requestReceivedTimestamp": TIME, "stageTimestamp": TIME,
    })
}

fn found(input: impl AsRef<[u8]>) -> (Vec<String>, ReadSummary) {
    let mut events = Vec::new();
    let summary = read(input.as_ref(), None, &mut |event| {
        let time = event.received.or(event.logged).map(|time| time.to_string());
        events.push(format!(
            "{} {} {} {} {} {}",
            event.id,
            event.user,
            event.verb,
            event.uri,
            event.code.unwrap_or_default(),
            time.unwrap_or_default()
        ));
    });
    (events, summary)
}

fn expected(ids: &[&str]) -> Vec<String> {
    let line = |id| format!("{id} me patch {URI} 200 2026-01-02T03:04:05Z");
    ids.iter().map(line).collect()
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn indented(value: Value) -> String {
    serde_json::to_string_pretty(&value).unwrap()
}

fn quoted(cell: &Value) -> String {
    let text = cell.as_str().map_or_else(|| cell.to_string(), Into::into);
    format!("\"{}\"", text.replace('"', "\"\""))
}

fn gke(id: &str) -> Value {
    json!({
        "logName": "projects/p/logs/cloudaudit.googleapis.com%2Factivity",
        "operation": {"first": true, "id": id, "last": true},
        "protoPayload": {
            "authenticationInfo": {"principalEmail": "me"},
            "methodName": "io.k8s.core.v1.services.patch",
            "resourceName": "core/v1/namespaces/a/services/b",
            "serviceName": "k8s.io",
            "status": {},
        },
        "timestamp": TIME,
    })
}

/// Each holds the events `1` and `2`.
fn forms() -> Vec<(&'static str, Vec<u8>)> {
    let each = |wrap: &dyn Fn(&str) -> Value| Value::from_iter(["1", "2"].map(wrap));
    let lines = |line: &dyn Fn(&str) -> String| ["1", "2"].map(|id| line(id) + "\n").concat();
    let text = |id: &str| event(id).to_string();
    let plain = lines(&text);
    let azure =
        |id: &str| json!({"category": "kube-audit", "properties": {"log": text(id) + "\n"}});
    let firehose = |id: &str| {
        json!({"messageType": "DATA_MESSAGE", "logEvents": [{"message": text(id)}]}).to_string()
    };
    let row = |id: &str| {
        json!({
            "AuditId": id, "RequestUri": URI, "Verb": "patch", "User": "{\"username\":\"me\"}",
            "ResponseStatus": "{\"code\":200}", "RequestObject": "skipped-too-big-size-object",
            "RequestReceivedTime": TIME, "_BilledSize": "700",
        })
    };
    let cells =
        |id: &str| Vec::from_iter(row(id).as_object().unwrap().values().map(quoted)).join(";");
    let header = Vec::from_iter(row("").as_object().unwrap().keys().cloned()).join(";");
    let flat = |id: &str| json!({"auditID": id, "requestURI": URI, "verb": "patch", "user_username": "me", "responseStatus_code": 200, "@timestamp": TIME});
    let legacy = |id: &str| {
        format!(
            r#"{TIME} AUDIT: id="{id}" stage="ResponseComplete" ip="192.0.2.1" method="patch" user="me" groups="\"a\",\"b=c\"" as="<self>" uri="{URI}" response="200""#
        )
    };
    let texts = [
        ("lines", plain.clone()),
        (
            "a BOM, CRLF and blank lines",
            format!("\u{feff}{}", plain.replace('\n', "\r\n\r\n")),
        ),
        ("no newlines", plain.replace('\n', "")),
        ("indented", lines(&|id| indented(event(id)))),
        (
            "indented, with CRLF",
            lines(&|id| indented(event(id))).replace('\n', "\r\n"),
        ),
        ("strings", lines(&|id| json!(text(id)).to_string())),
        (
            "a webhook's list",
            indented(json!({"kind": "EventList", "items": each(&event)})),
        ),
        (
            "a webhook's list, in YAML",
            serde_saphyr::to_string(&json!({"items": each(&event), "kind": "EventList"})).unwrap(),
        ),
        ("legacy", lines(&legacy)),
        (
            "legacy, from concatenated files that each have a BOM",
            lines(&|id| format!("\u{feff}{}", legacy(id))),
        ),
        (
            "filter-log-events",
            indented(json!({"events": each(&|id| json!({"message": text(id)}))})),
        ),
        (
            "aws logs tail",
            lines(&|id| {
                format!(
                    "{TIME} kube-apiserver-audit-1 {}\n{TIME} other I0102 a.go:1] {{",
                    text(id)
                )
            }),
        ),
        (
            "aws logs tail, as JSON",
            lines(&|id| format!("{TIME} kube-apiserver-audit-1\n{}", indented(event(id)))),
        ),
        (
            "Insights",
            indented(
                json!({"results": each(&|id| json!([{"field": "@message", "value": text(id)}]))}),
            ),
        ),
        (
            "Insights' JSON",
            indented(each(&|id| json!({"@message": event(id)}))),
        ),
        (
            "Insights' CSV",
            format!(
                "@timestamp,@message\r\n{}",
                lines(&|id| format!("x,{}", quoted(&event(id)))).trim_end()
            ),
        ),
        (
            "Lambda",
            lines(&|id| {
                json!({"awslogs": {"data": STANDARD.encode(gzip(firehose(id)))}}).to_string()
            }),
        ),
        ("gcloud", indented(each(&gke))),
        (
            "gcloud's YAML",
            lines(&|id| format!("---\n{}", serde_saphyr::to_string(&gke(id)).unwrap())),
        ),
        (
            "Azure's storage",
            lines(&|id| azure(id).to_string().replace('/', "\\/")),
        ),
        (
            "Event Hubs",
            format!("{{\"records\": [{}\n,{}\n]}}", azure("1"), azure("2")),
        ),
        (
            "Event Hubs, a record a line",
            format!("{{\"records\": [\n{},\n{}\n]}}", azure("1"), azure("2")),
        ),
        ("az", indented(each(&row))),
        (
            "Azure's CSV",
            format!("An export\n\n{header}\n{}", lines(&cells)),
        ),
        (
            "Azure's CSV, with upper-case headers",
            format!("sep=;\n{}\n{}", header.to_uppercase(), lines(&cells)),
        ),
        ("oc", lines(&|id| format!("master-0 {}", text(id)))),
        (
            "OTLP",
            indented(
                json!({"resourceLogs": [{"scopeLogs": [{"logRecords": each(&|id| json!({"body": {"stringValue": text(id)}}))}]}]}),
            ),
        ),
        (
            "Loki",
            json!({"data": {"result": [{"values": each(&|id| json!(["1", text(id)]))}]}})
                .to_string(),
        ),
        (
            "logcli",
            lines(&|id| format!("{TIME} {{job=\"audit\"}} {}", text(id))),
        ),
        ("flattened", lines(&|id| flat(id).to_string())),
    ];
    let utf16 = format!("\u{feff}{plain}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let packed = [
        ("gzip", gzip(&plain)),
        (
            "Firehose",
            gzip(["1", "2"].map(|id| gzip(firehose(id))).concat()),
        ),
        ("UTF-16", utf16),
    ];
    let texts = texts.into_iter().map(|(name, text)| (name, text.into()));
    texts.chain(packed).collect()
}

#[test]
fn every_form_gives_the_same_events() {
    for (name, input) in forms() {
        let (events, summary) = found(input);
        assert_eq!(events, expected(&["1", "2"]), "{name}");
        assert!(summary.cut_off.is_none(), "{name}");
        assert_eq!(
            (summary.counts.rescued, summary.counts.unreadable),
            (0, 0),
            "{name}"
        );
    }
}

#[test]
fn a_record_is_as_large_as_its_line_however_it_is_wrapped() {
    let line = event("1").to_string();
    let wrapped = json!({"log": line}).to_string();
    for input in [line.clone(), wrapped, indented(event("1"))] {
        let mut bytes = 0;
        read(input.as_bytes(), None, &mut |event| bytes += event.bytes);
        assert_eq!(bytes, line.len() as u64 + 1);
    }
}

#[test]
fn a_line_that_is_cut_anywhere_is_rescued_or_counted_and_costs_no_other() {
    let (line, next) = (event("1").to_string(), event("2"));
    let (has_id, has_user) = (
        line.find("\"stage\"").unwrap(),
        line.find("\"sourceIPs").unwrap(),
    );
    for length in has_id..line.len() {
        let cut = &line[..length];
        let wrapped = json!({"properties": {"log": cut}, "time": TIME});
        for first in [format!("{TIME} {cut}[Truncated...]"), wrapped.to_string()] {
            let (events, summary) = found(format!("{first}\n{next}\n"));
            assert_eq!(events.last(), expected(&["2"]).last(), "{first}");
            assert_eq!(
                summary.counts.rescued + summary.counts.unreadable,
                1,
                "{first}"
            );
            assert!(length < has_user || summary.counts.rescued == 1, "{first}");
            assert!(events[0].ends_with("03:04:05Z"), "{first}");
        }
    }
}

#[test]
fn an_export_that_is_longer_than_the_window_is_read_piece_by_piece() {
    let mut large = event("1");
    large["responseObject"] = json!({"data": "x".repeat(MAX_RECORD_BYTES / 3)});
    let item = large.to_string();
    let (events, _) = found(format!("{{\"items\":[{item},{item},{item},{item}]}}"));
    assert_eq!(events, expected(&["1"; 4]));
}

#[test]
fn an_event_that_is_longer_than_the_window_counts_as_cut() {
    let mut large = event("1");
    large["responseObject"] = json!(["x".repeat(MAX_RECORD_BYTES), event("inner")]);
    let (events, summary) = found(format!("{large}\n{}\n", event("2")));
    assert_eq!((events, summary.counts.rescued), (expected(&["1", "2"]), 1));
}

#[test]
fn nesting_and_inflation_have_limits() {
    let deep = format!(
        "{}{}{}",
        "{\"a\":".repeat(1000),
        event("deep"),
        "}".repeat(1000)
    );
    assert_eq!(found(format!("{deep}\n{}", event("1"))).0, expected(&["1"]));
    let failure = |input| found(input).1.failure.unwrap().to_string();
    assert!(failure(gzip(gzip(vec![b'\n'; 4 << 20]))).contains("inflates more than"));
    assert!(failure(gzip(gzip(gzip(gzip("{}"))))).contains("gzipped more than"));
}

#[test]
fn what_precedes_a_break_in_gzip_is_read() {
    let second = gzip(event("2").to_string());
    let (events, summary) = found([&gzip(format!("{}\n", event("1")))[..], &second[..20]].concat());
    assert_eq!(events, expected(&["1"]));
    assert!(summary.failure.is_some());
}

#[test]
fn a_file_without_events_gets_a_guess_at_its_type() {
    for (input, expected) in [
        ("\n", "empty"),
        ("PK\x03\x04", "zip"),
        ("apiVersion: audit.k8s.io/v1\nkind: Policy", "policy"),
        (
            "I0102 03:04:05.000000 1 server.go:1] up",
            "component's own log",
        ),
        (
            r#"{"kind":"Event","involvedObject":{}}"#,
            "Kubernetes Events",
        ),
        (r#"{"events": []}"#, "matched nothing"),
        ("a,b\n1,2", "CSV"),
        ("ID;BODY\n1;apiVersion metadata", "CSV"),
        (
            r#"{"kind":"AdmissionReview","request":{"object":{"involvedObject":{}}}}"#,
            "AdmissionReviews",
        ),
    ] {
        let (events, summary) = found(input);
        assert!(
            events.is_empty() && summary.looks_like.contains(expected),
            "{input}"
        );
    }
}

#[test]
fn gke_names_a_created_object_in_its_path_and_bills_only_reads() {
    for (resource, verb, code, log, expected) in [
        (
            "apps/v1/namespaces/a/deployments/b",
            "create",
            6,
            "activity",
            "/apis/apps/v1/namespaces/a/deployments b 409 true",
        ),
        (
            "core/v1/namespaces/a/pods/b/binding",
            "create",
            0,
            "activity",
            "/api/v1/namespaces/a/pods/b/binding  200 true",
        ),
        (
            "core/v1/namespaces/a",
            "create",
            10,
            "activity",
            "/api/v1/namespaces a 409 true",
        ),
        (
            "example.com/v1/widgets/b",
            "get",
            5,
            "data_access",
            "/apis/example.com/v1/widgets/b  404 false",
        ),
    ] {
        let mut entry = gke("1");
        entry["logName"] = format!("projects/p/logs/cloudaudit.googleapis.com%2F{log}").into();
        entry["protoPayload"]["resourceName"] = resource.into();
        entry["protoPayload"]["methodName"] = format!("com.example.v1.widgets.{verb}").into();
        entry["protoPayload"]["status"] = json!({"code": code});
        let mut seen = String::new();
        read(entry.to_string().as_bytes(), None, &mut |event| {
            let code = event.code.unwrap();
            seen = format!(
                "{} {} {code} {}",
                event.uri, event.object_name, event.is_free
            )
        });
        assert_eq!(seen, expected);
    }
}

#[test]
fn an_export_names_its_cluster_and_its_apiserver() {
    let line = event("1").to_string();
    let mut entry = gke("1");
    entry["resource"] =
        json!({"labels": {"project_id": "p", "location": "l", "cluster_name": "a"}});
    let cell = |field: &str, value: &str| json!({"field": field, "value": value});
    let row = [
        cell("@message", &line),
        cell("@log", "1:/a"),
        cell("@logStream", "b"),
    ];
    for (input, expected) in [
        (
            json!({"properties": {"log": line, "pod": "b"}, "resourceId": "/X/A"}),
            "/x/a b",
        ),
        (
            json!({"logGroup": "a", "logStream": "b", "logEvents": [{"message": line}]}),
            "a b",
        ),
        (json!({"results": [row]}), "1:/a b"),
        (
            json!({"stream": {"cluster": "a"}, "values": [["1", line]]}),
            "a ",
        ),
        (entry, "p/l/a "),
    ] {
        let mut origins = Vec::new();
        let text = format!("{input}\n{line}\nmaster-0 {line}");
        read(text.as_bytes(), None, &mut |event| {
            origins.push(format!(
                "{} {}",
                event.origin.cluster, event.origin.apiserver
            ));
        });
        assert_eq!(origins, [expected, " ", " master-0"]);
    }
}

#[test]
fn an_az_result_near_its_size_limit_counts_as_cut_unless_it_has_all_its_rows() {
    let mut row = event("1");
    row["TableName"] = "PrimaryResult".into();
    row["_BilledSize"] = "70000000".into();
    assert!(found(row.to_string()).1.cut_off.is_some());
    row["ExpectedRows"] = "1".into();
    assert!(found(row.to_string()).1.cut_off.is_none());
}

proptest! {
    #![proptest_config(crate::seeded::seeded(256))]

    #[test]
    fn no_damage_makes_a_file_fatal(
        form: prop::sample::Index,
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"{}[]\",:\\\n\xff"[..])), 1..6),
    ) {
        let mut input = form.get(&forms()).1.clone();
        for (at, byte) in edits {
            *at.get_mut(&mut input) = byte;
        }
        let (events, summary) = found(input);
        prop_assert_eq!(events.len() as u64, summary.counts.events);
    }
}
