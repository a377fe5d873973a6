//! Missing and packed values, by sections 2.5.1 and 8.1 of the CF conventions.

use netcdf_reader::masked::MaskParams;
use netcdf_reader::unpack::{SignParams, UnpackParams};
use netcdf_reader::{NcAttrValue, NcType, NcVariable};
use netcdf_writer::NC_FILL_DOUBLE;
use polyad::Real;

/// The attributes that describe the stored values, and so are untrue of decoded ones.
pub const ATTRIBUTES: [&str; 9] = [
    "_FillValue",
    "missing_value",
    "_Unsigned",
    "scale_factor",
    "add_offset",
    "valid_min",
    "valid_max",
    "valid_range",
    "actual_range",
];

/// How a variable's stored values become its real ones.
///
/// The library's own decoding works only in `f64`, and applies the valid range, which xarray does not: many files give that
/// range in other units than those of the stored values.
pub struct Packing {
    sign: Option<SignParams>,
    /// The stored values that stand for a hole.
    holes: Vec<f64>,
    unpack: Option<UnpackParams>,
    /// Whether it is packed with factors in single precision, which is then that of the real values.
    pub single: bool,
}

impl Packing {
    pub fn of(variable: &NcVariable) -> Self {
        let (fill, missing) =
            MaskParams::from_variable(variable).map_or((None, Vec::new()), |own| (own.fill_value, own.missing_values));
        // A float that was never written holds the default fill value, about 1e37. That of an integer may be real data.
        let fill = fill.or(matches!(variable.dtype, NcType::Float | NcType::Double).then_some(NC_FILL_DOUBLE));
        let unpack = UnpackParams::from_variable(variable);
        let mut factors = ["scale_factor", "add_offset"].into_iter().filter_map(|name| variable.attribute(name));
        Self {
            sign: SignParams::from_variable(variable),
            holes: fill.into_iter().chain(missing).filter(|hole| !hole.is_nan()).collect(),
            unpack,
            single: unpack.is_some() && factors.all(|factor| matches!(factor.value, NcAttrValue::Floats(_))),
        }
    }

    pub fn scales(&self) -> bool {
        self.unpack.is_some()
    }

    pub fn decode<T: Real>(&self, values: &mut [T]) {
        if let Some(sign) = self.sign {
            values.iter_mut().for_each(|value| *value = T::of(sign.reinterpret(value.wide())));
        }
        for hole in self.holes.iter().copied().map(T::of) {
            values.iter_mut().for_each(|value| *value = if *value == hole { T::nan() } else { *value });
        }
        if let Some(UnpackParams { scale_factor, add_offset }) = self.unpack {
            values.iter_mut().for_each(|value| *value = *value * T::of(scale_factor) + T::of(add_offset));
        }
    }
}
