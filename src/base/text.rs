//! Keeps what users wrote from being anything but text.

/// The longest start of `text` that fits in `bytes`.
pub fn truncated(text: &str, bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(bytes)).unwrap_or_default()
}

/// Stands for a name where that may be too long, as in a label's value. This is part of stored formats.
pub fn label_for(name: &str) -> String {
    hex::encode(&ring::digest::digest(&ring::digest::SHA256, name.as_bytes()).as_ref()[..12])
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

/// The last whole lines that fit in `most` bytes. A single line that is too long keeps its end.
pub fn last_lines(text: &str, most: usize) -> &str {
    let (dropped, end) = text.split_at(text.ceil_char_boundary(text.len().saturating_sub(most)));
    let is_cut = !dropped.is_empty() && !dropped.ends_with('\n');
    end.split_once('\n').filter(|(_, rest)| is_cut && !rest.is_empty()).map_or(end, |(_, rest)| rest)
}

#[test]
fn a_tail_begins_with_a_whole_line_if_one_fits() {
    assert_eq!(
        [99, 7, 6, 5].map(|most| last_lines("one\ntwo\nsé\n", most)),
        ["one\ntwo\nsé\n", "sé\n", "sé\n", "sé\n"]
    );
    assert_eq!([8, 2].map(|most| last_lines("one\ntwo\nsé\n", most)), ["two\nsé\n", "\n"]);
}
