//! One TLS connection, over any non-blocking source of bytes. rustls makes the handshake, off the
//! hot threads, and [`Records`] carries what follows in buffers of a fixed size.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;

use rustls::Error;

use super::framing::{HEADER_BYTES, Received};
use super::records::Records;
use super::secrets::TrafficSecrets;
use crate::net::network::Stream;
use crate::net::nonblocking::ready;
use crate::runtime::wake::WaitSet;

pub struct TlsStream {
    handshake: Option<(rustls::Connection, Arc<TrafficSecrets>)>,
    /// None until the handshake is complete.
    pub(super) records: Option<Records>,
    received: Received,
    /// How much of the records' output has been sent.
    sent: usize,
    /// A bad record is reported once the plaintext before it has been read.
    has_failed: bool,
    /// Made ahead and filled in later, so that a failure allocates nothing either.
    failure: Option<io::Error>,
    pub has_received: bool,
}

impl TlsStream {
    pub fn new(connection: rustls::Connection, secrets: Arc<TrafficSecrets>) -> Self {
        Self {
            handshake: Some((connection, secrets)),
            records: None,
            received: Received::new(),
            sent: 0,
            has_failed: false,
            failure: Some(invalid(Error::DecryptError)),
            has_received: false,
        }
    }

    /// Advances the handshake, and returns whether it is complete.
    pub fn handshake(&mut self, stream: &mut (impl Read + Write)) -> io::Result<bool> {
        while self.handshake.is_some() {
            if !self.flush(stream)? {
                return Ok(false);
            }
            if let Some((done, secrets)) = self.handshake.take_if(|it| !it.0.is_handshaking()) {
                self.records = Some(Records::new(secrets.keys(done).map_err(invalid)?));
                break;
            }
            match ready(self.receive_handshake(stream)) {
                Ok(None) => return Ok(false),
                Ok(Some(())) => {}
                Err(error) => {
                    // The alert tells the peer why, if it is still there.
                    let _ = self.flush(stream);
                    return Err(error);
                }
            }
        }
        Ok(true)
    }

    /// rustls gets one record at a time, so that it sees none that follows the handshake.
    fn receive_handshake(&mut self, wire: &mut dyn Read) -> io::Result<()> {
        let (connection, _) = self.handshake.as_mut().ok_or(ErrorKind::NotConnected)?;
        let mut feed = |mut bytes: &[u8]| {
            while !bytes.is_empty() && connection.read_tls(&mut bytes)? > 0 {}
            connection.process_new_packets().map(drop).map_err(invalid)
        };
        match self.received.next_record() {
            Ok(Some(at)) => feed(&self.received.bytes[at]),
            // Seeing the bad header makes rustls send its alert.
            Err(cause) => feed(&self.received.unread()[..HEADER_BYTES]).and(Err(invalid(cause))),
            Ok(None) if self.received.fill(wire)? == 0 => {
                Err(io::Error::other("the peer closed the connection"))
            }
            Ok(None) => {
                self.has_received = true;
                Ok(())
            }
        }
    }

    /// Waits for the event that an unfinished handshake, or unsent output, needs.
    pub fn wait_on(&self, stream: &dyn Stream, waits: &mut WaitSet) {
        if self.handshake.as_ref().is_some_and(|it| it.0.wants_write())
            || self.records.as_ref().is_some_and(|it| !it.output.is_empty())
        {
            stream.wait_writable(waits);
        } else {
            stream.wait_readable(waits);
        }
    }

    /// Gives 0 once the peer has closed. Many engines do that without close_notify, and FIX's
    /// framing shows a cut message.
    pub fn read(&mut self, wire: &mut dyn Read, buffer: &mut [u8]) -> io::Result<usize> {
        let records = self.records.as_mut().ok_or(ErrorKind::NotConnected)?;
        let mut filled = 0;
        while !self.has_failed {
            let count = (&self.received.bytes[records.data.clone()]).read(&mut buffer[filled..])?;
            records.data.start += count;
            filled += count;
            if filled == buffer.len() || records.peer_has_closed {
                return Ok(filled);
            }
            match records.open_next(&mut self.received) {
                Ok(false) if filled > 0 || self.received.fill(wire)? == 0 => return Ok(filled),
                Ok(_) => {}
                Err(cause) => {
                    let kept = self.failure.as_mut().and_then(|it| it.get_mut()?.downcast_mut());
                    *kept.expect("it was made so") = cause;
                    self.has_failed = true;
                }
            }
        }
        match filled {
            0 => Err(self.failure.take().unwrap_or(ErrorKind::InvalidData.into())),
            _ => Ok(filled),
        }
    }

    pub fn write(&mut self, stream: &mut dyn Write, bytes: &[u8]) -> io::Result<usize> {
        if !self.flush(stream)? {
            return Err(ErrorKind::WouldBlock.into());
        }
        let taken = self.records.as_mut().and_then(|records| records.seal(bytes));
        self.flush(stream)?;
        taken.ok_or(ErrorKind::BrokenPipe.into())
    }

    /// Returns whether everything has been sent.
    pub fn flush(&mut self, stream: &mut dyn Write) -> io::Result<bool> {
        while let Some((connection, _)) = self.handshake.as_mut().filter(|it| it.0.wants_write()) {
            if ready(connection.write_tls(stream))?.is_none() {
                return Ok(false);
            }
        }
        let Some(records) = &mut self.records else { return Ok(true) };
        loop {
            if self.sent == records.output.len() {
                records.output.clear();
                self.sent = 0;
                records.seal_reply();
            }
            if records.output.is_empty() {
                return Ok(true);
            }
            let Some(count) = ready(stream.write(&records.output[self.sent..]))? else {
                return Ok(false);
            };
            self.sent += count;
        }
    }

    pub fn close(&mut self, stream: &mut dyn Write) {
        self.handshake.iter_mut().for_each(|it| it.0.send_close_notify());
        self.records.iter_mut().for_each(Records::seal_last_alert);
        // This is best effort, as the peer may have closed or stopped reading.
        let _ = self.flush(stream);
    }
}

fn invalid(cause: impl Into<Error>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.into())
}
