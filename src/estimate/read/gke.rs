//! Google's LogEntry. It has no URI and no HTTP code, so both are made from what it does have.

use super::{
    Event, Refusal, Stage, Timestamp,
    members::{at, nested, text},
};

/// `None` for an entry of another service.
pub fn event(entry: &[u8]) -> Option<Event<'_>> {
    let payload = match at(entry, &["protoPayload"]) {
        [] => at(entry, &["protopayload_auditlog"]),
        payload => payload,
    };
    let service = text(at(payload, &["serviceName"]));
    if !service.is_empty() && service != "k8s.io" {
        return None;
    }
    let method = text(at(payload, &["methodName"]));
    let verb = method.rsplit('.').next().unwrap_or_default();
    let is_set = |path| at(entry, path) == b"true" || at(entry, path) == b"\"true\"";
    let (is_first, is_last) = (
        is_set(&["operation", "first"]),
        is_set(&["operation", "last"]),
    );
    let is_dry_run = !at(entry, &["labels", "command.gke.io/dryRun"]).is_empty();
    let (uri, name) = uri(&text(at(payload, &["resourceName"])), verb, is_dry_run);
    let (code, refusal) = code(&text(at(payload, &["status", "code"])));
    let (time, log) = (
        Timestamp::parse(&text(at(entry, &["timestamp"]))),
        text(at(entry, &["logName"])),
    );
    let body = |names: [&str; 2]| names.iter().find_map(|name| nested(at(payload, &[name])));
    Some(Event {
        id: match text(at(entry, &["operation", "id"])) {
            id if id.is_empty() => text(at(entry, &["insertId"])),
            id => id,
        },
        stage: if is_first && !is_last {
            Stage::Started
        } else {
            Stage::Complete
        },
        verb: verb.to_owned().into(),
        uri: uri.into(),
        user: text(at(payload, &["authenticationInfo", "principalEmail"])),
        address: text(at(payload, &["requestMetadata", "callerIp"])),
        agent: text(at(payload, &["requestMetadata", "callerSuppliedUserAgent"])),
        name: name.into(),
        code,
        refusal,
        request: body(["request", "requestJson"]),
        response: body(["response", "responseJson"]),
        is_reordered: true,
        received: time.filter(|_| is_first || !is_last),
        logged: time,
        is_free: log.ends_with("activity"),
        ..Event::default()
    })
}

/// From `<group or core>/<version>/…`. Also gives the name of what is created.
fn uri(resource: &str, verb: &str, is_dry_run: bool) -> (String, String) {
    let mut parts: Vec<_> = resource.split('/').filter(|it| !it.is_empty()).collect();
    // Group, version, resource and name; or with a namespace before the resource.
    let names_object = match parts.get(2) {
        Some(&"namespaces") => matches!(parts.len(), 4 | 6),
        _ => parts.len() == 4,
    };
    let name = parts.pop_if(|_| verb == "create" && names_object);
    let path = match parts[..] {
        [] => return Default::default(),
        ["core", ref rest @ ..] => format!("/api/{}", rest.join("/")),
        ["api" | "apis" | "openapi", ..] | [_] => format!("/{}", parts.join("/")),
        _ => format!("/apis/{}", parts.join("/")),
    };
    let query = match verb {
        "watch" => "?watch=true&resourceVersion=1",
        _ if is_dry_run => "?dryRun=All",
        _ => "",
    };
    (path + query, name.unwrap_or_default().into())
}

/// From gRPC's, which has two for a 409.
fn code(grpc: &str) -> (u16, Refusal) {
    match grpc {
        "" | "0" => (200, Refusal::Untold),
        "3" => (400, Refusal::Other),
        "5" => (404, Refusal::Untold),
        "6" | "10" => (409, Refusal::Untold),
        "7" => (403, Refusal::Other),
        "8" => (429, Refusal::Other),
        "9" => (422, Refusal::Other),
        "16" => (401, Refusal::Other),
        _ => (500, Refusal::Other),
    }
}
