//! A session's reads and writes, on any network, with or without TLS.

use std::io::{self, ErrorKind, Read, Write};
use std::time::Instant;

use super::connection::Connection;
use super::network::{Network, Receiver, Stream};
use crate::runtime::wake::WaitSet;

/// Carries one connection at a time. It never blocks or allocates.
///
/// The kernel does a ring's receiving on the thread that attached the connection, so that thread
/// should be the one that reads.
pub struct Transport {
    connection: Option<Connection>,
    /// How much of the connection's early plaintext has been read.
    early_taken: usize,
    receiver: Option<Box<dyn Receiver>>,
    /// Bytes have been read since the last acknowledgement.
    has_read: bool,
}

impl Transport {
    /// `receive_bytes` is the memory for a backend that receives ahead of the reads.
    pub fn new(network: &dyn Network, receive_bytes: usize) -> io::Result<Self> {
        let receiver = network.receiver(receive_bytes)?;
        Ok(Self { connection: None, early_taken: 0, receiver, has_read: false })
    }

    /// Attaches a connection, and closes any previous one.
    pub fn attach(&mut self, connection: Connection) -> io::Result<()> {
        self.close();
        if let Some(receiver) = &mut self.receiver {
            receiver.start(&*connection.stream)?;
        }
        self.early_taken = 0;
        self.connection = Some(connection);
        Ok(())
    }

    pub fn is_attached(&self) -> bool {
        self.connection.is_some()
    }

    /// See [`Stream::service`].
    #[inline]
    pub fn service(&mut self, now: Instant) {
        if let Some(connection) = &mut self.connection {
            connection.stream.service(now);
        }
    }

    /// Gives 0 once the peer has closed, and `WouldBlock` when nothing has come.
    ///
    /// Bytes are acknowledged by the first read that finds no more. Their rows have left by then,
    /// and a peer that uses Nagle's algorithm does not wait for a delayed ACK.
    #[inline]
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Connection { stream, tls, early, .. } = attached(&mut self.connection)?;
        if self.early_taken < early.len() {
            let count = (&early[self.early_taken..]).read(buffer)?;
            self.early_taken += count;
            return Ok(count);
        }
        let (receiver, has_read) = (&mut self.receiver, &mut self.has_read);
        let mut incoming = Incoming { stream: &mut **stream, receiver, has_read };
        let outcome = match tls {
            Some(tls) => tls.read(&mut incoming, buffer),
            None => incoming.read(buffer),
        };
        if outcome.is_err() && std::mem::take(&mut self.has_read) {
            stream.acknowledge();
        }
        outcome
    }

    /// Asks the socket, which costs a system call, because io_uring may report a close late.
    pub fn peer_has_closed(&self) -> bool {
        self.connection.as_ref().is_some_and(|it| it.stream.peer_has_closed())
    }

    /// With TLS, written bytes may stay buffered until [`flush`](Self::flush) returns true.
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Connection { stream, tls, .. } = attached(&mut self.connection)?;
        match tls {
            Some(tls) => tls.write(&mut **stream, bytes),
            None => stream.write(bytes),
        }
    }

    /// Says whether everything written has reached the stream.
    #[inline]
    pub fn flush(&mut self) -> io::Result<bool> {
        match &mut self.connection {
            Some(Connection { stream, tls: Some(tls), .. }) => tls.flush(&mut **stream),
            _ => Ok(true),
        }
    }

    pub fn close(&mut self) {
        let Some(mut connection) = self.connection.take() else { return };
        if let Some(tls) = &mut connection.tls {
            tls.close(&mut *connection.stream);
        }
        drop(connection);
        if let Some(receiver) = &mut self.receiver {
            receiver.stop();
        }
    }

    /// Adds the events to wait for after `WouldBlock`, or after `flush` returned false.
    pub fn wait_on(&self, waits: &mut WaitSet, read: bool, write: bool) {
        let Some(Connection { stream, .. }) = &self.connection else { return };
        stream.wait_for_service(waits);
        match &self.receiver {
            Some(receiver) if read => receiver.wait_on(&**stream, waits),
            None if read => stream.wait_readable(waits),
            _ => {}
        }
        if write {
            stream.wait_writable(waits);
        }
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        self.close();
    }
}

#[inline]
fn attached(connection: &mut Option<Connection>) -> io::Result<&mut Connection> {
    connection.as_mut().ok_or_else(|| ErrorKind::NotConnected.into())
}

/// A stream's received bytes, before any decryption.
struct Incoming<'a> {
    stream: &'a mut dyn Stream,
    receiver: &'a mut Option<Box<dyn Receiver>>,
    has_read: &'a mut bool,
}

impl Read for Incoming<'_> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match self.receiver {
            Some(receiver) => receiver.read(self.stream, buffer),
            None => self.stream.read(buffer),
        }?;
        *self.has_read = true;
        Ok(count)
    }
}

#[cfg(test)]
mod tests;
