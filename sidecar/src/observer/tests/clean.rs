//! No false alarm, however a healthy node's calls and the scans interleave.

use proptest::{
    collection::vec, prelude::*, sample::select, strategy::ValueTree, test_runner::TestRunner,
};
use tonic::Code;

use crate::{
    call::CallId,
    findings::{Kind, Severity},
    host::scan::{Plan, Snapshot},
    testing::{
        cloud::{Cloud, Volume},
        rig::{ATTACH, DETACH, PUBLISH, Rig, STAGE, UNPUBLISH, UNSTAGE},
        seeded,
    },
};

const SLOTS: u8 = 3;
const CYCLE: [&str; 4] = [STAGE, PUBLISH, UNPUBLISH, UNSTAGE];

/// Who moves next, a slot or else the scanner, and whether that move is the unusual one.
fn turn() -> impl Strategy<Value = (u8, bool)> {
    (0..=SLOTS, prop::bool::weighted(0.2))
}

/// One volume's way through `CYCLE`.
struct Slot {
    volume: Volume,
    step: usize,
    call: Option<CallId>,
    is_done: bool,
    has_timed_out: bool,
}

enum Scanner {
    Resting,
    Planned(Plan),
    Read(Snapshot),
}

struct Node {
    rig: Rig,
    slots: Vec<Slot>,
    scanner: Scanner,
    cycles: u32,
}

impl Node {
    fn new(cloud: Cloud) -> Self {
        let mut rig = Rig::new();
        let slots = (0..SLOTS).map(|slot| {
            let volume = cloud.volume(slot.into(), slot);
            volume.plug(&mut rig.machine);
            Slot { volume, step: 0, call: None, is_done: false, has_timed_out: false }
        });
        Self { slots: slots.collect(), rig, scanner: Scanner::Resting, cycles: 0 }
    }

    fn play(&mut self, (who, is_unusual): (u8, bool)) {
        let rig = &mut self.rig;
        let Some(slot) = self.slots.get_mut(usize::from(who)) else { return self.scan_a_little() };
        let (volume, method) = (slot.volume, CYCLE[slot.step]);
        match slot.call {
            // The caller gives up, and the driver carries on.
            Some(call) if is_unusual && !slot.has_timed_out => {
                rig.end(call, Code::DeadlineExceeded);
                (slot.call, slot.has_timed_out) = (None, true);
            }
            _ if !slot.is_done && (slot.call.is_some() || slot.has_timed_out) => {
                volume.carry_out(method, volume, &mut rig.machine);
                slot.is_done = true;
            }
            None => slot.call = Some(rig.begin(method, volume.subject(method))),
            Some(call) => {
                rig.end(call, Code::Ok);
                let step = (slot.step + 1) % CYCLE.len();
                *slot = Slot { volume, step, call: None, is_done: false, has_timed_out: false };
                if step == 0 {
                    self.cycles += 1;
                    // Usually the name and the device go to a new volume at once.
                    slot.volume.number +=
                        if volume.number % 5 == self.cycles % 5 { 0 } else { SLOTS.into() };
                    slot.volume.plug(&mut rig.machine);
                }
            }
        }
    }

    fn scan_a_little(&mut self) {
        let rig = &mut self.rig;
        self.scanner = match std::mem::replace(&mut self.scanner, Scanner::Resting) {
            Scanner::Resting => Scanner::Planned(rig.observer.ledger.plan_scan()),
            Scanner::Planned(plan) => Scanner::Read(rig.machine.scan(&plan).unwrap()),
            Scanner::Read(snapshot) => {
                rig.observer.scanned(Ok(snapshot), rig.now);
                rig.wait(10);
                Scanner::Resting
            }
        };
    }

    /// A slot that waits long for its turn has a hung call, and rightly so.
    fn false_alarms(&self) -> Vec<Kind> {
        self.rig.alarms().into_iter().filter(|kind| *kind != Kind::CallHung).collect()
    }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn any_interleaving_of_clean_cycles_retries_and_scans_raises_no_alarm(
        cloud in select(&Cloud::ALL[..]),
        turns in vec(turn(), 100..300),
    ) {
        let mut node = Node::new(cloud);
        for turn in turns {
            node.play(turn);
        }
        prop_assert_eq!(node.false_alarms(), []);
    }
}

#[test]
fn a_thousand_clean_cycles_raise_no_alarm_on_any_cloud() {
    let mut runner = TestRunner::new(seeded(1));
    let turns = vec(turn(), 9973).new_tree(&mut runner).unwrap().current();
    for cloud in Cloud::ALL {
        let (mut node, mut turns) = (Node::new(cloud), turns.iter().cycle());
        while node.cycles < 1000 {
            node.play(*turns.next().unwrap());
        }
        assert_eq!(node.false_alarms(), [], "{cloud:?}");
        let reuses = node.rig.observer.findings.times_raised(Kind::DeviceNameReused);
        assert_eq!(reuses > 100, cloud != Cloud::Directories, "{cloud:?}: {reuses} reuses");
    }
}

#[test]
fn a_leader_change_is_at_most_one_warning_and_that_lapses() {
    let mut replicas = [Rig::new(), Rig::new()];
    let calls = (0..1000).flat_map(|number| [ATTACH, DETACH].map(|method| (method, number)));
    // An odd term, so that some volumes are attached through one and detached through the other.
    for (at, (method, number)) in calls.enumerate() {
        let leader = &mut replicas[at / 101 % 2];
        leader.wait(1);
        leader.answer(method, Cloud::Ebs.volume(number, 0), Code::Ok);
        assert!(leader.observer.findings.active().all(|it| it.draft.severity < Severity::Critical));
    }
    let mut rig = replicas.into_iter().next().unwrap();
    assert_eq!(rig.alarms(), [Kind::DeviceNameConflict]);
    // Ten of its terms ended between an attach and its detach. The last has yet to show.
    assert_eq!(rig.observer.findings.times_raised(Kind::DeviceNameConflict), 9);
    rig.answer(ATTACH, Cloud::Ebs.volume(1000, 0), Code::Ok);
    assert!(rig.active().ends_with("device-name-conflict warning"), "{}", rig.active());
    rig.wait(3600);
    assert_eq!(rig.active(), "");
}
