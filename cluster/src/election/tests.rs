use std::future::pending;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures::future::join_all;
use kube::api::{DeleteParams, Preconditions};
use mountguard_fixtures::api_server::{ApiServer, Link};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::{Election, Lease, Term};
use crate::client::Client;
use crate::home::Home;

const VERSION_1: &str = include_str!("lease-v1.json");
const STEP: Duration = Duration::from_millis(100);

type Fault = fn(&mut Replica);

/// One process, with a link of its own.
struct Replica {
    name: &'static str,
    link: Arc<Mutex<Link>>,
    is_paused: bool,
    is_fit: Arc<Mutex<bool>>,
    term: Arc<Mutex<Option<Term>>>,
    run: Pin<Box<dyn Future<Output = ()>>>,
    stop: watch::Sender<bool>,
}

fn election(server: &ApiServer, name: &str, link: Arc<Mutex<Link>>) -> Election {
    let inner = server.client();
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let (inner, link) = (inner.clone(), *link.lock());
        async move {
            let is_answered = link != Link::CreatesUnanswered || request.method() == "GET";
            match link {
                Link::Cut => Err(io::Error::other("cut")),
                Link::Silent => pending().await,
                _ => inner
                    .send(request)
                    .await
                    .ok()
                    .filter(|_| is_answered)
                    .ok_or(io::Error::other("lost")),
            }
        }
    });
    let client = Client::new(kube::Client::new(service, "default"), Duration::from_mins(1));
    Election::new(Home::new(client, "mountguard", watch::channel(None).1), "leader", name.into())
}

impl Replica {
    fn start(server: &ApiServer, name: &'static str) -> Self {
        let (link, term) = (Arc::<Mutex<Link>>::default(), Arc::<Mutex<Option<Term>>>::default());
        let (is_fit, (stop, mut stopped)) = (Arc::new(Mutex::new(true)), watch::channel(false));
        let (mut election, shown, fit) =
            (election(server, name, link.clone()), term.clone(), is_fit.clone());
        let run = Box::pin(async move {
            let work = async |term| {
                *shown.lock() = Some(term);
                pending::<()>().await;
            };
            let stand = async {
                loop {
                    election.lead(|| *fit.lock(), &work).await;
                }
            };
            tokio::select! {
                () = stand => {}
                () = async { drop(stopped.wait_for(|it| *it).await) } => {}
            }
            election.resign().await.unwrap();
            pending::<()>().await;
        });
        Self { name, link, is_paused: false, is_fit, term, run, stop }
    }

    fn leads(&self) -> bool {
        self.term.lock().as_ref().is_some_and(Term::holds)
    }
}

/// Returns who leads at the end. At no step may two.
async fn pass(replicas: &mut [Replica], seconds: u32) -> Option<&'static str> {
    let mut leaders = Vec::new();
    for _ in 0..seconds * 10 {
        let running = replicas.iter_mut().filter(|it| !it.is_paused).map(|it| &mut it.run);
        let _ = timeout(STEP, async { tokio::join!(join_all(running), pending::<()>()) }).await;
        leaders = replicas.iter().filter(|it| it.leads()).map(|it| it.name).collect();
        assert!(leaders.len() < 2, "{leaders:?}");
    }
    leaders.pop()
}

/// `a` leads.
async fn pair(server: &ApiServer) -> Vec<Replica> {
    let mut replicas = vec![Replica::start(server, "a")];
    assert_eq!(pass(&mut replicas, 1).await, Some("a"));
    replicas.push(Replica::start(server, "b"));
    assert_eq!(pass(&mut replicas, 60).await, Some("a"));
    replicas
}

