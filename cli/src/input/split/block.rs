//! What a glance at some JSON or YAML shows, before any of it is parsed.

use std::collections::HashSet;
use std::ops::Range;

use mountguard_model::Kind;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::input) enum Syntax {
    Json,
    #[default]
    Yaml,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Shape {
    #[default]
    Map,
    /// A map that is an item of a list, but did not come with that list.
    Item,
    Array,
}

/// One map, or one JSON array of them. Offsets count from its first line.
#[derive(Default)]
pub(super) struct Block<'a> {
    pub syntax: Syntax,
    pub len: usize,
    /// Only its own, not those of the maps inside it.
    pub keys: HashSet<&'a str>,
    pub kind: Option<&'a str>,
    /// The maps under `items`.
    pub items: Vec<Range<usize>>,
    pub indent: usize,
    pub shape: Shape,
    /// A bracket is still open at its end.
    pub is_unclosed: bool,
    /// The lines that start as a template's actions do, in order. So may a line of a folded string.
    pub actions: Vec<usize>,
}

impl<'a> Block<'a> {
    pub(super) fn has(&self, key: &str) -> bool {
        self.keys.contains(key)
    }

    pub(super) fn has_action_in(&self, range: &Range<usize>) -> bool {
        let next = self.actions.partition_point(|at| *at < range.start);
        self.actions.get(next).is_some_and(|at| range.contains(at))
    }

    /// A chart, its values and a log may each have one of a manifest's keys, but not two. What is
    /// indented may be a reference to an object, which has `apiVersion` and `kind` too.
    pub(super) fn is_manifest(&self) -> bool {
        let count = |keys: &[&str]| keys.iter().filter(|key| self.has(key)).count();
        let has_kind = self.kind.is_some_and(|kind| kind.starts_with(char::is_uppercase));
        let names = usize::from(has_kind) + count(&["apiVersion"]);
        let is_event = count(&["involvedObject", "regarding"]) > 0;
        let is_stored = is_event || count(&["spec", "status"]) == 2;
        match self.has("metadata") {
            _ if names > 0 && (is_event || self.has("items")) => true,
            // The items of a `PodList` do not repeat their kind.
            true if is_stored && self.shape != Shape::Map => true,
            true => has_kind || names > 0 && self.indent == 0,
            false if self.indent > 0 || self.shape == Shape::Item => names == 2 && self.has("spec"),
            false => names > 0 && names + count(&["spec"]) > 1,
        }
    }

    /// The `Pod` of a `PodList`. It is empty for a plain `List`.
    pub(super) fn listed(&self) -> Option<&'a str> {
        self.kind?.strip_suffix("List")
    }

    /// The lines that end a list in kubectl's YAML, without the list.
    pub(super) fn is_end_of_list(&self) -> bool {
        let is_built_in =
            self.listed().is_some_and(|it| it.is_empty() || Kind::parse(it).is_some());
        is_built_in && self.syntax == Syntax::Yaml && !self.has("items") && !self.has("spec")
    }

    /// A custom resource may have a field `items` too, and a cut may leave `kind: Li`.
    pub(super) fn is_list(&self) -> bool {
        let is_named = self.kind.is_none() || self.listed().is_some();
        let is_clipped = |kind: &str| {
            let mut lists = Kind::all().map(Kind::name).chain([""]);
            !self.has("metadata") && lists.any(|it| format!("{it}List").starts_with(kind))
        };
        self.shape == Shape::Array
            || self.has("items") && (is_named || self.kind.is_some_and(is_clipped))
    }

    /// kubectl's YAML has no bracket to close, but ends a list with its kind.
    pub(super) fn is_cut_short(&self) -> bool {
        let lacks_kind = self.is_list() && self.listed().is_none();
        self.is_unclosed || self.syntax == Syntax::Yaml && self.shape != Shape::Array && lacks_kind
    }
}

pub(super) fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}
