//! A controller's duties over the fake API server, on a paused clock.

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use mountguard_cluster::{Client, Home, Index};
use mountguard_fixtures::api_server::{ApiServer, now};
use mountguard_log::Log;
use mountguard_policy::settings::Rwo;
use tokio::time::{sleep, timeout};

use crate::args::{Settings, SickNode};
use crate::context::Context;
use crate::known::{Known, sweep_forever};
use crate::metrics::Metrics;

pub(crate) const DEFAULTS: Settings = Settings {
    stuck_after: SignedDuration::from_secs(20),
    sick_node: SickNode::Report,
    rwo: Rwo::Deny,
    claim_annotations: true,
};

/// A leader that has just synced.
pub(crate) async fn leader(server: &ApiServer, settings: Settings) -> Context {
    let client = Client::new(server.client(), Duration::from_mins(1));
    let mut known = Known::new();
    known.clock = now;
    let known = Index::watch(&client, known);
    tokio::spawn(sweep_forever(known.clone()));
    while !known.read().has_synced() {
        sleep(Duration::from_millis(100)).await;
    }
    let metrics = Arc::new(Metrics::new(&client, Arc::<Log>::default()));
    let home = Home::new(client.clone(), "mountguard", client.follow_owner("mountguard", None));
    let mut context = Context::new(settings, home, known, metrics, None);
    context.clock = now;
    context
}

/// Lets a duty go on for this long.
pub(crate) async fn pass(seconds: u64, duty: impl Future) {
    assert!(timeout(Duration::from_secs(seconds), duty).await.is_err(), "a duty has ended");
}
