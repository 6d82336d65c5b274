//! How long a pod with `fsGroup` takes to start on a volume with many files.

use std::time::Instant;

use mountguard_lab::install;
use mountguard_lab::objects::{disk, pod};
use mountguard_lab::space::Space;
use serde_json::json;

use crate::report::table;

const FILES: u32 = 2_000_000;
const ROUNDS: usize = 3;

pub(crate) fn run() {
    install::chart("");
    install::await_injection(Some(install::SIDECAR_IMAGE));
    install::driver();
    let space = Space::guarded_by("chart");
    eprintln!("making {FILES} files");
    let class = space.own_class(json!({"parameters": {"files": FILES.to_string()}}));
    space.create(
        &disk("data").class(class).spec(json!({"resources": {"requests": {"storage": "2Gi"}}})),
    );
    space.kubectl("wait --timeout 20m --for 'jsonpath={.status.phase}=Bound' pvc/data");

    let start = |mode| {
        let pod = pod("db").claiming("data").context(json!({"fsGroup": 2000}));
        let began = Instant::now();
        space.create(&pod.annotation("mountguard.io/ownership", mode));
        space.kubectl("wait --timeout 20m --for condition=Ready pod/db");
        let seconds = began.elapsed().as_secs_f64();
        eprintln!("ownership {mode}: {seconds:.1} s");
        space.stop("db");
        space.await_detached("data");
        seconds
    };
    let first = start("on-root-mismatch");
    let rounds: Vec<_> = (0..ROUNDS).map(|_| ["off", "on-root-mismatch"].map(start)).collect();
    let [without, with] = [0, 1].map(|side| {
        let mut times: Vec<_> = rounds.iter().map(|round| round[side]).collect();
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    });
    table(
        &format!("A pod's start on {FILES} files, s"),
        &["Without mountguard", "With it", "The volume's first start"],
    );
    println!("| {without:.1} | {with:.1} | {first:.1} |");
}
