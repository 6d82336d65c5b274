//! `call-hung`, and the waits that retries add up to.

use tonic::Code::{self, Aborted, Cancelled, DeadlineExceeded, Internal, Unavailable};

use crate::{
    call::{Claim, Subject},
    findings::{Kind, MAX_ACTIVE_OF_A_KIND},
    testing::{
        cloud::Cloud,
        rig::{Rig, STAGE},
    },
};

const CREATE: &str = "CreateVolume";

fn claim(volume_name: &str) -> Subject {
    let claim = Some(Claim { namespace: "shop".into(), name: "data".into() });
    Subject { volume_name: Some(volume_name.into()), claim, ..Subject::default() }
}

#[test]
fn an_operation_is_hung_from_its_threshold_until_an_answer() {
    /// Each attempt's seconds and end, where `None` stays in flight, and then a pause.
    type Case = (&'static str, &'static [(u64, Option<Code>)], u64, bool);
    const REFUSED: (u64, Option<Code>) = (0, Some(Aborted));
    const TIMED_OUT: (u64, Option<Code>) = (10, Some(DeadlineExceeded));
    let cases: &[Case] = &[
        ("just under the threshold -> not hung", &[(59, None)], 0, false),
        ("at the threshold -> hung", &[(60, None)], 0, true),
        ("late success -> clears", &[(90, Some(Code::Ok))], 0, false),
        ("late error -> clears", &[(90, Some(Internal))], 0, false),
        ("driver dies -> clears", &[(90, Some(Unavailable))], 0, false),
        ("caller gives up -> still hung", &[(90, Some(Cancelled))], 359, true),
        ("nobody retries -> clears", &[(90, Some(Cancelled))], 360, false),
        ("back-off -> does not count", &[TIMED_OUT], 120, false),
        ("attempts add up -> hung", &[(30, Some(DeadlineExceeded)), (30, None)], 0, true),
        ("two refusals -> not hung", &[TIMED_OUT, REFUSED, REFUSED], 0, false),
        ("three refusals -> hung", &[TIMED_OUT, REFUSED, REFUSED, REFUSED], 0, true),
        ("refusals behind an unseen call -> hung", &[REFUSED; 3], 0, true),
        ("three retries time out -> hung", &[TIMED_OUT; 4], 0, true),
        ("retry succeeds -> clears", &[REFUSED, REFUSED, REFUSED, (1, Some(Code::Ok))], 0, false),
    ];
    for (case, attempts, pause, is_hung) in cases {
        let mut rig = Rig::new();
        for (seconds, code) in *attempts {
            let call = rig.begin(CREATE, claim("pvc-1"));
            rig.wait(*seconds);
            code.inspect(|code| rig.end(call, *code));
        }
        rig.wait(*pause);
        assert_eq!(rig.active(), if *is_hung { "call-hung warning" } else { "" }, "{case}");
        let steps = &rig.observer.timelines.by_name("pvc-1").unwrap().steps;
        assert_eq!((steps.len(), steps[0].attempts as usize), (1, attempts.len()), "{case}");
    }
}

#[test]
fn refusals_point_to_the_first_call_on_their_own_volume() {
    let mut rig = Rig::new();
    let first = rig.begin(STAGE, Cloud::Gce.volume(1, 0).subject(STAGE));
    for number in [1, 2, 1, 1] {
        rig.answer(STAGE, Cloud::Gce.volume(number, 0), Aborted);
    }
    let blockers: Vec<_> = rig.observer.log.all().iter().map(|call| call.blocked_by).collect();
    assert_eq!(blockers, [None, Some(first), None, Some(first), Some(first)]);
    assert_eq!(rig.active(), "call-hung warning");
    let hung = rig.observer.findings.active().next().unwrap();
    assert_eq!(hung.draft.call.as_ref().unwrap().id, first);
}

#[test]
fn a_hung_provisioner_is_named_by_its_claim() {
    let mut rig = Rig::new();
    rig.begin(CREATE, claim("pvc-1"));
    rig.wait(62);
    let summary = &rig.observer.findings.active().next().unwrap().draft.summary;
    assert_eq!(summary, "CreateVolume for claim shop/data has had no answer for 1m 2s");
}

#[test]
fn more_hung_calls_than_can_be_shown_do_not_take_turns() {
    let mut rig = Rig::new();
    for number in 0..2 * MAX_ACTIVE_OF_A_KIND {
        rig.begin(CREATE, claim(&format!("pvc-{number}")));
    }
    (0..5).for_each(|_| rig.wait(60));
    assert_eq!(rig.observer.findings.times_raised(Kind::CallHung), MAX_ACTIVE_OF_A_KIND as u64);
}
