//! The model file: safetensors, with one metadata entry.

use std::io::Read;
use std::path::Path;

use ndarray::{ArrayD, CowArray, IxDyn};
use polyad::model::{Model, Stored, StoredArray};
use polyad::{Error, Result};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::{refused, unreadable, write_file};

/// The key of the metadata entry.
const KEY: &str = "polyad";

const _: () = assert!(cfg!(target_endian = "little"), "safetensors holds little-endian numbers");

/// The bytes of a model file.
pub fn model_to_bytes(model: &Model) -> Vec<u8> {
    fn bytes<T: bytemuck::NoUninit>(array: &ArrayD<T>, dtype: Dtype) -> (Dtype, Vec<usize>, Vec<u8>) {
        let ordered: CowArray<T, IxDyn> = array.as_standard_layout();
        (dtype, array.shape().to_vec(), bytemuck::cast_slice(ordered.as_slice().expect("in standard layout")).to_vec())
    }
    let Stored { metadata, arrays } = model.into();
    let encode = |(name, array)| match array {
        StoredArray::F32(array) => (name, bytes(&array, Dtype::F32)),
        StoredArray::F64(array) => (name, bytes(&array, Dtype::F64)),
        StoredArray::Bool(array) => (name, bytes(&array, Dtype::BOOL)),
    };
    let arrays: Vec<(String, _)> = arrays.into_iter().map(encode).collect();
    let views = arrays.iter().map(|(name, (dtype, shape, bytes))| {
        (name, TensorView::new(*dtype, shape.clone(), bytes).expect("the sizes agree"))
    });
    safetensors::serialize(views, Some([(KEY.to_owned(), metadata)].into()))
        .expect("the description is far below the format's limit")
}

/// The model that the bytes of a model file hold.
///
/// # Errors
/// If they are cut short or of another kind, or come from a newer format.
pub fn model_from_bytes(bytes: &[u8]) -> Result<Model> {
    let foreign = |cause: String| Error::Invalid(format!("is cut short or is not a polyad model ({cause})"));
    let header = SafeTensors::read_metadata(bytes).map_err(|cause| foreign(cause.to_string()))?.1;
    let metadata = header
        .metadata()
        .as_ref()
        .and_then(|entries| entries.get(KEY))
        .ok_or_else(|| foreign("another program wrote it".into()))?;
    let decode = |(name, view): (String, TensorView)| {
        let (shape, data) = (IxDyn(view.shape()), view.data());
        let array = match view.dtype() {
            Dtype::F32 => ArrayD::from_shape_vec(
                shape,
                data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
            )
            .map(StoredArray::F32),
            Dtype::F64 => ArrayD::from_shape_vec(
                shape,
                data.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect(),
            )
            .map(StoredArray::F64),
            Dtype::BOOL => {
                ArrayD::from_shape_vec(shape, data.iter().map(|&byte| byte != 0).collect()).map(StoredArray::Bool)
            }
            _ => return None,
        };
        Some((name, array.ok()?))
    };
    let tensors = SafeTensors::deserialize(bytes).map_err(|cause| foreign(cause.to_string()))?.tensors();
    Stored { metadata: metadata.clone(), arrays: tensors.into_iter().filter_map(decode).collect() }.try_into()
}

/// Writes a model file.
///
/// # Errors
/// If the file cannot be written.
pub fn save_model(path: &Path, model: &Model) -> Result<()> {
    write_file(path, |writer| writer.write_all(&model_to_bytes(model)))
}

/// Reads a model file.
///
/// # Errors
/// If the file cannot be read, is cut short or of another kind, or comes from a newer format.
pub fn load_model(path: &Path) -> Result<Model> {
    let (mut file, mut bytes) = (std::fs::File::open(path).map_err(refused(path))?, Vec::new());
    // A length and a brace open every safetensors file; anything else is refused without being read whole.
    file.by_ref().take(9).read_to_end(&mut bytes).map_err(refused(path))?;
    if matches!(bytes[..], [.., 0, 0, 0, 0, b'{']) {
        file.read_to_end(&mut bytes).map_err(refused(path))?;
    }
    model_from_bytes(&bytes).map_err(|cause| unreadable(path, cause))
}
