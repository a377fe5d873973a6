//! Signals as sparse mixes of atoms, and learning the atoms (Luu 2013, chapter 3 and §5.3.3).
//!
//! Signals and atoms are rows, so that `codes · atoms ≈ signals`. Signals may have holes. Atoms may be of any length,
//! zero, or repeated.
//!
//! | Function | Finds, for each signal |
//! |---|---|
//! | [`omp`], [`matching_pursuit`] | A few atoms, greedily |
//! | [`lasso`] | The minimum of ½‖x − cD‖² + α‖c‖₁, or of its weighted, non-negative or group form |
//! | [`basis_pursuit`] | The least ‖c‖₁ that explains it, exactly or within a bound |
//! | [`minimum_norm`] | The least ‖c‖₂ that explains it |
//! | [`sparsest`] | The fewest atoms, by trying every subset |
//!
//! ```
//! use polyad::sparse::{Dictionary, PursuitOptions, omp};
//! use polyad::{Observed, Silent, ndarray::array};
//!
//! let dictionary = Dictionary::new(&Observed::new(array![[2.0, 0.0], [0.0, 1.0], [1.0, 1.0]].view())?)?;
//! let options = PursuitOptions { nonzeros: Some(1), ..PursuitOptions::default() };
//! let coded = omp(&Observed::<f64>::new(array![[3.0, 3.0]].view())?, &dictionary, &options, &mut Silent)?;
//! assert!((coded.codes[[0, 2]] - 3.0).abs() < 1e-12);
//! # Ok::<(), polyad::Error>(())
//! ```

mod active_set;
mod basis_pursuit;
mod batch;
mod dictionary;
mod exhaustive;
mod greedy;
mod homotopy;
mod lasso;
mod learn;
mod minimum_norm;
mod proximal;
mod pursuit;
mod update;

pub use basis_pursuit::{BasisPursuitOptions, basis_pursuit};
pub use batch::Coded;
pub use dictionary::Dictionary;
pub use exhaustive::sparsest;
pub use lasso::{LassoOptions, LassoSolver, lasso};
pub(crate) use learn::Learned;
pub use learn::{Ksvd, KsvdOptions, Update};
pub use minimum_norm::minimum_norm;
pub use pursuit::{PursuitOptions, Selection, matching_pursuit, omp};
