//! Modes as users write them: by number or by name, with or without a strength.

use serde::Deserialize;

use super::kinds::Constraint;
use crate::error::ensure;
use crate::{Error, Result};

/// One mode.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "a mode must be a whole number or a name")]
pub enum ModeId {
    /// Counted from 0, or from the end if it is negative.
    Number(i64),
    /// The name that the data gives it.
    Name(String),
}

impl ModeId {
    /// Its number in a tensor of this order, whose modes have these names if they have any.
    ///
    /// # Errors
    /// If there is no such mode.
    pub fn resolve(&self, order: usize, names: &[&str]) -> Result<usize> {
        let (found, text) = match self {
            Self::Number(number) if *number < 0 => {
                (order.checked_sub(number.unsigned_abs() as usize), number.to_string())
            }
            Self::Number(number) => (Some(*number as usize), number.to_string()),
            Self::Name(name) => (names.iter().position(|own| own == name), format!("named {name:?}")),
        };
        let known = if names.is_empty() { String::new() } else { format!(", and are named {}", names.join(", ")) };
        found
            .filter(|&mode| mode < order)
            .ok_or_else(|| Error::Invalid(format!("there is no mode {text}; the {order} modes count from 0{known}")))
    }
}

/// The modes that a constraint is put on.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(
    untagged,
    expecting = "expected true or false, a list of modes by number or name, a flag for each mode, or a strength"
)]
pub enum OnModes {
    /// All of them, or none.
    All(bool),
    /// A whole number alone, which is a strength unless it could be a mode.
    Whole(i64),
    /// All of them, with this strength.
    AllWith(f64),
    /// These.
    Some(Vec<ModeId>),
    /// Those whose flag is set.
    Flags(Vec<bool>),
    /// These, each with its strength if it has one.
    SomeWith(Vec<(ModeId, Option<f64>)>),
}

impl Default for OnModes {
    fn default() -> Self {
        Self::All(false)
    }
}

impl OnModes {
    /// `constraint` on each of the modes, in a tensor of this order.
    ///
    /// # Errors
    /// If a mode does not exist, or a hard constraint is given a strength.
    pub fn resolve(&self, constraint: Constraint, order: usize, names: &[&str]) -> Result<Vec<(usize, Constraint)>> {
        let name = constraint.name();
        let number =
            |mode: &ModeId| mode.resolve(order, names).map_err(|cause| Error::Invalid(format!("{name}: {cause}")));
        let chosen: Vec<(usize, Option<f64>)> = match self {
            Self::All(all) => (0..order).filter(|_| *all).map(|mode| (mode, None)).collect(),
            Self::Whole(number) => {
                let is_mode = ModeId::Number(*number).resolve(order, names).is_ok();
                ensure!(
                    !is_mode,
                    "{name}={number} is ambiguous; write True for all modes, [{number}] for that mode, or {number}.0 for a strength"
                );
                return Self::AllWith(*number as f64).resolve(constraint, order, names);
            }
            Self::AllWith(strength) => (0..order).map(|mode| (mode, Some(*strength))).collect(),
            Self::Some(modes) => modes.iter().map(|mode| Ok((number(mode)?, None))).collect::<Result<_>>()?,
            Self::Flags(flags) => {
                ensure!(flags.len() == order, "{name} has {} flags, but the data has {order} modes", flags.len());
                (0..order).filter(|&mode| flags[mode]).map(|mode| (mode, None)).collect()
            }
            Self::SomeWith(modes) => {
                modes.iter().map(|(mode, strength)| Ok((number(mode)?, *strength))).collect::<Result<_>>()?
            }
        };
        let with_strength = |(mode, strength): (usize, Option<f64>)| {
            let mut own = constraint;
            match own.strength_mut() {
                Some(place) => *place = strength,
                None => {
                    ensure!(strength.is_none(), "{name} has no strength; make it true, or give it a list of modes");
                }
            }
            Ok((mode, own))
        };
        chosen.into_iter().map(with_strength).collect()
    }
}
