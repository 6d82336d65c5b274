//! `why`: a [`Snapshot`] is gathered from a cluster or from files, and then judged without any I/O.

mod case;
mod claim;
mod gather;
mod holder;
mod paste;
mod pod;
mod provisioner;
mod render;
mod report;
mod sick_node;
mod snapshot;
#[cfg(test)]
mod tests;
mod timeline;

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};

use self::report::Report;
use crate::cluster::Access;
use crate::input;
use crate::object::{Id, Kind};
use crate::output::{self, Format, Printer};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// pod/NAME, pvc/NAME, deployment/NAME or another workload. Without one, everything that is stuck
    #[arg(value_name = "TYPE/NAME")]
    objects: Vec<String>,

    /// Read a dump, pasted text or a folder of them instead of a cluster. - is standard input
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
}

pub(crate) async fn run(args: &Args, access: &Access, printer: &mut Printer) -> anyhow::Result<()> {
    let scope =
        Scope { namespace: access.namespace().map(String::from), targets: targets(&args.objects)? };
    let snapshot = if args.filename.is_empty() {
        gather::live(&access.connect().await?, &scope).await?
    } else {
        gather::offline(&input::read(&args.filename)?)?
    };
    let report = Report::new(&snapshot, &scope)?;
    match printer.format {
        Format::Json => printer.json(&report)?,
        Format::Text => {
            render::report(printer, &report)?;
            output::note_all(&report.unread);
        }
    }
    Ok(())
}

/// What the question is about.
#[derive(Default)]
struct Scope {
    namespace: Option<String>,
    /// Without their namespaces. Empty for whatever is stuck.
    targets: Vec<Id>,
}

impl Scope {
    /// Pasted text may not say which namespace it is from.
    fn covers(&self, id: &Id) -> bool {
        id.namespace.is_empty() || self.namespace.as_ref().is_none_or(|only| *only == id.namespace)
    }

    fn names(&self, id: &Id) -> bool {
        self.covers(id) && self.targets.iter().any(|it| it.kind == id.kind && it.name == id.name)
    }
}

/// As kubectl takes them: `pod/a pvc/b`, or `pod a b`. A name on its own is a pod.
fn targets(words: &[String]) -> anyhow::Result<Vec<Id>> {
    let (default, words) = match words {
        [first, rest @ ..] if !rest.is_empty() && !first.contains('/') => {
            Kind::parse(first).map_or((Kind::Pod, words), |kind| (kind, rest))
        }
        _ => (Kind::Pod, words),
    };
    let target = |word: &String| {
        let (kind, name) = match word.split_once('/') {
            Some((kind, name)) => (Kind::parse(kind), name),
            None => (Some(default), word.as_str()),
        };
        let kind = kind
            .filter(|kind| {
                matches!(kind, Kind::Pod | Kind::PersistentVolumeClaim) || kind.is_workload()
            })
            .with_context(|| {
                format!("{word:?} is not a pod, a claim or a workload. For a namespace, use -n")
            })?;
        ensure!(!name.is_empty(), "{word:?} has no name");
        if !name.chars().all(|it| it.is_ascii_alphanumeric() || "-.".contains(it)) {
            bail!("{name:?} is not the name of a Kubernetes object");
        }
        Ok(Id::new(kind, "", name))
    };
    words.iter().map(target).collect()
}
