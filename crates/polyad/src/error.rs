//! The one error type of the library, its files and its command.

use std::path::PathBuf;

/// The result of anything that can refuse its input.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call was refused or stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An array has no entries or no modes.
    #[error("the array is empty: its shape is {shape:?}")]
    Empty {
        /// The shape of the array.
        shape: Vec<usize>,
    },
    /// An observed value is infinite.
    #[error("the value at index {index:?} is infinite; mark it as missing with NaN or a mask")]
    Infinite {
        /// Where the first such value is.
        index: Vec<usize>,
    },
    /// Two entries of a sparse tensor, whose absent cells are missing, are for one cell.
    #[error(
        "entries {} and {} both have the coordinates {index:?}; where absent cells are missing, a cell has one value, so take their mean first",
        entries[0],
        entries[1]
    )]
    Repeated {
        /// Their positions in the list, as it was given.
        entries: [usize; 2],
        /// The cell.
        index: Vec<usize>,
    },
    /// Every entry is missing.
    #[error("nothing is observed: every entry of the array of shape {shape:?} is missing")]
    NothingObserved {
        /// The shape of the array.
        shape: Vec<usize>,
    },
    /// A method that needs every entry met a hole.
    #[error("{method} cannot take missing values (NaN), and the one at index {index:?} is missing; use {instead}")]
    Hole {
        /// The method that was called.
        method: &'static str,
        /// Where the first hole is.
        index: Vec<usize>,
        /// The method that takes holes.
        instead: &'static str,
    },
    /// Two arrays do not fit together.
    #[error("{what} has shape {found:?}, but {expected:?} is needed")]
    Shape {
        /// The array that does not fit.
        what: &'static str,
        /// Its shape.
        found: Vec<usize>,
        /// The shape that would fit.
        expected: Vec<usize>,
    },
    /// An argument cannot be used; the text says why.
    #[error("{0}")]
    Invalid(String),
    /// The content of a file cannot be used.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The operating system could not read or write a file.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: std::io::Error,
    },
    /// A result does not fit the floating-point type.
    #[error("the result overflows the floating-point type; rescale the data, or pass it as float64")]
    Overflow,
    /// The observer asked to stop.
    #[error("interrupted")]
    Cancelled,
}

impl From<polyad_linalg::NoConvergence> for Error {
    fn from(_: polyad_linalg::NoConvergence) -> Self {
        Self::Overflow
    }
}

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

/// Checks that an array has the shape `expected`.
pub(crate) fn ensure_shape(what: &'static str, found: &[usize], expected: &[usize]) -> Result<()> {
    if found == expected {
        Ok(())
    } else {
        Err(Error::Shape { what, found: found.to_vec(), expected: expected.to_vec() })
    }
}

/// Checks that an array of `T` of this shape could be allocated, without touching the memory.
pub(crate) fn ensure_room<T>(what: &str, shape: &[usize]) -> Result<()> {
    let entries = shape.iter().try_fold(1usize, |product, &size| product.checked_mul(size.max(1)));
    let fits = entries.is_some_and(|entries| {
        entries < 1 << 24 || std::hint::black_box(&mut Vec::<T>::new()).try_reserve_exact(entries).is_ok()
    });
    ensure!(fits, "{what} would have shape {shape:?}, which does not fit in memory");
    Ok(())
}
