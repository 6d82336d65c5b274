//! How the last pods of each claim ended. Once a pod is gone, only the watch has shown whether its
//! containers stopped first.

use hashlink::LinkedHashMap;
use jiff::Timestamp;
use mountguard_model::{ObjectRef, Pod};
use mountguard_policy::gate::{Stay, Tenant, User};

use super::key::Key;

const MAX_CLAIMS: usize = 4096;
const MAX_PER_CLAIM: usize = 8;

#[derive(Default)]
pub(crate) struct Endings {
    /// The least recent first, among the claims and within each.
    by_claim: LinkedHashMap<Key, Vec<User>>,
    /// A pod that is gone and is not here may have vanished as late as this.
    pub horizon: Timestamp,
}

impl Endings {
    pub(super) fn record(&mut self, pod: &Pod, now: Timestamp) {
        let user = User { tenant: Tenant::of(pod), stay: Stay::after(pod, now) };
        for (_, claim) in pod.claims() {
            let mut all = self.by_claim.remove(&Key::of(&claim)).unwrap_or_default();
            all.reserve_exact(1);
            all.push(user.clone());
            let mut forgotten: Vec<_> =
                all.drain(..all.len().saturating_sub(MAX_PER_CLAIM)).collect();
            self.by_claim.insert(Key::of(&claim), all);
            if self.by_claim.len() > MAX_CLAIMS {
                forgotten.extend(self.by_claim.pop_front().into_iter().flat_map(|it| it.1));
            }
            for user in forgotten {
                if let Stay::Vanished(at) = user.stay {
                    self.horizon = self.horizon.max(at);
                }
            }
        }
    }

    pub(crate) fn on(&self, claim: &ObjectRef) -> &[User] {
        self.by_claim.get(&Key::of(claim)).map_or(&[], Vec::as_slice)
    }
}
