//! `audit --node`: the pods that would not come back after a drain.

mod gather;
mod notes;
mod words;

use std::cmp::Reverse;

use anyhow::{Context, ensure};
use mountguard_diagnosis::words::list;
use mountguard_model::{Kind, parse_name};
use mountguard_policy::Settings;
use mountguard_policy::drain::{NewNode, Outlook, Trouble, foresee};

pub(super) use self::gather::{Gathered, from_cluster, from_files};
use super::finding::{Autoscaler, Finding, FindingKind, Stranding};
use super::report::Report;

/// Also as `kubectl get -o name` prints it.
pub(super) fn parse_node(text: &str) -> Result<String, &'static str> {
    let named = text.split_once('/').filter(|(kind, _)| Kind::parse(kind) == Some(Kind::Node));
    parse_name(named.map_or(text, |(_, name)| name))
}

pub(super) fn audit(
    Gathered { survey, mut unread }: Gathered,
    node: &str,
    settings: &Settings,
) -> anyhow::Result<Report> {
    // With either missing there would be nothing to report, and that would pass for good news.
    for kind in [Kind::Node, Kind::Pod] {
        ensure!(
            survey.has_listed(kind),
            "the input has no {}. A whole dump is: {}",
            kind.plural(),
            notes::DUMP
        );
    }
    let forecast =
        foresee(&survey, node, settings).with_context(|| match &*survey.node_names() {
            [] => format!("node/{node} was not found: the cluster has no nodes"),
            names => format!("node/{node} was not found among {}", list(names)),
        })?;
    let mut findings: Vec<_> = forecast.troubles.iter().map(|it| finding(it, node)).collect();
    findings.sort_by_key(|it| Reverse(it.severity));
    unread.extend(notes::on(&forecast.gaps, survey.is_of_whole_cluster));
    Ok(Report { node: Some(node.into()), findings, checked: forecast.evicted, unread })
}

fn finding(trouble: &Trouble, node: &str) -> Finding {
    let Trouble { pod, outlook, cause, new_node } = trouble;
    let kind =
        if *outlook == Outlook::AtRisk { FindingKind::AtRisk } else { FindingKind::Stranded };
    let (message, fix) = words::explain(trouble, node);
    let zone = match new_node {
        NewNode::CouldHelp(zone) => zone.clone(),
        NewNode::NotAskedFor | NewNode::CannotHelp => None,
    };
    let stranding = Stranding {
        reason: cause.reason(),
        certain: *outlook == Outlook::Stranded,
        autoscaler: Autoscaler { could_help: matches!(new_node, NewNode::CouldHelp(_)), zone },
    };
    let finding = Finding::new(kind, pod.of(Kind::Pod).into(), &message).with_fix(&fix);
    Finding { stranding: Some(stranding), ..finding }
}
