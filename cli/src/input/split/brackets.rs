//! How far JSON goes, or YAML that is written in brackets.

use regex::regex;

use super::block::{Block, Shape, Syntax, indent_of};

/// The value that starts here, up to its last bracket, or to the first line that cannot be its own.
pub(super) fn block(text: &str) -> Option<Block<'_>> {
    let start = regex!(r#"\A[ \t,]*(?:\[\s*)?\{\s*(?:"[^"\n]*"\s*:|[A-Za-z]+:\s)"#).find(text)?;
    let mut block = scan(text, text.find(['[', '{'])?);
    if start.as_str().contains('"') {
        block.syntax = Syntax::Json;
    }
    if block.shape == Shape::Map && text[block.len..].trim_start().starts_with([',', ']']) {
        block.shape = Shape::Item;
    }
    Some(block)
}

/// The length of a field whose object has lost its start. Nothing in it is an object of its own.
pub(super) fn stray_field(text: &str) -> Option<usize> {
    let key = regex!(r#"\A[ \t]*"[^"\n]*": [\[{]"#).find(text)?;
    (!key.as_str().contains("\"items\"")).then(|| scan(text, key.end() - 1).len)
}

fn scan(text: &str, mut at: usize) -> Block<'_> {
    let bytes = text.as_bytes();
    let is_array = bytes[at] == b'[';
    let shape = if is_array { Shape::Array } else { Shape::Map };
    let mut block = Block { indent: indent_of(text), shape, ..Block::default() };
    // An array shows the keys of its first item.
    let (key_depth, item_depth) = if is_array { (2, 1) } else { (1, 2) };
    let (mut depth, mut item, mut is_indented) = (0_usize, None, false);
    let (mut word, mut key, mut last) = ("", "", b' ');
    while let Some(&byte) = bytes.get(at) {
        let mut end = at + 1;
        let is_own = depth == key_depth && (!is_array || block.items.is_empty());
        match byte {
            b'\n' => {
                let (indent, rest) = (indent_of(&text[end..]), &text[end..]);
                let first = rest.as_bytes().get(indent).copied().unwrap_or(b'\n');
                let may_open = b"[,:".contains(&last) && (!is_indented || is_array && depth == 1);
                let goes_on = match first {
                    b'{' => may_open && !regex!(r"\A[ \t]*\{[a-z]+(?:\}|:\S)").is_match(rest),
                    b'0'..=b'9' => regex!(r"\A[ \t]*[0-9]+,?\n").is_match(rest),
                    _ => b"\"}],\n".contains(&first),
                };
                if indent <= block.indent && !goes_on {
                    break;
                }
                is_indented |= indent > block.indent;
                end += indent;
            }
            b'{' | b'[' => {
                if byte == b'{' && depth == item_depth && (is_array || key == "items") {
                    item = Some(at);
                }
                depth += 1;
            }
            b'}' | b']' => {
                depth -= 1;
                block.items.extend(item.take_if(|_| depth == item_depth).map(|start| start..end));
                if depth == 0 {
                    return Block { len: end, ..block };
                }
            }
            b':' if is_own => {
                key = word;
                block.keys.insert(key);
            }
            b'"' | b'a'..=b'z' | b'A'..=b'Z' => {
                end = end_of_word(bytes, at);
                word = text[at..end].trim_matches('"');
                if is_own && key == "kind" && last == b':' {
                    block.kind = Some(word);
                }
            }
            _ => {}
        }
        if !byte.is_ascii_whitespace() {
            last = byte;
        }
        at = end;
    }
    Block { len: at, is_unclosed: true, ..block }
}

/// A string ends with its line at the latest, so that a cut in it swallows nothing else.
fn end_of_word(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(&byte) = bytes.get(at) {
        match (bytes[start] == b'"', byte) {
            (true, b'"') => return at + 1,
            (true, b'\\') => at += 1,
            (true, b'\n') => return at,
            (false, _) if !byte.is_ascii_alphanumeric() => return at,
            _ => {}
        }
        at += 1;
    }
    bytes.len()
}
