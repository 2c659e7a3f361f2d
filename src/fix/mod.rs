//! The FIX wire format: framing, scanning, values, dictionaries, validation and encoding.

pub mod dictionary;
pub(crate) mod encode;
pub mod frame;
pub mod mask;
pub mod message;
pub mod msg_type;
pub(crate) mod number;
pub(crate) mod quads;
pub mod scan;
pub(crate) mod shape;
pub mod tag;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod time;
pub mod validate;
pub mod version;
pub(crate) mod walk;

pub const SOH: u8 = 1;
