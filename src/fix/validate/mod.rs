//! Checks a message against its dictionary, and names the fault that a Reject should quote.

mod doubt;
mod fault;
mod structure;
#[cfg(test)]
mod tests;
mod values;

pub use fault::{Fault, Reason};
use structure::Check;
use values::ValueChecks;

use super::dictionary::{Dictionaries, Dictionary, Section};
use super::message::Message;
use super::shape::ShapeCache;
use super::walk::Walker;

pub const MAX_SHAPES: usize = 64;

/// Which checks apply. The names in the comments are the session file's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    /// ValidateFieldsOutOfOrder
    pub field_order: bool,
    /// ValidateFieldsHaveValues
    pub empty_values: bool,
    /// ValidateUserDefinedFields
    pub user_defined_tags: bool,
    /// The opposite of AllowUnknownMsgFields
    pub unknown_tags: bool,
    /// The opposite of FirstFieldInGroupIsDelimiter
    pub group_delimiter: bool,
    /// ValidateGroupValues
    pub group_values: bool,
}

/// What QuickFIX checks by default.
impl Default for Rules {
    fn default() -> Self {
        Self {
            field_order: true,
            empty_values: true,
            user_defined_tags: true,
            unknown_tags: true,
            group_delimiter: false,
            group_values: false,
        }
    }
}

pub struct Validator {
    rules: Rules,
    walker: Walker,
    /// The shapes of messages that passed.
    shapes: ShapeCache<ValueChecks>,
}

impl Validator {
    pub fn new(rules: Rules, dictionaries: &Dictionaries) -> Self {
        Self {
            rules,
            walker: Walker::new(dictionaries.widest_layout()),
            shapes: ShapeCache::new(MAX_SHAPES, ValueChecks::new),
        }
    }

    /// Changes how many shapes are remembered. Each takes about 12 KiB.
    pub fn set_shapes(&mut self, shapes: usize) {
        if shapes != MAX_SHAPES {
            self.shapes = ShapeCache::new(shapes, ValueChecks::new);
        }
    }

    /// Validates a message. `dictionary` must be one of those given to [`Self::new`].
    #[inline]
    pub fn check(&mut self, dictionary: &Dictionary, message: &Message) -> Result<(), Fault> {
        let type_id = dictionary.type_id(message.msg_type()).ok_or(Reason::InvalidMsgType)?;
        let layout = dictionary.layout(Some(type_id));
        let owner = std::ptr::from_ref(layout).addr();
        let (shape, is_known) = self.shapes.find(owner, message);
        if is_known && shape.value.pass(layout, message) {
            return Ok(());
        }
        shape.clear();
        shape.value.clear();
        let (rules, section) = (self.rules, Section::Header);
        let mut check =
            Check { dictionary, type_id, layout, rules, message, shape, section, fault: None };
        self.walker.walk(layout, message, &mut check);
        check.fault.map_or(Ok(()), |(_, fault)| Err(fault))?;
        shape.store(owner, message);
        Ok(())
    }
}
