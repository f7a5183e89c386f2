//! Finding where a JSON value ends, without validating it.
//!
//! Every byte of every relayed list passes through here, so the scanner takes a block of 64 bytes
//! at a time. It turns the block into masks, in which bit `n` stands for byte `n`:
//!
//! ```text
//! bytes              {"a\"}":[1]}
//! escaped            ....1.......    each byte after an escaping backslash
//! unescaped quotes   .1....1.....
//! in strings         .11111......    from an opening quote to just before its closing one
//! opening brackets   1.......1...    outside strings only
//! closing brackets   ..........11    the value ends where these bring the depth to 0
//! ```

use wide::u8x16;

use crate::api::Unreadable;

/// The bytes in a block: one for each bit of a mask.
const BLOCK: usize = 64;
/// The bytes that one SIMD instruction compares.
const VECTOR: usize = 16;

/// The text of the value at the very start of `text`, which may go on after it.
pub fn value(text: &[u8]) -> Result<&[u8], Unreadable> {
    let length = match text.first() {
        Some(b'{' | b'[') => Scanner::default().feed(text),
        Some(b'"') => string_length(text),
        _ => literal_length(text),
    };
    length
        .and_then(|length| text.get(..length))
        .ok_or(Unreadable)
}

/// Finds the end of one object or array that may arrive in pieces.
#[derive(Default)]
pub struct Scanner {
    /// How many brackets, square or curly, are open.
    depth: u32,
    in_string: bool,
    /// The last byte was a backslash that escapes the next.
    escaping: bool,
}

impl Scanner {
    /// Scans the next piece. The first piece must start at the value's opening bracket.
    ///
    /// Returns `None` while the value goes on. When it ends, returns how many bytes of this piece
    /// belong to it, and the scanner is ready for another value.
    pub fn feed(&mut self, piece: &[u8]) -> Option<usize> {
        let (blocks, tail) = piece.as_chunks::<BLOCK>();
        for (index, block) in blocks.iter().enumerate() {
            if let Some(end) = self.scan_block(block, BLOCK) {
                return Some(index * BLOCK + end);
            }
        }
        if tail.is_empty() {
            return None;
        }
        // Spaces set no bit in any mask.
        let mut padded = [b' '; BLOCK];
        padded[..tail.len()].copy_from_slice(tail);
        let end = self.scan_block(&padded, tail.len())?;
        Some(blocks.len() * BLOCK + end)
    }

    /// Whether the bytes so far end inside a string.
    pub fn is_in_string(&self) -> bool {
        self.in_string
    }

    /// As [`feed`](Self::feed), for a block whose first `length` bytes are input.
    #[inline(always)]
    fn scan_block(&mut self, block: &[u8; BLOCK], length: usize) -> Option<usize> {
        let masks = Masks::of(block);
        let escaped = self.escaped_bytes(masks.backslashes, length);
        let in_strings = self.bytes_in_strings(masks.quotes & !escaped);
        self.follow_brackets(masks.opening & !in_strings, masks.closing & !in_strings)
    }

    /// The mask of the bytes that follow an escaping backslash.
    #[inline(always)]
    fn escaped_bytes(&mut self, backslashes: u64, length: usize) -> u64 {
        // A backslash at the end of the previous block escapes the first byte of this block.
        let mut escaped = u64::from(std::mem::take(&mut self.escaping));
        let mut remaining = backslashes & !escaped;
        while remaining != 0 {
            let at = remaining.trailing_zeros();
            self.escaping = at as usize + 1 == length;
            escaped |= 0b10 << at;
            // The escaped byte escapes nothing itself, even if it is a backslash.
            remaining &= !(0b11 << at);
        }
        escaped
    }

    /// The mask of the bytes inside strings, given that of the unescaped quotes.
    #[inline(always)]
    fn bytes_in_strings(&mut self, quotes: u64) -> u64 {
        // These shifts XOR each bit with all lower bits. That leaves a bit set where an odd number
        // of quotes has been passed.
        let mut in_strings = quotes;
        for shift in [1, 2, 4, 8, 16, 32] {
            in_strings ^= in_strings << shift;
        }
        if self.in_string {
            in_strings = !in_strings;
        }
        self.in_string = in_strings >> (BLOCK - 1) == 1;
        in_strings
    }

    /// Updates the depth. If it reaches 0, returns the position after the closing bracket.
    #[inline(always)]
    fn follow_brackets(&mut self, opening: u64, closing: u64) -> Option<usize> {
        let closed = closing.count_ones();
        if closed < self.depth {
            // The value can't end in this block, whatever the order of its brackets.
            self.depth = (self.depth - closed).saturating_add(opening.count_ones());
            return None;
        }
        let mut brackets = opening | closing;
        while brackets != 0 {
            let at = brackets.trailing_zeros();
            // Adds 1 for an opening bracket and subtracts 1 for a closing one, without a branch.
            let opens = (opening >> at & 1) as u32;
            self.depth = (self.depth + 2 * opens).saturating_sub(1);
            if self.depth == 0 {
                *self = Self::default();
                return Some(at as usize + 1);
            }
            // Clears the lowest set bit.
            brackets &= brackets - 1;
        }
        None
    }
}

/// Where a block has each byte that matters, inside strings or not.
#[derive(Default)]
struct Masks {
    quotes: u64,
    backslashes: u64,
    /// `{` and `[`.
    opening: u64,
    /// `}` and `]`.
    closing: u64,
}

impl Masks {
    #[inline(always)]
    fn of(block: &[u8; BLOCK]) -> Self {
        let mut masks = Self::default();
        let (vectors, _) = block.as_chunks::<VECTOR>();
        for (index, bytes) in vectors.iter().enumerate() {
            let bytes = u8x16::from_array(*bytes);
            // Setting this one bit turns `[` into `{`, and `]` into `}`.
            let with_braces = bytes | u8x16::splat(0x20);
            let find = |bytes: u8x16, wanted: u8| {
                u64::from(bytes.simd_eq(u8x16::splat(wanted)).to_bitmask()) << (VECTOR * index)
            };
            masks.quotes |= find(bytes, b'"');
            masks.backslashes |= find(bytes, b'\\');
            masks.opening |= find(with_braces, b'{');
            masks.closing |= find(with_braces, b'}');
        }
        masks
    }
}

/// The length of the number, `true`, `false` or `null` that `text` starts with.
#[inline]
fn literal_length(text: &[u8]) -> Option<usize> {
    let is_literal = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let length = text.iter().take_while(is_literal).count();
    (length > 0).then_some(length)
}

/// The length, with both quotes, of the string that `text` starts with. `None` if it is cut off.
#[inline]
fn string_length(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += find_quote_or_backslash(text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(at + 1);
        }
        // Passes the backslash and the byte that it escapes.
        at += 2;
    }
}

#[inline(always)]
fn find_quote_or_backslash(text: &[u8]) -> Option<usize> {
    let Some(start) = text.first_chunk::<VECTOR>() else {
        return text.iter().position(|byte| matches!(byte, b'"' | b'\\'));
    };
    // Most strings end within one vector, which is compared in less time than memchr takes to
    // start.
    let start = u8x16::from_array(*start);
    let found = start.simd_eq(u8x16::splat(b'"')) | start.simd_eq(u8x16::splat(b'\\'));
    match found.to_bitmask() {
        0 => memchr::memchr2(b'"', b'\\', text),
        mask => Some(mask.trailing_zeros() as usize),
    }
}
