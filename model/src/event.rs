//! Events.

use crate::fields::{Text, Time, fields};
use crate::meta::{ObjectMeta, Reference};

fields! {
    /// From either API group.
    Event {
        metadata: ObjectMeta,
        #[serde(alias = "regarding")]
        involved_object: Reference,
        r#type: Text,
        reason: Text,
        #[serde(alias = "note")]
        message: String,
        #[serde(alias = "deprecatedFirstTimestamp")]
        first_timestamp: Time,
        #[serde(alias = "deprecatedLastTimestamp")]
        last_timestamp: Time,
        event_time: Time,
        series: EventSeries,
        #[serde(alias = "deprecatedSource")]
        source: EventSource,
    }
    EventSource { host: Text }
    EventSeries { last_observed_time: Time }
}
