//! Guesses what a file without audit events is, so that the user learns what went wrong.

/// How much of the start of a file is examined.
const SAMPLE_BYTES: usize = 16 << 10;

/// The first bytes of a file, and what they identify.
const MAGIC_NUMBERS: [(&[u8], &str); 8] = [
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

/// Returns a phrase that completes "It seems to be". The phrase never quotes the file.
pub fn guess(start: &[u8]) -> &'static str {
    let sample = start[..start.len().min(SAMPLE_BYTES)].trim_ascii_start();
    for (magic, description) in MAGIC_NUMBERS {
        if sample.starts_with(magic) {
            return description;
        }
    }
    let has = |text: &str| memchr::memmem::find(sample, text.as_bytes()).is_some();
    let first_line = sample
        .split(|byte| *byte == b'\n')
        .next()
        .unwrap_or_default();
    if sample.is_empty() {
        "empty"
    } else if sample.contains(&0) {
        "a binary file"
    } else if has("AdmissionReview") || has("admission.k8s.io") {
        "a webhook's AdmissionReviews, which lack reads and replies; use the apiserver's audit log"
    } else if is_table_header(first_line) {
        "CSV without whole events; export the column @message, log_s or all of AKSAudit's"
    } else if has("audit.k8s.io") && has("Policy") {
        "an audit policy, and not the log that it makes"
    } else if has("involvedObject") || has("regarding") {
        "Kubernetes Events, which are not audit events"
    } else if has("protoPayload") {
        "the audit log of another Google service than Kubernetes"
    } else if has(".go:") {
        "a component's own log; the audit log is a separate stream"
    } else if has("apiVersion") && has("metadata") {
        "Kubernetes manifests"
    } else if matches!(sample, [b'{' | b'[', ..]) {
        "JSON of something else, or an export that matched nothing"
    } else {
        "plain text"
    }
}

/// The cells below a header may hold anything, so only the header tells that a file is a table.
fn is_table_header(line: &[u8]) -> bool {
    let has_any = |bytes: &[u8]| line.iter().any(|byte| bytes.contains(byte));
    has_any(b",;\t|") && !has_any(b"{:#")
}
