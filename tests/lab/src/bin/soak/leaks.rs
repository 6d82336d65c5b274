//! Whether a program keeps memory for work that is done.
//!
//! A heap grows in steps while caches fill and pages are first touched, so one difference shows
//! little. A leak grows it in every batch of equal work, so the median batch is judged.

use fastrand::Rng;
use mountguard_lab::objects::{claim, unplaced};
use mountguard_lab::rig::Rig;
use mountguard_lab::usage;
use mountguard_lab::webhook::Webhook;

const BATCHES: usize = 7;
const ROUNDS_IN_A_BATCH: u32 = 200;
/// The webhook remembers the UIDs of the last 16,384 pods, which takes some 150 bytes of this.
const MAX_BYTES_A_ROUND: f64 = 600.0;

/// Prints a row for each program, and fails if either leaks.
pub(crate) fn check() {
    let planted = webhook(true);
    println!(
        "| Kept by a webhook whose pods are never deleted, as a control | {planted:.0} bytes a round |"
    );
    assert!(planted > MAX_BYTES_A_ROUND, "this check cannot see a leak");
    for (name, kept) in [("webhook", webhook(false)), ("sidecar", sidecar())] {
        println!("| Kept by the {name} | {kept:.0} bytes a round |");
        assert!(kept < MAX_BYTES_A_ROUND, "the {name} leaks");
    }
}

/// In a round, one pod is admitted, another is rejected, and the first is deleted.
fn webhook(leaves_pods: bool) -> f64 {
    let webhook = Webhook::with_values(&["failClosed=true"]);
    let (space, mut random) = (webhook.space(), Rng::with_seed(1));
    space.create(&claim("data"));
    bytes_kept(webhook.replicas[0].process.id(), |round| {
        let name = format!("pod-{round}");
        if leaves_pods {
            // The index then keeps their labels, which do not compress.
            let mut word = || (0..60).map(|_| random.lowercase()).collect::<String>();
            let pod = unplaced(&name, &name);
            space.create(&(0..12).fold(pod, |pod, _| pod.label(&word(), &word())));
        } else {
            space.create(&unplaced(&name, "data"));
            space.try_create(&unplaced("second", "data")).rejection();
            space.force_delete(&name);
        }
    })
}

/// In a round, a volume is attached, staged and published, and all of that is undone.
fn sidecar() -> f64 {
    let rig = Rig::start(&[]);
    let volumes = ["a", "b"].map(|name| rig.create(name, "lun"));
    let mut turns = volumes.iter().cycle();
    bytes_kept(rig.relay.process.id(), |_| {
        let volume = turns.next().unwrap();
        rig.mount(volume);
        rig.unmount(volume);
    })
}

fn bytes_kept(pid: u32, mut round: impl FnMut(u32)) -> f64 {
    let mut rounds = 0..;
    let mut growths = [(); BATCHES].map(|()| {
        let before = usage::heap(pid);
        rounds.by_ref().take(ROUNDS_IN_A_BATCH as usize).for_each(&mut round);
        usage::heap(pid) - before
    });
    growths.sort_by(f64::total_cmp);
    growths[BATCHES / 2] * f64::from(1 << 20) / f64::from(ROUNDS_IN_A_BATCH)
}
