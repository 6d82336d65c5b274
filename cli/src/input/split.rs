//! Cuts a file into objects and the text between them.
//!
//! Wherever JSON or YAML starts, it is followed to its end. If its keys are a manifest's it is an
//! object, or a list whose items stand or fall one by one. All else is text.

mod block;
mod brackets;
mod indented;

use std::ops::Range;

use regex::regex;

pub(super) use self::block::Syntax;
use self::block::{Block, Shape, indent_of};
use super::gap::Gap;
use super::pattern::pattern;

pub(super) struct Part<'a> {
    pub role: Role<'a>,
    pub text: &'a str,
    /// Of its start, counted from 1.
    pub line: usize,
}

pub(super) enum Role<'a> {
    Text,
    /// Text right after an object, with no divider between. It may be the rest of that object.
    Tail(Document<'a>),
    /// A container's log, as `kubectl cluster-info dump` frames it.
    Log,
    Object(Object<'a>),
    Gap(Gap),
}

/// An object together with its tail.
pub(super) struct Document<'a> {
    pub object: Object<'a>,
    pub text: &'a str,
    pub line: usize,
    /// The tail does not start as a person's note or a program's output would.
    pub goes_on: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Object<'a> {
    pub syntax: Syntax,
    /// What a `PodList` or the like says that it is.
    pub kind: Option<&'a str>,
    pub is_item: bool,
    /// The dump breaks off here, perhaps in the middle of it.
    pub is_at_cut: bool,
    /// It is a template if it does not parse.
    pub has_actions: bool,
}

pub(super) fn parts(text: &str) -> Vec<Part<'_>> {
    let mut splitter = Splitter { text, parts: Vec::new(), done: 0, line: 1, last: 0..0 };
    // A map that is no manifest may be a caption above one, as `manifest:` is. Only its children
    // are looked at: deeper down, a manifest is an example or a script's input.
    let (mut at, mut caption_end, mut caption_indent) = (0, 0, 0);
    while at < text.len() {
        let rest = &text[at..];
        let is_line_start = at == 0 || text[..at].ends_with('\n');
        let is_captioned = at < caption_end;
        let is_caption = is_captioned
            && rest.as_bytes().get(caption_indent).is_some_and(u8::is_ascii_alphabetic);
        let yaml = || (is_line_start && !is_caption).then(|| indented::block(rest, is_divider))?;
        let line = || rest.split_inclusive('\n').next().unwrap_or_default();
        at += if let Some(block) = brackets::block(rest).or_else(yaml) {
            let is_yaml =
                block.syntax == Syntax::Yaml && !rest.trim_start().starts_with(['{', '[']);
            if splitter.take(at, &block) || is_captioned || !is_yaml {
                block.len
            } else if block.indent == 0 || block.keys.len() == 1 {
                (caption_end, caption_indent) = (at + block.len, block.indent);
                line().len()
            } else {
                block.len
            }
        } else if let Some(len) = brackets::stray_field(rest).or_else(|| annotations(rest)) {
            len
        } else if let Some(len) = container_log(rest) {
            splitter.push(Role::Log, at..at + len);
            len
        } else {
            let line = line();
            if line.starts_with("--- ") && brackets::block(&rest[4..]).is_some() {
                // A document may start on the line of its mark.
                splitter.skip(at..at + 4);
                at += 4;
                continue;
            } else if is_divider(line) {
                splitter.skip(at..at + line.len());
            } else if regex!(r#"\A\s*"kind": "[A-Za-z]*List""#).is_match(line) {
                splitter.take_fragment(at, indent_of(line));
                splitter.push(Role::Gap(Gap::CutShort), at..at + line.len());
            }
            line.len()
        };
    }
    splitter.skip(text.len()..text.len());
    splitter.parts
}

/// A fence, a prompt or the mark between documents. It belongs to neither of its neighbours.
fn is_divider(line: &str) -> bool {
    pattern!(
        r"\A[ \t]*(?:(?:```|~~~)[`~]*[\w-]*|\{(?:code|noformat|quote)[^}]*\}|</?(?:pre|code)>",
        r"|(?:---(?: +[!&]\S+)?|\.\.\.)(?:[ \t]*#.*)?",
        r"|(?:\(\S+\) )?(?:PS [^>\n]*>|[A-Z]:\\[^>\n]*>|\[[^\]\n]*\] ?[$#]|[\w.-]+@[^$#%\n]*[$#%]|[\w.~/-]* ?[$%❯➜>]|\+)",
        r" *(?:sudo )?(?:(?:kubectl|oc|k|helm|kustomize|cat|type|journalctl|microk8s|k3s)(?-u:\b).*)?",
        r"|(?:kubectl|oc) (?:get|describe|logs|events|-).*)\s*\z",
    )
    .is_match(line)
}

/// The length of that field of `kubectl describe`, which may quote a whole manifest.
fn annotations(text: &str) -> Option<usize> {
    let indent = indent_of(text);
    let mut lines =
        text[indent..].strip_prefix("Annotations:").map(|_| text.split_inclusive('\n'))?;
    let first = lines.next()?.len();
    Some(first + lines.take_while(|it| indent_of(it) > indent).map(str::len).sum::<usize>())
}

/// Its length, with the lines that frame it.
fn container_log(text: &str) -> Option<usize> {
    regex!(r"\A[ \t]*==== START logs for ").find(text)?;
    let end = regex!(r"==== END logs for .*\n?").find(text);
    Some(end.map_or(text.len(), |end| end.end()))
}

