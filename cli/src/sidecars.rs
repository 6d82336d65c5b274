//! What `calls` and `devices` share: choosing sidecars, watching them and printing rows.

use std::collections::HashMap;

use anstyle::Style;
use futures::stream::{self, LocalBoxStream, StreamExt};
use mountguard_cluster::sidecar::Observer;
use mountguard_cluster::{Query, Sidecar};
use mountguard_device::same_volume;
use mountguard_model::{CsiNode, Kind, Object, ObjectRef, Text};
use mountguard_proto::v1::watch_response::Event;
use mountguard_proto::v1::{WatchRequest, WatchResponse};
use serde::Serialize;
use tonic::Streaming;

use crate::connection::{Access, Connection};
use crate::output::{self, Format, Printer};
use crate::table::Table;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Only this node
    #[arg(long, value_name = "NAME")]
    node: Option<String>,

    /// Only this volume: a PersistentVolume's name, or the driver's ID
    #[arg(long, value_name = "VOLUME")]
    volume: Option<String>,

    /// After listing, keep printing changes
    #[arg(short, long)]
    pub watch: bool,
}

/// A line of a table, and an object in JSON.
pub(crate) trait Row: Serialize {
    const PLURAL: &str;
    const HEADER: &[&str];

    fn cells(&self) -> (Style, Vec<String>);
}

/// The sidecars that can know about the chosen node and volume.
pub(crate) struct Sidecars<'a> {
    args: &'a Args,
    pub cluster: Connection,
    pub found: Vec<Sidecar>,
    /// Kubernetes' name for each ID that a driver has for a node.
    node_names: HashMap<Text, Text>,
    /// The driver's ID, where `--volume` is a PersistentVolume.
    handle: Option<String>,
}

impl<'a> Sidecars<'a> {
    pub(crate) async fn find(args: &'a Args, access: &Access) -> anyhow::Result<Self> {
        let cluster = access.connect().await?;
        let found = cluster.sidecars(access.namespace()).await?;
        if found.as_ref().is_some_and(Vec::is_empty) {
            cluster.note("no driver pod has the sidecar. `why` and `audit` work without it".into());
        }
        let mut found = found.unwrap_or_default();
        let is_chosen = |node: &str| args.node.as_ref().is_none_or(|only| only == node);
        found.retain(|sidecar| sidecar.node.as_deref().is_none_or(is_chosen));

        // Both only put names to IDs, so the tables can do without them.
        let nodes: Vec<CsiNode> =
            cluster.client.list(Query::of(Kind::CSINode, None)).await.unwrap_or_default();
        let node_names = nodes.iter().flat_map(|CsiNode { metadata, spec }| {
            spec.drivers.iter().map(|driver| (driver.node_id.clone(), metadata.name.clone()))
        });
        let volume =
            ObjectRef::new(Kind::PersistentVolume, "", args.volume.as_deref().unwrap_or_default());
        let handle = match cluster.client.get(&volume).await {
            Ok(Some(Object::Volume(volume))) => volume.spec.csi.map(|csi| csi.volume_handle.into()),
            _ => None,
        };
        Ok(Self { args, node_names: node_names.collect(), cluster, found, handle })
    }

    pub(crate) fn node_name(&self, sidecar: &Sidecar, node_id: &str) -> String {
        sidecar.node.as_ref().or(self.node_names.get(node_id)).map_or(node_id, Text::as_str).into()
    }

    pub(crate) fn wants<'v>(&self, node: &str, ids: impl IntoIterator<Item = &'v String>) -> bool {
        let wanted = self.args.volume.iter().chain(&self.handle);
        let is_wanted = |id: &String| wanted.clone().any(|it| same_volume(it, id));
        self.args.node.as_ref().is_none_or(|only| only == node)
            && (self.args.volume.is_none() || ids.into_iter().any(is_wanted))
    }

    /// Called before listing, so that nothing falls between the list and the watch.
    pub(crate) async fn subscribe(
        &self,
        client: &mut Observer,
        lifecycle_only: bool,
    ) -> tonic::Result<Option<Streaming<WatchResponse>>> {
        if !self.args.watch {
            return Ok(None);
        }
        let request = WatchRequest { lifecycle_only, ..WatchRequest::default() };
        Ok(Some(client.watch(request).await?.into_inner()))
    }
}

/// One sidecar's events. A gap or an end is said on standard error.
pub(crate) fn events(
    sidecar: &Sidecar,
    watch: Option<Streaming<WatchResponse>>,
) -> LocalBoxStream<'_, Event> {
    let next = move |watch: Option<Streaming<WatchResponse>>| async move {
        let mut watch = watch?;
        while let Ok(Some(WatchResponse { event })) = watch.message().await {
            if let Some(Event::Missed(missed)) = event {
                output::complain("note", &format!("missed {missed} events from {sidecar}"));
            }
            if let Some(event) = event {
                return Some((event, Some(watch)));
            }
        }
        output::complain("note", &format!("lost the connection to {sidecar}"));
        None
    };
    stream::unfold(watch, next).boxed_local()
}

/// Prints the rows, and then each batch of changes until no sidecar is left.
pub(crate) async fn print<R: Row>(
    printer: &mut Printer,
    rows: Vec<R>,
    changes: Option<Vec<LocalBoxStream<'_, Vec<R>>>>,
    unread: Vec<String>,
) -> anyhow::Result<()> {
    let mut table = Table::new(R::HEADER);
    let Some(changes) = changes.filter(|changes| !changes.is_empty()) else {
        if printer.format == Format::Json {
            return Ok(printer.json(&serde_json::json!({ R::PLURAL: rows, "unread": unread }))?);
        }
        if rows.is_empty() {
            output::complain("note", &format!("found no {}", R::PLURAL));
        } else {
            table.print(printer, rows.iter().map(Row::cells))?;
        }
        output::note_all(&unread);
        return Ok(());
    };
    output::note_all(&unread);
    let mut batches = stream::iter([rows]).chain(stream::select_all(changes));
    while let Some(rows) = batches.next().await {
        match printer.format {
            Format::Json => rows.iter().try_for_each(|row| printer.json_line(row))?,
            Format::Text => table.print(printer, rows.iter().map(Row::cells))?,
        }
    }
    anyhow::bail!("no sidecar is left to watch")
}
