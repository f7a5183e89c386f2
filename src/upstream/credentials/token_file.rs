//! A token file that rotates, and what the apiserver has said of the tokens that the file has held.
//!
//! An operator may go on using a token after the file has a new one. That token still names the
//! proxy's identity, but it may have been revoked. So it gets local answers only for a while after
//! the apiserver has accepted it.

use std::{
    fs,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use http::{HeaderValue, StatusCode, request::Parts};
use lru::LruCache;
use subtle::ConstantTimeEq;

use super::error::CredentialsError;
use crate::{
    pki::{FileError, HandedOut},
    upstream::{
        headers::{bearer_authorization, bearer_token, is_authenticated_upstream, offered_token},
        principal::{Principal, claims},
    },
};

/// Beyond this many, the replaced token that has gone unused longest is forgotten. That only costs
/// forwards.
const MAX_REPLACED_TOKENS: NonZeroUsize = NonZeroUsize::new(32).unwrap();

/// The file in a user's `tokenFile`, such as a pod's service-account token.
pub struct TokenFile {
    path: PathBuf,
    current: CurrentToken,
    /// By hash, so that the time of a lookup says nothing about a token.
    replaced: LruCache<blake3::Hash, ReplacedToken>,
}

struct CurrentToken {
    header: HeaderValue,
    principal: Principal,
    expires: Option<SystemTime>,
}

/// A token that has been replaced by another of the same principal.
struct ReplacedToken {
    expires: Option<SystemTime>,
    /// When the token was replaced or last refused. The success of a request that was sent before
    /// then shows nothing.
    in_doubt_since: Instant,
    /// When the latest request that the apiserver accepted with this token was sent.
    accepted: Option<Instant>,
}

impl CurrentToken {
    fn read(path: &Path) -> Result<Self, CredentialsError> {
        let text = fs::read_to_string(path).map_err(FileError::on("read the token file", path))?;
        let text = text.trim_start_matches('\u{feff}').trim();
        let Some(header) = bearer_authorization(text) else {
            return Err(CredentialsError::TokenFile(path.to_owned()));
        };
        Ok(Self {
            header,
            principal: Principal::of_token(text.as_bytes()),
            expires: expiry(text.as_bytes()),
        })
    }

    fn text(&self) -> &[u8] {
        bearer_token(&self.header).unwrap_or_default()
    }

    fn has_expired(&self, now: SystemTime) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }
}

fn expiry(token: &[u8]) -> Option<SystemTime> {
    let seconds = claims(token)["exp"].as_u64()?;
    UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}

impl TokenFile {
    /// Reads the file for the first time.
    pub fn open(path: PathBuf) -> Result<Self, CredentialsError> {
        Ok(Self {
            current: CurrentToken::read(&path)?,
            path,
            replaced: LruCache::new(MAX_REPLACED_TOKENS),
        })
    }

    /// The `Authorization` header with the current token.
    pub fn header(&self) -> HeaderValue {
        self.current.header.clone()
    }

    /// Who the current token names.
    pub fn principal(&self) -> Principal {
        self.current.principal
    }

    /// Reads the file again. If it is missing or empty, the last token stays in use.
    pub fn reread(&mut self, now: Instant) -> Result<(), CredentialsError> {
        let token = CurrentToken::read(&self.path)?;
        if token.header == self.current.header {
            return Ok(());
        }
        let old = std::mem::replace(&mut self.current, token);
        if old.principal == self.current.principal {
            self.remember(old.text(), now);
        } else {
            self.replaced.clear();
        }
        tracing::debug!("the token has rotated");
        Ok(())
    }

    /// Whether `token` has the file's identity. It must be unexpired, and either the current token
    /// or a replaced token that the apiserver has accepted within `verify_interval`.
    pub fn shares_identity_with(
        &mut self,
        token: &[u8],
        handed_out: Option<&HandedOut>,
        verify_interval: Duration,
    ) -> bool {
        if self.is_current(token) {
            return !self.current.has_expired(SystemTime::now());
        }
        let now = Instant::now();
        // After a restart, or after many rotations, only `handed_out` still knows the token.
        if !self.remembers(token) && handed_out.is_some_and(|tokens| tokens.contains(token)) {
            self.remember(token, now);
        }
        let Some(accepted) = self.last_accepted(token, SystemTime::now()) else {
            return false;
        };
        now.duration_since(accepted) < verify_interval
    }

    /// Learns whether the apiserver still accepts a replaced token, from the `status` of its reply
    /// to a `request` that went out at `sent_at`.
    pub fn note_reply(&mut self, request: &Parts, sent_at: Instant, status: StatusCode) {
        let Some(token) = offered_token(&request.headers) else {
            return;
        };
        if self.is_current(token) {
            return;
        }
        // Other codes, such as 403, 429 and 503, can come from a gateway that checked no token.
        let is_accepted =
            status.is_success() || matches!(status, StatusCode::NOT_FOUND | StatusCode::CONFLICT);
        if status == StatusCode::UNAUTHORIZED {
            self.note_refused(token, Instant::now());
        } else if is_accepted && is_authenticated_upstream(request) {
            self.note_accepted(token, sent_at);
        }
    }

