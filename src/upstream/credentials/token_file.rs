//! A token file that rotates, and what the apiserver has said of the tokens that it has held.

use std::{
    fs,
    num::NonZeroUsize,
    path::PathBuf,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use http::HeaderValue;
use lru::LruCache;
use subtle::ConstantTimeEq;

use super::grant::bearer;
use crate::{
    pki::FileError,
    upstream::{
        ConfigError,
        principal::{Principal, claims},
    },
};

/// Past it, the earlier token that has gone unused longest is forgotten, which only costs forwards.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(32).unwrap();

struct Token {
    header: HeaderValue,
    principal: Principal,
    expires: Option<SystemTime>,
}

/// A token that has been replaced by another of the same principal.
struct Earlier {
    expires: Option<SystemTime>,
    /// When it was replaced or last refused. A success of a request sent before that shows nothing.
    in_doubt_since: Instant,
    /// When the latest request that the apiserver accepted it on was sent.
    accepted: Option<Instant>,
}

pub struct TokenFile {
    path: PathBuf,
    current: Token,
    /// By digest, so that the time of a lookup says nothing about a token.
    earlier: LruCache<blake3::Hash, Earlier>,
}

impl Token {
    fn read(path: &PathBuf) -> Result<Self, ConfigError> {
        let text = fs::read_to_string(path).map_err(FileError::on("read the token file", path))?;
        let text = text.trim_start_matches('\u{feff}').trim();
        let header = bearer(text).ok_or_else(|| ConfigError::Token(path.clone()))?;
        Ok(Self {
            header,
            principal: Principal::of_token(text.as_bytes()),
            expires: expiry(text.as_bytes()),
        })
    }

    fn text(&self) -> &[u8] {
        bearer_token(self.header.as_bytes()).unwrap_or_default()
    }
}

fn expiry(token: &[u8]) -> Option<SystemTime> {
    let seconds = claims(token)["exp"].as_u64()?;
    UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}

impl TokenFile {
    pub fn open(path: PathBuf) -> Result<Self, ConfigError> {
        Ok(Self {
            current: Token::read(&path)?,
            path,
            earlier: LruCache::new(REMEMBERED),
        })
    }

    pub fn header(&self) -> HeaderValue {
        self.current.header.clone()
    }

    pub fn principal(&self) -> Principal {
        self.current.principal
    }

    /// A file that is briefly missing or empty leaves the last token in use.
    pub fn reread(&mut self, now: Instant) -> Result<(), ConfigError> {
        let token = Token::read(&self.path)?;
        if token.header == self.current.header {
            return Ok(());
        }
        let replaced = std::mem::replace(&mut self.current, token);
        if replaced.principal == self.current.principal {
            self.remember(replaced.text(), now);
        } else {
            self.earlier.clear();
        }
        tracing::debug!("the token has rotated");
        Ok(())
    }

    pub fn is_current(&self, token: &[u8]) -> bool {
        self.current.text().ct_eq(token).into()
    }

    /// Whether the current token has expired.
    pub fn has_expired(&self, now: SystemTime) -> bool {
        self.current.expires.is_some_and(|expires| expires <= now)
    }

    pub fn remembers(&self, token: &[u8]) -> bool {
        self.earlier.contains(&blake3::hash(token))
    }

    /// Takes `token` for an earlier one that the apiserver has yet to accept. A caller with it may
    /// get the proxy's answers, so one that names another principal is ignored.
    pub fn remember(&mut self, token: &[u8], now: Instant) {
        if Principal::of_token(token) != self.current.principal {
            return;
        }
        let earlier = Earlier {
            expires: expiry(token),
            in_doubt_since: now,
            accepted: None,
        };
        self.earlier.put(blake3::hash(token), earlier);
    }

    /// When the apiserver last accepted an earlier token, unless it has expired or been refused.
    pub fn last_accepted(&mut self, token: &[u8], now: SystemTime) -> Option<Instant> {
        let earlier = self.earlier.get(&blake3::hash(token))?;
        if earlier.expires.is_some_and(|expires| expires <= now) {
            return None;
        }
        earlier.accepted
    }

    pub fn note_accepted(&mut self, token: &[u8], sent: Instant) {
        if let Some(earlier) = self.earlier.get_mut(&blake3::hash(token))
            && sent >= earlier.in_doubt_since
        {
            earlier.accepted = earlier.accepted.max(Some(sent));
        }
    }

    pub fn note_refused(&mut self, token: &[u8], now: Instant) {
        if let Some(earlier) = self.earlier.get_mut(&blake3::hash(token)) {
            earlier.in_doubt_since = now;
            earlier.accepted = None;
        }
    }
}

/// The scheme's case does not matter, and Python's client writes it in lower case.
pub fn bearer_token(authorization: &[u8]) -> Option<&[u8]> {
    let (scheme, token) = authorization.split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then_some(token)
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
        assert!(!file.has_expired(at(899)) && file.has_expired(at(900)));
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
        assert_eq!(file.earlier.len(), REMEMBERED.get());
    }
}
