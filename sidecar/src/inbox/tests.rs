use std::collections::BTreeSet;

use futures::FutureExt;
use proptest::{collection::vec, prelude::*};
use tonic::Code;

use super::*;
use crate::{
    call::{Moment, Subject},
    method::Method,
    testing,
};

fn began(id: CallId) -> Event {
    Event::Began(testing::call(id, Method::new("/a/b"), Subject::default(), Moment::now()))
}

fn ended(id: CallId) -> Event {
    Event::Ended(id, testing::end(Code::Ok, Moment::now()), None)
}

#[test]
fn a_full_inbox_drops_calls_and_faults_but_no_end_and_no_status() {
    let (inbox, fitting) = (Inbox::default(), CAPACITY as u64 / 2);
    inbox.send((0..fitting + 10).map(began));
    inbox.fault(Fault::Socket, "lost".to_owned());
    inbox.update_status(|status| status.listening = true);
    inbox.send((0..fitting + 10).map(ended));

    let batch = inbox.take();
    assert_eq!((batch.events.len(), batch.dropped, batch.relay.listening), (CAPACITY, 11, true));
    assert!(matches!(batch.events.last(), Some(Event::Ended(id, ..)) if *id == fitting - 1));

    inbox.send([began(fitting + 10)]);
    let batch = inbox.take();
    assert_eq!((batch.events.len(), batch.dropped, batch.relay.listening), (1, 0, true));
}

#[test]
fn only_news_wakes_the_observer() {
    type Action = fn(&Inbox);
    let cases: [(&str, Action, bool); 3] = [
        ("event -> wakes", |inbox| inbox.send([began(1)]), true),
        ("new status -> wakes", |inbox| inbox.update_status(|it| it.stopping = true), true),
        ("same status -> sleeps on", |inbox| inbox.update_status(|it| it.stopping = false), false),
    ];
    for (case, action, wakes) in cases {
        let inbox = Inbox::default();
        action(&inbox);
        assert_eq!(inbox.arrival().now_or_never().is_some(), wakes, "{case}");
    }
}

proptest! {
    #![proptest_config(testing::seeded(24))]

    /// Each round begins some calls and ends some, and the observer may or may not keep up.
    #[test]
    fn each_call_arrives_whole_or_is_counted(
        rounds in vec((0..2500_u64, 0..2500_u64, any::<bool>()), 1..8),
    ) {
        let inbox = Inbox::default();
        let (mut begun, mut over, mut batches) = (0, 0, Vec::new());
        for (beginning, ending, keeps_up) in rounds {
            inbox.send((begun..begun + beginning).map(began));
            begun += beginning;
            inbox.send((over..begun.min(over + ending)).map(ended));
            over = begun.min(over + ending);
            batches.extend(keeps_up.then(|| inbox.take()));
        }
        inbox.send((over..begun).map(ended));
        batches.push(inbox.take());

        let (mut in_flight, mut accounted_for) = (BTreeSet::new(), 0);
        for batch in batches {
            prop_assert!(batch.events.len() <= CAPACITY);
            accounted_for += batch.dropped;
            for event in batch.events {
                match event {
                    Event::Began(call) => prop_assert!(in_flight.insert(call.id)),
                    Event::Ended(id, ..) => {
                        prop_assert!(in_flight.remove(&id));
                        accounted_for += 1;
                    }
                    Event::Fault(..) => prop_assert!(false, "nobody sent a fault"),
                }
            }
        }
        prop_assert_eq!((in_flight.len(), accounted_for), (0, begun));
    }
}
