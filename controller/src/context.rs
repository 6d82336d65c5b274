//! What a duty works with, for as long as this replica leads and is switched on.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mountguard_cluster::{Client, Error, Home, Index, Notice, Term};
use mountguard_model::{Object, ObjectRef};
use tokio::time::Instant;
use tracing::warn;

use crate::args::Settings;
use crate::known::{Dossier, Known};
use crate::metrics::{Act, Metrics, Outcome};
use crate::pace::Pace;
use crate::writer::Writer;

const READS_PER_SECOND: u32 = 200;
/// Time for a new leader to hear from the sidecars what the last one knew.
const SETTLING: Duration = Duration::from_secs(10);

pub(crate) struct Context {
    pub settings: Settings,
    pub client: Client,
    pub home: Home,
    pub known: Index<Known>,
    pub metrics: Arc<Metrics>,
    pub writer: Writer,
    pub clock: fn() -> Timestamp,
    /// Until then, that nothing is known of some trouble does not show it to be over.
    pub settled: Instant,
    reads: Pace,
}

impl Context {
    pub(crate) fn new(
        settings: Settings,
        home: Home,
        known: Index<Known>,
        metrics: Arc<Metrics>,
        term: Option<Term>,
    ) -> Self {
        Self {
            writer: Writer::new(metrics.clone(), term),
            clock: Timestamp::now,
            settled: Instant::now() + SETTLING,
            reads: Pace::per_second(READS_PER_SECOND),
            settings,
            client: home.client.clone(),
            home,
            known,
            metrics,
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// The object as the API server has it now.
    pub(crate) async fn read(&self, id: &ObjectRef) -> Result<Option<Object>, Error> {
        self.reads.turn().await;
        self.client.get(id).await
    }

    /// Brings all that this object's diagnosis reads into the index. The watches keep it up to date
    /// there for as long as the dossier is held.
    pub(crate) async fn gather(
        &self,
        subject: &ObjectRef,
        dossier: &mut Dossier,
    ) -> Result<(), Error> {
        dossier.reopen();
        loop {
            let missing = self.known.write().cache.extend(dossier, subject);
            if missing.is_empty() {
                return Ok(());
            }
            for id in missing {
                // Another dossier may have asked for it meanwhile.
                if self.known.read().cache.lacks(&id) {
                    let found = Box::pin(self.read(&id)).await?;
                    self.known.write().cache.receive(&id, found);
                }
            }
        }
    }

    /// As [`gather`](Self::gather), and says whether it could.
    pub(crate) async fn gather_or_warn(&self, id: &ObjectRef, dossier: &mut Dossier) -> bool {
        let complain = |error: &_| {
            warn!(object = %id, namespace = %id.namespace, %error, "cannot read its evidence");
        };
        self.gather(id, dossier).await.inspect_err(complain).is_ok()
    }

    pub(crate) async fn publish(&self, notice: &Notice) -> Outcome {
        let write = Box::pin(self.client.publish(notice, self.now()));
        self.writer.act(Act::Event, &notice.about.id, write).await
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.metrics.forget_findings();
    }
}