    fn is_current(&self, token: &[u8]) -> bool {
        self.current.text().ct_eq(token).into()
    }

    fn remembers(&self, token: &[u8]) -> bool {
        self.replaced.contains(&blake3::hash(token))
    }

    /// Records `token` as a replaced token that the apiserver has yet to accept.
    fn remember(&mut self, token: &[u8], now: Instant) {
        if Principal::of_token(token) != self.current.principal {
            // A caller with a remembered token may get the proxy's local answers.
            return;
        }
        let replaced = ReplacedToken {
            expires: expiry(token),
            in_doubt_since: now,
            accepted: None,
        };
        self.replaced.put(blake3::hash(token), replaced);
    }

    /// When the apiserver last accepted a replaced token, unless it has expired or been refused.
    fn last_accepted(&mut self, token: &[u8], now: SystemTime) -> Option<Instant> {
        let replaced = self.replaced.get(&blake3::hash(token))?;
        if replaced.expires.is_some_and(|expires| expires <= now) {
            return None;
        }
        replaced.accepted
    }

    fn note_accepted(&mut self, token: &[u8], sent_at: Instant) {
        if let Some(replaced) = self.replaced.get_mut(&blake3::hash(token))
            && sent_at >= replaced.in_doubt_since
        {
            replaced.accepted = replaced.accepted.max(Some(sent_at));
        }
    }

    fn note_refused(&mut self, token: &[u8], now: Instant) {
        if let Some(replaced) = self.replaced.get_mut(&blake3::hash(token)) {
            replaced.in_doubt_since = now;
            replaced.accepted = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn jwt(subject: &str, expires: u32) -> String {
        crate::upstream::principal::jwt(&serde_json::json!({"sub": subject, "exp": expires}))
    }

    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    fn rotated(tokens: &[&str], now: Instant) -> TokenFile {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("token");
        fs::write(&path, tokens[0]).unwrap();
        let mut file = TokenFile::open(path.clone()).unwrap();
        for token in tokens {
            fs::write(&path, format!("{token}\n")).unwrap();
            assert_eq!(file.reread(now).is_ok(), !token.is_empty());
        }
        file
    }

    #[test]
    fn no_token_counts_past_its_expiry() {
        let old = jwt("me", 600);
        let new = jwt("me", 900);
        let now = Instant::now();
        let mut file = rotated(&[&old, &new, ""], now);
        file.note_accepted(old.as_bytes(), now);
        assert_eq!(file.last_accepted(old.as_bytes(), at(599)), Some(now));
        assert_eq!(file.last_accepted(old.as_bytes(), at(600)), None);
        assert!(file.is_current(new.as_bytes()));
        assert!(!file.current.has_expired(at(899)) && file.current.has_expired(at(900)));
    }

    #[test]
    fn a_late_success_from_before_the_rotation_or_a_refusal_shows_nothing() {
        let old = jwt("me", 600);
        let start = Instant::now();
        let second = |count| start + Duration::from_secs(count);
        let mut file = rotated(&[&old, &jwt("me", 900)], second(2));
        let old = old.as_bytes();
        file.note_accepted(old, second(1));
        assert_eq!(file.last_accepted(old, at(0)), None);

        file.note_accepted(old, second(4));
        file.note_accepted(old, second(3));
        assert_eq!(file.last_accepted(old, at(0)), Some(second(4)));

        file.note_refused(old, second(6));
        file.note_accepted(old, second(5));
        assert_eq!(file.last_accepted(old, at(0)), None);
        file.note_accepted(old, second(7));
        assert_eq!(file.last_accepted(old, at(0)), Some(second(7)));
    }

    #[test]
    fn a_token_of_another_subject_ends_the_earlier_ones() {
        let old = jwt("me", 600);
        let now = Instant::now();
        let mut file = rotated(&[&old, &jwt("me", 700), &jwt("you", 900)], now);
        assert!(!file.remembers(old.as_bytes()));
        file.remember(old.as_bytes(), now);
        assert!(!file.remembers(old.as_bytes()));
    }

    #[test]
    fn a_token_in_use_outlasts_any_number_of_idle_ones() {
        let used = jwt("me", 600);
        let now = Instant::now();
        let mut file = rotated(&[&used, &jwt("me", 900)], now);
        file.note_accepted(used.as_bytes(), now);
        for expires in 1000..1100 {
            file.remember(jwt("me", expires).as_bytes(), now);
            assert_eq!(file.last_accepted(used.as_bytes(), at(0)), Some(now));
        }
        assert_eq!(file.replaced.len(), MAX_REPLACED_TOKENS.get());
    }
}
