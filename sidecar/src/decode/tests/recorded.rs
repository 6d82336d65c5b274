//! Real connections, recorded between grpcurl (grpc-go) and a server on gRPC's C core.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
};

use super::{outline, wire::Wire};
use crate::{
    call::Moment,
    decode::replay::{replay, writes},
    inbox::Event,
    testing::seeded,
};

macro_rules! recording {
    ($name:literal) => {
        include_bytes!(concat!("../../../tests/data/recordings/", $name, ".bin"))
    };
}

const RECORDINGS: &[(&[u8], &str)] = &[
    (
        recording!("attach"),
        r#"ControllerPublishVolume vol-0a1 node-1; Driver OK Attached(Path("/dev/xvdaa"))"#,
    ),
    (
        recording!("stage-error"),
        "NodeStageVolume vol-0a1 LUN 3; \
         Driver Internal: mount -o [redacted] failed: key [redacted] was refused",
    ),
    (recording!("publish"), "NodePublishVolume vol-0a1 pvc-1 pod-1; Driver OK"),
    (recording!("create-timeout"), "CreateVolume pvc-1 shop/data; Caller Canceled"),
];

#[test]
fn each_gives_its_call() {
    for (recording, expected) in RECORDINGS {
        assert_eq!(outline(&replay(writes(recording), Moment::now())), *expected);
    }
}

#[test]
fn a_connection_that_ends_at_any_byte_ends_its_call() {
    for (recording, _) in RECORDINGS {
        let events = |length| replay(writes(&recording[..length]), Moment::now()).len();
        let counts: Vec<_> = (0..=recording.len()).map(events).collect();
        assert!(counts.is_sorted() && counts.iter().all(|count| matches!(count, 0 | 2)));
        assert_eq!(counts.last(), Some(&2));
    }
}

/// The recordings, and a connection with several calls at once, which grpcurl cannot make.
fn connection() -> impl Strategy<Value = Wire> {
    let recorded = RECORDINGS.iter().map(|(recording, _)| {
        Wire(writes(recording).map(|(sender, bytes)| (sender, bytes.to_vec())).collect())
    });
    select(recorded.chain([super::interleaved()]).collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn where_the_stream_is_cut_changes_nothing(wire in connection(), sizes in vec(1..40_usize, 1..30)) {
        let (mut sizes, mut pieces) = (sizes.iter().cycle(), Vec::new());
        for (sender, bytes) in &wire.0 {
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                let size = rest.len().min(*sizes.next().unwrap());
                pieces.push((*sender, rest.split_off(..size).unwrap()));
            }
        }
        let at = Moment::now();
        prop_assert_eq!(replay(pieces.into_iter(), at), wire.replay(at));
    }

    /// `replay` itself checks the bounds, and that each call begins once and ends once.
    #[test]
    fn damage_breaks_no_promise_and_no_fault_quotes_a_secret(
        mut wire in connection(),
        damage in vec(any::<(Index, Index, u8)>(), 1..5),
    ) {
        for (write, at, byte) in damage {
            *at.get_mut(&mut write.get_mut(&mut wire.0).1) = byte;
        }
        for event in wire.replay(Moment::now()) {
            if let Event::Fault(_, cause) = event {
                prop_assert!(!cause.contains("hunter") && !cause.contains("s3cr3t"), "{}", cause);
            }
        }
    }
}
