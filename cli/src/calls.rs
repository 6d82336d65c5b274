//! `calls`.

use anstyle::Style;
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use mountguard_cluster::sidecar::{self, Observer, Sidecar};
use mountguard_diagnosis::words::{duration, excerpt, seconds};
use mountguard_proto::v1::watch_response::Event;
use mountguard_proto::v1::{Call, ListCallsRequest, Outcome};
use serde::Serialize;

use crate::connection::Access;
use crate::output::{CAUTION, DIM, PLAIN, Printer};
use crate::sidecars::{self, Row, Sidecars, events, print};
use crate::table::or_dash;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    #[command(flatten)]
    filter: sidecars::Args,

    /// Also list probes, capability checks and other calls that change no volume
    #[arg(long)]
    all: bool,
}

#[derive(Serialize)]
struct CallRow {
    start: Option<Timestamp>,
    node: String,
    method: String,
    volume_id: String,
    volume_name: String,
    pod_uid: String,
    device_name: String,
    #[serde(serialize_with = "seconds")]
    seconds: SignedDuration,
    in_flight: bool,
    code: String,
    message: String,
    sidecar: String,
}

impl Row for CallRow {
    const PLURAL: &str = "calls";
    const HEADER: &[&str] =
        &["START (UTC)", "NODE", "METHOD", "VOLUME", "DURATION", "CODE", "MESSAGE"];

    fn cells(&self) -> (Style, Vec<String>) {
        let (style, code) = match self.code.as_str() {
            _ if self.in_flight => (DIM, "in flight"),
            "OK" => (PLAIN, "OK"),
            code => (CAUTION, code),
        };
        let start =
            self.start.map_or(String::new(), |it| it.strftime("%m-%d %H:%M:%S").to_string());
        let volume = if self.volume_id.is_empty() { &self.volume_name } else { &self.volume_id };
        let cells: [&str; 6] =
            [&start, &self.node, &self.method, volume, &duration(self.seconds), code];
        (style, cells.into_iter().map(or_dash).chain([excerpt(&self.message)]).collect())
    }
}

fn row(all: &Sidecars, sidecar: &Sidecar, call: Call) -> Option<CallRow> {
    let node = all.node_name(sidecar, &call.node_id);
    all.wants(&node, [&call.volume_id, &call.volume_name]).then(|| CallRow {
        start: sidecar::timestamp(call.start),
        seconds: sidecar::duration(call.duration),
        in_flight: call.outcome() == Outcome::InFlight,
        sidecar: sidecar.to_string(),
        node,
        method: call.method,
        volume_id: call.volume_id,
        volume_name: call.volume_name,
        pod_uid: call.pod_uid,
        device_name: call.device_name,
        code: call.code,
        message: call.message,
    })
}

pub(crate) async fn run(args: &Args, access: &Access, printer: &mut Printer) -> anyhow::Result<()> {
    let lifecycle_only = !args.all;
    let all = &Sidecars::find(&args.filter, access).await?;
    let question = async |_: &Sidecar, mut client: Observer| {
        let watch = all.subscribe(&mut client, lifecycle_only).await?;
        let request = ListCallsRequest { lifecycle_only, ..ListCallsRequest::default() };
        Ok((client.list_calls(request).await?.into_inner().calls, watch))
    };
    let answers = all.cluster.ask_each(&all.found, question).await;

    let (mut rows, mut changes) = (Vec::new(), Vec::new());
    for (sidecar, (calls, watch)) in answers {
        rows.extend(calls.into_iter().filter_map(|call| row(all, sidecar, call)));
        let rows_of = move |event| match event {
            Event::Call(call) => row(all, sidecar, call).into_iter().collect(),
            Event::Finding(_) | Event::Missed(_) => Vec::new(),
        };
        changes.push(events(sidecar, watch).map(rows_of).boxed_local());
    }
    rows.sort_by_key(|row| row.start);
    print(printer, rows, args.filter.watch.then_some(changes), all.cluster.unread.take()).await
}
