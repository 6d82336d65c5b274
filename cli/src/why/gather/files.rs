//! Fills an [`Index`] from files. A part that cannot be read costs a note, not the answer.

use std::collections::HashSet;

use anyhow::{bail, ensure};
use mountguard_diagnosis::{Index, Pastes};
use mountguard_model::{Cache, Kind, Object, Workload};
use regex::regex;
use serde_json::Value;

use super::log_files::{LogFiles, without_complaints};
use crate::input::{Gap, Notes, Piece, Source, first_words, pattern, place};
use crate::{leader, manifest};

const UNNEEDED: &str = "affinity awsElasticBlockStore azureDisk claimRef completions configMap \
    concurrencyPolicy downwardAPI gcePersistentDisk hostPID imagePullSecrets jobTemplate os \
    nodeSelector parallelism privileged projected resourceVersion runAsGroup runAsNonRoot secret \
    runAsUser schedulingGates serviceAccount serviceAccountName shareProcessNamespace template \
    supplementalGroups unschedulable volumeClaimTemplate volumeClaimTemplates \
    annotations.mountguard.io/gid hostPath.path local.path readOnlyRootFilesystem \
    volumeMounts workingDir";
const AS_TEXT: &str = "read as text, not as Kubernetes objects";

/// A run of text and where it is from. How it is read depends on whether there are objects too.
#[derive(Clone, Copy)]
struct Run<'a> {
    file: &'a str,
    line: usize,
    text: &'a str,
}

enum Nature {
    Text,
    Log,
    /// What is left of a manifest that could not be read.
    Remains(Gap),
}

#[derive(Default)]
struct Reader<'a> {
    index: Index,
    notes: Notes,
    pastes: Pastes,
    /// In the order of the input, which for text stands in for time.
    runs: Vec<(Nature, Run<'a>)>,
    kinds: HashSet<Kind>,
    /// The kinds next to a gap. That one of them is missing does not mean that it is gone.
    partial: HashSet<Kind>,
    /// The objects that came with a status, which a bare manifest of the same name must not replace.
    stored: HashSet<(Kind, String)>,
    /// mountguard's own.
    controllers: Vec<Workload>,
}

pub(in crate::why) fn from_files(sources: &[Source]) -> anyhow::Result<(Index, Vec<String>)> {
    let mut reader = Reader::default();
    sources.iter().try_for_each(|source| reader.read(source))?;
    reader.finish()
}

impl<'a> Reader<'a> {
    fn read(&mut self, source: &'a Source) -> anyhow::Result<()> {
        let (file, mut previous, mut is_after_gap) = (&*source.name, None, false);
        source.pieces(|line, piece| {
            let run = |text| Run { file, line, text };
            match piece {
                Piece::Object(object, text) => {
                    let Some(kind) = manifest::kind_of(&object) else {
                        note_on_other(&object).inspect(|note| self.notes.add(file, line, note));
                        return Ok(());
                    };
                    self.partial.extend(is_after_gap.then_some(kind));
                    (previous, is_after_gap) = (Some(kind), false);
                    if let Err(error) = self.add(kind, object, run(text)) {
                        self.partial.insert(kind);
                        let gap = Gap::Broken(format!("{error:#}"));
                        self.runs.push((Nature::Remains(gap), run(text)));
                    }
                }
                Piece::Text(text) => self.runs.push((Nature::Text, run(text))),
                Piece::Log(text) => self.runs.push((Nature::Log, run(text))),
                Piece::Gap(gap @ (Gap::Template | Gap::Skipped(_)), _) => {
                    self.notes.add(file, line, gap);
                }
                Piece::Gap(gap, text) => {
                    self.partial.extend(previous.filter(|_| gap != Gap::Fragment));
                    is_after_gap = gap != Gap::CutShort;
                    self.runs.push((Nature::Remains(gap), run(text)));
                }
            }
            Ok(())
        })
    }

    fn add(&mut self, kind: Kind, object: Value, at: Run) -> anyhow::Result<()> {
        // Only an Event means anything without a name.
        let names = ["metadata", "involvedObject", "regarding"];
        let is_named = names.iter().any(|field| !object[field].is_null());
        ensure!(is_named, "this object has no name, as when a paste has lost its indentation");
        let lack = lack_of(kind, &object);
        let object = manifest::parse(kind, object, UNNEEDED)?;
        let id = (kind, object.metadata().full_name().to_string());
        self.kinds.insert(kind);
        if let Some(field) = lack {
            let note =
                format!("this {} has no {field}: it is a manifest, or is cut short", kind.name());
            self.notes.add(at.file, at.line, note);
            if kind != Kind::Event && self.stored.contains(&id) {
                return Ok(());
            }
        } else {
            self.stored.insert(id);
        }
        if let Object::Workload(it) = &object
            && kind == Kind::Deployment
            && leader::is_controller(it)
        {
            self.controllers.push((**it).clone());
        }
        self.index.apply(object);
        Ok(())
    }

