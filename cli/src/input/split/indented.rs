//! How far YAML goes. It has no end mark, so a map ends with the last line that reads as its own.

use regex::regex;

use super::block::{Block, Shape, indent_of};

struct Line<'a> {
    indent: usize,
    /// Where it starts after any dashes.
    column: usize,
    key: Option<&'a str>,
    /// After the key, or else after the dashes.
    value: &'a str,
}

impl<'a> Line<'a> {
    fn new(line: &'a str) -> Self {
        let (line, indent) = (line.trim_end(), indent_of(line));
        let mut rest = line.trim_start_matches([' ', '\t']);
        while let Some(item) = rest.strip_prefix("- ").or((rest == "-").then_some("")) {
            rest = item.trim_start();
        }
        let word = rest.split([' ', '\t']).next().unwrap_or_default();
        let key = word.strip_suffix(':').filter(|key| !key.starts_with(['{', '[']));
        let value = if key.is_some() { rest[word.len()..].trim_start() } else { rest };
        let value = if value.starts_with('#') { "" } else { value };
        Self { indent, column: indent.max(line.len() - rest.len()), key, value }
    }

    fn is_item(&self) -> bool {
        self.column > self.indent
    }

    fn is_blank(&self) -> bool {
        self.key.is_none() && self.value.is_empty() && !self.is_item()
    }

    fn name(&self) -> &'a str {
        self.key.unwrap_or_default().trim_matches(['"', '\''])
    }

    fn without_comment(&self) -> &'a str {
        self.value.split(" #").next().unwrap_or_default().trim_end()
    }

    /// Whether deeper lines are more of its value, whatever they look like.
    fn is_open(&self) -> bool {
        match self.value.as_bytes() {
            [] | [b'&' | b'!', ..] | [b'{' | b'[', .., b'}' | b']'] | b"\"\"" => false,
            [b'|' | b'>' | b'"' | b'\'' | b'{' | b'[', ..] => true,
            plain => plain.contains(&b' '),
        }
    }

    /// No manifest has a map for a key, which is what `{{` starts in YAML.
    fn is_template(&self) -> bool {
        let action = regex!(r"\A(?:\{\{(?:[-\s./$]|if|else|end|range|with)|\{%)");
        // On a line of its own, `{{word}}` is Jira's markup.
        self.value.starts_with("{{") && self.key.is_some()
            || self.value.starts_with('{') && action.is_match(self.value)
    }

    /// People write `problem: it hangs` too, and `logs:` above some text.
    fn is_field_of(&self, block: &Block, is_after_blank: bool, below: &str) -> bool {
        let Some(key) = self.key else { return false };
        let (name, value) = (self.name(), self.without_comment());
        let is_json = key.starts_with('"') && value.ends_with([',', '{', '[']);
        let is_quoted = value.starts_with(['"', '\'']) && value.ends_with(['"', '\'']);
        let is_sentence =
            value.contains(' ') && !is_quoted && !value.starts_with(['{', '[', '&', '!']);
        let takes_sentence = matches!(name, "message" | "description" | "action" | "reason")
            || name == "note" && block.kind == Some("Event") && !block.has("message");
        let is_caption = || {
            let next = below.lines().map(Line::new).find(|line| !line.is_blank());
            next.is_some_and(|it| it.indent > self.indent && !it.is_structure())
        };
        if is_json || !name.starts_with(|it: char| it.is_lowercase() || "<._".contains(it)) {
            return false;
        }
        if value.is_empty() {
            return is_essential(name) || !is_caption();
        }
        let is_valid = value.starts_with(['"', '\'']) || !value.contains(": ");
        !is_sentence || takes_sentence && is_valid && !is_after_blank
    }

    fn is_structure(&self) -> bool {
        self.key.is_some() || self.is_item() || self.value.starts_with(['{', '[', '}', ']'])
    }

    /// Whether it can only be more of this manifest, so that the line above is a mistake in it.
    fn carries_on(&self, block: &Block) -> bool {
        let is_begun = block.has("apiVersion") || block.has("kind");
        let is_inner = self.column > block.indent
            && self.name().starts_with(char::is_lowercase)
            && !matches!(self.name(), "apiVersion" | "kind");
        let is_own =
            self.column == block.indent && is_essential(self.name()) && !block.has(self.name());
        is_begun && self.indent >= block.indent && (is_inner || is_own)
    }
}

fn is_essential(key: &str) -> bool {
    matches!(key, "kind" | "metadata" | "spec" | "status")
}

/// The map that starts on this line, which may be one item of a list.
pub(super) fn block(text: &str, is_divider: impl Fn(&str) -> bool) -> Option<Block<'_>> {
    let mut block = Block::default();
    // The last of its own keys, and the indent of the list under that.
    let (mut field, mut list) = ("", None);
    // The column of the last key or dash, and whether that line has more of its value below.
    let (mut parent, mut is_open) = (0, false);
    let mut lacks_value = false;
    let (mut end, mut is_after_blank, mut is_first_child) = (0, false, false);
    for raw in text.split_inclusive('\n') {
        let start = end;
        end += raw.len();
        if is_open && indent_of(raw) > parent && !raw.trim().is_empty() {
            is_after_blank = false;
            extend(&mut block, field, end);
            continue;
        }
        let (line, below) = (Line::new(raw), &text[end..]);
        if start == 0 {
            block.indent = line.column;
            block.shape = if line.is_item() { Shape::Item } else { Shape::Map };
            line.is_field_of(&block, false, below).then_some(())?;
        } else if line.is_blank() {
            is_after_blank |= raw.trim().is_empty();
            continue;
        }
        let is_own = line.column == block.indent && (start == 0 || !line.is_item());
        let is_listed = line.is_item() && (is_first_child || list == Some(line.indent));
        if is_own && line.is_field_of(&block, is_after_blank, below) {
            // A chart may repeat `metadata`, but this is the next document.
            if !block.keys.insert(line.name()) && (line.name() == "items" || !line.value.is_empty())
            {
                break;
            }
            extend(&mut block, field, start);
            field = line.name();
            if field == "kind" {
                block.kind = Some(line.without_comment().trim_matches(['"', '\'']));
            }
            (list, is_first_child) = (None, line.without_comment().is_empty());
        } else if line.indent > block.indent || line.indent == block.indent && is_listed {
            if is_listed {
                list = Some(line.indent);
                // An item reaches to the next, so that a bad last line is not lost between them.
                extend(&mut block, field, start);
                block.items.extend((field == "items").then_some(start..end));
            }
            is_first_child = false;
            let is_value = line.indent > parent && start == block.len && lacks_value;
            if !line.is_structure() && !is_value {
                continue;
            }
        } else if !(line.is_template() || is_open && matches!(line.value, "]" | "}")) {
            let is_outer = line.indent < block.indent && line.is_structure();
            let next = Line::new(below.lines().next().unwrap_or_default());
            if is_outer || is_after_blank || is_divider(raw) || !next.carries_on(&block) {
                break;
            }
        }
        block.actions.extend(line.is_template().then_some(start));
        parent = if line.key.is_some() { line.column } else { line.indent };
        lacks_value = line.key.is_some() && line.value.is_empty();
        (is_open, is_after_blank) = (line.is_open(), false);
        extend(&mut block, field, end);
    }
    Some(block)
}

fn extend(block: &mut Block, field: &str, end: usize) {
    block.len = end;
    if let Some(item) = block.items.last_mut().filter(|_| field == "items") {
        item.end = end;
    }
}
