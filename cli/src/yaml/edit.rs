//! Turns the difference between two values into changes to the text of the first.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::ScalarStyle;

use super::emit;
use super::outline::{Member, Node, Shape};

type Fields = Map<String, Value>;

/// What becomes of a collection's members.
struct Plan<'a> {
    /// One for each that it has.
    fates: Vec<Fate<'a>>,
    added: Vec<(Option<&'a str>, &'a Value)>,
}

#[derive(Clone, Copy)]
enum Fate<'a> {
    Becomes {
        old: &'a Value,
        new: &'a Value,
    },
    Goes,
    /// A merge key, or one that a later one overrides.
    Untouched,
}

impl<'a> Plan<'a> {
    fn of(members: &[Member], old: &'a Value, new: &'a Value) -> Option<Self> {
        let plan = match (old, new) {
            (Value::Object(old), Value::Object(new)) => Self::for_mapping(members, old, new),
            (Value::Array(old), Value::Array(new)) => Self::for_sequence(old, new),
            _ => return None,
        };
        let keeps_any = plan.fates.iter().any(|fate| !matches!(fate, Fate::Goes));
        (keeps_any && plan.fates.len() == members.len()).then_some(plan)
    }

    fn for_mapping(members: &[Member], old: &'a Fields, new: &'a Fields) -> Self {
        let last: HashMap<_, _> =
            members.iter().filter_map(|it| Some((it.key.as_deref()?, it.start))).collect();
        let fates = members.iter().map(|member| {
            match member.key.as_deref().map(|key| (old.get(key), new.get(key), last[key])) {
                Some((Some(old), Some(new), start)) if start == member.start => {
                    Fate::Becomes { old, new }
                }
                Some((Some(_), None, _)) => Fate::Goes,
                _ => Fate::Untouched,
            }
        });
        let added = new
            .iter()
            .filter(|(key, value)| !last.contains_key(key.as_str()) && old.get(*key) != Some(value))
            .map(|(key, value)| (Some(key.as_str()), value));
        Self { fates: fates.collect(), added: added.collect() }
    }

    /// Items are only ever added at the end. Where there are too many, those that differ go.
    fn for_sequence(old: &'a [Value], new: &'a [Value]) -> Self {
        let (mut surplus, mut rest) = (old.len().saturating_sub(new.len()), new.iter().peekable());
        let fates = old.iter().map(|old| {
            if let Some(new) = rest.next_if(|new| surplus == 0 || *new == old) {
                return Fate::Becomes { old, new };
            }
            surplus -= 1;
            Fate::Goes
        });
        Self { fates: fates.collect(), added: rest.map(|item| (None, item)).collect() }
    }
}

/// Copies the text from start to end, making each change as it gets there.
pub(super) struct Editor<'a> {
    text: &'a str,
    newline: &'static str,
    copied: usize,
    out: String,
    /// An alias of one of these must be written out, or it would change too.
    changed_anchors: HashSet<usize>,
}

impl<'a> Editor<'a> {
    pub(super) fn apply(text: &'a str, root: &Node, old: &Value, new: &Value) -> String {
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let mut editor =
            Self { text, newline, copied: 0, out: String::new(), changed_anchors: HashSet::new() };
        editor.amend(root, old, new);
        editor.out + &text[editor.copied..]
    }

    /// Returns false if the node has to be written anew.
    fn amend(&mut self, node: &Node, old: &Value, new: &Value) -> bool {
        let is_same = old == new;
        if !is_same {
            self.changed_anchors.insert(node.anchor);
        }
        match &node.shape {
            Shape::Alias(anchor) => is_same && !self.changed_anchors.contains(anchor),
            Shape::Collection { is_flow, members } => match Plan::of(members, old, new) {
                Some(plan) => {
                    self.follow(&plan, members, *is_flow);
                    true
                }
                None => is_same,
            },
            Shape::Scalar(ScalarStyle::Literal | ScalarStyle::Folded) => is_same,
            Shape::Scalar(style) if !is_same && old.is_string() && new.is_string() => {
                self.splice(node.range.clone(), &emit::inline(new, *style));
                true
            }
            Shape::Scalar(_) => is_same,
        }
    }

    fn follow(&mut self, plan: &Plan, members: &[Member], is_flow: bool) {
        let mut kept: Option<&Member> = None;
        for (position, (member, fate)) in members.iter().zip(&plan.fates).enumerate() {
            let end = member.value.range.end;
            match *fate {
                Fate::Becomes { old, new } if !self.amend(&member.value, old, new) => {
                    let text = self.like(member, is_flow, member.key.as_deref(), new);
                    self.splice(member.start..end, &text);
                }
                Fate::Becomes { .. } | Fate::Untouched => {}
                Fate::Goes => {
                    // With the comma or the line break on one side of it.
                    let range = match (kept, self.margin(member)) {
                        (Some(_), _) if is_flow => members[position - 1].value.range.end..end,
                        (Some(_), Some(margin)) => {
                            let line = member.start - margin.len();
                            line.saturating_sub(self.newline.len())..self.end_of_line(end)
                        }
                        _ => member.start..members.get(position + 1).map_or(end, |it| it.start),
                    };
                    self.splice(range, "");
                    continue;
                }
            }
            kept = Some(member);
        }

        let Some(last) = members.last() else { return };
        for (key, value) in &plan.added {
            let (end, text) = (last.value.range.end, self.like(last, is_flow, *key, value));
            let (at, gap) = match (is_flow, self.margin(last)) {
                (true, None) => (end, ", ".into()),
                (true, Some(_)) => (end, format!(",{}", self.break_to(last))),
                (false, _) => (self.end_of_line(end), self.break_to(last)),
            };
            self.splice(at..at, &(gap + &text));
        }
    }

    /// A member, in the style and at the indentation of another.
    fn like(&self, model: &Member, is_flow: bool, key: Option<&str>, new: &Value) -> String {
        match (is_flow, self.margin(model)) {
            (true, None) => emit::flow(key, new, false).concat(),
            (true, Some(_)) => emit::flow(key, new, true).join(&self.break_to(model)),
            (false, _) => emit::block(key, new).join(&self.break_to(model)),
        }
    }

    /// The blank space before a member that starts its line.
    fn margin(&self, member: &Member) -> Option<&'a str> {
        let before = self.text[..member.start].trim_end_matches([' ', '\t']);
        before.ends_with('\n').then(|| &self.text[before.len()..member.start])
    }

    /// A line break, and blank space up to a member's column.
    fn break_to(&self, member: &Member) -> String {
        let line = self.text[..member.start].rsplit('\n').next().unwrap_or_default();
        let blank = line.chars().map(|it| if it == '\t' { it } else { ' ' });
        self.newline.chars().chain(blank).collect()
    }

    fn end_of_line(&self, from: usize) -> usize {
        self.text[from..].find(['\r', '\n']).map_or(self.text.len(), |length| from + length)
    }

    fn splice(&mut self, range: Range<usize>, text: &str) {
        self.out.extend([&self.text[self.copied..range.start.max(self.copied)], text]);
        self.copied = range.end.max(self.copied);
    }
}
