//! However a dump is wrapped, prefixed or mixed with other things, it gets the same answer.

use std::fs;

use mountguard_diagnosis::{Report, Scope};
use mountguard_fixtures::seeded;
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use serde_json::Value;

use super::from_files;
use crate::input::{self, Source};
use crate::manifest;

const DUMP: &str = include_str!("../../../../examples/rollout.yaml");
const OF_DUMP: &str = "pod/db-5d85bf4c99-5vfg5 multi-attach/rollout High";
const DESCRIBED: &str = include_str!("../../../../examples/missing-device.txt");
const OF_DESCRIBED: &str = "pod/db device-not-found/ High";
const APP_LOG: &str =
    "kind: cache\nwrite /data/wal: no space left on device\nsecret \"x\" not found\n";

/// The causes, sorted, and the notes.
fn answer(sources: &[Source]) -> anyhow::Result<(Vec<String>, String)> {
    let (index, notes) = from_files(sources)?;
    let report = Report::new(&index, &Scope::default(), index.latest_time())?;
    let causes = report.stuck.iter().flat_map(|(id, diagnosis)| {
        diagnosis.causes.iter().map(move |it| {
            let id = id.as_ref().map_or("input".into(), ToString::to_string);
            let variant = it.variant_id().unwrap_or_default();
            format!("{id} {}/{variant} {:?}", it.cause.id, it.confidence())
        })
    });
    let mut causes: Vec<_> = causes.collect();
    causes.sort();
    Ok((causes, notes.join("\n")))
}

fn ask(text: &str) -> (Vec<String>, String) {
    answer(&[Source::new("in", text.as_bytes()).unwrap()]).unwrap()
}

/// The same objects as kubectl, `jq` and `yq` print them.
fn layouts() -> Vec<String> {
    let bodies =
        DUMP.split("\nitems:\n").skip(1).map(|it| it.split_once("kind: List\n").unwrap().0);
    let body: String = bodies.collect();
    let yaml = format!("apiVersion: v1\nitems:\n{body}kind: List\n");
    let list = manifest::yaml(&yaml).unwrap();
    let items = list["items"].as_array().unwrap();
    let each = |spell: fn(&Value) -> String| items.iter().map(spell).collect::<String>();
    let documents = body.lines().flat_map(|line| {
        [if line.starts_with('-') { "---\n" } else { "" }, line.get(2..).unwrap_or_default(), "\n"]
    });
    vec![
        yaml,
        format!("{list:#}\n"),
        format!("{list}\n"),
        format!("{:#}\n", list["items"]),
        documents.collect(),
        each(|item| format!("{item:#}\n")),
        each(|item| format!("{item}\n")),
    ]
}

const WRAPPINGS: &[(&str, &str)] = &[
    ("", ""),
    ("```yaml\n", "```\n"),
    ("{code}\n", "{code}\n"),
    ("{noformat}\n", "{noformat}\n"),
    ("ann@box:~$ kubectl get -o yaml\n", "ann@box:~$ \n"),
    ("problem: it will not start\n", "note: since the upgrade\n"),
    ("Here is what I see:\n\n", "\nThanks, Ann\n"),
    ("output:\n", "- we have tried a restart\n"),
    (
        "",
        "Error from server (Forbidden): nodes is forbidden: User \"ann\" cannot list resource \"nodes\"\n",
    ),
];
/// `N` is the line's number.
const MARGINS: &[&str] = &[
    "> ",
    "    ",
    "\t",
    "2027-03-04T05:06:07.NZ ",
    "smoke\tCollect\tN ",
    "[05:06:N] ",
    "kind-1  | ",
    "#12 0.N ",
];

fn with_margin(text: &str, margin: &str) -> String {
    let line = |(number, line): (usize, &str)| {
        [&*margin.replace('N', &number.to_string()), line, "\n"].concat()
    };
    text.lines().enumerate().map(line).collect()
}

fn wrapped(bodies: Vec<String>) -> impl Strategy<Value = String> {
    (select(bodies), select(WRAPPINGS))
        .prop_map(|(body, (above, below))| [above, &body, below].concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..seeded() })]

    #[test]
    fn wrapping_and_margins_change_no_answer(
        (text, expected) in prop_oneof![
            4 => (wrapped(layouts()), Just(OF_DUMP)),
            1 => (wrapped(vec![DESCRIBED.into()]), Just(OF_DESCRIBED)),
        ],
        margins in subsequence(MARGINS, 0..=2).prop_shuffle(),
    ) {
        let text = margins.iter().fold(format!("Hello\n{text}"), |text, it| with_margin(&text, it));
        prop_assert_eq!(ask(&text).0, [expected]);
    }

    #[test]
    fn mixing_gives_each_part_its_own_answer(
        parts in (wrapped(layouts()), wrapped(layouts()), wrapped(vec![DESCRIBED.into()]))
            .prop_map(|(one, again, described)| vec![one, again, described, container_log()])
            .prop_shuffle(),
    ) {
        prop_assert_eq!(ask(&parts.concat()).0, [OF_DESCRIBED, OF_DUMP]);
    }

    #[test]
    fn a_cut_is_never_silent_and_blames_no_other_pod(
        text in select(layouts()[..4].to_vec()),
        at: Index,
        keeps_start: bool,
        is_by_line: bool,
    ) {
        // Further out, a cut takes nothing but punctuation and the list's own fields.
        let at = 30 + at.index(text.len() - 100);
        let at = text[..at].rfind('\n').filter(|_| is_by_line).map_or(at, |end| end + 1);
        let (causes, notes) = ask(if keeps_start { &text[..at] } else { &text[at..] });
        prop_assert!(!notes.is_empty() || causes == [OF_DUMP], "{:?}", causes);
        let is_fair = |it: &String| !it.starts_with("pod/") || it.starts_with("pod/db-5d85bf4c99-5vfg5");
        prop_assert!(causes.iter().all(is_fair), "{:?}", causes);
    }
}

