//! The forms that Kubernetes objects take on the wire, apart from plain JSON.

use std::io::{Read, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::call::{Call, Reply};
use super::client::Stream;

pub const JSON: &str = "application/json";
pub const YAML: &str = "application/yaml";
pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
pub const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";
pub const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
pub const PROTOBUF_METADATA: &str =
    "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
pub const PROTOBUF_METADATA_LIST: &str =
    "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// The apiserver compresses a reply of this many bytes.
pub const GZIP_SIZE: usize = 140_000;

const MAGIC: &[u8] = b"k8s\0";

impl Call {
    pub fn accept(self, media_type: &str) -> Self {
        self.header("accept", media_type)
    }

    pub fn accept_gzip(self) -> Self {
        self.header("accept-encoding", "gzip")
    }

    pub fn dry_run(self) -> Self {
        self.query("dryRun=All")
    }

    /// Sends and accepts protobuf, as a typed Go client does.
    pub fn protobuf(self, body: &Bytes) -> Self {
        self.body(PROTOBUF, body.clone())
            .accept(&format!("{PROTOBUF}, */*"))
    }
}

impl Reply {
    /// The same reply without its content coding.
    pub fn inflated(mut self) -> Self {
        if let Some(coding) = self.headers.remove("content-encoding") {
            assert_eq!(coding, "gzip");
            let mut plain = Vec::new();
            GzDecoder::new(&*self.body).read_to_end(&mut plain).unwrap();
            self.body = plain.into();
        }
        self
    }
}

impl Stream {
    /// Reads a watch in any uncompressed encoding up to the first mention of `text`, and on to the
    /// end of that event.
    pub async fn skip_event_with(&mut self, text: &str) {
        let is_protobuf = self.headers["content-type"]
            .as_bytes()
            .starts_with(PROTOBUF.as_bytes());
        let mut unread = Vec::new();
        loop {
            let length = if is_protobuf {
                let prefix = unread.first_chunk().copied();
                prefix.map(|prefix| 4 + u32::from_be_bytes(prefix) as usize)
            } else {
                memchr::memchr(b'\n', &unread).map(|end| end + 1)
            };
            match length.filter(|length| *length <= unread.len()) {
                Some(length) => {
                    let event: Vec<_> = unread.drain(..length).collect();
                    if memchr::memmem::find(&event, text.as_bytes()).is_some() {
                        return;
                    }
                }
                None => unread.extend(self.chunk().await.expect("the watch ended early")),
            }
        }
    }
}

pub fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

/// A stored object in protobuf, as its author would send it: of its metadata, only the name and
/// the labels are left.
pub fn without_server_fields(stored: &[u8]) -> Bytes {
    const RAW: u8 = 2;
    const METADATA: u8 = 1;
    const NAME_AND_LABELS: [u8; 2] = [1, 11];
    let envelope = stored.strip_prefix(MAGIC).expect("a protobuf envelope");
    let stripped = edit_field(envelope, RAW, |object| {
        edit_field(object, METADATA, |metadata| {
            let kept = fields(metadata).filter(|field| NAME_AND_LABELS.contains(&field.number));
            kept.flat_map(|field| field.whole).copied().collect()
        })
    });
    [MAGIC, &stripped].concat().into()
}

pub struct Field<'a> {
    pub number: u8,
    pub content: &'a [u8],
    pub whole: &'a [u8],
}

pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Field<'_>> {
    std::iter::from_fn(move || {
        let start = Some(message).filter(|rest| !rest.is_empty())?;
        let (tag, value) = (varint(&mut message), varint(&mut message));
        let length = match tag & 7 {
            0 => 0,
            2 => value,
            other => panic!("the wire type {other}"),
        };
        let content = message.split_off(..length).unwrap();
        Some(Field {
            number: (tag >> 3).try_into().unwrap(),
            content,
            whole: &start[..start.len() - message.len()],
        })
    })
}

pub fn edit_field(message: &[u8], number: u8, edit: impl Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let mut edited = Vec::new();
    for field in fields(message) {
        if field.number != number {
            edited.extend(field.whole);
            continue;
        }
        let content = edit(field.content);
        edited.push((number << 3) | 2);
        let mut length = content.len();
        while length > 0x7f {
            edited.push(length as u8 | 0x80);
            length >>= 7;
        }
        edited.push(length as u8);
        edited.extend(content);
    }
    edited
}

pub fn varint(bytes: &mut &[u8]) -> usize {
    let last = bytes.iter().position(|byte| *byte < 0x80).unwrap();
    let digits = bytes.split_off(..=last).unwrap().iter().rev();
    digits.fold(0, |value, byte| (value << 7) | usize::from(byte & 0x7f))
}
