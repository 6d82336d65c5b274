mod reports;

use mountguard_diagnosis::{Report, Scope};

use super::answer::Answer;
use super::{cluster_time, gather, targets};
use crate::input::Source;

fn ask(text: impl AsRef<[u8]>) -> Answer {
    let (index, unread) = gather::from_files(&[Source::new("in", text.as_ref()).unwrap()]).unwrap();
    Answer::new(
        &index,
        Report::new(&index, &Scope::default(), index.latest_time()).unwrap(),
        &unread,
    )
}

#[test]
fn targets_are_spelled_as_for_kubectl() {
    let parse = |words: &str| {
        let ids = targets(&words.split(' ').map(String::from).collect::<Vec<_>>()).ok()?;
        Some(ids.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "))
    };
    for (words, expected) in [
        ("web-0", Some("pod/web-0")),
        ("pvc a b", Some("pvc/a pvc/b")),
        ("deployments.apps/web sts/db", Some("deployment/web statefulset/db")),
        ("service/web", None),
        ("pod/", None),
        ("pod/../secrets", None),
    ] {
        assert_eq!(parse(words).as_deref(), expected, "{words}");
    }
}

#[test]
fn one_object_from_the_future_does_not_age_the_others() {
    let at = |second| jiff::Timestamp::from_second(second).unwrap();
    for (latest, expected) in [(900, 1000), (990, 1000), (1060, 1060), (99_000, 1000)] {
        assert_eq!(cluster_time(Some(at(latest)), at(1000)), at(expected));
    }
}
