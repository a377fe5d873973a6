//! The Tucker family. [`solve`] picks among the solvers: [`hooi`], [`descent`] and [`admm`].

mod admm;
mod descent;
mod finish;
mod fit;
mod hooi;
mod hosvd;
mod l1;
mod lanczos;
mod nonnegative;
mod penalty;
mod power;
mod search;
mod solve;
mod spectrum;
mod tangent;
mod truncate;

pub use descent::Downhill;
pub use fit::{TuckerOptions, tucker};
pub use hooi::Hooi;
pub use hosvd::{HosvdOptions, HosvdVariant, hosvd};
pub use l1::{L1Options, hosvd_l1, svd_l1};
pub use lanczos::Lanczos;
pub use penalty::L1Variant;
pub use power::PowerStep;
pub use solve::solve;
pub use spectrum::{Accuracy, Keep, mode_spectrum};
pub use tangent::TangentPass;