struct Splitter<'a> {
    text: &'a str,
    parts: Vec<Part<'a>>,
    /// All before this is dealt with. From there to the next part is text.
    done: usize,
    /// The line at `done`.
    line: usize,
    /// Where the last part is.
    last: Range<usize>,
}

impl<'a> Splitter<'a> {
    /// Takes the block at this offset, unless it is only text.
    fn take(&mut self, at: usize, block: &Block<'a>) -> bool {
        let (whole, text) = (at..at + block.len, &self.text[at..at + block.len]);
        if block.is_end_of_list() {
            self.take_fragment(at, block.indent);
            self.push(Role::Gap(Gap::CutShort), whole);
            return true;
        }
        let first_item = block.items.first().map_or("", |item| &text[item.clone()]);
        let has_objects = first_item.contains("apiVersion") && first_item.contains("metadata");
        let has_scalars = block.is_list() && block.items.len() > 1 && !first_item.contains(':');
        if has_scalars && block.listed().is_none() || !block.is_manifest() && !has_objects {
            return false;
        }
        let (syntax, is_item) = (block.syntax, block.shape == Shape::Item);
        if is_item {
            // In JSON the last line of the item before is not indented further.
            self.take_fragment(at, indent_of(text).saturating_sub((syntax == Syntax::Json).into()));
            // YAML's items can make a whole file, but JSON's have lost their bracket.
            let is_first = !matches!(
                self.parts.last().map(|part| &part.role),
                Some(Role::Gap(_) | Role::Object(Object { is_item: true, .. }))
            );
            if is_first && syntax == Syntax::Json {
                self.push(Role::Gap(Gap::Fragment), at..at);
            }
        }
        // An alias may reach from one item into another, and `items: [...]` has no dashes to cut at.
        let is_one_piece = || {
            syntax == Syntax::Yaml
                && (block.items.is_empty() || regex!(r"[:\[,-] *&[\w-]+\s").is_match(text))
        };
        if block.is_cut_short() || block.is_list() && !is_one_piece() {
            self.take_items(at, block);
        } else {
            let has_actions = block.has_action_in(&(0..block.len));
            let object = Object { syntax, kind: None, is_item, is_at_cut: false, has_actions };
            self.push(Role::Object(object), whole);
        }
        true
    }

    fn take_items(&mut self, at: usize, list: &Block<'a>) {
        let (syntax, kind) = (list.syntax, list.listed().filter(|kind| !kind.is_empty()));
        let (items, is_cut_short) =
            (if list.is_list() { &list.items[..] } else { &[] }, list.is_cut_short());
        self.skip(at..at);
        for item in items {
            let is_at_cut = is_cut_short && !list.is_unclosed && item.end == list.len;
            self.skip(self.done..at + item.start);
            let has_actions = list.has_action_in(item);
            let object = Object { syntax, kind, is_item: true, is_at_cut, has_actions };
            self.push(Role::Object(object), at + item.start..at + item.end);
        }
        let head = at..at + items.first().map_or(0, |item| item.start);
        let tail = self.done..at + list.len;
        // One page of the API server's answer names the next.
        let is_page =
            |range: Range<usize>| regex!(r#"[ "]continue"?: ?"?\w"#).is_match(&self.text[range]);
        if is_cut_short || [head, tail.clone()].into_iter().any(is_page) {
            self.push(Role::Gap(Gap::CutShort), tail);
        } else {
            self.skip(tail);
        }
    }

    /// Takes the lines just before this offset that are indented further. They are the end of an
    /// object, and as text they would be about whichever pod happens to be there.
    fn take_fragment(&mut self, end: usize, indent: usize) {
        let lines = self.text[self.done..end].split_inclusive('\n').rev();
        let inner = lines.take_while(|line| indent_of(line) > indent);
        let start = end - inner.map(str::len).sum::<usize>();
        // A cut by bytes takes the indent of the first line too.
        let is_first = start < end && self.done == 0 && self.text[..start].lines().nth(1).is_none();
        let range = if is_first { 0..end } else { start..end };
        if has_words(&self.text[range.clone()]) {
            self.push(Role::Gap(Gap::Fragment), range);
        }
    }

    fn push(&mut self, role: Role<'a>, range: Range<usize>) {
        self.skip(range.start..range.start);
        self.parts.push(Part { role, text: &self.text[range.clone()], line: self.line });
        self.skip(range.clone());
        self.last = range;
    }

    /// Ends the run of text before this range, and passes over the range.
    fn skip(&mut self, range: Range<usize>) {
        let before = &self.text[self.done..range.start];
        if has_words(before) {
            let role = self.document(range.start).map_or(Role::Text, Role::Tail);
            self.parts.push(Part { role, text: before, line: self.line });
        }
        self.line += self.text[self.done..range.end].bytes().filter(|it| *it == b'\n').count();
        self.done = range.end;
    }

    /// The last object and the text from there to this offset, if nothing parts them.
    fn document(&self, end: usize) -> Option<Document<'a>> {
        let last = self.parts.last().filter(|_| self.last.end == self.done)?;
        let Role::Object(object) = last.role else { return None };
        let is_content = |line: &&str| !matches!(line.trim().as_bytes(), [] | [b'#', ..]);
        let first = self.text[self.done..end].lines().find(is_content)?;
        let is_inner = indent_of(first) > indent_of(last.text)
            && first.trim_start().starts_with(char::is_lowercase);
        let goes_on = is_inner || regex!(r"\A(?:<{7}|={7}\z|>{7})").is_match(first);
        Some(Document { object, text: &self.text[self.last.start..end], line: last.line, goes_on })
    }
}

fn has_words(text: &str) -> bool {
    text.contains(char::is_alphanumeric)
}
