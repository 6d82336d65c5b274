use mountguard_model::Name;
use serde_json::Value;

use super::*;

const V1: &str = include_str!("lease-v1.json");
/// When that was written.
const WRITTEN: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn data() -> VolumeSource {
    VolumeSource::Claim(Name::new("shop", "data"))
}

fn holding(json: &str) -> Lease {
    let annotations = Some([(ANNOTATION.into(), json.into())].into());
    Lease {
        metadata: ObjectMeta {
            annotations,
            resource_version: Some("9".into()),
            ..Default::default()
        },
        spec: None,
    }
}

#[test]
fn version_1_opens_whole_under_the_same_name() {
    let lease = Reservations::read(&holding(V1), WRITTEN)
        .into_lease(&data(), Timestamp::UNIX_EPOCH)
        .unwrap();
    let parse = |json: &str| serde_json::from_str::<Value>(json).unwrap();
    assert_eq!(parse(&lease.annotations()[ANNOTATION]), parse(V1));
    assert_eq!(lease.name_any(), "mountguard-73b174cd0a64c434c64098a3670820c3aa0a921d");
}

#[test]
fn an_unreadable_lease_is_empty_and_can_be_overwritten() {
    assert_eq!(
        Reservations::read(&holding("{"), WRITTEN),
        Reservations { version: Some("9".into()), ..Default::default() }
    );
}

#[test]
fn a_full_lease_drops_its_oldest_entries() {
    let entry = Reservations::read(&holding(V1), WRITTEN).entries.remove(0);
    let entries = (0..1000)
        .map(|number| Entry { since: number.to_string().into(), ..entry.clone() })
        .collect();
    let lease = Reservations { entries, ..Default::default() }
        .into_lease(&data(), Timestamp::UNIX_EPOCH)
        .unwrap();
    assert!((MAX_BYTES / 2..=MAX_BYTES).contains(&lease.annotations()[ANNOTATION].len()));
    assert_eq!(Reservations::read(&lease, WRITTEN).entries.last().unwrap().since, "999");
}

#[test]
fn a_lease_expires_with_its_last_entry() {
    let lease = Reservations::default().into_lease(&data(), Timestamp::UNIX_EPOCH).unwrap();
    let after = |seconds| has_expired(&lease, Timestamp::from_second(seconds).unwrap());
    assert_eq!((after(35), after(36)), (false, true));
}
