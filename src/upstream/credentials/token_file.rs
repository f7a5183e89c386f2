//! A token file that rotates, and the tokens that it has held.

use std::{
    collections::VecDeque,
    fs,
    path::PathBuf,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use http::HeaderValue;
use subtle::ConstantTimeEq;

use super::grant::bearer;
use crate::{
    pki::FileError,
    upstream::{
        ConfigError,
        principal::{Principal, claims},
    },
};

const REMEMBERED: usize = 8;
/// For a replaced token that does not say when it expires. Clients reread theirs every minute.
const GRACE: Duration = Duration::from_secs(120);

struct Token {
    header: HeaderValue,
    principal: Principal,
    expires: Option<SystemTime>,
}

pub struct TokenFile {
    path: PathBuf,
    current: Token,
    earlier: VecDeque<Token>,
}

impl Token {
    fn read(path: &PathBuf) -> Result<Self, ConfigError> {
        let text = fs::read_to_string(path).map_err(FileError::on("read the token file", path))?;
        let text = text.trim_start_matches('\u{feff}').trim();
        let header = bearer(text).ok_or_else(|| ConfigError::Token(path.clone()))?;
        let expires = claims(text.as_bytes())["exp"].as_u64();
        let expires = expires.and_then(|at| UNIX_EPOCH.checked_add(Duration::from_secs(at)));
        Ok(Self {
            header,
            principal: Principal::of_token(text.as_bytes()),
            expires,
        })
    }
}

impl TokenFile {
    pub fn open(path: PathBuf) -> Result<Self, ConfigError> {
        Ok(Self {
            current: Token::read(&path)?,
            path,
            earlier: VecDeque::new(),
        })
    }

    pub fn header(&self) -> HeaderValue {
        self.current.header.clone()
    }

    pub fn principal(&self) -> Principal {
        self.current.principal
    }

    /// A file that is briefly missing or empty leaves the last token in use.
    pub fn reread(&mut self, now: SystemTime) -> Result<(), ConfigError> {
        let token = Token::read(&self.path)?;
        if token.header == self.current.header {
            return Ok(());
        }
        let mut replaced = std::mem::replace(&mut self.current, token);
        replaced.expires.get_or_insert(now + GRACE);
        self.earlier.push_front(replaced);
        self.earlier.truncate(REMEMBERED);
        // A caller with one of these is served as the proxy, so it must provably be the same.
        self.earlier
            .retain(|earlier| earlier.principal == self.current.principal);
        tracing::debug!("the token has rotated");
        Ok(())
    }

    /// Whether `authorization` carries an unexpired token from this file.
    pub fn has_held(&self, authorization: &[u8], now: SystemTime) -> bool {
        let Some(offered) = bearer_token(authorization) else {
            return false;
        };
        let mut unexpired = std::iter::once(&self.current)
            .chain(&self.earlier)
            .filter(|token| token.expires.is_none_or(|expires| now < expires));
        unexpired.any(|token| {
            bearer_token(token.header.as_bytes()).is_some_and(|own| own.ct_eq(offered).into())
        })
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

    fn rotated(tokens: &[&str]) -> TokenFile {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("token");
        fs::write(&path, tokens[0]).unwrap();
        let mut file = TokenFile::open(path.clone()).unwrap();
        for token in tokens {
            fs::write(&path, format!("{token}\n")).unwrap();
            assert_eq!(file.reread(at(0)).is_ok(), !token.is_empty());
        }
        file
    }

    fn accepts(file: &TokenFile, token: &str, seconds: u64) -> bool {
        file.has_held(format!("bearer {token}").as_bytes(), at(seconds))
    }

    #[test]
    fn a_replaced_token_counts_until_it_expires() {
        let (old, new) = (jwt("me", 600), jwt("me", 900));
        let file = rotated(&[&old, &new, ""]);
        assert!(accepts(&file, &old, 599) && !accepts(&file, &old, 600));
        assert!(accepts(&file, &new, 899) && !accepts(&file, &new, 900));
        assert!(!accepts(&file, &jwt("me", 901), 0));
    }

    #[test]
    fn a_replaced_token_without_an_expiry_counts_briefly() {
        let claims = |id| serde_json::json!({"sub": "me", "jti": id});
        let [old, new] = [1, 2].map(|id| crate::upstream::principal::jwt(&claims(id)));
        let file = rotated(&[&old, &new]);
        assert!(accepts(&file, &old, 119) && !accepts(&file, &old, 120));
        assert!(accepts(&file, &new, 1 << 30));
    }

    #[test]
    fn a_token_of_another_subject_ends_the_earlier_ones() {
        let old = jwt("me", 600);
        assert!(!accepts(&rotated(&[&old, &jwt("you", 900)]), &old, 0));
    }
}
