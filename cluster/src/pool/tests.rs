use mountguard_fixtures::api_server::{ApiServer, Link};
use mountguard_fixtures::objects::pod;
use tokio::time::sleep;

use super::*;

fn pool_of(pods: usize) -> (ApiServer, Pool) {
    let stranger = pod("gone").in_namespace("elsewhere");
    let server = ApiServer::with((0..pods).map(|it| pod(&format!("p{it}"))).chain([stranger]), 1);
    let pool = Pool::new(Client::new(server.client(), Duration::from_mins(1)));
    (server, pool)
}

async fn find(pool: &Pool, name: &str) -> Option<Object> {
    pool.get(&ObjectRef::new(Kind::Pod, "shop", name)).await.unwrap()
}

fn requests(pool: &Pool) -> u64 {
    pool.client.metrics.requests.get_or_create(&crate::Resource { resource: "pods" }).get()
}

#[tokio::test(start_paused = true)]
async fn many_reads_take_one_list_unless_the_namespace_is_too_large_for_that() {
    // The first page of the large one ends before `p9`, and only the first round asks for it.
    for (pods, expected) in [(10, [1, 2]), (300, [3, 9])] {
        let (_server, pool) = pool_of(pods);
        let names = ["p0", "p0", "p1", "p10", "p100", "p9", "gone"];
        for total in expected {
            let found = join_all(names.map(|it| find(&pool, it))).await;
            let exists = |name: &str| name[1..].parse().is_ok_and(|it: usize| it < pods);
            let found: Vec<_> =
                found.iter().map(|it| it.as_ref().map(|it| &*it.metadata().name)).collect();
            assert_eq!(found, names.map(|it| exists(it).then_some(it)));
            assert_eq!(requests(&pool), total, "{pods}");
        }
        sleep(Duration::from_secs(1)).await;
        assert!(pool.queues.lock().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_namespace_of_large_pods_is_listed_only_once() {
    let large = |it| pod(&format!("p{it}")).label("padding", &"x".repeat(200 << 10));
    let server = ApiServer::with((0..10).map(large), 1);
    let pool = Pool::new(Client::new(server.client(), Duration::from_mins(1)));
    for total in [1, 5] {
        let found = join_all(["p0", "p1", "p2", "p3"].map(|it| find(&pool, it))).await;
        assert!(found.iter().all(Option::is_some));
        assert_eq!(requests(&pool), total);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_list_that_took_too_long_reads_go_by_name() {
    let (server, pool) = pool_of(5);
    let names = ["p0", "p1", "p2", "p3", "p4"];
    let read = |count| join_all(names[..count].iter().map(|it| find(&pool, it)));
    server.set_link(Link::Silent);
    assert!(timeout(Duration::from_secs(1), read(4)).await.is_err());
    server.set_link(Link::Open);
    for (seconds, count, expected) in [(1, 4, 4), (1, 5, 5), (60, 5, 1)] {
        sleep(Duration::from_secs(seconds)).await;
        let before = requests(&pool);
        assert!(read(count).await.iter().all(Option::is_some));
        assert_eq!(requests(&pool) - before, expected, "{seconds} {count}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_answer_is_from_before_its_question() {
    let (server, pool) = pool_of(8);
    let ask = async |number: u64| {
        sleep(Duration::from_millis(number)).await;
        let name = format!("p{}", number % 8);
        server.put(&pod(&name).label("written", &number.to_string()));
        let found = find(&pool, &name).await.unwrap();
        assert!(found.metadata().labels.get("written").unwrap().parse::<u64>().unwrap() >= number);
    };
    join_all((0..500).map(ask)).await;
    assert!(requests(&pool) < 250, "{}", requests(&pool));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_hangs_does_not_hold_up_the_next() {
    let (server, pool) = pool_of(1);
    server.set_link(Link::Silent);
    let later = async {
        sleep(Duration::from_millis(30)).await;
        server.set_link(Link::Open);
        timeout(Duration::from_millis(300), find(&pool, "p0")).await
    };
    let (hung, later) = tokio::join!(timeout(Duration::from_secs(1), find(&pool, "p0")), later);
    assert!(hung.is_err() && later.unwrap().is_some());
}
