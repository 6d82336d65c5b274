//! The writes. One pod's failure does not stop the others.

use std::cell::Cell;

use futures::{StreamExt, stream};
use mountguard_cluster::{Client, Error, Target};
use mountguard_model::{Kind, Object, Pod};

use crate::connection::Connection;

const AT_ONCE: usize = 16;
const MAX_ATTEMPTS: usize = 8;
/// After so many in a row, each further pod would only wait for the same timeout.
const MAX_UNANSWERED: usize = 2 * AT_ONCE;

pub(super) enum Outcome {
    /// By us, or by someone else in the meantime.
    Lifted,
    /// A new pod of that name is not the one that was seen.
    Gone,
    Failed(String),
}

/// In the order of the pods.
pub(super) async fn all(cluster: &Connection, pods: &[Pod]) -> Vec<Outcome> {
    let unanswered = Cell::new(0);
    let lift = async |pod| {
        if unanswered.get() >= MAX_UNANSWERED {
            return Outcome::Failed("not tried, since the API server has stopped answering".into());
        }
        let outcome = one(&cluster.client, pod).await;
        let is_silent = matches!(outcome, Err(Error::Unreachable(_) | Error::TimedOut(_)));
        unanswered.set(if is_silent { unanswered.get() + 1 } else { 0 });
        outcome.unwrap_or_else(|error| match error {
            // Its words say which right is missing, or which policy objects.
            Error::Refused { code: 403, message } if !message.is_empty() => {
                Outcome::Failed(message)
            }
            other => Outcome::Failed(cluster.describe(other)),
        })
    };
    stream::iter(pods).map(lift).buffered(AT_ONCE).collect().await
}

async fn one(client: &Client, pod: &Pod) -> Result<Outcome, Error> {
    let mut target = Target::new(Kind::Pod, &pod.metadata);
    for _ in 0..MAX_ATTEMPTS {
        match client.lift_gate(&target, None).await {
            Err(error) if error.code() == Some(409) => {}
            Err(error) if error.code() == Some(404) => return Ok(Outcome::Gone),
            done => return done.map(|()| Outcome::Lifted),
        }
        match client.get(&target.id).await? {
            Some(Object::Pod(now)) if now.metadata.uid == target.uid => {
                if !now.has_our_gate() {
                    return Ok(Outcome::Lifted);
                }
                target.version = now.metadata.resource_version;
            }
            _ => return Ok(Outcome::Gone),
        }
    }
    Ok(Outcome::Failed(format!("it changed before each of {MAX_ATTEMPTS} attempts")))
}
