//! Holds one message against every wording in the table, in one pass.

use std::collections::HashMap;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::bytes::{RegexSet, RegexSetBuilder};

use crate::cause::{Cause, Wording};
use crate::echo;
use crate::fix::KnownDriver;
use crate::medium::{Medium, SHOWN_BY};
use crate::phase::{ABOUT, PASSED, Phase};
use crate::scrub::scrub;
use crate::table::queue::QUEUED;
use crate::table::{causes, drivers};

const QUOTED: &str = "'[^']*'";
/// A bare name has a digit or a dash. It starts with no dash, or `pvc-1` would be the claim `-1`.
const NAME: &str = r"(?:'[^']*'|\[[^\]]*\]|\([^)]*\)|(?:\d|[\w/][\w./-]*[\d-])[\w./-]*)";

const FAILS: &str = r"fail|error|err[:=]|warning|fatal|unable|cannot|can't|could not|couldn't|denied|refus|busy([^b]|$)|exit status|volumeinuse|(^|[^a-z])mount:|[ewf]\d{4} \d\d:\d\d";
/// Trouble, or a step of something that goes well.
const MAY_FAIL: &str = "not (be )?found|no such|not exist|exceed|too many|no space|timed out|timeout|in use|used by|forbidden|not support";
const IS_CALM: &str = r"i\d{4} \d\d:\d\d|level'?[:=]'?(info|debug|trace)|\[(info|debug)\]|\d (info|debug)|(^|\d[smhd]?|>) normal|succeeded|successfully|already (mounted|attached|published|staged)";
const IS_EXCUSED: &str = "checking (whether|if)|skipping|assuming|ignoring|nothing to do|returning success|remount was requested|started for volume|(treating|considering|marking) (it )?as";

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Match {
    /// The wording in the message that says most. Of two equals, the first in the table.
    pub wording: Option<(&'static Cause, &'static Wording)>,
    /// A wording of another cause ranks as high, so only the table's order decided.
    pub is_contested: bool,
    pub about: Option<Phase>,
    /// The furthest step that it shows to have succeeded.
    pub passed: Option<Phase>,
    pub medium: Option<Medium>,
    pub driver: Option<&'static KnownDriver>,
}

struct Matcher {
    set: RegexSet,
    positions: HashMap<&'static str, usize>,
}

static MATCHER: LazyLock<Matcher> = LazyLock::new(|| {
    let of_wordings = wordings().flat_map(|(_, it)| [Some(it.pattern), it.within, it.unless]);
    let of_phases = ABOUT.iter().chain(PASSED).map(|(_, pattern)| *pattern);
    let of_volumes = SHOWN_BY.iter().map(|it| it.1).chain(drivers::ALL.iter().map(|it| it.marks));
    let patterns = of_wordings
        .flatten()
        .chain(of_phases)
        .chain(of_volumes)
        .chain([FAILS, MAY_FAIL, IS_CALM, IS_EXCUSED]);
    let patterns = patterns.sorted().dedup().collect_vec();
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

/// `medium` is that of its volume, if the objects show it.
pub(crate) fn match_message(message: &str, medium: Option<Medium>) -> Match {
    if let wording @ Some((cause, _)) = echo::cause_in(message) {
        // A wait in line is over once the pod has a node.
        let about = (*cause == QUEUED).then_some(Phase::Schedule);
        return Match { wording, about, ..Match::default() };
    }
    let found = MATCHER.set.matches(&scrub(message));
    if !found.matched_any() {
        return Match::default();
    }
    let has = |pattern: &str| MATCHER.positions.get(pattern).is_some_and(|at| found.matched(*at));
    let is_routine = !has(FAILS) && (has(IS_EXCUSED) || has(IS_CALM) && !has(MAY_FAIL));
    let first_of = |phases: &[(Phase, &str)]| phases.iter().find(|it| has(it.1)).map(|it| it.0);
    let about = first_of(ABOUT);
    let driver = drivers::ALL.iter().find(|it| has(it.marks));
    let shown = || SHOWN_BY.iter().find(|it| has(it.1)).map(|it| it.0);
    let medium = medium.or_else(shown).or_else(|| driver?.medium);
    let fits = |wording: &Wording| {
        wording.suits(about, medium)
            && (!is_routine || wording.may_be_routine)
            && has(wording.pattern)
            && wording.within.is_none_or(has)
            && !wording.unless.is_some_and(has)
    };
    let best = wordings().filter(|(_, it)| fits(it)).max_set_by_key(|(_, it)| it.rank());
    Match {
        wording: best.first().copied(),
        is_contested: !best.iter().map(|(cause, _)| cause).all_equal(),
        about,
        passed: first_of(PASSED),
        medium,
        driver,
    }
}
