//! Finds what a fix names outside the namespace that was asked about: the drivers' pods, and our own install.

use std::collections::BTreeSet;

use futures::future::join_all;
use mountguard_cluster::Query;
use mountguard_diagnosis::Index;
use mountguard_model::{Kind, Pod, Text, Workload};

use crate::connection::Connection;

const MAX_NODES: usize = 16;
const MAX_NAMESPACES: usize = 4;

/// A list that is refused costs no answer: the fix then says how to find the pod.
pub(super) async fn find(cluster: &Connection, index: &mut Index, nodes: BTreeSet<Text>) {
    let list = async |namespace: Option<&str>, fields: &str| {
        let query = Query { fields, ..Query::of(Kind::Pod, namespace) };
        cluster.client.list::<Pod>(query).await.unwrap_or_default()
    };
    let on_nodes = nodes.iter().take(MAX_NODES).map(|node| format!("spec.nodeName={node}"));
    let on_nodes = join_all(on_nodes.map(async |node| list(None, &node).await)).await;
    // A driver's controller is in the namespace of its other pods.
    let mut namespaces = BTreeSet::new();
    for pod in on_nodes.iter().flatten() {
        namespaces.extend(index.add_driver_pod(pod).then_some(pod.metadata.namespace.as_str()));
    }
    let beside =
        namespaces.into_iter().take(MAX_NAMESPACES).map(async |it| list(Some(it), "").await);
    for pod in join_all(beside).await.iter().flatten() {
        index.add_driver_pod(pod);
    }

    if index.has_broken_sidecar() {
        let labels = "app.kubernetes.io/name=mountguard";
        let installs =
            cluster.client.list::<Workload>(Query { labels, ..Query::of(Kind::Deployment, None) });
        for install in installs.await.unwrap_or_default() {
            index.add_install(&Workload { kind: Kind::Deployment, ..install });
        }
    }
}
