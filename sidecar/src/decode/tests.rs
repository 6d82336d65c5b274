mod recorded;
mod wire;

use std::time::Duration;

use h2::Reason;
use mountguard_proto::csi::{DeleteVolumeRequest, NodeUnpublishVolumeRequest};
use tonic::Code;

use self::wire::{DATA, END_STREAM, HEADERS, SETTINGS, Wire, framed};
use super::{
    body::MAX_MESSAGE,
    connection::{Decoder, MAX_STREAMS},
    context::Context,
    replay,
    stream::WITHHELD,
};
use crate::{
    call::{
        Moment,
        Peer::{Caller, Driver},
    },
    fault::Fault,
    inbox::Event,
    text::or_empty,
};

const DELETE: &str = "DeleteVolume";

impl Wire {
    fn replay(&self, at: Moment) -> Vec<Event> {
        replay::replay(self.0.iter().map(|(sender, bytes)| (*sender, &bytes[..])), at)
    }

    fn outline(&self) -> String {
        outline(&self.replay(Moment::now()))
    }
}

/// A call's method and subject, who ended it and how, or a fault's kind.
fn outline(events: &[Event]) -> String {
    let words = |event: &Event| match event {
        Event::Began(call) => vec![
            call.method.name().to_owned(),
            or_empty(call.subject.volume.as_ref()),
            or_empty(call.subject.volume_name.as_ref()),
            or_empty(call.subject.claim.as_ref()),
            or_empty(call.subject.node.as_ref()),
            or_empty(call.subject.pod_uid.as_ref()),
            or_empty(call.subject.device_name.as_ref()),
        ],
        Event::Ended(_, end, reply) => {
            let reply = reply.iter().map(|reply| format!("{reply:?}"));
            [format!("{:?} {end}", end.by)].into_iter().chain(reply).collect()
        }
        Event::Fault(fault, _) => vec![fault.into_str().to_owned()],
    };
    let line = |event| words(event).join(" ").split_whitespace().collect::<Vec<_>>().join(" ");
    events.iter().map(line).collect::<Vec<_>>().join("; ")
}

fn delete(volume: &str, secret: &str) -> DeleteVolumeRequest {
    DeleteVolumeRequest { volume_id: volume.into(), secrets: [("k".into(), secret.into())].into() }
}

fn interleaved() -> Wire {
    let first = framed(&delete("a", "hunter2"));
    (Wire::new().open(1, DELETE).data(Caller, 1, &first[..3]))
        .call(3, DELETE, &delete("b", "s3cr3t"))
        .data(Caller, 1, &first[3..])
        .status(3, "5", "s3cr3t")
        .status(1, "13", "hunter2")
}

#[test]
fn interleaved_calls_keep_their_own_subjects_and_secrets() {
    assert_eq!(
        interleaved().outline(),
        "DeleteVolume b; DeleteVolume a; Driver NotFound: [redacted]; Driver Internal: [redacted]"
    );
}

#[test]
fn a_call_ends_with_the_code_that_its_caller_sees() {
    type Ending = fn(Wire) -> Wire;
    let cases: [(&str, Ending, &str); 13] = [
        ("status -> as sent", |w| w.status(1, "5", "caf%C3%A9%25"), "Driver NotFound: café%"),
        (
            "bad escapes -> kept readable",
            |w| w.status(1, "5", "%FF%z"),
            "Driver NotFound: \u{fffd}%z",
        ),
        ("status that is no code -> Unknown", |w| w.status(1, "99", ""), "Driver Unknown"),
        (
            "no trailers -> Internal",
            |w| w.frame(Driver, DATA, END_STREAM, 1, &[]),
            "Driver Internal",
        ),
        ("caller resets -> Canceled", |w| w.reset(Caller, 1, Reason::CANCEL), "Caller Canceled"),
        ("caller hangs up -> Canceled", |w| w, "Caller Canceled"),
        ("driver resets -> Internal", |w| w.reset(Driver, 1, Reason::NO_ERROR), "Driver Internal"),
        (
            "driver refuses -> Unavailable",
            |w| w.reset(Driver, 1, Reason::REFUSED_STREAM),
            "Driver Unavailable",
        ),
        (
            "reset after the status -> ignored",
            |w| w.status(1, "0", "").reset(Driver, 1, Reason::NO_ERROR),
            "Driver OK",
        ),
        ("GOAWAY before it -> Unavailable", |w| w.go_away(0), "Disconnect Unavailable"),
        ("GOAWAY after it -> goes on", |w| w.go_away(1).status(1, "0", ""), "Driver OK"),
        (
            "unknown frame -> ignored",
            |w| w.frame(Driver, 0x77, 0, 1, b"?").status(1, "0", ""),
            "Driver OK",
        ),
        (
            "bad HPACK -> lost track",
            |w| w.frame(Driver, HEADERS, 5, 1, &[0x80]),
            "LostTrack Unknown; decode",
        ),
    ];
    for (case, ending, expected) in cases {
        let wire = ending(Wire::new().call(1, DELETE, &delete("a", "")));
        assert_eq!(wire.outline(), format!("DeleteVolume a; {expected}"), "{case}");
    }
}

