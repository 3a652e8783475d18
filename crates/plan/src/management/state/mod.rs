pub(crate) mod clock;
pub mod inputs;
pub(crate) mod lag;
pub(crate) mod legacy;
pub(crate) mod placement;
pub(crate) mod record;
pub(crate) mod sealed;
pub(crate) mod stored;
