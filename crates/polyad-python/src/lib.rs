//! The extension module `polyad._core`. It converts; the package around it handles arguments.
//!
//! Options come in, and reports go out, as JSON, so their names and defaults exist only in the library.

mod algebra;
mod align;
mod components;
mod convert;
mod decompose;
mod entries;
mod evaluate;
mod files;
mod label;
mod linear;
mod model;
mod monitor;
mod out_of_core;
mod pictures;
mod pyramid;
mod recognize;
mod restore;
mod sensing;
mod sparse;
mod time;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::algebra::{fibre, hadamard, inner, khatri_rao, kronecker, multi_mode_product, norm, slice, unfold};
    #[pymodule_export]
    use crate::align::{align_pictures, procrustes};
    #[pymodule_export]
    use crate::components::{
        decompose_slices, factor_match, hide_scatter, padded, placement, rank_study, read_slices, slices_of, split_half,
    };
    #[pymodule_export]
    use crate::convert::watch;
    #[pymodule_export]
    use crate::decompose::decompose;
    #[pymodule_export]
    use crate::entries::{Entries, check_absent, event_columns, serve_sparse, suits_an_array, tabulate};
    #[pymodule_export]
    use crate::evaluate::{evaluate, judge, method_named, splits};
    #[pymodule_export]
    use crate::files::{Clip, Table, check_grid, check_numbered, load, read, read_folder, write};
    #[pymodule_export]
    use crate::label::{alignment, check_crossing, determinants};
    #[pymodule_export]
    use crate::linear::fit_linear;
    #[pymodule_export]
    use crate::model::Model;
    #[pymodule_export]
    use crate::monitor::fit_monitor;
    #[pymodule_export]
    use crate::out_of_core::{Kept, decompose_out_of_core, serve, streaming_memory};
    #[pymodule_export]
    use crate::pictures::{Subtractor, background, f_measure, inpaint, similarity};
    #[pymodule_export]
    use crate::pyramid::fit_pyramid;
    #[pymodule_export]
    use crate::recognize::fit_recognizer;
    #[pymodule_export]
    use crate::restore::{complete, fit_imputer, interval, repair};
    #[pymodule_export]
    use crate::sensing::{
        best_term_error, diagnose, guarantees, hadamard_transform, johnson_lindenstrauss, measurement_matrix, sketch,
        welch_bound,
    };
    #[pymodule_export]
    use crate::sparse::{Dictionary, code, fit_ksvd};
    #[pymodule_export]
    use crate::time::{may_repeat, row_order, time_grid};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the command line and returns its exit status.
    #[pyfunction]
    fn main(py: Python, arguments: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| polyad_cli::run(arguments))
    }

    #[pyfunction]
    fn set_threads(count: usize) {
        polyad::threads::set_count(count);
    }

    #[pyfunction]
    fn get_threads() -> usize {
        polyad::threads::count()
    }
}
