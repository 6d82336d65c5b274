mod messages;
mod reservations;
mod rules;

use super::*;
use crate::testing::{cluster, consumer, csi_driver, custom_owned};
use mountguard_fixtures::objects::{Json, NOW};

fn verdict(objects: &[Json], newcomer: &Json, settings: &Settings) -> Verdict {
    judge(&consumer(newcomer), &cluster(objects), &[], settings, NOW)
}

/// As the webhook words it.
fn words(conflict: &Conflict) -> String {
    format!("{conflict}\nFix: {}", conflict.fix)
}

fn outcome(verdict: &Verdict) -> &'static str {
    match verdict {
        _ if verdict.rejection().is_some() => "rejected",
        Verdict { conflicts, .. } if !conflicts.is_empty() => "warned",
        Verdict { warnings, .. }
            if warnings.iter().any(|warning| matches!(warning, Warning::SharesVolume { .. })) =>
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
