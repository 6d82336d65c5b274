//! Cuts a file at fences, prompts and `---`, and tells manifests from other text.

use std::sync::LazyLock;

use regex::{Regex, regex};

/// A line that belongs to neither of its neighbours. Deeper indentation means a YAML block scalar.
#[allow(clippy::unwrap_used, reason = "the pattern is part of the program")]
static DIVIDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
    r"(?m)^(?: {0,3}(?:```|~~~)[\w-]*[ \t]*$|(?:---|\.\.\.)(?:[ \t]+#.*|[ \t]*)$",
    r"|(?:\(\S+\) )?(?:PS [^>\n]*>|[A-Z]:\\[^>\n]*>|\[[^\]\n]*\] ?[$#]|[\w.-]+@[^$#%\n]*[$#%]|[\w.~/-]* ?[$%❯➜>])",
    r" *(?:sudo )?(?:(?:kubectl|oc|k|helm|kustomize|cat|type|journalctl|microk8s|k3s)\b.*)?$",
    r"|(?:kubectl|oc) (?:get|describe|logs|events|-).*$)",
)).unwrap()
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Syntax {
    Json,
    Yaml,
    Text,
}

pub(super) struct Part<'a> {
    pub syntax: Syntax,
    pub text: &'a str,
    /// Of its start, counted from 1.
    pub line: usize,
}

pub(super) fn parts(text: &str) -> impl Iterator<Item = Part<'_>> {
    let mut line = 1;
    let parts = DIVIDER.split(text).flat_map(tell_apart).map(move |(syntax, text)| {
        let part = Part { syntax, text, line };
        line += text.matches('\n').count();
        part
    });
    parts.filter(|part| !part.text.trim().is_empty())
}

/// What stands before a manifest, and the manifest.
fn tell_apart(text: &str) -> [(Syntax, &str); 2] {
    let json = regex!(r#"(?m)^ {0,4}(?:\[\s*)?\{\s*"(?:apiVersion|kind|items|metadata)""#);
    let json = json.find(text).map(|found| found.start());
    let is_json = json.is_some_and(|start| text[..start].trim().is_empty())
        || text.trim_start().starts_with("{\n") && text.contains("\"apiVersion\"");
    let yaml_start = || regex!(r#"(?m)^ *(?:- |\{ *)?["']?[a-z][a-zA-Z]*["']?:(?: |$)"#).find(text);
    let has_kind = regex!(
        r#"(?m)^[ \t]*(?:- |\{ *)?["']?(?:apiVersion|kind)["']?:[ \t]+["']?[\w./-]+["']?(?:[ \t]*$|,|[ \t]+#)"#
    );
    let yaml = || has_kind.find(text).and_then(|_| yaml_start()).map(|found| found.start());
    let (syntax, start) = match (is_json, json) {
        (true, _) => (Syntax::Json, 0),
        (false, None) => (Syntax::Yaml, yaml().unwrap_or(text.len())),
        (false, Some(json)) => match yaml() {
            Some(yaml) if yaml < json => (Syntax::Yaml, yaml),
            _ => (Syntax::Json, json),
        },
    };
    // `kubectl describe` may quote a manifest in an annotation.
    let is_described = regex!(r"(?m)^(?:Name|Events):\s").is_match(&text[..start]);
    let start = if is_described { text.len() } else { start };
    [(Syntax::Text, &text[..start]), (syntax, &text[start..])]
}
