use super::*;

const LIFETIME: Duration = Duration::from_mins(5);
/// How long an API server may take to hear of a new `caBundle`, in seconds.
const LAG: usize = 20;

fn replica() -> Schedule {
    Schedule::new(vec!["mountguard.mountguard.svc".into()], LIFETIME)
}

/// Runs two replicas for three lifetimes. Each second, what each serves must be trusted and valid.
/// Returns the CAs that were served, in order.
fn simulate(
    mut disturb: impl FnMut(usize, &mut Option<Vec<Generation>>, &mut [Schedule; 2]),
) -> Vec<String> {
    let (mut secret, mut replicas) = (None, [replica(), replica()]);
    let (mut bundles, mut served) = (Vec::<Vec<String>>::new(), Vec::new());
    for second in 0..900 {
        let now = Timestamp::from_second(1_800_000_000 + i64::try_from(second).unwrap()).unwrap();
        disturb(second, &mut secret, &mut replicas);
        for (number, replica) in replicas.iter_mut().enumerate() {
            if second % 5 == number * 2 || replica.served.is_none() {
                let stored = secret.insert(replica.plan(secret.clone(), now).unwrap());
                replica.observe(stored.clone(), |_| true, now);
            }
        }
        bundles.push(secret.iter().flatten().map(|it| it.ca.clone()).collect());
        for Generation { ca, expires, .. } in replicas.iter().map(|it| it.served.as_ref().unwrap())
        {
            let heard = &bundles[second.saturating_sub(LAG)..];
            assert!(heard.iter().all(|bundle| bundle.contains(ca)), "untrusted at {second} s");
            assert!(*expires > now, "expired at {second} s");
            if !served.contains(ca) {
                served.push(ca.clone());
            }
        }
    }
    served
}

#[test]
fn replicas_share_each_generation_and_renew_at_two_thirds_of_its_life() {
    assert_eq!(simulate(|_, _, _| {}).len(), 5);
}

#[test]
fn a_replica_may_restart_at_any_point_of_a_renewal() {
    for at in (195..310).step_by(7) {
        let restart = |second, _: &mut _, replicas: &mut [Schedule; 2]| {
            if second == at {
                replicas[0] = replica();
            }
        };
        assert_eq!(simulate(restart).len(), 5, "at {at} s");
    }
}

#[test]
fn a_deleted_secret_brings_new_keys_and_soon_ends_trust_in_the_old() {
    let mut first = None;
    simulate(|second, secret, _| match second {
        50 => first = secret.take().map(|mut generations| generations.remove(0)),
        51 => {
            assert!(
                secret.iter().flatten().all(|it| it.serving != first.as_ref().unwrap().serving)
            );
        }
        150 => assert!(secret.iter().flatten().all(|it| it.ca != first.as_ref().unwrap().ca)),
        _ => {}
    });
}

#[test]
fn a_ca_that_is_not_in_the_bundles_is_not_switched_to() {
    let (mut replica, start) = (replica(), Timestamp::UNIX_EPOCH + Duration::from_hours(24));
    let old = replica.plan(None, start).unwrap();
    replica.observe(old.clone(), |_| true, start);
    let both = replica.plan(Some(old.clone()), start + Duration::from_secs(200)).unwrap();
    assert_eq!(both.len(), 2);
    for second in [200, 280] {
        let now = start + Duration::from_secs(second);
        assert!(replica.observe(both.clone(), |ca| ca == old[0].ca, now).is_none());
    }
}

#[test]
fn a_new_name_gets_a_generation_beside_the_old() {
    let now = Timestamp::UNIX_EPOCH + Duration::from_hours(24);
    let old = replica().plan(None, now).unwrap();
    let both = Schedule::new(vec!["127.0.0.1".into()], LIFETIME).plan(Some(old), now).unwrap();
    assert_eq!(both.len(), 2);
    assert!(replica().plan(Some(both.clone()), now).unwrap() == both);
}
