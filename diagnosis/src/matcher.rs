//! Holds one message against every wording in the table, in one pass.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Captures;
use regex::bytes::{RegexSet, RegexSetBuilder};

use crate::cause::{Cause, Wording};
use crate::pattern::{Pattern, pattern};
use crate::table::causes;
use crate::table::common::{ATTACH, MOUNT, PROVISION, SCHEDULE};

const QUOTED: &str = "'[^']*'";
/// A bare name has a digit or a dash. It starts with no dash, or `pvc-1` would be the claim `-1`.
const NAME: &str = r"(?:'[^']*'|\[[^\]]*\]|\([^)]*\)|(?:\d|[\w/][\w./-]*[\d-])[\w./-]*)";

/// Names that users choose, which must not be taken for words. A token's volume keeps its name.
static CHOSEN_NAME: Pattern = pattern!(
    r#"((?:for volume|with StorageClass) \\*")[^"\\]+|((?:kubelet,|\{kubelet) )[\w.-]+"#,
    r"|((?:Normal|Warning) \w+ [A-Za-z]+/)[\w.-]+",
);

/// The step that a message is about. Once that step has succeeded, its errors are history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Phase {
    Elect,
    Schedule,
    /// Finding the claim's StorageClass.
    Class,
    Provision,
    Attach,
    Mount,
}

/// For each phase: a message that is about it, and one that says it is over.
const PHASES: [(Phase, &str, &str); 6] = [
    (
        Phase::Elect,
        "leader election|acquire (leader )?lease|resource lock",
        "successfully acquired lease|became leader",
    ),
    (Phase::Schedule, SCHEDULE, "successfully assigned"),
    (
        Phase::Class,
        "storageclass.storage.k8s.io <q> not found",
        "waiting for first consumer|is provisioning volume for claim",
    ),
    (Phase::Provision, PROVISION, "successfully provisioned volume"),
    (Phase::Attach, ATTACH, r"attachvolume\.attach succeeded"),
    (Phase::Mount, MOUNT, "started container|pulling image|already present on machine"),
];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Match {
    /// The strongest wording in the message. Of two equals, the first in the table.
    pub wording: Option<(&'static Cause, &'static Wording)>,
    pub about: Option<Phase>,
    pub ends: Option<Phase>,
}

struct Matcher {
    set: RegexSet,
    positions: HashMap<&'static str, usize>,
}

static MATCHER: LazyLock<Matcher> = LazyLock::new(|| {
    let of_wordings = wordings().flat_map(|(_, it)| [Some(it.pattern), it.within, it.unless]);
    let of_phases = PHASES.iter().flat_map(|phase| [phase.1, phase.2]);
    let patterns = of_wordings.flatten().chain(of_phases).sorted().dedup().collect_vec();
    let expand = |pattern: &&str| {
        pattern.replace([' ', '\n'], "").replace("<q>", QUOTED).replace("<id>", NAME)
    };
    #[allow(
        clippy::expect_used,
        reason = "the table is part of the program, and every test uses it"
    )]
    let set = RegexSetBuilder::new(patterns.iter().map(expand))
        .unicode(false)
        .dfa_size_limit(64 << 20)
        .build()
        .expect("valid patterns in the table of causes");
    Matcher { set, positions: patterns.into_iter().zip(0..).collect() }
});

fn wordings() -> impl Iterator<Item = (&'static Cause, &'static Wording)> {
    causes().flat_map(|cause| cause.wordings.iter().map(move |wording| (cause, wording)))
}

pub(crate) fn match_message(message: &str) -> Match {
    let found = MATCHER.set.matches(&squeeze(&without_names(message)));
    if !found.matched_any() {
        return Match { wording: None, about: None, ends: None };
    }
    let has = |pattern: &str| MATCHER.positions.get(pattern).is_some_and(|at| found.matched(*at));
    let fits = |wording: &Wording| {
        has(wording.pattern) && wording.within.is_none_or(has) && !wording.unless.is_some_and(has)
    };
    Match {
        wording: wordings().filter(|(_, it)| fits(it)).min_by_key(|(_, it)| Reverse(it.strength)),
        about: PHASES.iter().find(|(_, about, _)| has(about)).map(|(phase, ..)| *phase),
        ends: PHASES.iter().find(|(.., ends)| has(ends)).map(|(phase, ..)| *phase),
    }
}

fn without_names(message: &str) -> Cow<'_, str> {
    CHOSEN_NAME.replace_all(message, |found: &Captures| {
        let lead = found.iter().skip(1).flatten().next().map_or("", |lead| lead.as_str());
        let is_token = ["kube-api-access", "-token-"].iter().any(|mark| found[0].contains(mark));
        if is_token { found[0].to_owned() } else { format!("{lead}x-1") }
    })
}

/// Drops all that wrapping, escaping and Markdown add to a message.
fn squeeze(message: &str) -> Vec<u8> {
    let mut squeezed = Vec::with_capacity(message.len());
    let mut is_escaped = false;
    for character in message.chars().filter(|character| !character.is_whitespace()) {
        match character {
            'n' | 'r' | 't' if is_escaped => {}
            '\\' | '*' | '|' => {}
            '"' | '`' | '‘' | '’' | '“' | '”' => squeezed.push(b'\''),
            _ => squeezed
                .extend(u8::try_from(character.to_ascii_lowercase()).ok().filter(u8::is_ascii)),
        }
        is_escaped = character == '\\';
    }
    squeezed
}
