//! A pod with `fsGroup` on a volume with many files.

use std::sync::LazyLock;

use mountguard_lab::api;
use mountguard_lab::objects::{Object, disk, pod};
use mountguard_lab::space::Space;
use serde_json::json;

use super::trial::{Ending, Side, Time};

const FILES: u32 = 2_000_000;
const GROUP: u32 = 2000;
const ROUNDS: usize = 3;

/// Both sides use this volume. It has had its first start, in which the kubelet must walk it on either.
static SPACE: LazyLock<Space> = LazyLock::new(|| {
    let space = Space::guarded_by("chart");
    eprintln!("making {FILES} files");
    let class = space.own_class(json!({"parameters": {"files": FILES.to_string()}}));
    space.create(
        &disk("data").class(class).spec(json!({"resources": {"requests": {"storage": "2Gi"}}})),
    );
    space.kubectl("wait --timeout 20m --for 'jsonpath={.status.phase}=Bound' pvc/data");
    space.create(&db());
    space.kubectl("wait --timeout 20m --for condition=Ready pod/db");
    stop(&space);
    space
});

pub(super) fn prepare() {
    LazyLock::force(&SPACE);
}

/// From the pod's create until it is Ready: the median of the rounds.
pub(super) fn restart(side: Side) -> Ending {
    prepare();
    Box::new(move || {
        let mut times = [(); ROUNDS].map(|()| start(&SPACE, side));
        times.sort_unstable();
        times[ROUNDS / 2].bare()
    })
}

fn start(space: &Space, side: Side) -> Time {
    let clock = side.start_clock();
    let made = space.create(&db()).body;
    let time = clock.stop_when(|| api::is_ready(&space.get("Pod", "db")));
    eprintln!("files, {side}: one start in {time}");

    let policy = made["spec"]["securityContext"]["fsGroupChangePolicy"].as_str();
    assert_eq!(policy, side.is_guarded().then_some("OnRootMismatch"));
    if !time.gave_up() {
        let groups = space.exec("db", &format!("stat -c %g /data/files/*/{}", FILES - 1));
        assert_eq!(groups.stdout, format!("{GROUP}\n"), "the last file's group: {groups:?}");
    }
    stop(space);
    time
}

/// It is on the node that never dies.
fn db() -> Object {
    pod("db").claiming("data").context(json!({"fsGroup": GROUP})).pinned("node-2")
}

fn stop(space: &Space) {
    space.stop("db");
    space.await_detached("data");
}
