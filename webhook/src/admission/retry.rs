//! A controller's next try at a pod that we admitted, and that something else then refused.
//!
//! Each try has a new name, so it would meet the last one's reservation, and our rejection would hide
//! the real one. Nothing shows that the last try is dead: it may only be slow. So the new try gets
//! the old name. It is then no second pod, because the API server stores one pod of a name at most.

use std::sync::Arc;

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation};
use mountguard_model::{Kind, Pod, Text};
use mountguard_policy::Consumer;
use tokio::time::{Instant, timeout};

use super::context::Context;
use super::decision::Decision;

/// The API server cuts `generateName` to this, and adds [`RANDOM_LENGTH`] characters.
const MAX_STEM_LENGTH: usize = 58;
const RANDOM_LENGTH: usize = 5;

/// For a pod that has no name yet. It leaves half of the time to the other patches.
pub(super) async fn reuse_name(
    context: &Context,
    pod: &Pod,
    deadline: Instant,
) -> Option<PatchOperation> {
    pod.metadata.controller()?;
    let patience = deadline.duration_since(Instant::now()) / 2;
    let name = timeout(patience, Box::pin(last_try(context, pod, deadline))).await.ok()??;
    let path = PointerBuf::from_tokens(["metadata", "name"]);
    Some(PatchOperation::Add(AddOperation { path, value: name.as_str().into() }))
}

async fn last_try(context: &Context, pod: &Pod, deadline: Instant) -> Option<Text> {
    let consumer = Arc::new(Consumer::new(pod));
    if consumer.sources().iter().all(|source| context.leases.cached(source).entries.is_empty()) {
        return None;
    }
    let verdict = Decision::open(context, &consumer, deadline).await.ok()?.judge();
    let last_try = verdict.rejection()?.own_last_try()?;
    let is_unused = could_be_generated(&last_try.name, &pod.metadata.generate_name)
        && context.client.get(&last_try.of(Kind::Pod)).await.ok()?.is_none();
    is_unused.then(|| last_try.name.clone())
}

/// An Indexed Job has the index in its pods' names.
fn could_be_generated(name: &str, generate_name: &str) -> bool {
    let stem = generate_name.get(..MAX_STEM_LENGTH).unwrap_or(generate_name);
    !stem.is_empty() && name.strip_prefix(stem).is_some_and(|rest| rest.len() == RANDOM_LENGTH)
}
