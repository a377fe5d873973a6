//! The LZF filter, which h5py offers beside gzip and the HDF5 library lacks.
//!
//! The format is that of Marc Lehmann's LibLZF. Its Rust crate is deprecated, so the decoder is here.

/// The number under which h5py registered the filter.
pub const FILTER: u16 = 32000;
/// A control byte below this is one less than the number of literal bytes that follow it.
const FIRST_MATCH: usize = 32;
/// A match of this length has a further byte of length.
const LONG_MATCH: usize = 7;
/// The bytes that a match of length zero copies.
const SHORTEST_MATCH: usize = 2;

/// The bytes of a chunk; `None` if the stream is damaged.
pub fn decompress(mut stream: &[u8]) -> Option<Vec<u8>> {
    let mut chunk = Vec::with_capacity(2 * stream.len());
    while let Some(control) = stream.split_off_first().map(|&byte| usize::from(byte)) {
        if control < FIRST_MATCH {
            chunk.extend_from_slice(stream.split_off(..=control)?);
            continue;
        }
        let mut length = control / FIRST_MATCH;
        if length == LONG_MATCH {
            length += usize::from(*stream.split_off_first()?);
        }
        let distance = ((control % FIRST_MATCH) << 8) + usize::from(*stream.split_off_first()?) + 1;
        let start = chunk.len().checked_sub(distance)?;
        let end = chunk.len() + length + SHORTEST_MATCH;
        // A match may run on into the bytes that it writes.
        while chunk.len() < end {
            chunk.extend_from_within(start..chunk.len().min(start + end - chunk.len()));
        }
    }
    Some(chunk)
}
