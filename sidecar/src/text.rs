//! Text from outside: cheap to share, and bounded in length.

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use mountguard_device as device;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub(crate) type Text = Arc<str>;

/// The most that is kept of any ID, path or message.
pub(crate) const MAX_TEXT: usize = 1024;

/// `None` for an empty field. Overlong text ends in its hash, so that two IDs never merge.
pub(crate) fn field(text: &str) -> Option<Text> {
    match text.len() {
        0 => None,
        1..=MAX_TEXT => Some(text.into()),
        _ => Some(format!("{}...{:.16}", prefix(text, MAX_TEXT - 19), sha256(text)).into()),
    }
}

/// The longest start of `text` that fits in `bytes`.
pub(crate) fn prefix(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

pub(crate) fn sha256(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))
}

pub(crate) fn or_empty(text: Option<&impl fmt::Display>) -> String {
    text.map(ToString::to_string).unwrap_or_default()
}

/// A CSI volume ID. It keeps its spelling, but Azure's compare without regard to case.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct VolumeId(Text);

impl VolumeId {
    pub(crate) fn new(id: &str) -> Option<Self> {
        field(id).map(Self)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    fn folded(&self) -> impl Iterator<Item = u8> {
        let fold = device::ignores_case(&self.0);
        self.0.bytes().map(move |byte| if fold { byte.to_ascii_lowercase() } else { byte })
    }
}

impl PartialEq for VolumeId {
    fn eq(&self, other: &Self) -> bool {
        device::same_volume(&self.0, &other.0)
    }
}

impl Eq for VolumeId {}

impl Hash for VolumeId {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        if device::ignores_case(&self.0) {
            self.0.to_ascii_lowercase().hash(hasher);
        } else {
            self.0.hash(hasher);
        }
    }
}

impl Ord for VolumeId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded().cmp(other.folded())
    }
}

impl PartialOrd for VolumeId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for VolumeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
