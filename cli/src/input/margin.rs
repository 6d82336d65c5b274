//! Takes off what a CI log, a mail or a chat has put around kubectl's lines. Every line keeps its number.
//!
//! No kind of margin is known by name. It is whatever stands before a line that kubectl is known to
//! print, if the lines next to that one have it too.

use std::borrow::Cow;

use super::pattern::pattern;

pub(super) fn strip(text: String) -> String {
    // A fence that shares its line with what it holds, and the right edge of k9s's frame.
    let frame = pattern!(
        r"(?m)^(?:```|\{code[^}\n]*\}|\{noformat\}|<pre>)(apiVersion:|kind:|Name:|\{|\[)",
        r"|([^\s`])(?:```|\{code\}|\{noformat\}|</pre>)$| +│$"
    );
    let changed = |text: Cow<str>| if let Cow::Owned(text) = text { Some(text) } else { None };
    let text = changed(without_margins(&text)).unwrap_or(text);
    changed(frame.replace_all(&text, "$1$2")).unwrap_or(text)
}

fn without_margins(text: &str) -> Cow<'_, str> {
    // A comment, a list's dash and a diff's sign mean something, so they start no margin.
    let known_line = pattern!(
        r#"(?m)^(?<indent>[ \t]*)(?<margin>(?:[^\s"{}#/*+;-]|#[0-9])[^\n"{}]*?[ \t>|\]]|>)[ \t]*"#,
        r#"(?:(?:apiVersion|kind): [A-Za-z0-9./]+ *│?$|"(?:apiVersion|kind)": "|Name: +\S+ *│?$"#,
        r#"|(?<inline>\[?\{ ?"(?:apiVersion|kind|items)")|LAST SEEN +TYPE|NAME +READY|NAMESPACE +[LN]A"#,
        r"|(?:Normal|Warning) +[A-Z][A-Za-z]+ +[0-9]+[dhms])"
    );
    let (mut plain, mut copied, mut searched) = (String::new(), 0, 0);
    while let Some(found) = known_line.captures_at(text, searched) {
        let (indent, margin, known) = (&found["indent"], &found["margin"], found.get_match());
        searched = known.end();
        let has_margin = |line: &&str| after(margin, line).is_some();
        let above = text[copied..known.start()].split_inclusive('\n').rev().take_while(has_margin);
        let below = text[known.start()..].split_inclusive('\n').take_while(has_margin);
        // This is a key in a manifest, and its value.
        if found.name("inline").is_some() && !indent.is_empty() && margin.ends_with(": ") {
            continue;
        }
        let start = known.start() - above.map(str::len).sum::<usize>();
        let end = known.start() + below.map(str::len).sum::<usize>();
        let lines = text[start..end].split_inclusive('\n');
        if lines.clone().nth(1).is_some() {
            plain.push_str(&text[copied..start]);
            // The indent stays, in case that these lines are a string in a manifest.
            plain.extend(lines.filter_map(|line| after(margin, line)).flat_map(|it| [indent, it]));
            (copied, searched) = (end, end.max(searched));
        }
    }
    if copied == 0 { text.into() } else { (plain + &text[copied..]).into() }
}

/// The rest of a line that has this margin, in which any number may stand for another.
fn after<'a>(margin: &'a str, line: &'a str) -> Option<&'a str> {
    let is_digit = |it: char| it.is_ascii_digit();
    let (mut wanted, mut line) = (margin.trim_end(), line.trim_start_matches([' ', '\t']));
    let separator = &margin[wanted.len()..];
    while let Some(next) = wanted.chars().next() {
        // Numbers are padded to a width.
        let [number, other] = [wanted, line].map(|it| it.trim_start_matches(' '));
        (wanted, line) = if number.starts_with(is_digit) && other.starts_with(is_digit) {
            (number.trim_start_matches(is_digit), other.trim_start_matches(is_digit))
        } else {
            let run = if next == ' ' { wanted.len() - number.len() } else { next.len_utf8() };
            (&wanted[run..], line.strip_prefix(&wanted[..run])?)
        };
    }
    line.strip_prefix(separator).or(line.trim().is_empty().then_some(line))
}
