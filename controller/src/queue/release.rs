//! The writes of a release.
//!
//! ```text
//! each claim's tenants ──> each claim's reservations ──> the pod's gate
//! ```
//!
//! Each is made only if its object is still as the facts had it. The first keeps other releases out
//! for as long as the pod exists, and the second keeps admissions out. So a leader that stalls before
//! the third can only do what the next one does too.

use std::sync::Arc;

use futures::TryFutureExt;
use jiff::Timestamp;
use mountguard_cluster::{Entry, LIFETIME, Notice, Reservations, Target};
use mountguard_model::{Kind, Pod};
use mountguard_policy::gate::{Claim, MAX_TENANTS, Release, Tenant};
use mountguard_policy::sharing::Reservation;
use mountguard_policy::{Consumer, VolumeSource};

use super::desk::Desk;
use super::inquiry::{Books, Findings};
use super::words;
use crate::metrics::{Act, Outcome};

pub(super) async fn carry_out(
    desk: &Desk<'_>,
    pod: &Pod,
    release: &Release,
    findings: &Findings,
) -> Result<(), Outcome> {
    let Desk { context, writer, .. } = desk;
    let (client, home, id) = (&context.client, &context.home, pod.id());
    let claims = release
        .claims
        .iter()
        .filter_map(|it| findings.facts.claims.get(it).zip(findings.books.get(it)));
    for (claim, Books { tenancy, .. }) in claims.clone() {
        let write = home.set_tenants(tenancy, claim.tenants_with(&Tenant::of(pod)), context.now());
        writer.act(Act::Reserve, &id, write).await.done()?;
    }
    for (claim, Books { tenancy, reservations }) in claims {
        let (source, now) = (VolumeSource::Claim(tenancy.claim.clone()), context.now());
        let write = home.reserve(&source, with_entry(desk, claim, reservations, pod, now), now);
        writer.act(Act::Reserve, &id, write.map_ok(drop)).await.done()?;
    }
    let mut target = Target::new(Kind::Pod, &pod.metadata);
    if let Some(node) = &release.nominee {
        // Only a hint, so the pod goes without it too.
        writer.act(Act::Nominate, &id, client.nominate(&mut target, node)).await;
    }
    writer
        .act(Act::Release, &id, client.lift_gate(&target, release.pin.as_deref()))
        .await
        .done()?;

    let since = pod.ticket().map(|it| it.at).or(pod.metadata.created());
    since.inspect(|it| {
        context
            .metrics
            .queue_wait
            .observe(context.now().duration_since(*it).as_secs_f64().max(0.0));
    });
    let text = words::released(release, &findings.facts);
    let notice =
        Notice { about: target, is_warning: false, reason: "Released", topic: String::new(), text };
    writer.act(Act::Event, &id, client.publish(&notice, context.now())).await;
    Ok(())
}

/// Entries of pods that are known to have stopped go, or the next leader would wait for them.
fn with_entry(
    desk: &Desk<'_>,
    claim: &Claim,
    listed: &Reservations,
    pod: &Pod,
    now: Timestamp,
) -> Reservations {
    let (mut listed, known) = (listed.clone(), desk.context.known.read());
    let endings = pod.claims().flat_map(|(_, it)| known.cache.endings.on(&it));
    // A tenant that was deleted behind its gate has no ending.
    let former = claim.users.iter().filter(|it| it.ended().is_some());
    let void: Vec<_> =
        endings.chain(former).map(|it| &it.tenant.uid).chain([&pod.metadata.uid]).collect();
    listed
        .entries
        .retain(|it| it.reservation.expires > now && !void.contains(&&it.reservation.pod.uid));
    let reservation = Reservation { pod: Arc::new(Consumer::new(pod)), expires: now + LIFETIME };
    listed.entries.push(Entry { reservation, since: known.pods_version() });
    listed
}

/// Makes tenants of the pods that had no gate. After they have gone, only the Lease can tell the
/// next leader whose claim it was.
pub(super) async fn adopt(desk: &Desk<'_>, claim: &Claim, Books { tenancy, .. }: &Books) {
    let tenants = claim.tenants();
    let is_new = |tenant: &Tenant| tenancy.tenants.iter().all(|it| it.uid != tenant.uid);
    if tenants.len() <= MAX_TENANTS && tenants.iter().any(is_new) {
        let write = desk.context.home.set_tenants(tenancy, tenants, desk.context.now());
        desk.writer.act(Act::Reserve, &tenancy.claim.of(Kind::PersistentVolumeClaim), write).await;
    }
}
