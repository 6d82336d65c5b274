mod messages;
mod reservations;
mod rules;

use super::*;
use crate::kubernetes::fixture::{Json, NOW, cluster, excerpt, store};

/// Also checks that an excerpt of the cluster gives the same verdict as the whole.
fn verdict(objects: &[Json], newcomer: &Json, settings: &Settings) -> Verdict {
    let (cluster, newcomer) = (cluster(objects), newcomer.consumer());
    let verdict = judge(&newcomer, &cluster, &[], settings, NOW);
    assert_eq!(
        format!("{verdict:?}"),
        format!("{:?}", judge(&newcomer, &excerpt(&store(objects), &newcomer), &[], settings, NOW))
    );
    verdict
}

fn outcome(verdict: &Verdict) -> &'static str {
    match verdict {
        _ if verdict.rejection().is_some() => "rejected",
        Verdict { conflicts, .. } if !conflicts.is_empty() => "warned",
        Verdict { warnings, .. }
            if warnings.iter().any(|warning| warning.starts_with("shares")) =>
        {
            "shares"
        }
        _ => "free",
    }
}

/// Each row is named `situation -> outcome`, and the outcome in the name is the one expected.
fn check(rows: impl IntoIterator<Item = (&'static str, Vec<Json>, Json)>) {
    for (row, objects, newcomer) in rows {
        let verdict = verdict(&objects, &newcomer, &Settings::default());
        assert_eq!(Some(outcome(&verdict)), row.rsplit(" -> ").next(), "{row}: {verdict:#?}");
    }
}
