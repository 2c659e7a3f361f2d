//! Against rustls's own record layer, and against records that no honest peer sends.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};

use rustls::{ClientConnection, Connection, ServerConnection};

use super::*;
use crate::net::nonblocking::ready;
use crate::net::settings::TlsSettings;
use crate::net::testing::{Authority, noise};
use crate::net::tls::{Role, Tls, TlsStream, server_name};

const TLS13: [&str; 3] =
    ["TLS_AES_256_GCM_SHA384", "TLS_AES_128_GCM_SHA256", "TLS_CHACHA20_POLY1305_SHA256"];
const TLS12: [&str; 3] = ["AES256", "AES128", "CHACHA20"];

/// Moves a few bytes at a time, and often none.
struct Wire {
    arriving: VecDeque<u8>,
    leaving: VecDeque<u8>,
    random: fastrand::Rng,
}

impl Wire {
    fn new() -> Self {
        Self { arriving: [].into(), leaving: [].into(), random: fastrand::Rng::with_seed(1) }
    }

    fn share(&mut self, of: usize) -> io::Result<usize> {
        match of.min([0, 1, 3, 700, 20_000, usize::MAX][self.random.usize(..6)]) {
            0 => Err(ErrorKind::WouldBlock.into()),
            count => Ok(count),
        }
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.share(buffer.len().min(self.arriving.len()))?;
        self.arriving.read(&mut buffer[..count])
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.share(bytes.len())?;
        self.leaving.write(&bytes[..count])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Our role's configuration, then the peer's.
fn roles(suite: &str, is_client: bool) -> [Tls; 2] {
    let authority = Authority::new("ca");
    let protocol = if TLS13.contains(&suite) { "TLSv1.3" } else { "TLSv1.2" };
    let settings = TlsSettings {
        protocols: Some(protocol.into()),
        tls12_ciphers: Some(suite.into()),
        tls13_ciphers: Some(suite.into()),
        ..authority.issue("a.test")
    };
    let mut both = [Tls::server(&settings).unwrap(), Tls::client(&settings).unwrap()];
    both.rotate_left(is_client.into());
    both
}

struct End {
    tls: Box<TlsStream>,
    wire: Wire,
}

impl End {
    fn new(tls: &Tls) -> Self {
        Self { tls: tls.begin("a.test").unwrap(), wire: Wire::new() }
    }

    fn handshake(&mut self) -> bool {
        self.tls.handshake(&mut self.wire).unwrap()
    }

    fn records(&mut self) -> &mut Records {
        self.tls.records.as_mut().unwrap()
    }

    fn send(&mut self, mut bytes: &[u8]) {
        while !(self.tls.flush(&mut self.wire).unwrap() && bytes.is_empty()) {
            bytes = &bytes[ready(self.tls.write(&mut self.wire, bytes)).unwrap().unwrap_or(0)..];
        }
    }

    /// All that has arrived, and how the stream ended if it did.
    fn receive(&mut self) -> (Vec<u8>, Option<String>) {
        let (mut all, mut buffer) = (Vec::new(), [0; 5003]);
        loop {
            match ready(self.tls.read(&mut self.wire, &mut buffer)) {
                Ok(Some(0)) => return (all, Some("closed".into())),
                Ok(Some(count)) => all.extend_from_slice(&buffer[..count]),
                Ok(None) if self.wire.arriving.is_empty() => return (all, None),
                Ok(None) => {}
                Err(error) => return (all, Some(error.to_string())),
            }
        }
    }

    fn close(&mut self) {
        self.tls.close(&mut self.wire);
        self.send(b"");
    }

    fn seal(&mut self, kind: ContentType, plaintext: &[u8]) -> Vec<u8> {
        let mut record = Vec::new();
        self.records().keys.sending.seal(kind, plaintext, &mut record);
        record
    }
}

/// Our end, and rustls at the other.
struct Pair(End, Connection);

impl Pair {
    /// The peer's first data, `early`, follows its handshake at once. A server also sends tickets.
    fn new(suite: &str, is_client: bool) -> Self {
        let [ours, theirs] = roles(suite, is_client);
        let mut theirs: Connection = match theirs.0 {
            Role::Client { config, .. } => {
                ClientConnection::new(config, server_name("a.test").unwrap()).unwrap().into()
            }
            Role::Server(config) => {
                let mut config = rustls::ServerConfig::clone(&config);
                config.session_storage = rustls::server::ServerSessionMemoryCache::new(8);
                config.send_tls13_tickets = 2;
                ServerConnection::new(config.into()).unwrap().into()
            }
        };
        theirs.set_buffer_limit(None);
        theirs.writer().write_all(b"early").unwrap();
        let mut pair = Self(End::new(&ours), theirs);
        while !pair.0.handshake() {
            pair.run_peer().unwrap();
        }
        pair.run_peer().unwrap();
        assert_eq!(pair.0.receive(), (b"early".into(), None));
        pair
    }

    /// Returns what the peer has received.
    fn run_peer(&mut self) -> Result<Vec<u8>, Error> {
        let (Self(End { wire, .. }, peer), mut received) = (self, Vec::new());
        while !wire.leaving.is_empty() {
            peer.read_tls(&mut wire.leaving).unwrap();
            peer.process_new_packets()?;
            let _ = peer.reader().read_to_end(&mut received);
        }
        while peer.wants_write() {
            peer.write_tls(&mut wire.arriving).unwrap();
        }
        Ok(received)
    }

    fn exchange(&mut self, bytes: &[u8]) {
        self.1.writer().write_all(bytes).unwrap();
        self.0.send(bytes);
        assert!(self.run_peer().unwrap() == bytes);
        assert!(self.0.receive() == (bytes.into(), None));
    }
}

fn on_each(suites: &[&str], test: impl Fn(Pair)) {
    for suite in suites {
        [false, true].into_iter().for_each(|is_client| test(Pair::new(suite, is_client)));
    }
}

#[test]
fn every_suite_carries_every_length_both_ways_and_closes() {
    on_each(&[TLS13, TLS12].concat(), |mut pair| {
        let capacity = pair.0.records().output.capacity();
        for length in [1, 300, MAX_PLAINTEXT, MAX_PLAINTEXT + 1, 100_000] {
            pair.exchange(&noise(length));
        }
        pair.exchange(&[0; 20]);
        pair.0.close();
        pair.1.send_close_notify();
        pair.run_peer().unwrap();
        assert_eq!(pair.1.reader().read(&mut [0]).unwrap(), 0);
        assert_eq!(pair.0.receive().1.unwrap(), "closed");
        assert_eq!(pair.0.records().output.capacity(), capacity);
    });
}

#[test]
fn either_side_replaces_the_keys_of_tls_1_3() {
    on_each(&TLS13, |mut pair| {
        for _ in 0..3 {
            pair.1.refresh_traffic_keys().unwrap();
            pair.exchange(b"under their new key");
            pair.exchange(b"under ours");
            assert_eq!(pair.0.records().keys.sending.sequence, 1);
        }
        pair.0.records().keys.record_limit = 12;
        for _ in 0..20 {
            pair.exchange(b"x");
            assert!(pair.0.records().keys.sending.sequence < 12);
        }
    });
}

#[test]
fn a_worn_key_of_tls_1_2_ends_the_connection() {
    on_each(&TLS12[..2], |mut pair| {
        assert_eq!(std::mem::replace(&mut pair.0.records().keys.record_limit, 8), 1 << 24);
        let End { tls, wire } = &mut pair.0;
        assert_eq!(tls.write(wire, b"x").unwrap_err().kind(), ErrorKind::BrokenPipe);
        pair.0.send(b"");
        pair.run_peer().unwrap();
        assert_eq!(pair.1.reader().read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn no_changed_or_repeated_record_gives_data_and_the_peer_is_told() {
    for suite in [TLS13[0], TLS12[0], TLS12[2]] {
        for at in 0.. {
            let mut pair = Pair::new(suite, true);
            let [first, mut second] = [b"good", b"evil"].map(|data| {
                pair.1.writer().write_all(data).unwrap();
                pair.run_peer().unwrap();
                std::mem::take(&mut pair.0.wire.arriving)
            });
            let is_repeat = second.get_mut(at).map(|byte| *byte ^= 1).is_none();
            let second = if is_repeat { &first } else { &second };
            pair.0.wire.arriving.extend(first.iter().chain(second).chain(&[0; 256]));
            let (data, end) = pair.0.receive();
            assert!(data == b"good" && end.is_some_and(|it| it != "closed"), "{suite} at {at}");
            if is_repeat {
                pair.0.close();
                let alert = Error::AlertReceived(AlertDescription::BadRecordMac);
                assert_eq!(pair.run_peer(), Err(alert));
                break;
            }
        }
    }
}

#[test]
fn a_bad_header_gets_a_fatal_alert_in_the_handshake_and_after_it() {
    for (header, alert) in [
        ([23, 3, 3, 255, 255], AlertDescription::RecordOverflow),
        (*b"8=FIX", AlertDescription::UnexpectedMessage),
    ] {
        let mut pair = Pair::new(TLS13[0], false);
        pair.0.wire.arriving.extend(header);
        assert!(pair.0.receive().1.unwrap().contains("corrupt message"));
        pair.0.close();
        assert_eq!(pair.run_peer(), Err(Error::AlertReceived(alert)));

        let mut early = End::new(&roles(TLS13[0], false)[0]);
        early.wire.arriving.extend(header);
        while early.tls.handshake(&mut early.wire).is_ok() {}
        early.send(b"");
        assert_eq!((early.wire.leaving[0], early.wire.leaving[HEADER_BYTES]), (21, FATAL));
    }
}

/// Ours at both ends, so that a test can seal what it likes.
fn ends(suite: &str, is_client: bool) -> [End; 2] {
    let [mut ours, mut theirs] = roles(suite, is_client).each_ref().map(End::new);
    while !(ours.handshake() & theirs.handshake()) {
        ours.wire.arriving.append(&mut theirs.wire.leaving);
        theirs.wire.arriving.append(&mut ours.wire.leaving);
    }
    [ours, theirs]
}

#[test]
fn odd_records_are_passed_over_or_refused_as_the_rfcs_say() {
    use ContentType::{Alert, ApplicationData as Data, ChangeCipherSpec, Handshake};
    type Case<'a> = (&'a str, bool, &'a [(ContentType, &'a [u8])], &'a str);
    let (new, old, padding) = (TLS13[0], TLS12[0], ContentType::Unknown(0));
    let cases: [Case; 18] = [
        (new, true, &[(Handshake, &[4, 0]), (Handshake, &[0, 2, 9]), (Handshake, &[9])], ""),
        (new, true, &[(Data, &[]), (padding, &[23, 0, 0]), (Alert, &[1, 90])], ""),
        (old, true, &[(Alert, &[1, 112]), (Handshake, &[0, 0, 0, 0])], ""),
        (new, true, &[(Alert, &[1, 0])], "closed"),
        (new, true, &[(Alert, &[1, 112])], "received fatal alert: UnrecognisedName"),
        (old, true, &[(Alert, &[2, 40])], "received fatal alert: HandshakeFailure"),
        (new, true, &[(Alert, &[2])], "UnexpectedMessage"),
        (new, false, &[(Handshake, &[4, 0, 0, 0])], "UnexpectedMessage"),
        (new, true, &[(Handshake, &[0, 0, 0, 0])], "UnexpectedMessage"),
        (old, true, &[(Handshake, &KEY_UPDATE)], "UnexpectedMessage"),
        (new, true, &[(Handshake, &[])], "UnexpectedMessage"),
        (old, true, &[(ChangeCipherSpec, &[1])], "UnexpectedMessage"),
        (new, true, &[(Handshake, &[4, 0])], "Interleaved"),
        (new, true, &[(Handshake, &[24, 0, 0, 1, 2])], "InvalidKeyUpdate"),
        (new, true, &[(Handshake, &[24, 0, 0, 1, 0, 4])], "PendingFragment"),
        (new, true, &[(padding, &[0, 0])], "IllegalTlsInnerPlaintext"),
        (new, true, &[(Data, &[1; MAX_PLAINTEXT + 1])], "excess record size"),
        (new, true, &[(Data, &[][..]); MAX_RECORDS_WITHOUT_DATA + 1], "TooManyEmptyFragments"),
    ];
    for (suite, is_client, records, expected) in cases {
        let [mut ours, mut theirs] = ends(suite, is_client);
        for &(kind, plaintext) in records.iter().chain([&(Data, &b"after"[..])]) {
            ours.wire.arriving.extend(theirs.seal(kind, plaintext));
        }
        match ours.receive() {
            (data, None) => assert_eq!((&data[..], expected), (&b"after"[..], "")),
            (data, Some(end)) => {
                assert!(data.is_empty() && !expected.is_empty() && end.contains(expected), "{end}")
            }
        }
    }
}

#[test]
fn renegotiation_is_declined_and_the_connection_goes_on() {
    for (is_client, hello) in [(true, 0), (false, 1)] {
        let [mut ours, mut theirs] = ends(TLS12[0], is_client);
        ours.wire.arriving.extend(theirs.seal(ContentType::Handshake, &[hello, 0, 0, 0]));
        assert_eq!(ours.receive(), (vec![], None));
        ours.send(b"");
        let alert = &mut Vec::from_iter(ours.wire.leaving.drain(..));
        assert_eq!(theirs.records().keys.receiving.open(alert), Ok((ContentType::Alert, 2)));
        assert_eq!(alert[HEADER_BYTES..][..2], [WARNING, 100]);
        ours.send(b"x");
        theirs.wire.arriving.append(&mut ours.wire.leaving);
        assert_eq!(theirs.receive(), (b"x".into(), None));
    }
}
