//! Both ends of a call, as lean as they can be, so that what lies between them shows.

use std::io::{BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use bytes::Bytes;
use http::{HeaderMap, Response};
use tokio::net::UnixListener;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RESET: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GO_AWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;
const EMPTY_MESSAGE: &[u8] = &[0; 5];

/// Starts a driver that answers every call with OK at once.
pub(super) fn serve(socket: &Path) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(async { UnixListener::bind(socket) }).unwrap();
    std::thread::spawn(move || {
        runtime.block_on(async {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(answer(stream));
            }
        });
    });
}

async fn answer(stream: tokio::net::UnixStream) -> Result<(), h2::Error> {
    let mut connection = h2::server::handshake(stream).await?;
    while let Some((request, mut reply)) = connection.accept().await.transpose()? {
        tokio::spawn(async move {
            let mut body = request.into_body();
            while let Some(chunk) = body.data().await {
                body.flow_control().release_capacity(chunk?.len())?;
            }
            let head = Response::builder().header("content-type", "application/grpc").body(());
            let mut stream = reply.send_response(head.unwrap(), false)?;
            stream.send_data(Bytes::from_static(EMPTY_MESSAGE), false)?;
            stream.send_trailers(HeaderMap::from_iter([(
                "grpc-status".try_into().unwrap(),
                0.into(),
            )]))
        });
    }
    Ok(())
}

/// A request, ready to be sent on any stream.
pub(super) struct Call {
    headers: Vec<u8>,
    message: Vec<u8>,
}

impl Call {
    pub(super) fn new(method: &str, message: &impl prost::Message) -> Self {
        let path = format!("/csi.v1.Node/{method}");
        let fields = [
            (":method", "POST"),
            (":scheme", "http"),
            (":path", &path),
            (":authority", "localhost"),
            ("content-type", "application/grpc"),
            ("te", "trailers"),
            ("grpc-timeout", "119999m"),
        ];
        let text = |text: &str| [&[u8::try_from(text.len()).unwrap()], text.as_bytes()].concat();
        let headers =
            fields.iter().flat_map(|(name, value)| [vec![0], text(name), text(value)].concat());
        let length = u32::try_from(message.encoded_len()).unwrap().to_be_bytes();
        Self {
            headers: headers.collect(),
            message: [&[0][..], &length, &message.encode_to_vec()].concat(),
        }
    }
}

pub(super) struct Client {
    stream: BufReader<UnixStream>,
    unsent: Vec<u8>,
    next_id: u32,
}

impl Client {
    /// Waits for the server's settings, as gRPC for Go does.
    pub(super) fn connect(socket: &Path) -> Self {
        let stream = BufReader::new(UnixStream::connect(socket).unwrap());
        let mut client =
            Self { stream, unsent: b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".into(), next_id: 1 };
        client.queue(SETTINGS, 0, 0, &[]);
        client.queue(WINDOW_UPDATE, 0, 0, &(1u32 << 30).to_be_bytes());
        client.flush();
        assert_eq!(client.receive().0, SETTINGS);
        client
    }

    /// Only a successful call has a message in its answer.
    pub(super) fn call(&mut self, call: &Call) {
        self.queue(HEADERS, END_HEADERS, self.next_id, &call.headers);
        self.queue(DATA, END_STREAM, self.next_id, &call.message);
        self.next_id += 2;
        self.flush();
        let mut answer = Vec::new();
        loop {
            match self.receive() {
                (DATA, _, payload) => answer.extend(payload),
                (HEADERS, flags, _) if flags & END_STREAM != 0 => {
                    return assert_eq!(answer, EMPTY_MESSAGE);
                }
                (RESET | GO_AWAY, _, payload) => panic!("the call was refused: {payload:?}"),
                _ => {}
            }
        }
    }

    fn queue(&mut self, kind: u8, flags: u8, id: u32, payload: &[u8]) {
        let length = u32::try_from(payload.len()).unwrap().to_be_bytes();
        self.unsent.extend([&length[1..], &[kind, flags], &id.to_be_bytes(), payload].concat());
    }

    fn flush(&mut self) {
        self.stream.get_ref().write_all(&self.unsent).unwrap();
        self.unsent.clear();
    }

    fn receive(&mut self) -> (u8, u8, Vec<u8>) {
        let mut head = [0; 9];
        self.stream.read_exact(&mut head).unwrap();
        let [a, b, c, kind, flags, ..] = head;
        let mut payload = vec![0; u32::from_be_bytes([0, a, b, c]) as usize];
        self.stream.read_exact(&mut payload).unwrap();
        if matches!(kind, SETTINGS | PING) && flags & ACK == 0 {
            self.queue(kind, ACK, 0, if kind == PING { &payload } else { &[] });
        }
        (kind, flags, payload)
    }
}
