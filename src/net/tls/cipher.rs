//! Protects the records of one direction: RFC 8446 section 5.2, RFC 5288 and RFC 7905.

use ring::aead::{self, Aad, LessSafeKey, MAX_TAG_LEN, NONCE_LEN, Nonce, UnboundKey};
use ring::hkdf::{KeyType, Okm, Prk};
use rustls::{ConnectionTrafficSecrets, ContentType, Error, PeerMisbehaved};

use super::framing::{HEADER_BYTES, MAX_PLAINTEXT, header};

/// How much of its nonce each record of TLS 1.2 with AES-GCM carries.
const EXPLICIT_NONCE_BYTES: usize = 8;
/// The most that sealing adds.
pub const OVERHEAD: usize = HEADER_BYTES + EXPLICIT_NONCE_BYTES + MAX_TAG_LEN;

pub struct Cipher {
    key: LessSafeKey,
    iv: [u8; NONCE_LEN],
    explicit_bytes: usize,
    /// Only TLS 1.3 has one. Later keys are derived from it.
    secret: Option<Prk>,
    /// How many records this key has protected.
    pub sequence: u64,
}

struct Length(usize);

impl KeyType for Length {
    fn len(&self) -> usize {
        self.0
    }
}

impl Cipher {
    pub fn new((sequence, keys): (u64, ConnectionTrafficSecrets), secret: Option<Prk>) -> Self {
        let (algorithm, key, iv) = match keys {
            ConnectionTrafficSecrets::Aes128Gcm { key, iv } => (&aead::AES_128_GCM, key, iv),
            ConnectionTrafficSecrets::Aes256Gcm { key, iv } => (&aead::AES_256_GCM, key, iv),
            ConnectionTrafficSecrets::Chacha20Poly1305 { key, iv } => {
                (&aead::CHACHA20_POLY1305, key, iv)
            }
            _ => unreachable!("the policy offers no other cipher"),
        };
        let is_explicit = secret.is_none() && algorithm != &aead::CHACHA20_POLY1305;
        Self {
            key: LessSafeKey::new(UnboundKey::new(algorithm, key.as_ref()).expect("it is its key")),
            iv: iv.as_ref().try_into().expect("it is a nonce's length"),
            explicit_bytes: if is_explicit { EXPLICIT_NONCE_BYTES } else { 0 },
            secret,
            sequence,
        }
    }

    pub fn is_tls13(&self) -> bool {
        self.secret.is_some()
    }

    /// Moves to the next key of TLS 1.3, by RFC 8446 sections 7.2 and 7.3.
    pub fn update_key(&mut self) {
        let algorithm = self.key.algorithm();
        let hash = match algorithm == &aead::AES_256_GCM {
            true => ring::hkdf::HKDF_SHA384,
            false => ring::hkdf::HKDF_SHA256,
        };
        let secret = self.secret.as_mut().expect("it is TLS 1.3");
        *secret = expand_label(secret, b"tls13 traffic upd", hash, |it| it.into());
        self.key = LessSafeKey::new(expand_label(secret, b"tls13 key", algorithm, |it| it.into()));
        expand_label(secret, b"tls13 iv", Length(NONCE_LEN), |it| it.fill(&mut self.iv))
            .expect("it is a nonce's length");
        self.sequence = 0;
    }

    /// Appends one record.
    pub fn seal(&mut self, kind: ContentType, plaintext: &[u8], out: &mut Vec<u8>) {
        let (sequence, nonce) = self.next_nonce();
        let (outer_kind, inner_kind) = match self.is_tls13() {
            true => (ContentType::ApplicationData, &[kind.into()][..]),
            false => (kind, &[][..]),
        };
        let length = self.explicit_bytes + plaintext.len() + inner_kind.len() + MAX_TAG_LEN;
        let header = header(outer_kind, length);
        out.extend_from_slice(&header);
        out.extend_from_slice(&nonce[NONCE_LEN - self.explicit_bytes..]);
        let start = out.len();
        out.extend_from_slice(plaintext);
        out.extend_from_slice(inner_kind);
        let tls12 = tls12_aad(sequence, &header, plaintext.len());
        let aad = Aad::from(if self.is_tls13() { &header[..] } else { &tls12 });
        let nonce = Nonce::assume_unique_for_key(nonce);
        let tag = self.key.seal_in_place_separate_tag(nonce, aad, &mut out[start..]);
        out.extend_from_slice(tag.expect("a record is short").as_ref());
    }

    /// Decrypts a whole record in place. Its plaintext then follows the header, with this length.
    pub fn open(&mut self, record: &mut [u8]) -> Result<(ContentType, usize), Error> {
        let (header, body) = record.split_first_chunk_mut().expect("it is whole");
        let explicit = self.explicit_bytes;
        let length = body.len().checked_sub(explicit + MAX_TAG_LEN).ok_or(Error::DecryptError)?;
        let (sequence, mut nonce) = self.next_nonce();
        nonce[NONCE_LEN - explicit..].copy_from_slice(&body[..explicit]);
        let tls12 = tls12_aad(sequence, header, length);
        let aad = Aad::from(if self.is_tls13() { &header[..] } else { &tls12 });
        let opened =
            self.key.open_within(Nonce::assume_unique_for_key(nonce), aad, body, explicit..);
        let plaintext = opened.map_err(|_| Error::DecryptError)?;
        if length > MAX_PLAINTEXT + usize::from(self.is_tls13()) {
            return Err(Error::PeerSentOversizedRecord);
        } else if !self.is_tls13() {
            return Ok((header[0].into(), length));
        }
        // Zeros pad the record, after its true kind.
        let end = plaintext.iter().rposition(|&byte| byte != 0);
        let end = end.ok_or(PeerMisbehaved::IllegalTlsInnerPlaintext)?;
        Ok((plaintext[end].into(), end))
    }

    fn next_nonce(&mut self) -> (u64, [u8; NONCE_LEN]) {
        let (sequence, mut nonce) = (self.sequence, self.iv);
        nonce[4..].iter_mut().zip(sequence.to_be_bytes()).for_each(|(byte, it)| *byte ^= it);
        self.sequence += 1;
        (sequence, nonce)
    }
}

fn tls12_aad(sequence: u64, header: &[u8; HEADER_BYTES], plaintext_bytes: usize) -> [u8; 13] {
    let mut aad = [0; 13];
    aad[..8].copy_from_slice(&sequence.to_be_bytes());
    aad[8..11].copy_from_slice(&header[..3]);
    aad[11..].copy_from_slice(&(plaintext_bytes as u16).to_be_bytes());
    aad
}

/// HKDF-Expand-Label, with an empty context.
fn expand_label<L: KeyType, T>(
    secret: &Prk,
    label: &[u8],
    length: L,
    take: impl FnOnce(Okm<L>) -> T,
) -> T {
    let info = [&(length.len() as u16).to_be_bytes()[..], &[label.len() as u8], label, &[0]];
    take(secret.expand(&info, length).expect("it is short"))
}
