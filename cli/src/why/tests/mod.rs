mod objects;
mod reports;
mod world;

use super::report::Report;
use super::{Scope, gather, targets};
use crate::input::Source;

fn ask(text: impl Into<Vec<u8>>) -> Report {
    let snapshot = gather::offline(&[Source::new("in", text.into()).unwrap()]).unwrap();
    Report::new(&snapshot, &Scope::default()).unwrap()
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
