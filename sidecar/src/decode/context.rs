//! What the decoders of all connections share.

use super::secrets::Fingerprints;
use crate::{call::CallId, inbox::Event};

#[derive(Default)]
pub(crate) struct Context {
    /// The output, for the caller to drain.
    pub(crate) events: Vec<Event>,
    pub(super) last_call: CallId,
    pub(super) earlier_secrets: Fingerprints,
}
