//! Sixteen pods at the same moment, through two replicas.

use mountguard_lab::api::Reply;
use mountguard_lab::objects::{Object, claim, pod, unplaced};
use mountguard_lab::space::Space;
use mountguard_lab::webhook::{Options, Webhook};
use serde_json::json;

use crate::shared::WEBHOOK;

crate::harness::tests! {
    Api: one_wins_on_a_claim_that_was_just_created,
    Lab Long: one_of_sixteen_wins_in_each_of_200_rounds,
    Lab Long: one_wins_two_claims_listed_in_opposite_orders,
    Lab Long: one_wins_a_disk_with_several_names,
    Lab Long: sixteen_pinned_to_one_node_all_win,
}

fn race(space: &Space, round: usize, make: impl Fn(&str, usize) -> Object) -> Vec<Reply> {
    let pods: Vec<_> = (0..16).map(|number| make(&format!("r{round}-{number}"), number)).collect();
    space.create_at_once(&pods)
}

#[track_caller]
fn assert_one_winner(round: usize, replies: &[Reply]) {
    let losers: Vec<_> =
        replies.iter().filter(|reply| !reply.is_ok()).map(Reply::rejection).collect();
    assert_eq!(losers.len(), 15, "round {round}: {losers:?}");
}

fn one_of_sixteen_wins_in_each_of_200_rounds() {
    let space = WEBHOOK.space();
    let rejections = || {
        WEBHOOK
            .replicas
            .iter()
            .map(|it| it.metric(r#"reviews_total{route="validate",outcome="rejected"}"#))
    };
    let before: Vec<_> = rejections().collect();
    for round in 0..200 {
        space.create(&claim(&format!("c{round}")));
    }
    for round in 0..200 {
        assert_one_winner(
            round,
            &race(&space, round, |name, _| unplaced(name, &format!("c{round}"))),
        );
    }
    assert_eq!(space.list("Pod", "").len(), 200);
    assert!(
        rejections().zip(before).all(|(now, before)| now > before),
        "one replica had no part in it"
    );
}

fn one_wins_on_a_claim_that_was_just_created() {
    let space = WEBHOOK.space();
    for round in 0..10 {
        space.create(&claim(&format!("c{round}")));
        assert_one_winner(
            round,
            &race(&space, round, |name, _| unplaced(name, &format!("c{round}"))),
        );
    }
}

fn one_wins_two_claims_listed_in_opposite_orders() {
    let space = WEBHOOK.space();
    for round in 0..25 {
        let claims = [format!("a{round}"), format!("b{round}")];
        space.create_at_once(&claims.each_ref().map(|name| claim(name)));
        let make = |name: &str, number: usize| {
            unplaced(name, &claims[number % 2]).claiming(&claims[1 - number % 2])
        };
        assert_one_winner(round, &race(&space, round, make));
    }
}

fn one_wins_a_disk_with_several_names() {
    let (space, disk) =
        (Space::unguarded(), |round| format!("vol-{:x}{round}", std::process::id()));
    let claims = |round| [format!("a{round}"), format!("b{round}")];
    for round in 0..10 {
        for name in claims(round) {
            space.bound_claim(
                &name,
                json!({"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": disk(round)}}),
            );
        }
    }
    // Only the index leads from a disk back to its claims. Replicas that start now have them all.
    let webhook = Webhook::start(&Options { replicas: 2, ..Options::default() });
    webhook.guard(&space);
    for round in 0..10 {
        let (id, claims) = (disk(round), claims(round));
        let inline = json!({"awsElasticBlockStore": {"volumeID": id}});
        let make = |name: &str, number: usize| match claims.get(number % 3) {
            Some(claim) => unplaced(name, claim),
            None => {
                pod(name).mounting("disk", inline.clone()).spec(json!({"schedulerName": "nobody"}))
            }
        };
        assert_one_winner(round, &race(&space, round, make));
    }
}

fn sixteen_pinned_to_one_node_all_win() {
    let space = WEBHOOK.space();
    for round in 0..10 {
        let data = format!("c{round}");
        space.create(&claim(&data));
        for reply in race(&space, round, |name, _| unplaced(name, &data).pinned("paper-1.example"))
        {
            reply.ok();
        }
    }
}
