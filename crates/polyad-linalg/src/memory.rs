//! Allocation of large arrays, and hints for the cache.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use ndarray::{Array, Array2, ArrayViewMut2, Axis, Dimension, LinalgScalar, ShapeBuilder};

/// On Linux a large array asks for huge pages, which makes its first use several times faster.
fn with_huge_pages<T, D: Dimension>(array: Array<T, D>) -> Array<T, D> {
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

/// An array of zeros that is quick to write for the first time.
pub fn zeros<T: LinalgScalar, D: Dimension>(shape: impl ShapeBuilder<Dim = D>) -> Array<T, D> {
    with_huge_pages(Array::zeros(shape))
}

/// A matrix that is written on all threads, `rows` rows at a time.
///
/// `fill` gets the number of a band's first row, and the band, which is zeroed just before and so is in the cache.
pub fn in_bands<T: crate::Real>(
    shape: (usize, usize),
    rows: usize,
    fill: &(dyn Fn(usize, ArrayViewMut2<T>) + Sync),
) -> Array2<T> {
    let (mut out, rows) = (with_huge_pages(Array2::uninit(shape)), rows.max(1));
    if !out.is_empty() {
        crate::threads::for_each(out.axis_chunks_iter_mut(Axis(0), rows).enumerate(), |(band, mut out)| {
            out.fill(MaybeUninit::new(T::zero()));
            // SAFETY: the band has just been written.
            fill(band * rows, unsafe { out.assume_init() });
        });
    }
    // SAFETY: the bands cover the matrix, and the loop returns only when all are done.
    unsafe { out.assume_init() }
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
