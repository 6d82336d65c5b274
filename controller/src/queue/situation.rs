//! Why a line does not move.

use std::sync::Arc;

use mountguard_model::Text;
use mountguard_policy::gate::{Wait, Waiter};
use tokio::time::Instant;

#[derive(Clone)]
pub(super) struct Situation {
    pub next: Arc<Waiter>,
    /// None if the controller fails to read or to write.
    pub wait: Option<Wait>,
    pub holder: Option<Text>,
    /// Since when that pod has had that wait.
    pub since: Instant,
}
