//! The sidecar against a direct connection, nginx, haproxy and a bare relay, all on unix sockets.

pub(crate) mod bare;
mod wire;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use mountguard_lab::process::Process;
use mountguard_lab::sidecar::Sidecar;
use mountguard_lab::wait::until;
use mountguard_lab::{lab, usage};
use mountguard_lab_driver::csi;
use rustix::thread::{CpuSet, Pid, sched_getcpu, sched_setaffinity};

use self::wire::{Call, Client};
use crate::report::{Samples, at_most, table};

/// As many as one node can attach.
const VOLUMES: usize = 64;
const ROUNDS: usize = 150;
/// Long enough for the threads that wrote the state file to have ended.
const SETTLE: Duration = Duration::from_secs(15);
const IDLE: Duration = Duration::from_secs(30);

pub(crate) fn run() {
    let folder = lab::scratch("relay");
    wire::serve(&folder.join("driver.sock"));
    let proxies = [ours(&folder), nginx(&folder), haproxy(&folder), bare(&folder)];
    let sockets = ["driver", "ours", "nginx", "haproxy", "bare"]
        .map(|name| folder.join(format!("{name}.sock")));
    until("the proxies to listen", || sockets.iter().all(|socket| socket.exists()));
    let calls = life_cycles();

    latencies("Added latency", &sockets, &calls);
    share_one_core(&proxies);
    latencies("Added latency, on one core", &sockets, &calls);
    check_that_it_observed(&proxies[0], 4 * ROUNDS * calls.len());

    std::thread::sleep(SETTLE);
    let before = usage::cpu(proxies[0].id());
    std::thread::sleep(IDLE);
    let idle = usage::cpu(proxies[0].id()).saturating_sub(before).div_duration_f64(IDLE) * 100.0;
    let [ours, nginx, haproxy, _] = proxies.each_ref().map(|proxy| usage::resident(proxy.id()));
    let columns = [
        "Ours, MiB",
        "nginx",
        "haproxy",
        "Of nginx's (≤ 0.9)",
        "Our peak (≤ 12)",
        "Idle, % of a core (≤ 0.1)",
    ];
    table("Memory and idle cost", &columns);
    println!(
        "| {ours:.1} | {nginx:.1} | {haproxy:.1} | {} | {} | {} |",
        at_most(ours / nginx, 0.9),
        at_most(usage::peak(proxies[0].id()), 12.0),
        at_most(idle, 0.1),
    );
}

fn latencies(title: &str, sockets: &[PathBuf; 5], calls: &[Call]) {
    let columns = [
        "Connection",
        "Direct, µs",
        "Ours adds",
        "nginx adds",
        "haproxy adds",
        "A bare relay adds",
        "Ours, of nginx's",
        "Target",
        "The bare relay's",
    ];
    table(title, &columns);
    for (name, is_kept, target) in [("Kept", true, 0.5), ("New for each call", false, 1.3)] {
        let mut samples = race(sockets, calls, is_kept);
        for percent in [50, 99] {
            let [direct, through @ ..] = samples.each_mut().map(|it| it.percentile(percent));
            let [ours, nginx, haproxy, bare] = through.map(|time| time - direct);
            let (ratio, floor) = (at_most(ours / nginx, target), bare / nginx);
            println!(
                "| {name}, p{percent} | {direct:.0} | {ours:.0} | {nginx:.0} | {haproxy:.0} | {bare:.0} | {ratio} | ≤ {target} | {floor:.2} |"
            );
        }
    }
}

/// Waking an idle core can cost more than relaying, and how often that happens is up to the
/// scheduler. On one core only the work is left. The sidecar's observer stays where it is: at its
/// idle priority it would never run on that core.
fn share_one_core(proxies: &[Process]) {
    let mut core = CpuSet::new();
    core.set(sched_getcpu());
    let own = fs::read_dir("/proc/self/task").unwrap();
    let own = own.map(|it| it.unwrap().file_name().to_str().unwrap().parse().unwrap());
    // Each proxy relays on its first thread.
    for thread in own.chain(proxies.iter().map(|it| it.id().cast_signed())) {
        sched_setaffinity(Pid::from_raw(thread), &core).unwrap();
    }
}