async fn delete_lease(server: &ApiServer) {
    let leases = kube::Api::<Lease>::namespaced(server.client(), "mountguard");
    while let Some(stored) = server.list("leases").pop() {
        let resource_version = stored["metadata"]["resourceVersion"].as_str().map(Into::into);
        let unchanged = Preconditions { resource_version, uid: None };
        let _ = leases.delete("leader", &DeleteParams::default().preconditions(unchanged)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_other_takes_over_in_time_and_keeps_the_lead() {
    let faults: [(Fault, u32); 5] = [
        (|it| *it.link.lock() = Link::Cut, 17),
        (|it| *it.link.lock() = Link::Silent, 17),
        (|it| it.is_paused = true, 17),
        (|it| *it.is_fit.lock() = false, 17),
        (|it| it.stop.send(true).unwrap(), 3),
    ];
    for (number, (fault, seconds)) in faults.into_iter().enumerate() {
        let server = ApiServer::with([], 1);
        let mut replicas = pair(&server).await;
        fault(&mut replicas[0]);
        assert_eq!(pass(&mut replicas, seconds).await, Some("b"), "{number}");
        (*replicas[0].link.lock(), *replicas[0].is_fit.lock()) = (Link::Open, true);
        replicas[0].is_paused = false;
        assert_eq!(pass(&mut replicas, 60).await, Some("b"), "{number}");
        assert_eq!(server.list("leases")[0]["spec"]["leaseTransitions"], 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_comes_back_to_a_deleted_lease_waits_for_the_leader_to_stop() {
    let server = ApiServer::with([], 1);
    let mut replicas = pair(&server).await;
    *replicas[1].link.lock() = Link::Cut;
    pass(&mut replicas, 60).await;
    delete_lease(&server).await;
    (*replicas[0].link.lock(), *replicas[1].link.lock()) = (Link::Cut, Link::Open);
    assert_eq!(pass(&mut replicas, 17).await, Some("b"));

    // The leader itself makes it again, and goes on.
    delete_lease(&server).await;
    assert_eq!(pass(&mut replicas, 9).await, Some("b"));
}

#[tokio::test(start_paused = true)]
async fn no_run_of_faults_gives_two_terms_at_once_or_none_for_good() {
    for seed in 0..20 {
        let (server, mut random) = (ApiServer::with([], seed), Rng::with_seed(seed));
        let mut replicas = pair(&server).await;
        replicas.push(Replica::start(&server, "c"));
        pass(&mut replicas, 1).await;
        for _ in 0..40 {
            let victim = &mut replicas[random.usize(..3)];
            match random.u8(..7) {
                0 => *victim.link.lock() = Link::Cut,
                1 => *victim.link.lock() = Link::Silent,
                2 => *victim.link.lock() = Link::CreatesUnanswered,
                3 => victim.is_paused = true,
                4 => delete_lease(&server).await,
                _ => (*victim.link.lock(), victim.is_paused) = (Link::Open, false),
            }
            pass(&mut replicas, random.u32(..15)).await;
        }
        for replica in &mut replicas {
            (*replica.link.lock(), replica.is_paused) = (Link::Open, false);
        }
        assert!(pass(&mut replicas, 35).await.is_some(), "{seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_seizure_returns_once_nobody_leads_and_lasts_as_long_as_it_says() {
    for is_deleted in [false, true] {
        let server = ApiServer::with([], 1);
        let mut replicas = pair(&server).await;
        *replicas[0].link.lock() = Link::Cut;
        if is_deleted {
            delete_lease(&server).await;
        }
        let (cleaner, began) = (election(&server, "cleaner", Arc::default()), Instant::now());
        tokio::select! {
            seized = cleaner.seize(Duration::from_mins(2)) => seized.unwrap(),
            _ = pass(&mut replicas, 15) => panic!("not seized"),
        }
        assert!(!replicas.iter().any(Replica::leads));
        *replicas[0].link.lock() = Link::Open;
        while pass(&mut replicas, 1).await.is_none() {}
        assert!((120..130).contains(&began.elapsed().as_secs()), "{:?}", began.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn version_1_is_what_is_written_and_is_honoured() {
    let pinned: Value = serde_json::from_str(VERSION_1).unwrap();
    let server = ApiServer::with([], 1);
    pair(&server).await;
    let mut written = server.list("leases").remove(0);
    written["metadata"].as_object_mut().unwrap().remove("resourceVersion");
    for time in ["acquireTime", "renewTime"] {
        assert!(written["spec"][time].is_string());
        written["spec"][time] = pinned["spec"][time].clone();
    }
    let annotations = written["metadata"]["annotations"].as_object_mut().unwrap();
    assert_eq!(annotations.remove("mountguard.io/releases-gates").unwrap(), "a");
    assert_eq!(written, pinned);

    // A later release may ask for longer, but not for ever.
    for (stated, wait) in [(12, 12), (1, 12), (60, 60), (i32::MAX, 300)] {
        let (server, mut stored) = (ApiServer::with([], 1), pinned.clone());
        stored["spec"]["leaseDurationSeconds"] = stated.into();
        stored["metadata"]["annotations"]["mountguard.io/more"] = json!("kept");
        server.put_as("leases", stored);
        sleep(STEP).await;
        let mut replicas = [Replica::start(&server, "b")];
        assert_eq!(pass(&mut replicas, wait).await, None, "{stated}");
        assert_eq!(pass(&mut replicas, 3).await, Some("b"), "{stated}");
        assert_eq!(
            server.list("leases")[0]["metadata"]["annotations"]["mountguard.io/more"],
            "kept"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn neither_an_idle_leader_nor_a_clean_up_promises_to_release_gates() {
    let server = ApiServer::with([], 1);
    let promises = || {
        let lease = serde_json::from_value(server.list("leases").remove(0)).unwrap();
        crate::gatekeeper::releases_gates(&lease, jiff::Timestamp::now())
    };
    let mut leader = election(&server, "a", Arc::default());
    for is_idle in [false, true, false] {
        leader.is_idle.store(is_idle, std::sync::atomic::Ordering::Relaxed);
        assert!(leader.stand().await.unwrap());
        assert_eq!(promises(), !is_idle);
    }
    election(&server, "clean-up", Arc::default()).seize(Duration::from_mins(5)).await.unwrap();
    assert!(!promises());
}
