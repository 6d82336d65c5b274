//! Pods behind our gate.

use jiff::SignedDuration;
use mountguard_fixtures::objects::{self, NOW};
use mountguard_model::{Cache, GATE, STUCK};
use serde_json::json;

use crate::{Index, Lead, Standing, is_suspect};

#[test]
fn a_wait_in_line_is_nothing_for_the_controller_to_explain() {
    let marked = json!({"status": {"conditions": [{"type": STUCK, "status": "True"}]}});
    let pod = objects::pod("next").phase("Pending").with(marked);
    let gated = pod.clone().spec(json!({"schedulingGates": [{"name": GATE}]})).object();
    assert!(is_suspect(&pod.object()) && !is_suspect(&gated));
    assert_eq!((Lead::to(&pod.object()).len(), Lead::to(&gated).len()), (1, 0));

    let (mut index, id) = (Index::live(), gated.metadata().id(pod.kind()));
    index.apply(gated);
    assert_eq!(index.standing(&id, NOW, SignedDuration::ZERO), Standing::Elsewhere);
}
