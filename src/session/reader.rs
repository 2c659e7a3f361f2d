//! Scans, masks and validates a message's bytes before the session handles it.

use super::event::{Event, Hangup};
use super::host::Host;
use super::inbound::Inbound;
use super::record::{Record, Verdict};
use super::settings::SessionSettings;
use super::state::{Context, Phase};
use super::trades::PublishedTrades;
use super::unreadable::Damage;
use crate::base::clock::UnixNanos;
use crate::base::ids::SeqNum;
use crate::base::memory::prefaulted;
use crate::fix::mask::{mask_garbled, mask_message};
use crate::fix::message::{Message, PREPARED_BYTES};
use crate::fix::scan::{Garbled, Scanned, Scanner, Simd};
use crate::fix::validate::{MAX_SHAPES, Validator};
use crate::fix::version::ApplVersion;
use crate::fix::{msg_type, peek, tag};

/// The scratch space that a message borrows while the session works on it.
pub(super) struct Reader {
    scanner: Scanner,
    /// None where validation is off.
    validator: Option<Validator>,
    masked: Vec<u8>,
}

impl Reader {
    pub fn new(simd: Simd, settings: &SessionSettings) -> Self {
        let dictionaries = &settings.dictionaries;
        let validator = settings.validation.map(|rules| Validator::new(rules, dictionaries));
        Self { scanner: Scanner::new(simd, dictionaries), validator, masked: prefaulted(1024) }
    }

    /// A session that may remember fewer shapes is also prepared for shorter messages.
    pub fn set_shapes(&mut self, shapes: usize) {
        self.scanner.prepare(PREPARED_BYTES * shapes / MAX_SHAPES);
        self.validator.iter_mut().for_each(|validator| validator.set_shapes(shapes));
    }

    /// Reads and handles one message. Returns false if it must be retried.
    #[inline]
    pub fn read<H: Host>(
        &mut self,
        context: &mut Context<H>,
        bytes: &[u8],
        received: UnixNanos,
    ) -> bool {
        let settings = &context.state.settings;
        let scanned = self.scanner.scan(bytes).and_then(|scanned| {
            if settings.validate_length_and_checksum {
                scanned.check_integrity()?;
            }
            Ok(scanned)
        });
        let scanned = match scanned {
            Ok(scanned) => scanned,
            Err(garbled) => {
                self.discard(context, bytes, garbled, received);
                return true;
            }
        };
        let message = scanned.message;
        let masked = if scanned.irregular { mask_message(message, &mut self.masked) } else { None };
        let appl_version = context.appl_version(&message);
        let dictionary = settings.dictionaries.get(appl_version);
        let valid = self.validator.as_mut().map_or(Ok(()), |it| it.check(dictionary, &message));
        let fault = valid.err().zip(self.validator.as_mut());
        let fault = fault.map(|(found, it)| it.worst_fault(dictionary, &message, found));
        let seq = message.number(tag::MSG_SEQ_NUM).map(SeqNum);
        let masked = masked.unwrap_or(message);
        let inbound = Inbound {
            message,
            masked,
            received,
            seq: seq.unwrap_or_default(),
            appl_version,
            released: false,
            fault,
        };
        context.handle_message(&inbound, seq.is_some(), valid)
    }

    #[cold]
    pub fn discard<H: Host>(
        &mut self,
        context: &mut Context<H>,
        bytes: &[u8],
        garbled: Garbled,
        received: UnixNanos,
    ) {
        let masked = mask_garbled(bytes, &mut self.masked);
        let damage = Damage::of(garbled, bytes);
        context.host.report(Event::Garbled(garbled));
        context.unreadable(&context.blank_record(Verdict::Garbled, received, masked), damage);
        if matches!(context.state.phase, Phase::AwaitingLogon { .. }) {
            context.close(Hangup::LogonFailed);
        }
    }

    /// Handles a held message. It is not validated again, since it was on arrival.
    pub fn release<H: Host>(&mut self, context: &mut Context<H>, held: &Record) {
        let Ok(Scanned { message, .. }) = self.scanner.scan(held.bytes) else {
            return context.state.gap.held.mark_front_unreadable();
        };
        context.state.gap.held.pop_front();
        context.in_sequence(&Inbound {
            message,
            masked: message,
            received: held.time,
            seq: held.seq,
            appl_version: held.appl_version,
            released: true,
            fault: held.fault,
        });
    }

    /// Remembers a trade that an earlier run published.
    pub fn remember_trade(&mut self, trades: &mut PublishedTrades, record: &Record) {
        if matches!(record.verdict, Verdict::Accepted | Verdict::Repeated)
            && msg_type::is_trade(peek::msg_type(record.bytes))
            && let Ok(scanned) = self.scanner.scan(record.bytes)
        {
            trades.add(&scanned.message, record.time, || record.time);
        }
    }

    pub fn resend<H: Host>(&mut self, context: &mut Context<H>, stored: &[u8]) {
        if let Ok(scanned) = self.scanner.scan(stored) {
            context.resend(&scanned.message);
        }
    }
}

impl<H: Host> Context<'_, H> {
    #[inline]
    fn appl_version(&self, message: &Message) -> Option<ApplVersion> {
        if self.state.settings.dictionaries.by_version.is_empty() {
            return None;
        }
        let own = message.get(tag::APPL_VER_ID).and_then(ApplVersion::from_id);
        own.or(self.state.connection.peer_version)
    }
}
