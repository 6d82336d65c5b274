//! A long YAML list in kubectl's layout, parsed on every core. YAML is several times slower than JSON.

use std::collections::VecDeque;
use std::num::NonZero;
use std::thread;

use regex::regex;
use serde_json::Value;

use crate::manifest::{self, ParseError, Take};

const BATCH_BYTES: usize = 256 << 10;
/// Above the largest object that Kubernetes stores.
const MAX_BATCH_BYTES: usize = 2 << 20;
/// Each thread holds one batch of objects until its turn comes.
const MAX_THREADS: usize = 16;
/// As deep as the main thread's, which the parser's limit on nesting is made for.
const STACK_BYTES: usize = 8 << 20;

/// Gives the same objects and the same errors as [`manifest::yaml`].
pub(super) fn yaml(text: &str, take: Take) -> Result<(), ParseError> {
    read(text, BATCH_BYTES, take)
}

fn read(text: &str, batch_bytes: usize, take: Take) -> Result<(), ParseError> {
    let mut taken = 0_usize;
    let take_and_count = &mut |object| take(object).map(|()| taken += 1);
    if text.len() > batch_bytes && in_parallel(text, batch_bytes, take_and_count).is_some() {
        return Ok(());
    }
    // Only the whole document shows an error's line, or what an alias stands for.
    manifest::yaml(text, &mut |object| {
        let Some(left) = taken.checked_sub(1) else { return take(object) };
        taken = left;
        Ok(())
    })
}

/// Stops at the first trouble of any kind.
fn in_parallel(text: &str, batch_bytes: usize, take: Take) -> Option<()> {
    // Up to the first item. It is repeated before every batch.
    let head = regex!(r"\A(?:(?:apiVersion|kind): [\w./]{1,64}\n){0,2}items:\n");
    let (head, items) = text.split_at(head.find(text)?.end());
    let parse = |batch: &str| {
        if batch.len() > MAX_BATCH_BYTES {
            return None;
        }
        let mut objects = Vec::<Value>::new();
        let parsed = manifest::yaml_without_aliases(&[head, batch].concat(), &mut |object| {
            objects.push(object);
            Ok(())
        });
        parsed.ok().map(|()| objects)
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let mut batches = batches(items.starts_with("- ").then_some(items)?, batch_bytes);
    thread::scope(|scope| {
        let mut parsing = VecDeque::new();
        loop {
            for batch in batches.by_ref().take((2 * threads).min(MAX_THREADS) - parsing.len()) {
                let thread = thread::Builder::new().stack_size(STACK_BYTES);
                parsing.push_back(thread.spawn_scoped(scope, move || parse(batch)).ok()?);
            }
            let Some(oldest) = parsing.pop_front() else { return Some(()) };
            oldest.join().ok()??.into_iter().try_for_each(&mut *take).ok()?;
        }
    })
}

/// Cuts before items. Whatever follows the list stays with the last batch.
fn batches(items: &str, batch_bytes: usize) -> impl Iterator<Item = &str> {
    // A line that is neither the start of an item nor inside one.
    let end = regex!(r"\n(?:[^- \t\n#]|-[^ \t\n])").find(items);
    let list = &items[..end.map_or(items.len(), |end| end.start())];
    let mut start = 0;
    let cuts = list.match_indices("\n- ").map(|(line_end, _)| line_end + 1);
    cuts.chain([items.len()]).filter_map(move |cut| {
        let is_due = cut - start >= batch_bytes || cut == items.len();
        is_due.then(|| &items[std::mem::replace(&mut start, cut)..cut])
    })
}

#[cfg(test)]
mod tests {
    use anyhow::ensure;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    const LINES: &[&str] = &[
        "- kind: Pod\n  metadata:\n    name: ä\n",
        "- kind: Node\n  spec:\n    taints:\n    - key: a\n",
        "- kind: ConfigMap\n  data:\n    text: |+\n      - kind: Pod\n\n",
        "- {kind: Pod, spec: &spec {a: 1}}\n",
        "- {kind: Pod, spec: &spec {a: 2}}\n",
        "- {kind: Pod, spec: *spec}\n",
        "- metadata: {name: kindless}\n",
        "- kind: Refused\n",
        "- kind: \"Pod\n- kind: Pod\"\n",
        "- kind: [\n",
        "# a comment\n",
        "kind: List\n",
        "subjects:\n",
        "-subjects:\n",
        "\u{2003}subjects:\n",
    ];

    fn outcome(read: impl FnOnce(Take) -> Result<(), ParseError>) -> Result<Vec<Value>, String> {
        let mut objects = Vec::new();
        let ended = read(&mut |object| {
            ensure!(object["kind"] != "Refused", "refused");
            objects.push(object);
            Ok(())
        });
        ended.map(|()| objects).map_err(|error| error.locate("in", 1).to_string())
    }

    #[test]
    fn batches_are_for_what_kubectl_prints_and_never_hold_much() {
        let huge = format!("- {{kind: Pod, name: {}}}\n", "a".repeat(MAX_BATCH_BYTES));
        for (items, expected) in [
            (LINES[..3].concat().repeat(40), Some(120)),
            ([LINES[3], LINES[5]].concat(), None),
            (huge, None),
        ] {
            let (text, mut count) = (format!("apiVersion: v1\nitems:\n{items}kind: List\n"), 0);
            let ended = in_parallel(&text, 100, &mut |_| {
                count += 1;
                Ok(())
            });
            assert_eq!(ended.map(|()| count), expected, "{items:.80}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn batches_change_no_object_and_no_error(
            head in select(&["apiVersion: v1\nitems:\n", "kind: PodList\nitems:\n"][..]),
            lines in prop::collection::vec(prop_oneof![3 => select(&LINES[..6]), 1 => select(LINES)], 0..12),
            batch_bytes in 1..120_usize,
        ) {
            let text = head.to_owned() + &lines.concat();
            let whole = outcome(|take| manifest::yaml(&text, take));
            prop_assert_eq!(outcome(|take| read(&text, batch_bytes, take)), whole);
        }
    }
}
