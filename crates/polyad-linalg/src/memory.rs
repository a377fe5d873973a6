//! Allocation of large arrays.
#![allow(unsafe_code)]

use ndarray::{Array, Dimension, LinalgScalar, ShapeBuilder};

/// An array of zeros. On Linux a large one asks for huge pages, which makes its first use several times faster.
pub fn zeros<T: LinalgScalar, D: Dimension>(shape: impl ShapeBuilder<Dim = D>) -> Array<T, D> {
    let array = Array::zeros(shape);
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let bytes = array.len() * size_of::<T>();
        if bytes >= 2 * HUGE_PAGE {
            let start = array.as_ptr() as *mut u8;
            let skipped = start.align_offset(HUGE_PAGE);
            let length = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
            // SAFETY: the range lies inside the array, and this advice never changes what the memory holds.
            unsafe { libc::madvise(start.wrapping_add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
        }
    }
    array
}
