//! Multi-way data analysis that survives holes and outliers.
//!
//! This crate holds all the mathematics; it reads no files and prints nothing. Data enters as an
//! [`Observed`] tensor, a solver takes it with options and an [`Observer`], and out comes a model with a
//! [`Report`].
//!
//! ```
//! use polyad::decompose::{Rank, TuckerOptions, tucker};
//! use polyad::synthetic::Planted;
//! use polyad::tensor::{Factored, norm};
//! use polyad::{Observed, Silent};
//!
//! // A tensor of rank 3 with 30% of its entries missing and 10% of them outliers.
//! let problem = Planted { missing: 0.3, outliers: 0.1, ..Planted::default() }.tucker(&[30, 30, 30], &[3, 3, 3])?;
//! let options = TuckerOptions { rank: Rank::All(3), robust: true, ..TuckerOptions::default() };
//! let fit = tucker(&Observed::new(problem.data.view())?, &options, &mut Silent)?;
//! assert!(norm(&(fit.model.to_tensor()? - &problem.truth)) < 1e-5 * norm(&problem.truth));
//! # Ok::<(), polyad::Error>(())
//! ```

// Each module imports only from those above it.
mod error;

pub mod solve;

pub mod tensor;

pub mod label;

pub mod sensing;

pub mod score;

mod kernel;

mod validation;

pub mod decompose;

pub mod linear;

pub mod sparse;

pub mod align;

pub mod vision;

mod recognize;

pub mod restore;

pub mod multifactor;

pub mod classify;

pub mod model;

pub mod evaluate;

pub mod synthetic;

pub use error::{Error, Result};
pub use ndarray;
pub use polyad_linalg::{Real, threads};
pub use solve::{Observer, Report, Silent};
pub use tensor::{Observed, Tensor};

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
