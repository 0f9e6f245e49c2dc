//! Keeps what users wrote from being anything but text.

/// The longest start of `text` that fits in `bytes`.
pub fn truncated(text: &str, bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(bytes)).unwrap_or_default()
}

/// `text` with escapes in place of the characters that could steer a terminal or forge a log line.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let rearranges =
            matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || rearranges {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}