    fn read_text(&mut self, Run { file, line, text }: Run) {
        self.pastes.read(file, line, text);
        for (line, error) in (line..).zip(text.lines()).filter(|(_, it)| is_kubectls_error(it)) {
            self.notes.add(file, line, format!("kubectl said: {:.300}", error.trim()));
        }
        let is_like_a_dump = regex!(r#"(?:apiVersion|involvedObject|metadata)"?:"#).is_match(text);
        let is_unexpected = is_like_a_dump || !self.kinds.is_empty();
        if let Some(start) = first_words(text, line).filter(|_| is_unexpected) {
            self.notes.add(file, start, AS_TEXT);
        }
    }

    /// An application's "no space left on device" is no clue about another pod's mount.
    fn read_log(&mut self, run @ Run { file, line, text }: Run) {
        if self.kinds.is_empty() || is_kubectls(text) {
            return self.read_text(run);
        }
        self.read_kubernetes_lines(run);
        self.notes.add(file, line, "of this log, only Kubernetes' lines about volumes were read");
    }

    fn read_kubernetes_lines(&mut self, Run { file, line, text }: Run) {
        for (line, entry) in (line..).zip(text.lines()).filter(|(_, it)| is_about_volumes(it)) {
            self.pastes.read(file, line, entry);
        }
    }

    /// Beside a cluster's objects, a message that has lost its subject would be put down to one of them.
    fn read_remains(&mut self, gap: &Gap, Run { file, line, text }: Run) {
        if !self.stored.is_empty() || text.is_empty() {
            return self.notes.add(file, line, gap);
        }
        self.pastes.read(file, line, text);
        self.notes.add(file, line, format!("{gap}. It was read as text"));
    }

    fn finish(mut self) -> anyhow::Result<(Index, Vec<String>)> {
        let is_useless = |(nature, run): &(Nature, Run)| {
            matches!(nature, Nature::Remains(Gap::Broken(_))) && !run.text.contains("message")
        };
        if let Some((Nature::Remains(gap), Run { file, line, .. })) = self.runs.first()
            && self.kinds.is_empty()
            && self.runs.iter().all(is_useless)
        {
            bail!("{}: {gap}", place(file, *line));
        }
        // A log may come before the description of its pod.
        let mut described = Pastes::default();
        let has_mounts =
            self.runs.iter().map(|(_, run)| run).filter(|it| it.text.contains("Mounts:"));
        has_mounts.for_each(|it| described.read(it.file, it.line, it.text));
        let described = described.pods().iter().filter(|it| self.index.pod(&it.id()).is_none());
        let mut logs = LogFiles::new(&self.index.pods().chain(described).collect::<Vec<_>>());
        for (nature, run @ Run { file, line, text }) in std::mem::take(&mut self.runs) {
            let is_a_crashs = !matches!(nature, Nature::Remains(_))
                && logs.are_wanted()
                && !is_kubectls(text)
                && logs.take(&mut self.index, file, line, text);
            match nature {
                Nature::Text if is_a_crashs => {
                    self.pastes.read(file, line, &without_complaints(text));
                }
                Nature::Log if is_a_crashs => self.read_kubernetes_lines(run),
                Nature::Text => self.read_text(run),
                Nature::Log => self.read_log(run),
                Nature::Remains(gap) => self.read_remains(&gap, run),
            }
        }

        let mut index = self.index;
        let is_whole = |kind: &&Kind| **kind == Kind::Event || !self.partial.contains(kind);
        self.kinds.iter().filter(is_whole).for_each(|kind| index.mark_listed(*kind));
        self.pastes.add_to(&mut index);
        index.no_leader = leader::lack(self.controllers.iter().map(|it| (it, None)), false);
        let mut notes = self.notes.into_lines();
        notes.extend(logs.note());
        if index.lacks_messages() {
            notes.push("the input has no events, which is where most causes are named".into());
        }
        let can_wait =
            [Kind::Event, Kind::PersistentVolumeClaim].iter().any(|it| self.kinds.contains(it));
        if !self.kinds.is_empty() && !can_wait && index.pods().next().is_none() {
            notes.push("the input has no pods, claims or events".into());
        }
        Ok((index, notes))
    }
}

/// For a kind that is not read. Kubernetes' own, such as a Service, wait on no volume.
fn note_on_other(object: &Value) -> Option<String> {
    let kind = object["kind"].as_str()?;
    if kind == "Status" {
        return Some(format!("the API server said: {:.300}", object["message"].as_str()?));
    }
    let (group, _) = object["apiVersion"].as_str()?.split_once('/')?;
    let is_custom = group.contains('.') && !group.ends_with(".k8s.io");
    (is_custom || group.starts_with("snapshot."))
        .then(|| format!("passed over the kind {kind:.100}"))
}

/// What an object lacks that would show whether it is stuck.
fn lack_of(kind: Kind, object: &Value) -> Option<&'static str> {
    let (field, is_there) = match kind {
        Kind::Pod | Kind::PersistentVolumeClaim => {
            let phases = ["Pending", "Running", "Succeeded", "Failed", "Unknown", "Bound", "Lost"];
            ("phase", phases.iter().any(|it| object["status"]["phase"] == *it))
        }
        Kind::Event => {
            ("message", ["message", "note", "reason"].iter().any(|it| !object[it].is_null()))
        }
        _ => ("status", !kind.is_workload() || !object["status"].is_null()),
    };
    (!is_there).then_some(field)
}

/// Whether it has a description or a table of events.
fn is_kubectls(text: &str) -> bool {
    regex!(r"(?m)^\s*Events:|^Name: |(?:^| )Warning +Failed[A-Z]").is_match(text)
}

/// What it prints in place of the objects that it could not get.
fn is_kubectls_error(line: &str) -> bool {
    pattern!(
        r"\A\s*(?:Error from server(?: \((?:NotFound|Timeout|ServiceUnavailable)\)|.* cannot (?:get|list) )",
        r"|error: (?:the server doesn't have|You must be logged in)|Unable to connect to the server)"
    )
    .is_match(line)
}

/// An entry from klog, as text or as JSON, that mentions storage.
fn is_about_volumes(line: &str) -> bool {
    regex!(r#"[IWEF][0-9]{4} [0-9]{2}:[0-9]{2}|"caller":"[\w/]+\.go:[0-9]+".*"(?:v|err)":"#)
        .is_match(line)
        && regex!(r"(?i-u)volume|pvc|provision|mount|attach").is_match(line)
}