fn race(sockets: &[PathBuf; 5], calls: &[Call], is_kept: bool) -> [Samples; 5] {
    let mut runs = sockets
        .each_ref()
        .map(|socket| (socket, is_kept.then(|| Client::connect(socket)), Samples::default()));
    for _ in 0..ROUNDS {
        // The sidecar saves its state after its turn, which must not always fall on the same peer.
        let mut turns = runs.each_mut();
        fastrand::shuffle(&mut turns);
        for (socket, kept, samples) in turns {
            for call in calls {
                let began = Instant::now();
                let mut fresh = None;
                kept.as_mut().unwrap_or_else(|| fresh.insert(Client::connect(socket))).call(call);
                samples.0.push(began.elapsed());
            }
        }
    }
    runs.map(|(.., samples)| samples)
}

/// Each volume is staged and published, and then each is taken down again.
fn life_cycles() -> Vec<Call> {
    let (mut up, mut down) = (Vec::new(), Vec::new());
    for n in 0..VOLUMES {
        let (id, pod) = (format!("vol-{n:017x}"), crate::world::uid("pod", n));
        let staged = format!(
            "/var/lib/kubelet/plugins/kubernetes.io/csi/ebs.csi.aws.com/{n:064x}/globalmount"
        );
        let published =
            format!("/var/lib/kubelet/pods/{pod}/volumes/kubernetes.io~csi/pvc-{pod}/mount");
        let stage = csi::Stage {
            volume_id: id.clone(),
            publish_context: [("LUN".into(), n.to_string())].into(),
            staging_path: staged.clone(),
            secrets: [("key".into(), format!("{n:040x}"))].into(),
            ..Default::default()
        };
        let publish = csi::Publish {
            volume_id: id.clone(),
            publish_context: stage.publish_context.clone(),
            staging_path: staged.clone(),
            target_path: published.clone(),
            ..Default::default()
        };
        up.extend([Call::new("NodeStageVolume", &stage), Call::new("NodePublishVolume", &publish)]);
        for (method, path) in [("NodeUnpublishVolume", published), ("NodeUnstageVolume", staged)] {
            down.push(Call::new(method, &csi::Unmount { volume_id: id.clone(), path }));
        }
    }
    up.into_iter().chain(down).collect()
}

fn check_that_it_observed(ours: &Process, calls: usize) {
    let sidecar = Sidecar::at(ours.logged("port", "api")["address"].as_str().unwrap());
    until("every call to have been timed", || sidecar.count_calls() == calls as u64);
    let info = sidecar.info();
    assert!(info.mount_table_readable && info.faults.is_empty(), "{info:?}");
    assert!(sidecar.grpcurl("{}", "mountguard.v1.Observer/ListDevices").contains("LUN 63"));
}

fn ours(folder: &Path) -> Process {
    let at = folder.display();
    let flags = format!(
        "--listen={at}/ours.sock --upstream={at}/driver.sock --state-dir={at}/state \
         --api-listen=127.0.0.1:0 --admin-listen=127.0.0.1:0"
    );
    Process::start("mountguard-sidecar", flags.split(' '))
}

fn bare(folder: &Path) -> Process {
    Process::start("bench", ["bare-relay", folder.to_str().unwrap()])
}

/// One process, with kept connections to the driver and no log: the least that it can cost.
fn nginx(folder: &Path) -> Process {
    let (at, file) = (folder.display(), folder.join("nginx.conf"));
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {at};"));
    let config = format!(
        "daemon off; master_process off; pid {at}/nginx.pid; events {{}}
         http {{
           access_log off; keepalive_requests 10000000; {}
           upstream driver {{ server unix:{at}/driver.sock; keepalive 4; keepalive_requests 10000000; }}
           server {{ listen unix:{at}/nginx.sock http2; location / {{ grpc_pass grpc://driver; }} }}
         }}",
        temporary.join(" "),
    );
    fs::write(&file, config).unwrap();
    Process::start("nginx", ["-e", "stderr", "-c", file.to_str().unwrap()])
}

fn haproxy(folder: &Path) -> Process {
    let (at, file) = (folder.display(), folder.join("haproxy.cfg"));
    let config = format!(
        "global\n nbthread 1\n maxconn 256\n\
         listen csi\n mode http\n http-reuse always\n timeout connect 1m\n timeout client 1m\n timeout server 1m\n\
          bind unix@{at}/haproxy.sock proto h2\n server driver unix@{at}/driver.sock proto h2\n"
    );
    fs::write(&file, config).unwrap();
    Process::start("haproxy", ["-db", "-f", file.to_str().unwrap()])
}
