//! The records that follow the handshake. It does no I/O, and never allocates: rustls would, for
//! each record.

use std::ops::Range;

use rustls::{AlertDescription, ContentType, Error, HandshakeType, InvalidMessage, PeerMisbehaved};

use super::cipher::OVERHEAD;
use super::framing::{HEADER_BYTES, MAX_PLAINTEXT, Received};
use super::secrets::Keys;
use crate::base::memory::prefaulted;

const RECORDS_PER_WRITE: usize = 2;
/// Keeps a peer that sends only records without data from monopolising the thread.
const MAX_RECORDS_WITHOUT_DATA: usize = 64;
const WARNING: u8 = 1;
const FATAL: u8 = 2;
/// A KeyUpdate that asks for none in return.
const KEY_UPDATE: [u8; 5] = [24, 0, 0, 1, 0];
const MESSAGE_HEADER_BYTES: usize = 4;

/// The cause, and the alert that tells the peer.
type Fault = (Error, AlertDescription);

pub struct Records {
    keys: Keys,
    /// Sealed records that are still to be sent, after any that have been.
    pub output: Vec<u8>,
    /// Where the plaintext of a record lay that is not all read yet.
    pub data: Range<usize>,
    pub peer_has_closed: bool,
    /// A handshake message may span records: its first bytes, and how many have come.
    message: ([u8; KEY_UPDATE.len()], usize),
    records_without_data: usize,
    /// The peer has asked for new keys, by a KeyUpdate or by renegotiation.
    owes_reply: bool,
    /// None once an alert has ended the connection.
    last_alert: Option<[u8; 2]>,
}

impl Records {
    pub fn new(keys: Keys) -> Self {
        // The spare room takes a reply, a KeyUpdate and the last alert.
        let capacity = RECORDS_PER_WRITE * (MAX_PLAINTEXT + OVERHEAD) + 4 * OVERHEAD;
        Self {
            keys,
            output: prefaulted(capacity),
            data: 0..0,
            peer_has_closed: false,
            message: Default::default(),
            records_without_data: 0,
            owes_reply: false,
            last_alert: Some([WARNING, AlertDescription::CloseNotify.into()]),
        }
    }

    /// Seals the start of `bytes` into an empty output, and says how much that was. Gives None if
    /// the connection has ended, or has worn out a key that TLS 1.2 cannot replace.
    pub fn seal(&mut self, bytes: &[u8]) -> Option<usize> {
        self.last_alert?;
        // The margin is for this call's records and the last alert.
        let is_worn = self.keys.sending.sequence >= self.keys.record_limit - 8;
        if is_worn && !self.keys.sending.is_tls13() {
            self.seal_last_alert();
            return None;
        }
        self.owes_reply |= is_worn;
        self.seal_reply();
        let taken = &bytes[..bytes.len().min(RECORDS_PER_WRITE * MAX_PLAINTEXT)];
        for part in taken.chunks(MAX_PLAINTEXT) {
            self.keys.sending.seal(ContentType::ApplicationData, part, &mut self.output);
        }
        Some(taken.len())
    }

    /// Seals any reply that is owed, into an empty output.
    pub fn seal_reply(&mut self) {
        let sending = &mut self.keys.sending;
        match std::mem::take(&mut self.owes_reply) && self.last_alert.is_some() {
            false => {}
            true if sending.is_tls13() => {
                sending.seal(ContentType::Handshake, &KEY_UPDATE, &mut self.output);
                sending.update_key();
            }
            true => {
                let refusal = [WARNING, AlertDescription::NoRenegotiation.into()];
                sending.seal(ContentType::Alert, &refusal, &mut self.output);
            }
        }
    }

    pub fn seal_last_alert(&mut self) {
        if let Some(alert) = self.last_alert.take() {
            self.keys.sending.seal(ContentType::Alert, &alert, &mut self.output);
        }
    }

    /// Opens the next record, and returns false if none is whole. An error is final.
    pub fn open_next(&mut self, received: &mut Received) -> Result<bool, Error> {
        let opened = match received.next_record() {
            Ok(None) => return Ok(false),
            Ok(Some(at)) => self.open(&mut received.bytes, at),
            Err(cause @ InvalidMessage::MessageTooLarge) => {
                Err((cause.into(), AlertDescription::RecordOverflow))
            }
            Err(cause) => Err(unexpected(cause)),
        };
        opened.map(|()| true).map_err(|(error, alert)| {
            let is_from_peer = matches!(error, Error::AlertReceived(_));
            self.last_alert = self.last_alert.and((!is_from_peer).then_some([FATAL, alert.into()]));
            error
        })
    }

