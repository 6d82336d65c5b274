//! One of the chart's replicas loses the API server, and then both do.

use mountguard_lab::api::Reply;
use mountguard_lab::install::{NAMESPACE, WEBHOOK_PODS};
use mountguard_lab::objects::{claim, unplaced};
use mountguard_lab::process::sh;
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_lab::{api, kill, lab};
use serde_json::Value;

use crate::shared::installed;

crate::harness::tests! {
    Kubelets Alone: one_that_is_cut_off_steps_aside_unless_all_are,
}

struct Replica {
    name: String,
    address: String,
}

impl Replica {
    /// Its packets to the API server's Service vanish. The API server can still call it.
    fn blackhole(&self, verb: &str) {
        let service = api::get("Service", "default", "kubernetes").unwrap();
        let to = service["spec"]["clusterIP"].as_str().unwrap();
        let process = kill::container_processes(NAMESPACE, &self.name, "webhook")[0];
        sh(&format!("nsenter --target {process} --net ip route {verb} blackhole {to}"));
    }

    fn admin(&self, path: &str) -> String {
        sh(&format!("curl --silent --noproxy '*' http://{}:8080{path}", self.address))
    }

    /// The sum of the series that start with this.
    fn metric(&self, series: &str) -> u64 {
        let (page, start) = (self.admin("/metrics"), format!("mountguard_webhook_{series}"));
        let lines = page.lines().filter(|line| line.starts_with(&start));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    fn returned(&self, route: &str) -> u64 {
        self.metric(&format!(r#"reviews_total{{route="{route}",outcome="returned"}}"#))
    }

    fn is_in_service(&self) -> bool {
        let path = format!("/apis/discovery.k8s.io/v1/namespaces/{NAMESPACE}/endpointslices");
        let slices = api::request("GET", &path, &Value::Null).ok().body;
        let mut endpoints =
            api::items(&slices["items"]).iter().flat_map(|it| api::items(&it["endpoints"]));
        endpoints.any(|it| it["addresses"][0] == *self.address && it["conditions"]["ready"] == true)
    }
}

/// On each of 24 claims, the first pod is admitted and the second is not. So many at once make the
/// API server open new connections. Up to `idle` reviews may meet one that a replica closes.
fn assert_guarded(space: &Space, idle: usize) {
    let claims: Vec<_> = (0..24).map(|_| lab::unique("data")).collect();
    space.create_at_once(&claims.iter().map(|name| claim(name)).collect::<Vec<_>>());
    let [first, second] = [(); 2].map(|()| {
        let pods = claims.iter().map(|claim| unplaced(&lab::unique("pod"), claim));
        space.create_at_once(&pods.collect::<Vec<_>>())
    });
    // One review in 2,048 finds the same one of two replicas eleven times, and here fails closed.
    let is_unlucky = |reply: &Reply| reply.message().contains("failed calling webhook");
    let (unlucky, others): (Vec<_>, Vec<_>) = first
        .iter()
        .zip(&second)
        .partition(|(first, second)| is_unlucky(first) || is_unlucky(second));
    // A review that is sent on a connection as it is being closed is lost too.
    let is_cut = |reply: &Reply| {
        reply.message().ends_with("EOF") || reply.message().ends_with("reset by peer")
    };
    let cut = unlucky.iter().filter(|(first, second)| is_cut(first) || is_cut(second)).count();
    assert!(unlucky.len() - cut.min(idle) <= 2, "{unlucky:?}");
    for (first, second) in others {
        assert!(first.is_ok() && first.warnings.is_empty(), "{first:?}");
        assert!(second.rejection().contains("ReadWriteOnce"));
    }
}

fn one_that_is_cut_off_steps_aside_unless_all_are() {
    let space = installed();
    until("two replicas", || api::list("Pod", NAMESPACE, WEBHOOK_PODS).len() == 2);
    let pods = api::list("Pod", NAMESPACE, WEBHOOK_PODS);
    let [sick, well] = [0, 1].map(|number| Replica {
        name: api::name_of(&pods[number]).into(),
        address: pods[number]["status"]["podIP"].as_str().unwrap().into(),
    });

    // The kubelet takes three probes to agree, and meanwhile reviews are sent back.
    sick.blackhole("add");
    assert_guarded(&space, 12);
    assert!(sick.returned("validate") > 0);
    assert_eq!([&sick, &well].map(|it| it.metric("stepped_aside")), [1, 0]);

    until("it to leave the Service", || !sick.is_in_service());
    // The API server still has the spare connections that it opened meanwhile.
    let answered = || {
        let returned = ["mutate", "validate"].map(|route| sick.returned(route));
        sick.metric("reviews_total") - returned.iter().sum::<u64>()
    };
    let before = answered();
    assert_guarded(&space, 0);
    assert_eq!(answered(), before);

    well.blackhole("add");
    until("it to return, as no replica does better", || sick.is_in_service());
    assert_eq!([&sick, &well].map(|it| it.admin("/peerz")), ["unwell"; 2]);
    assert!(well.is_in_service() && well.metric("stepped_aside") == 0);

    for replica in [&sick, &well] {
        replica.blackhole("delete");
    }
    until("both to be well", || {
        [&sick, &well].iter().all(|it| it.admin("/peerz") == "well" && it.is_in_service())
    });
    assert_guarded(&space, 0);
}
