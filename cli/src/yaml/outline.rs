//! Where in a document's text each value stands.

use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span, StructureStyle};

pub(super) struct Node {
    /// From its first character to its last, without the comments that follow.
    pub range: Range<usize>,
    /// Zero if it has none.
    pub anchor: usize,
    pub shape: Shape,
}

pub(super) enum Shape {
    Scalar(ScalarStyle),
    Alias(usize),
    Collection { is_flow: bool, members: Vec<Member> },
}

/// An entry of a mapping, or an item of a sequence.
pub(super) struct Member {
    /// Where its key or its dash is.
    pub start: usize,
    pub key: Option<String>,
    pub value: Node,
}

/// The document must have been parsed before, which bounds its depth.
pub(super) fn of(text: &str) -> Option<Node> {
    let events = Parser::new_from_str(text).map_while(Result::ok);
    let is_structure = |(event, _): &(Event, Span)| {
        event.is_node() || matches!(event, Event::SequenceEnd | Event::MappingEnd)
    };
    let mut reader = Reader { text, events: events.filter(is_structure) };
    let first = reader.events.next()?;
    reader.node(&first, 0)
}

struct Reader<'a, I> {
    text: &'a str,
    events: I,
}

impl<'a, I: Iterator<Item = (Event<'a>, Span)>> Reader<'a, I> {
    /// `after` is the end of whatever came before it.
    fn node(&mut self, (event, span): &(Event<'a>, Span), after: usize) -> Option<Node> {
        let mut range = span.byte_range()?;
        let shape = match event {
            Event::Alias(anchor) => Shape::Alias(*anchor),
            Event::Scalar(_, style, ..) => {
                // A block scalar's span takes in the blank space after it, and an absent value has none.
                range.end = self.text[..range.end].trim_end().len();
                if range.is_empty() {
                    let end = after + self.text[after..].find([':', '-']).map_or(0, |at| at + 1);
                    range = end..end;
                }
                Shape::Scalar(*style)
            }
            Event::SequenceStart(style, ..) | Event::MappingStart(style, ..) => {
                let is_flow = *style == StructureStyle::Flow;
                let has_keys = matches!(event, Event::MappingStart(..));
                let (members, close) = self.members(has_keys, is_flow, after)?;
                range = match (members.first(), members.last()) {
                    (Some(first), Some(last)) if !is_flow => first.start..last.value.range.end,
                    _ => range.start..close,
                };
                Shape::Collection { is_flow, members }
            }
            _ => return None,
        };
        Some(Node { range, anchor: event.anchor_id().unwrap_or(0), shape })
    }

    /// Also returns the end of the closing bracket, if there is one.
    fn members(
        &mut self,
        has_keys: bool,
        is_flow: bool,
        mut after: usize,
    ) -> Option<(Vec<Member>, usize)> {
        let mut members = Vec::new();
        loop {
            let next = self.events.next()?;
            if !next.0.is_node() {
                let close = next.1.start.byte_offset()?;
                return Some((members, self.text.ceil_char_boundary(close + 1)));
            }
            let first = self.node(&next, after)?;
            let member = if has_keys {
                let key = next.0.scalar().map(|(key, _)| key.into());
                let value = self.events.next()?;
                Member { start: first.range.start, key, value: self.node(&value, first.range.end)? }
            } else {
                let start = first.range.start;
                let dash = (!is_flow).then(|| dash_before(self.text, start)).flatten();
                Member { start: dash.unwrap_or(start), key: None, value: first }
            };
            after = member.value.range.end;
            members.push(member);
        }
    }
}

/// Comments and an anchor may stand between an item and its dash.
fn dash_before(text: &str, item: usize) -> Option<usize> {
    let mut start = item;
    text[..item].split_inclusive('\n').rev().find_map(|line| {
        start -= line.len();
        Some(start + line.split(|it| it != ' ' && it != '-').next()?.rfind('-')?)
    })
}
