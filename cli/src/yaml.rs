//! Changes a YAML or JSON document in place, so that its comments, order and spelling survive.
//!
//! Only what differs between the old value and the new is written. The result is parsed again, and
//! is refused unless it means exactly the new value.

mod edit;
mod emit;
mod outline;
#[cfg(test)]
mod tests;

use serde_json::Value;

use self::edit::Editor;
use crate::manifest::{self, ParseError};

/// Cuts where kubectl does. The pieces add up to the text, and each comes with its first line.
pub(crate) fn documents(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_marker = |at: &usize| text[at + 3..].chars().next().is_none_or(char::is_whitespace);
    let cuts = text.match_indices("\n---").map(|(at, _)| at + 1).filter(is_marker);
    cuts.chain([text.len()]).scan((0, 1), |(start, line), end| {
        let document = (*line, &text[*start..end]);
        (*start, *line) = (end, *line + document.1.matches('\n').count());
        Some(document)
    })
}

pub(crate) fn parse(document: &str) -> Result<Value, ParseError> {
    manifest::yaml(document)
}

/// `old` is what the document means now.
pub(crate) fn rewrite(document: &str, old: &Value, new: &Value) -> Option<String> {
    let body = document.trim_start_matches('\u{feff}');
    let edited = Editor::apply(body, &outline::of(body)?, old, new);
    let mark = &document[..document.len() - body.len()];
    (parse(&edited).ok()? == *new).then(|| format!("{mark}{edited}"))
}
