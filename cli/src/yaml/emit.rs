//! New values as text that YAML 1.1 and 1.2 read alike.

use serde_json::Value;
use serde_saphyr::granit_parser::ScalarStyle;

use crate::output::printable_json;

/// What YAML 1.1 takes for something other than a string.
const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

/// On one line, and in this style if that is safe.
pub(super) fn inline(value: &Value, style: ScalarStyle) -> String {
    let is_printable = |text: &str| text.chars().all(|it| matches!(it, ' '..='~'));
    match (value.as_str(), style) {
        (Some(text), ScalarStyle::Plain) if is_plain(text) => text.into(),
        (Some(text), ScalarStyle::Plain | ScalarStyle::SingleQuoted) if is_printable(text) => {
            format!("'{}'", text.replace('\'', "''"))
        }
        _ => printable_json(&value.to_string()).into_owned(),
    }
}

fn is_plain(text: &str) -> bool {
    let word = text.strip_prefix("--").or(text.strip_prefix('-')).unwrap_or(text);
    word.starts_with(|it: char| it.is_ascii_alphabetic() || it == '/')
        && word.chars().all(|it| it.is_ascii_alphanumeric() || "-_./:=@".contains(it))
        && !word.ends_with(':')
        && !KEYWORDS.iter().any(|keyword| word.eq_ignore_ascii_case(keyword))
}

/// The lines of a block mapping's entry or, with no key, of a block sequence's item.
pub(super) fn block(key: Option<&str>, value: &Value) -> Vec<String> {
    let mut inner: Vec<_> = match value {
        Value::Array(items) => items.iter().flat_map(|item| block(None, item)).collect(),
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(key, _)| *key != "name");
            fields.into_iter().flat_map(|(key, value)| block(Some(key), value)).collect()
        }
        _ => Vec::new(),
    };
    let lead = key.map_or("-".into(), |key| inline(&key.into(), ScalarStyle::Plain) + ":");
    let head = match key {
        _ if inner.is_empty() => format!("{lead} {}", inline(value, ScalarStyle::Plain)),
        Some(_) => lead,
        None => format!("{lead} {}", inner.remove(0)),
    };
    [head].into_iter().chain(inner.iter().map(|line| format!("  {line}"))).collect()
}

/// The same inside brackets. It is JSON, since the document may be.
pub(super) fn flow(key: Option<&str>, value: &Value, is_spread: bool) -> Vec<String> {
    let key = key.map(|key| format!("{}: ", Value::from(key))).unwrap_or_default();
    let json = if is_spread { format!("{key}{value:#}") } else { format!("{key}{value}") };
    printable_json(&json).lines().map(String::from).collect()
}
