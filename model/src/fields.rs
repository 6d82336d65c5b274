//! How the fields of every object are read.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

/// A string that needs no allocation when it is short, as most names are.
pub type Text = compact_str::CompactString;

/// Empty if it is absent, or one of the times that Kubernetes takes and jiff does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(Option<Timestamp>);

impl Time {
    pub fn get(self) -> Option<Timestamp> {
        self.0
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Text::deserialize(deserializer).map(|text| Self(text.parse().ok()))
    }
}

/// Declares structs whose fields are public, in camel case, and the default when missing or null.
macro_rules! fields {
    ($(
        $(#[$outer:meta])* $name:ident $(<$parameter:ident = $default:ty>)?
        { $($(#[$inner:meta])* $field:ident: $type:ty),+ $(,)? }
    )+) => {$(
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
        $(#[$outer])*
        #[serde(default, rename_all = "camelCase")]
        #[allow(clippy::struct_field_names, reason = "Kubernetes chose them")]
        pub struct $name $(<$parameter = $default>)? {
            $($(#[$inner])* #[serde(with = "crate::fields::nullable")] pub $field: $type),+
        }
    )+};
}
pub(crate) use fields;

pub(crate) mod nullable {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(crate) fn deserialize<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        Option::deserialize(deserializer).map(Option::unwrap_or_default)
    }

    /// As an option because it is read as one, which matters in a binary format.
    pub(crate) fn serialize<S: Serializer>(
        value: &impl Serialize,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.serialize_some(value)
    }
}
