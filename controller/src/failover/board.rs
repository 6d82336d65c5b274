//! The condition that says why a pod is not failed over.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;
use mountguard_cluster::{NewCondition, Target};
use mountguard_model::{FAILOVER_CONDITION, Kind, ObjectRef, Pod, Text};
use mountguard_policy::failover::{Hindrance, Rules};
use tokio::time::Instant;

use super::vigil::Vigils;
use super::words;
use crate::context::Context;
use crate::metrics::{Act, Outcome};

/// So that a hearing never waits long for the board.
const MAX_WRITES_PER_ROUND: usize = 16;
const AFTER_FAILURE: Duration = Duration::from_secs(30);

pub(super) struct Board<'a> {
    context: &'a Context,
    writes_from: Instant,
}

/// What there is to say of one pod.
enum Word<'a> {
    Withheld(&'a Hindrance, &'a Text),
    Nothing,
    /// Its node has yet to be heard.
    Unknown,
}

impl<'a> Board<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        Self { context, writes_from: Instant::now() }
    }

    pub(super) async fn update(&mut self, vigils: &Vigils, rules: &Rules) {
        let (context, changes) = (self.context, self.changes(vigils, rules));
        for (target, new) in changes {
            let (client, id) = (&context.client, &target.id);
            let outcome = if let Some(new) = &new {
                context.writer.act(Act::Explain, id, client.set_condition(&target, new)).await
            } else {
                let removal = client.remove_condition(&target, FAILOVER_CONDITION);
                context.writer.act(Act::Clear, id, removal).await
            };
            if matches!(outcome, Outcome::Forbidden | Outcome::Failed) {
                self.writes_from = Instant::now() + AFTER_FAILURE;
                return;
            }
        }
    }

    /// It also counts the pods that are left where they are.
    fn changes(&self, vigils: &Vigils, rules: &Rules) -> Vec<(Target, Option<NewCondition>)> {
        let (context, blanket) = (self.context, vigils.blanket(rules));
        let awaited: HashMap<&ObjectRef, &Text> = (vigils.all.iter())
            .flat_map(|(node, it)| it.signs.waiters.iter().map(move |pod| (pod, node)))
            .collect();
        let word_on = |pod: &Pod| {
            let own =
                vigils.all.get_key_value(&pod.spec.node_name).filter(|it| !it.1.signs.is_back);
            let lost = own.or_else(|| vigils.all.get_key_value(*awaited.get(&pod.id())?));
            let Some((node, vigil)) = lost.filter(|_| !pod.has_finished()) else {
                return Word::Nothing;
            };
            let hindrance = match (&blanket, &vigil.withheld) {
                (Some(blanket), _) => Some(blanket),
                (None, Some(withheld)) => withheld.get(&pod.id()),
                (None, None) => return Word::Unknown,
            };
            hindrance.map_or(Word::Nothing, |it| Word::Withheld(it, node))
        };

        let (index, mut reasons) = (&context.known.read().cache.index, Vec::new());
        let changes = index.pods().filter(|it| it.claims().next().is_some()).filter_map(|pod| {
            let old = pod.withheld_failover();
            let new = match word_on(pod) {
                Word::Unknown => return None,
                // A new leader has yet to learn what the pod waits for.
                Word::Nothing if Instant::now() < context.settled && pod.is_stuck() => return None,
                Word::Nothing => old.map(|_| None)?,
                Word::Withheld(hindrance, node) => {
                    let (reason, message) =
                        (<&str>::from(hindrance), words::withheld(hindrance, node));
                    reasons.push(reason);
                    let since = old.and_then(|it| it.last_transition_time.get());
                    Some(old.is_none_or(|it| it.message != message).then(|| NewCondition {
                        r#type: FAILOVER_CONDITION,
                        status: false,
                        reason: reason.into(),
                        message,
                        last_transition_time: since.unwrap_or(context.now()),
                    })?)
                }
            };
            Some((Target::new(Kind::Pod, &pod.metadata), new))
        });
        let mut changes = changes.collect_vec();
        context.metrics.count_withheld(reasons);
        changes.truncate(if Instant::now() < self.writes_from { 0 } else { MAX_WRITES_PER_ROUND });
        changes
    }
}
