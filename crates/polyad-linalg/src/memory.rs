//! Allocation of large arrays, and hints for the cache.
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

pub(crate) const CACHE_LINE: usize = 64;

#[inline(always)]
pub(crate) fn prefetch_line(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, and is allowed for any address.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T1);
    }
    let _ = address;
}

/// Asks for these values to be brought into the cache.
#[inline(always)]
pub fn prefetch<T>(values: &[T]) {
    (0..size_of_val(values))
        .step_by(CACHE_LINE)
        .for_each(|offset| prefetch_line(values.as_ptr().cast::<u8>().wrapping_add(offset)));
}
