//! Judging models on data that they have not seen.

mod held_out;

pub(crate) use held_out::{HeldOut, Loss, median};
