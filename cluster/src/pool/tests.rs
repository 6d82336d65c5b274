use mountguard_fixtures::api_server::{ApiServer, Link};
use mountguard_fixtures::objects::pod;
use tokio::time::{sleep, timeout};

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
    for (pods, expected) in [(10, [1, 2]), (200, [3, 9])] {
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
async fn requests_that_hang_end_with_their_askers() {
    let (server, pool) = pool_of(1);
    server.set_link(Link::Silent);
    for _ in 0..=ROUNDS_AT_ONCE {
        assert!(timeout(Duration::from_secs(1), find(&pool, "p0")).await.is_err());
    }
    server.set_link(Link::Open);
    assert!(timeout(Duration::from_secs(1), find(&pool, "p0")).await.unwrap().is_some());
}
