//! Giving back the data itself, with its holes filled.

pub(crate) mod background;
mod complete;
mod inpaint;
mod repair;
mod shrink;

pub use background::{Background, BackgroundOptions, Separated, Subtractor, background};
pub use complete::{CompleteMethod, CompleteOptions, Completed, complete};
pub use inpaint::{InpaintMethod, InpaintOptions, InpaintReport, Inpainted, Mix, inpaint};
use ndarray::ArrayD;
use polyad_linalg::Real;
pub use repair::{Imputer, ImputerOptions, Intervals, RepairOptions, RepairReport, Repaired, repair, repair_where};

use crate::{Observed, Report};

/// Puts NaN in the slices that have nothing observed, and says so.
fn blank_empty_slices<T: Real>(tensor: &mut ArrayD<T>, data: &Observed<T>, report: &mut Report) {
    for mode in 0..tensor.ndim() {
        data.fill_empty(mode, tensor, mode, T::nan());
    }
    report.warnings.extend(data.empty_slice_warnings());
}