    fn open(&mut self, bytes: &mut [u8], at: Range<usize>) -> Result<(), Fault> {
        let start = at.start + HEADER_BYTES;
        let (kind, length) = self.keys.receiving.open(&mut bytes[at]).map_err(|error| {
            let alert = match error {
                Error::DecryptError => AlertDescription::BadRecordMac,
                Error::PeerSentOversizedRecord => AlertDescription::RecordOverflow,
                _ => AlertDescription::UnexpectedMessage,
            };
            (error, alert)
        })?;
        let has_data = kind == ContentType::ApplicationData && length > 0;
        self.records_without_data = if has_data { 0 } else { self.records_without_data + 1 };
        if self.records_without_data > MAX_RECORDS_WITHOUT_DATA {
            return Err(unexpected(PeerMisbehaved::TooManyEmptyFragments));
        }
        match (kind, &bytes[start..start + length]) {
            (ContentType::Handshake, part @ [_, ..]) => self.take_messages(part),
            _ if self.message.1 > 0 => {
                Err(unexpected(PeerMisbehaved::MessageInterleavedWithHandshakeMessage))
            }
            (ContentType::ApplicationData, _) => {
                self.data = start..start + length;
                Ok(())
            }
            (ContentType::Alert, &[level, description]) => self.take_alert(level, description),
            _ => Err(unexpected(InvalidMessage::UnexpectedMessage("a record"))),
        }
    }

    fn take_alert(&mut self, level: u8, description: u8) -> Result<(), Fault> {
        match description.into() {
            AlertDescription::CloseNotify => self.peer_has_closed = true,
            // Java sends this one before it closes.
            AlertDescription::UserCanceled if level == WARNING => {}
            _ if level == WARNING && !self.keys.receiving.is_tls13() => {}
            alert => return Err((Error::AlertReceived(alert), alert)),
        }
        Ok(())
    }

    fn take_messages(&mut self, part: &[u8]) -> Result<(), Fault> {
        for (index, &byte) in part.iter().enumerate() {
            let (start, count) = &mut self.message;
            start.get_mut(*count).into_iter().for_each(|kept| *kept = byte);
            *count += 1;
            let length = u32::from_be_bytes([0, start[1], start[2], start[3]]) as usize;
            if *count == MESSAGE_HEADER_BYTES + length {
                let ([kind, .., first], _) = std::mem::take(&mut self.message);
                self.take_message(kind.into(), length, first, index + 1 == part.len())?;
            }
        }
        Ok(())
    }

    fn take_message(
        &mut self,
        kind: HandshakeType,
        length: usize,
        first_byte: u8,
        ends_record: bool,
    ) -> Result<(), Fault> {
        let Keys { receiving, is_client, .. } = &mut self.keys;
        match (kind, receiving.is_tls13(), *is_client) {
            // No session is resumed, so a ticket is of no use.
            (HandshakeType::NewSessionTicket, true, true) => {}
            (HandshakeType::KeyUpdate, true, _) if length != 1 || first_byte > 1 => {
                let alert = AlertDescription::IllegalParameter;
                return Err((InvalidMessage::InvalidKeyUpdate.into(), alert));
            }
            (HandshakeType::KeyUpdate, true, _) if !ends_record => {
                return Err(unexpected(PeerMisbehaved::KeyEpochWithPendingFragment));
            }
            (HandshakeType::KeyUpdate, true, _) => {
                receiving.update_key();
                self.owes_reply |= first_byte == 1;
            }
            (HandshakeType::HelloRequest, false, true)
            | (HandshakeType::ClientHello, false, false) => self.owes_reply = true,
            _ => return Err(unexpected(InvalidMessage::UnexpectedMessage("a handshake message"))),
        }
        Ok(())
    }
}

fn unexpected(cause: impl Into<Error>) -> Fault {
    (cause.into(), AlertDescription::UnexpectedMessage)
}

#[cfg(test)]
mod tests;
