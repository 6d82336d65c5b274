//! Where an object was defined, and which of several definitions lies nearest to that.

use std::path::{Path, PathBuf};
use std::rc::Rc;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Origin {
    pub file: Rc<PathBuf>,
    /// How often its file has defined the object before, as when two environments are piped in.
    pub repeat: usize,
}

/// A folder, a file, or one repeat in a file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Scope<'a> {
    path: &'a Path,
    repeat: Option<usize>,
}

impl Scope<'_> {
    pub(super) fn contains(self, origin: &Origin) -> bool {
        origin.file.starts_with(self.path) && self.repeat.is_none_or(|it| it == origin.repeat)
    }
}

impl Origin {
    /// All that it lies in, from the narrowest to the one that holds everything.
    pub(super) fn scopes(&self) -> impl Iterator<Item = Scope<'_>> {
        let paths = self.file.ancestors().chain(self.file.has_root().then_some(Path::new("")));
        let own = Scope { path: &self.file, repeat: Some(self.repeat) };
        [own].into_iter().chain(paths.map(|path| Scope { path, repeat: None }))
    }

    /// How much of their paths the two have in common.
    pub(super) fn closeness(&self, other: &Self) -> usize {
        let pairs = self.file.components().zip(other.file.components());
        pairs.take_while(|(one, other)| one == other).count() + usize::from(self == other)
    }

    pub(super) fn folder(&self) -> Option<&Path> {
        self.file.parent()
    }

    /// Among items that are sorted by their origins, the closest are next to where this one would go.
    pub(super) fn neighbours<'a, T>(
        &self,
        sorted: &'a [T],
        origin: impl Fn(&T) -> &Self,
    ) -> &'a [T] {
        let next = sorted.partition_point(|item| origin(item) < self);
        &sorted[next.saturating_sub(1)..sorted.len().min(next + 1)]
    }
}
