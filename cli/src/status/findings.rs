//! The critical findings that the sidecars have now.

use mountguard_cluster::Sidecar;
use mountguard_cluster::sidecar::Observer;
use mountguard_proto::v1::{ListFindingsRequest, Severity};
use serde::Serialize;

use crate::connection::Connection;

const MAX_SIDECARS: usize = 128;

#[derive(Clone, Serialize)]
pub(super) struct Finding {
    pub kind: String,
    /// The driver's ID for it, where a controller's sidecar reports.
    pub node: String,
    pub volume_ids: Vec<String>,
    pub summary: String,
    /// As `NAMESPACE/POD`.
    pub sidecar: String,
}

pub(super) async fn critical(
    cluster: &Connection,
    namespace: Option<&str>,
) -> anyhow::Result<Vec<Finding>> {
    let mut sidecars = cluster.sidecars(namespace).await?.unwrap_or_default();
    if sidecars.len() > MAX_SIDECARS {
        cluster
            .note(format!("asked only {MAX_SIDECARS} of {} sidecars for findings", sidecars.len()));
        // A controller's sidecar sees every node.
        sidecars.sort_by_key(|sidecar| sidecar.node.is_some());
        sidecars.truncate(MAX_SIDECARS);
    }
    let question = async |_: &Sidecar, mut observer: Observer| {
        let active = ListFindingsRequest { active_only: true, ..ListFindingsRequest::default() };
        Ok(observer.list_findings(active).await?.into_inner().findings)
    };
    let answers = cluster.ask_each(&sidecars, question).await;
    let findings = answers.into_iter().flat_map(|(sidecar, findings)| {
        let critical = findings.into_iter().filter(|it| it.severity() == Severity::Critical);
        critical.map(move |it| Finding {
            kind: it.kind,
            node: sidecar.node.as_ref().map_or(it.node_id, ToString::to_string),
            volume_ids: it.volume_ids,
            summary: it.summary,
            sidecar: sidecar.to_string(),
        })
    });
    Ok(findings.collect())
}
