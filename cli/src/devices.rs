//! `devices`.

use std::collections::BTreeSet;

use anstyle::Style;
use futures::{StreamExt, stream};
use itertools::Itertools;
use jiff::Timestamp;
use mountguard_cluster::sidecar::{self, Observer, Sidecar};
use mountguard_diagnosis::words::duration;
use mountguard_proto::v1::{self, Device, ListDevicesRequest, Side};
use serde::Serialize;

use crate::connection::Access;
use crate::output::{BAD, DIM, PLAIN, Printer};
use crate::sidecars::{Args, Row, Sidecars, events, print};
use crate::table::or_dash;

/// How many events of a burst one fresh list stands for.
const MAX_EVENTS_PER_LIST: usize = 256;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct DeviceRow {
    node: String,
    name: String,
    /// `controller` for attach calls, `node` for stage calls.
    side: &'static str,
    holder: Option<Holder>,
    conflicting_holders: Vec<Holder>,
    earlier_holders: Vec<Holder>,
    sidecar: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Holder {
    volume_id: String,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    uncertain: bool,
    kernel_device: String,
    verification: String,
}

impl From<v1::Holder> for Holder {
    fn from(holder: v1::Holder) -> Self {
        let mount = holder.mount.unwrap_or_default();
        Self {
            volume_id: holder.volume_id,
            since: sidecar::timestamp(holder.since),
            until: sidecar::timestamp(holder.until),
            uncertain: holder.uncertain,
            kernel_device: mount.kernel_device,
            verification: mount.verification,
        }
    }
}

impl Row for DeviceRow {
    const PLURAL: &str = "devices";
    const HEADER: &[&str] =
        &["NODE", "NAME", "SIDE", "VOLUME", "AGE", "KERNEL", "STATE", "PREVIOUS"];

    fn cells(&self) -> (Style, Vec<String>) {
        let rivals = self.conflicting_holders.iter().map(|rival| &rival.volume_id).join(", ");
        let (style, state) = match &self.holder {
            None => (DIM, "free".into()),
            Some(_) if !rivals.is_empty() => (BAD, format!("conflict with {rivals}")),
            Some(holder) if holder.verification == "wrong" => (BAD, "wrong disk".into()),
            Some(holder) if holder.uncertain => (PLAIN, "uncertain".into()),
            Some(holder) if holder.verification.is_empty() => (PLAIN, "held".into()),
            Some(holder) => (PLAIN, holder.verification.clone()),
        };
        let holder = self.holder.as_ref();
        let age = holder.and_then(|it| Some(duration(Timestamp::now().duration_since(it.since?))));
        let cells: [&str; 8] = [
            &self.node,
            &self.name,
            self.side,
            holder.map_or("", |it| &it.volume_id),
            age.as_deref().unwrap_or_default(),
            holder.map_or("", |it| &it.kernel_device),
            &state,
            self.earlier_holders.first().map_or("", |it| &it.volume_id),
        ];
        (style, cells.map(or_dash).into())
    }
}

async fn list(
    all: &Sidecars<'_>,
    sidecar: &Sidecar,
    client: &mut Observer,
) -> tonic::Result<BTreeSet<DeviceRow>> {
    let row = |device: Device| {
        let node = all.node_name(sidecar, &device.node_id);
        let holders =
            device.holder.iter().chain(&device.conflicting_holders).chain(&device.earlier_holders);
        all.wants(&node, holders.map(|holder| &holder.volume_id)).then(|| DeviceRow {
            node,
            side: if device.side() == Side::Controller { "controller" } else { "node" },
            name: device.name,
            holder: device.holder.map(Holder::from),
            conflicting_holders: device.conflicting_holders.into_iter().map(Holder::from).collect(),
            earlier_holders: device.earlier_holders.into_iter().map(Holder::from).collect(),
            sidecar: sidecar.to_string(),
        })
    };
    let devices = client.list_devices(ListDevicesRequest::default()).await?.into_inner().devices;
    Ok(devices.into_iter().filter_map(row).collect())
}

pub(crate) async fn run(args: &Args, access: &Access, printer: &mut Printer) -> anyhow::Result<()> {
    let all = &Sidecars::find(args, access).await?;
    let question = async |sidecar: &Sidecar, mut client: Observer| {
        let watch = all.subscribe(&mut client, true).await?;
        Ok((list(all, sidecar, &mut client).await?, client, watch))
    };
    let answers = all.cluster.ask_each(&all.found, question).await;

    let (mut rows, mut changes) = (BTreeSet::new(), Vec::new());
    for (sidecar, (shown, client, watch)) in answers {
        rows.extend(shown.iter().cloned());
        // The API streams calls, not devices, so each burst of calls is a reason to list again.
        let bursts = events(sidecar, watch).ready_chunks(MAX_EVENTS_PER_LIST);
        let updates = stream::unfold(
            (bursts, client, shown),
            move |(mut bursts, mut client, shown)| async move {
                bursts.next().await?;
                // A broken connection also ends the events, which says so.
                let latest =
                    list(all, sidecar, &mut client).await.unwrap_or_else(|_| shown.clone());
                Some((latest.difference(&shown).cloned().collect(), (bursts, client, latest)))
            },
        );
        changes.push(updates.boxed_local());
    }
    let rows = rows.into_iter().collect();
    print(printer, rows, args.watch.then_some(changes), all.cluster.unread.take()).await
}
