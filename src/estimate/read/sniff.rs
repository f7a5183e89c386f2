//! What a file without audit events seems to be. None of its text is repeated.

const MAGIC: [(&[u8], &str); 8] = [
    (
        b"PK\x03\x04",
        "a zip archive or a spreadsheet; unpack it, or save it as CSV",
    ),
    (
        b"\x28\xb5\x2f\xfd",
        "compressed with zstd; pipe it through zstdcat",
    ),
    (b"\xfd7zXZ", "compressed with xz; pipe it through xzcat"),
    (b"BZh", "compressed with bzip2; pipe it through bzcat"),
    (b"PAR1", "a Parquet file; export it as JSON"),
    (b"Obj\x01", "an Avro file; export it as JSON"),
    (b"%PDF", "a PDF"),
    (b"<", "HTML or XML, perhaps an error page"),
];

pub fn semblance(ahead: &[u8]) -> &'static str {
    let start = ahead[..ahead.len().min(16 << 10)].trim_ascii_start();
    if let Some((_, name)) = MAGIC.iter().find(|(magic, _)| start.starts_with(magic)) {
        return name;
    }
    let has = |text: &str| memchr::memmem::find(start, text.as_bytes()).is_some();
    let first_line = start
        .split(|byte| *byte == b'\n')
        .next()
        .unwrap_or_default();
    match start {
        [] => "empty",
        _ if start.contains(&0) => "a binary file",
        _ if has("audit.k8s.io") && has("Policy") => {
            "an audit policy, and not the log that it makes"
        }
        _ if has("involvedObject") || has("regarding") => {
            "Kubernetes Events, which are not audit events"
        }
        _ if has("protoPayload") => "the audit log of another Google service than Kubernetes",
        _ if has(".go:") => "a component's own log; the audit log is a separate stream",
        _ if has("apiVersion") && has("metadata") => "Kubernetes manifests",
        [b'{' | b'[', ..] => "JSON of something else, or an export that matched nothing",
        _ if first_line.contains(&b',') => {
            "CSV without the events; export the column @message, log_s or all of AKSAudit's"
        }
        _ => "plain text",
    }
}