#[test]
fn a_reset_near_the_deadline_is_a_timeout() {
    let cases = [
        ("just before it -> timeout", "10S", 9_800, Code::DeadlineExceeded),
        ("well before it -> cancelled", "10S", 9_700, Code::Cancelled),
        ("short deadline -> short slack", "100m", 80, Code::Cancelled),
        ("longest deadline -> cancelled", "99999999H", 1, Code::Cancelled),
        ("no unit -> no deadline", "10", 20_000, Code::Cancelled),
        ("empty -> no deadline", "", 20_000, Code::Cancelled),
    ];
    for (case, timeout, millis, expected) in cases {
        let headers = [(":path", "/a/b"), ("grpc-timeout", timeout)];
        let (mut decoder, mut context, at) =
            (Decoder::default(), Context::default(), Moment::now());
        for (sender, bytes) in Wire::new().headers(Caller, 0, 1, &headers).0 {
            decoder.feed(sender, &bytes, at, &mut context).unwrap();
        }
        let later = Moment { mono: at.mono + Duration::from_millis(millis), ..at };
        decoder.close(Caller, later, &mut context);
        assert!(
            matches!(&context.events[1], Event::Ended(_, end, _) if end.code == expected),
            "{case}"
        );
    }
}

#[test]
fn where_the_secrets_are_unknown_the_drivers_message_is_withheld() {
    let sent = |body: &[u8]| Wire::new().open(1, DELETE).data(Caller, 1, body);
    let many = (0..300).map(|number| (format!("{number}"), format!("secret-{number}"))).collect();
    let many = DeleteVolumeRequest { volume_id: "a".into(), secrets: many };
    let unread = "DeleteVolume; unread-message";
    let cases = [
        ("unknown method -> no fault", Wire::new().call(1, "Future", &()), "Future"),
        ("compressed -> fault", sent(&[1, 0, 0, 0, 0]), unread),
        ("malformed -> fault", sent(&[0, 0, 0, 0, 1, 0xff]), unread),
        ("too large -> fault", sent(&framed(&delete("a", &"s".repeat(MAX_MESSAGE)))), unread),
        ("answered early -> no fault", sent(&[0, 0, 0, 0, 9, 10]), "DeleteVolume"),
        ("too many secrets -> volume still named", sent(&framed(&many)), "DeleteVolume a"),
    ];
    for (case, wire, start) in cases {
        let expected = format!("{start}; Driver Internal: {WITHHELD}");
        assert_eq!(wire.status(1, "13", "hunter2").outline(), expected, "{case}");
    }
}

#[test]
fn a_target_path_names_its_pod() {
    let cases = [
        ("file system -> both", "/k/pods/pod/volumes/kubernetes.io~csi/pv/mount/", " pv pod"),
        (
            "raw block -> both",
            "/k/plugins/kubernetes.io/csi/volumeDevices/publish/pv/pod",
            " pv pod",
        ),
        ("other path -> neither", "/mnt/pods/pod/mount", ""),
    ];
    for (case, path, expected) in cases {
        let request =
            NodeUnpublishVolumeRequest { volume_id: "a".into(), target_path: path.into() };
        let outline = Wire::new().call(1, "NodeUnpublishVolume", &request).outline();
        assert_eq!(outline, format!("NodeUnpublishVolume a{expected}; Caller Canceled"), "{case}");
    }
}

#[test]
fn a_large_frame_is_read_once_its_receiver_allows_it() {
    let request = framed(&delete("a", &"s".repeat(20_000)));
    let sent = |wire: Wire| wire.open(1, DELETE).frame(Caller, DATA, 0, 1, &request).outline();
    let allowed = Wire::new().frame(Driver, SETTINGS, 0, 0, &[0, 5, 0, 1, 0, 0]);
    assert_eq!(sent(allowed), "DeleteVolume a; Caller Canceled");
    assert_eq!(sent(Wire::new()), "DeleteVolume; LostTrack Unknown; decode");
}

#[test]
fn a_connection_is_held_to_its_bounds() {
    let faults = |wire: Wire, kind: Fault| {
        let events = wire.replay(Moment::now());
        events.iter().filter(|event| matches!(event, Event::Fault(it, _) if *it == kind)).count()
    };
    let streams = |count| (1..).step_by(2).take(count);
    let opened = |count| streams(count).fold(Wire::new(), |wire, id| wire.open(id, "Probe"));
    assert_eq!(faults(opened(MAX_STREAMS), Fault::Decode), 0);
    assert_eq!(faults(opened(MAX_STREAMS + 1), Fault::Decode), 1);

    let unfinished = &framed(&delete("a", &"s".repeat(250_000)))[..250_000];
    let send = |wire: Wire, id| wire.open(id, DELETE).data(Caller, id, unfinished);
    assert_eq!(faults(streams(6).fold(Wire::new(), send), Fault::UnreadMessage), 2);
}

#[test]
fn finished_calls_leave_nothing_behind() {
    let (mut decoder, mut context) = (Decoder::default(), Context::default());
    let call = |wire: Wire, id| wire.call(id, DELETE, &delete("a", "hunter2")).status(id, "0", "");
    for (sender, bytes) in (1..).step_by(2).take(2 * MAX_STREAMS).fold(Wire::new(), call).0 {
        decoder.feed(sender, &bytes, Moment::now(), &mut context).unwrap();
    }
    assert_eq!((context.events.len(), decoder.held_bytes), (4 * MAX_STREAMS, 0));
    assert!(decoder.is_idle());
}
