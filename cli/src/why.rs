//! `why`: fills an index from a cluster or from files, and prints its diagnosis.

mod answer;
mod gather;
mod offer;
mod render;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use anyhow::{anyhow, bail, ensure};
use jiff::Timestamp;
use mountguard_diagnosis::{Index, Report, Scope};
use mountguard_model::{Kind, ObjectRef};

use self::answer::Answer;
use crate::connection::{Access, Connection};
use crate::input;
use crate::output::Printer;

const MAX_SKEW_MINUTES: i64 = 5;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// pod/NAME, pvc/NAME, pv/NAME, deployment/NAME or another workload. Without one, everything that is stuck
    #[arg(value_name = "TYPE/NAME")]
    objects: Vec<String>,

    /// Read a dump, pasted text or a folder of them instead of a cluster. - is standard input
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
}

pub(crate) async fn run(args: &Args, access: &Access, printer: &mut Printer) -> anyhow::Result<()> {
    let mut scope =
        Scope { namespace: access.namespace().map(String::from), targets: targets(&args.objects)? };
    let is_live = args.filename.is_empty();
    let (index, mut unread, now) = if is_live {
        let cluster = access.connect().await?;
        scope.namespace.clone_from(&cluster.namespace);
        let (index, unread, now) = read_cluster(&cluster, &scope).await?;
        (index, unread, Some(now))
    } else {
        let (index, unread) = gather::from_files(&input::read(&args.filename)?)?;
        let now = index.latest_time();
        (index, unread, now)
    };
    let hint = if is_live { ". Is it in another namespace?" } else { " in the input" };
    let report = Report::new(&index, &scope, now).map_err(|missing| anyhow!("{missing}{hint}"))?;
    if let Some(namespace) = access.namespace().filter(|_| !is_live && report.stuck.is_empty())
        && index.pods().all(|pod| !["", namespace].contains(&&*pod.metadata.namespace))
    {
        unread.push(format!("the input has no pods in {namespace}"));
    }
    let answer = Answer::new(&index, report, &unread);
    // A file with one answer is a question about that one.
    let is_survey = scope.targets.is_empty() && (is_live || answer.diagnoses.len() > 1);
    Ok(printer.answer(&answer, &answer.unread, |to, it| render::answer(to, it, is_survey))?)
}

/// All that a diagnosis reads, notes on what it has to do without, and the time.
pub(crate) async fn read_cluster(
    cluster: &Connection,
    scope: &Scope,
) -> anyhow::Result<(Index, Vec<String>, Timestamp)> {
    let (index, unread) = gather::from_cluster(cluster, scope).await?;
    let now = cluster_time(index.latest_time(), Timestamp::now());
    Ok((index, unread, now))
}

/// Our clock may be a little behind the cluster's. A time far ahead is only one object's mistake.
fn cluster_time(latest: Option<Timestamp>, clock: Timestamp) -> Timestamp {
    latest
        .filter(|it| (0..MAX_SKEW_MINUTES).contains(&it.duration_since(clock).as_mins()))
        .map_or(clock, |it| it.max(clock))
}

/// As kubectl takes them: `pod/a pvc/b`, or `pod a b`. A name on its own is a pod.
fn targets(words: &[String]) -> anyhow::Result<Vec<ObjectRef>> {
    let (default, words) = match words {
        [first, rest @ ..] if !rest.is_empty() && !first.contains('/') => {
            Kind::parse(first).map_or((Kind::Pod, words), |kind| (kind, rest))
        }
        _ => (Kind::Pod, words),
    };
    words.iter().map(|word| target(word, default)).collect()
}

/// With no namespace.
pub(crate) fn target(word: &str, default: Kind) -> anyhow::Result<ObjectRef> {
    let (kind, name) = match word.split_once('/') {
        Some((kind, name)) => (Kind::parse(kind), name),
        None => (Some(default), word),
    };
    let can_wait = |kind: &Kind| {
        use Kind::{
            PersistentVolume, PersistentVolumeClaim, Pod, VolumeAttachment, VolumeSnapshot,
        };
        [Pod, PersistentVolumeClaim, PersistentVolume, VolumeAttachment, VolumeSnapshot]
            .contains(kind)
    };
    let Some(kind) = kind.filter(|kind| can_wait(kind) || kind.is_workload()) else {
        bail!("{word:?} is not a pod, a claim, a volume or a workload. For a namespace, use -n");
    };
    ensure!(!name.is_empty(), "{word:?} has no name");
    let is_name = name.chars().all(|it| it.is_ascii_alphanumeric() || "-.".contains(it));
    ensure!(is_name, "{name:?} is not the name of a Kubernetes object");
    Ok(ObjectRef::new(kind, "", name))
}
