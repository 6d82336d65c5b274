//! What was not read, and the notes that say so.

use std::fmt;

use itertools::Itertools;

const MAX_NOTES: usize = 20;
const MAX_PLACES: usize = 3;

/// Why a part of the input gives no object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Gap {
    /// A manifest with a mistake in it.
    Broken(String),
    /// A dump that lacks its start or its end.
    CutShort,
    /// What stands before the first whole item of a list that has lost its start.
    Fragment,
    Template,
    /// A whole file or folder, with the reason.
    Skipped(&'static str),
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Broken(reason) => reason,
            Self::CutShort => "this dump is cut short, so some of its objects are missing",
            Self::Fragment => {
                "this dump is cut short at its start, so some of its objects are missing"
            }
            Self::Template => "skipped a template. Render it first, as `helm template` does",
            Self::Skipped(reason) => reason,
        })
    }
}

/// One note for each reason, in the order in which they were met.
#[derive(Default)]
pub(crate) struct Notes {
    notes: Vec<Note>,
    /// The places whose reasons found no room.
    others: usize,
}

struct Note {
    reason: String,
    places: Vec<String>,
    count: usize,
}

/// Line 0 is the whole file.
pub(crate) fn place(file: &str, line: usize) -> String {
    if line == 0 { file.into() } else { format!("{file}:{line}") }
}

impl Notes {
    pub(crate) fn add(&mut self, file: &str, line: usize, reason: impl fmt::Display) {
        let reason = reason.to_string();
        if let Some(note) = self.notes.iter_mut().find(|note| note.reason == reason) {
            note.count += 1;
            note.places.extend((note.count <= MAX_PLACES).then(|| place(file, line)));
        } else if self.notes.len() < MAX_NOTES {
            self.notes.push(Note { reason, places: vec![place(file, line)], count: 1 });
        } else {
            self.others += 1;
        }
    }

    pub(crate) fn into_lines(self) -> Vec<String> {
        let spell = |Note { reason, places, count }| match count - places.len() {
            0 => format!("{}: {reason}", places.join(", ")),
            more => format!("{} and {more} more: {reason}", places.join(", ")),
        };
        let others = (self.others > 0).then(|| format!("and {} more, not shown", self.others));
        self.notes.into_iter().map(spell).chain(others).collect_vec()
    }
}
