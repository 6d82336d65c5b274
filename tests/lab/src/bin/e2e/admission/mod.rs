//! The webhook against the real API server. Pods here never start, so no kubelet is needed.

pub(crate) mod lag;
pub(crate) mod modes;
pub(crate) mod outages;
pub(crate) mod races;
pub(crate) mod reservations;
pub(crate) mod server;
pub(crate) mod shapes;
pub(crate) mod workloads;

use mountguard_lab::api::Reply;
use mountguard_lab::forwarder::Link;
use mountguard_lab::objects::{Object, claim, unplaced};
use mountguard_lab::space::Space;
use mountguard_lab::webhook::{Options, Webhook};
use parking_lot::FairMutex;

/// Creates pods at the same moment, but never beside another test's burst. On a small machine,
/// several bursts together can outlast the longest timeout that a webhook may have.
fn burst(space: &Space, pods: &[Object]) -> Vec<Reply> {
    static TURN: FairMutex<()> = FairMutex::new(());
    let _turn = TURN.lock();
    space.create_at_once(pods)
}

/// The test can then break its link to the API server.
fn fail_closed_behind_a_link() -> Webhook {
    let (values, link) = (&["failClosed=true"], Some(Link::Open));
    Webhook::start(&Options { values, link, ..Options::default() })
}

/// Gives a namespace the claim `data`, which the pod `db` holds on `paper-1`.
fn held(space: Space) -> Space {
    space.create(&claim("data"));
    space.hold(unplaced("db", "data").label("app", "db"));
    space
}
