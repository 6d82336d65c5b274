//! Deleting the tenants' Leases of claims that are gone.

use std::time::Duration;

use mountguard_cluster::Error;
use mountguard_model::Kind;
use tokio::time::sleep;
use tracing::warn;

use super::desk::Desk;
use crate::metrics::Act;

const FIRST_AFTER: Duration = Duration::from_mins(1);
const EVERY: Duration = Duration::from_mins(30);

pub(super) async fn forever(desk: &Desk<'_>) {
    sleep(FIRST_AFTER).await;
    loop {
        if let Err(error) = Box::pin(once(desk)).await {
            warn!(%error, "cannot sweep up the Leases of deleted claims");
        }
        sleep(EVERY).await;
    }
}

async fn once(Desk { context, .. }: &Desk<'_>) -> Result<(), Error> {
    for tenancy in context.home.tenancies().await? {
        let claim = tenancy.claim.of(Kind::PersistentVolumeClaim);
        if !claim.name.is_empty() && context.read(&claim).await?.is_none() {
            context.writer.act(Act::Clear, &claim, context.home.end_tenancy(&tenancy)).await;
        }
    }
    Ok(())
}