fn container_log() -> String {
    let frame = |word| format!("==== {word} logs for container app of pod shop/cache ====\n");
    [&frame("START"), APP_LOG, &frame("END")].concat()
}

#[test]
fn a_bundle_gives_the_answer_of_its_dump_and_a_note_on_the_rest() {
    let folder = tempfile::tempdir().unwrap();
    let kubelet = "E0304 05:06:07.1 9 kubelet.go:1] \"Unable to attach or mount volumes for pod\" \
        err=\"configmap \\\"app\\\" not found\" pod=\"bank/api\"\n";
    for (name, bytes) in [
        ("dump.yaml", DUMP.as_bytes()),
        ("app.log", APP_LOG.as_bytes()),
        ("kubelet.log", kubelet.as_bytes()),
        ("core.log", b"\0\x01"),
        ("nodes.tar.gz", b"\x1f\x8b\0"),
        ("later.yaml", b"kind: Pod\nmetadata: {name: db-5d85bf4c99-5vfg5, namespace: shop}\n"),
        ("mistyped.yaml", b"kind: Node\nmetadata: 5\n"),
    ] {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let (causes, notes) = answer(&input::read(&[folder.path().into()]).unwrap()).unwrap();
    assert_eq!(causes, ["pod/api configmap-not-found/ High", OF_DUMP]);
    for place in ["app.log:1", "core.log:1", "nodes.tar.gz: ", "later.yaml:1", "mistyped.yaml:1"] {
        assert!(notes.contains(place), "{place}: {notes}");
    }
}

#[test]
#[rustfmt::skip]
fn an_all_clear_says_what_it_did_without() {
    let pod = |name| format!("- kind: Pod\n  metadata: {{name: {name}}}\n  status: {{phase: Running}}\n");
    let cut = format!("apiVersion: v1\nitems:\n{}{}", pod("a"), pod("b"));
    let whole = format!("{cut}kind: List\n");
    assert_eq!(ask(&whole), (vec![], String::new()));
    for (text, expected) in [
        (cut, "in:9: this dump is cut short"),
        (whole.replace("{name: b}", "5"), "in:6: Pod null: invalid"),
        (whole.replace("{phase: Running}", "{}"), "in:3, in:6: this Pod has no phase"),
        (format!("{whole}Error from server (Forbidden): User \"a\" cannot list resource \"events\""), "in:10: kubectl said: Error"),
        (format!(r#"{whole}{{"kind":"Status","apiVersion":"v1","message":"events is forbidden"}}"#), "in:10: the API server said: events is"),
        (format!("{whole}apiVersion: argoproj.io/v1\nkind: Rollout\n"), "in:10: passed over the kind Rollout"),
        (format!("{whole}Something else"), "in:10: read as text"),
        ("kind: Node\nmetadata: {name: a}\n".into(), "the input has no pods, claims or events"),
    ] {
        let (causes, notes) = ask(&text);
        assert!(causes.is_empty() && notes.starts_with(expected), "{causes:?} {notes}\n{text}");
    }
}

#[test]
fn a_dump_that_has_lost_its_indentation_is_read_as_text() {
    let (causes, notes) =
        ask(&DUMP.lines().flat_map(|it| [it.trim_start(), "\n"]).collect::<String>());
    assert!(causes.iter().any(|it| it.starts_with("input multi-attach")), "{causes:?} {notes}");
    assert!(notes.contains("lost its indentation. It was read as text"), "{notes}");
}

#[test]
fn a_pod_that_a_cut_took_away_keeps_its_events() {
    let event =
        "- {kind: Event, involvedObject: {kind: Pod, name: b}, message: secret \"s\" not found}\n";
    let pod = "- {kind: Pod, metadata: {name: a}, status: {phase: Running}}\n";
    let cut = format!("apiVersion: v1\nitems:\n{event}{pod}");
    assert_eq!(ask(&cut).0, ["pod/b secret-not-found/ High"]);
    assert_eq!(ask(&format!("{cut}kind: List\n")).0, [""; 0]);
}
