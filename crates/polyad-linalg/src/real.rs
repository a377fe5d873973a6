//! The two floating-point types, and the kernels compiled once for each.

use std::fmt::{Debug, Display};
use std::iter::Sum;

use ndarray::{Array, ArrayRef, ArrayView2, ArrayViewMut2, Dimension, NdFloat};

use crate::product::{self, Write};

/// `f32` or `f64`.
pub trait Real:
    NdFloat + Sum + Default + Debug + Display + bytemuck::Pod + serde::Serialize + serde::de::DeserializeOwned + Kernels
{
    /// The machine epsilon.
    const EPSILON: f64;
    /// The nearest value of this type.
    fn of(value: f64) -> Self;
    /// The same value as an `f64`.
    fn wide(self) -> f64;
}

/// faer's generic code, instantiated here so that callers do not compile it again.
pub trait Kernels: Sized {
    #[doc(hidden)]
    fn product(out: ArrayViewMut2<Self>, a: ArrayView2<Self>, b: ArrayView2<Self>, write: Write);
    #[doc(hidden)]
    fn lower_gram(out: ArrayViewMut2<Self>, a: ArrayView2<Self>);
}

macro_rules! real {
    ($type:ty) => {
        impl Real for $type {
            const EPSILON: f64 = <$type>::EPSILON as f64;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $type
            }

            #[inline(always)]
            fn wide(self) -> f64 {
                self as f64
            }
        }

        impl Kernels for $type {
            fn product(out: ArrayViewMut2<Self>, a: ArrayView2<Self>, b: ArrayView2<Self>, write: Write) {
                product::serial(out, a, b, write);
            }

            fn lower_gram(out: ArrayViewMut2<Self>, a: ArrayView2<Self>) {
                product::serial_lower_gram(out, a);
            }
        }
    };
}

real!(f32);
real!(f64);

/// A copy of `array` in another precision.
pub fn cast<T: Real, U: Real, D: Dimension>(array: &ArrayRef<T, D>) -> Array<U, D> {
    array.mapv(|value| U::of(value.wide()))
}
