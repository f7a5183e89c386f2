//! Finding where a JSON value ends. Every relayed list passes through here, so it looks at 64
//! bytes at a time, as bit masks. It does not validate.

use wide::u8x16;

use crate::api::Unreadable;

const BLOCK: usize = 64;

/// Finds the end of one object or array that may arrive in pieces.
#[derive(Default)]
pub struct Scanner {
    depth: u32,
    in_string: bool,
    /// The last byte was a backslash that escapes the next.
    escaping: bool,
}

/// One bit for each byte of a block.
#[derive(Default)]
struct Marks {
    quotes: u64,
    backslashes: u64,
    opens: u64,
    closes: u64,
}

impl Marks {
    #[inline(always)]
    fn of(block: &[u8; BLOCK]) -> Self {
        let mut marks = Self::default();
        for (index, lane) in block.as_chunks::<16>().0.iter().enumerate() {
            let lane = u8x16::from_array(*lane);
            // Square brackets differ from braces in this bit alone.
            let folded = lane | u8x16::splat(0x20);
            let find = |lane: u8x16, byte: u8| {
                u64::from(lane.simd_eq(u8x16::splat(byte)).to_bitmask()) << (16 * index)
            };
            marks.quotes |= find(lane, b'"');
            marks.backslashes |= find(lane, b'\\');
            marks.opens |= find(folded, b'{');
            marks.closes |= find(folded, b'}');
        }
        marks
    }
}

impl Scanner {
    /// The first piece starts at the opening bracket. Once the value ends, returns how much of
    /// this piece belongs to it, and is ready for another value.
    pub fn feed(&mut self, piece: &[u8]) -> Option<usize> {
        let (blocks, tail) = piece.as_chunks::<BLOCK>();
        for (index, block) in blocks.iter().enumerate() {
            if let Some(end) = self.block(block, BLOCK) {
                return Some(index * BLOCK + end);
            }
        }
        if tail.is_empty() {
            return None;
        }
        let mut padded = [b' '; BLOCK];
        padded[..tail.len()].copy_from_slice(tail);
        self.block(&padded, tail.len())
            .map(|end| blocks.len() * BLOCK + end)
    }

    pub fn is_in_string(&self) -> bool {
        self.in_string
    }

    #[inline(always)]
    fn block(&mut self, block: &[u8; BLOCK], length: usize) -> Option<usize> {
        let marks = Marks::of(block);
        let mut quoted = marks.quotes & !self.escaped(marks.backslashes, length);
        // A running parity turns the quotes into the spans between them.
        for shift in [1, 2, 4, 8, 16, 32] {
            quoted ^= quoted << shift;
        }
        if self.in_string {
            quoted = !quoted;
        }
        self.in_string = quoted >> 63 == 1;
        let (opens, closes) = (marks.opens & !quoted, marks.closes & !quoted);
        let closed = closes.count_ones();
        if closed < self.depth {
            self.depth = (self.depth - closed).saturating_add(opens.count_ones());
            return None;
        }
        let mut brackets = opens | closes;
        while brackets != 0 {
            let at = brackets.trailing_zeros();
            self.depth = (self.depth + 2 * (opens >> at & 1) as u32).saturating_sub(1);
            if self.depth == 0 {
                *self = Self::default();
                return Some(at as usize + 1);
            }
            brackets &= brackets - 1;
        }
        None
    }

    /// Marks the bytes that follow an escaping backslash.
    #[inline(always)]
    fn escaped(&mut self, backslashes: u64, length: usize) -> u64 {
        let mut escaped = u64::from(std::mem::take(&mut self.escaping));
        let mut remaining = backslashes & !escaped;
        while remaining != 0 {
            let at = remaining.trailing_zeros();
            self.escaping = at as usize + 1 == length;
            escaped |= 2 << at;
            remaining &= !(3 << at);
        }
        escaped
    }
}

/// The value at the very start of `text`.
pub fn value(text: &[u8]) -> Result<&[u8], Unreadable> {
    let length = match text.first() {
        Some(b'{' | b'[') => Scanner::default().feed(text),
        Some(b'"') => string_length(text),
        _ => {
            let is_literal = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
            Some(text.iter().take_while(is_literal).count()).filter(|length| *length > 0)
        }
    };
    length
        .and_then(|length| text.get(..length))
        .ok_or(Unreadable)
}

#[inline]
fn string_length(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        let rest = text.get(at..)?;
        // Most strings end within one lane, sooner than memchr gets going.
        at += match rest
            .first_chunk::<16>()
            .map(|lane| u8x16::from_array(*lane))
        {
            Some(lane) => {
                let marks = lane.simd_eq(u8x16::splat(b'"')) | lane.simd_eq(u8x16::splat(b'\\'));
                match marks.to_bitmask() {
                    0 => memchr::memchr2(b'"', b'\\', rest)?,
                    found => found.trailing_zeros() as usize,
                }
            }
            None => rest.iter().position(|byte| matches!(byte, b'"' | b'\\'))?,
        };
        if text[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}
