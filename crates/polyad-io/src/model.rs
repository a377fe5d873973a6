//! The model file: safetensors, with one metadata entry and a checksum.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::io::Read;
use std::path::Path;

use ndarray::{ArrayD, CowArray, IxDyn};
use polyad::model::{Model, Stored, StoredArray};
use polyad::{Error, Result};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::value::RawValue;
use twox_hash::XxHash3_64;

use crate::{refused, unreadable, write_file};

/// The key of the metadata entry.
const KEY: &str = "polyad";
/// The array that holds, as JSON, the members of the description that are too long for the header.
const LONG_MEMBERS: &str = "description";
/// The array that holds the annotation.
const ANNOTATION: &str = "annotation";
/// The array that holds the checksum of the metadata entry and of all other arrays.
const CHECKSUM: &str = "checksum";
/// The first format version that has a checksum.
const FIRST_CHECKED_VERSION: u64 = 3;
/// The most bytes that one member of the description may take in the header, which safetensors limits to 100 MB.
const LONGEST_IN_HEADER: usize = 1 << 16;

const _: () = assert!(cfg!(target_endian = "little"), "safetensors holds little-endian numbers");

/// The members of a JSON object, unparsed.
type Members<'a> = BTreeMap<String, &'a RawValue>;
type Views<'a> = BTreeMap<String, TensorView<'a>>;

fn checksum(metadata: &str, views: &Views) -> [u8; 8] {
    let mut hasher = XxHash3_64::new();
    hasher.write(metadata.as_bytes());
    for (name, view) in views {
        let shape: Vec<String> = view.shape().iter().map(usize::to_string).collect();
        hasher.write(format!("\n{name} {} {}\n", view.dtype(), shape.join(",")).as_bytes());
        hasher.write(view.data());
    }
    hasher.finish().to_le_bytes()
}

fn json(members: &Members) -> String {
    serde_json::to_string(members).expect("all keys are text")
}

fn view<'a>(dtype: Dtype, shape: &[usize], bytes: &'a [u8]) -> TensorView<'a> {
    TensorView::new(dtype, shape.to_vec(), bytes).expect("the sizes agree")
}

fn encoded(model: &Model, annotation: Option<&str>) -> Vec<u8> {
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
    let mut views: Views =
        arrays.iter().map(|(name, (dtype, shape, bytes))| (name.clone(), view(*dtype, shape, bytes))).collect();

    let members: Members = serde_json::from_str(&metadata).expect("the description is an object");
    let (short, long): (Members, Members) =
        members.into_iter().partition(|(_, value)| value.get().len() <= LONGEST_IN_HEADER);
    let long = (!long.is_empty()).then(|| json(&long));
    for (name, text) in [(LONG_MEMBERS, long.as_deref()), (ANNOTATION, annotation)] {
        views.extend(text.map(|text| (name.to_owned(), view(Dtype::U8, &[text.len()], text.as_bytes()))));
    }
    let header = json(&short);
    let sum = checksum(&header, &views);
    views.insert(CHECKSUM.to_owned(), view(Dtype::U8, &[sum.len()], &sum));
    safetensors::serialize(views, Some([(KEY.to_owned(), header)].into())).expect("the header is far below its limit")
}

fn array_of(view: &TensorView) -> Option<StoredArray> {
    let (shape, data) = (IxDyn(view.shape()), view.data());
    let array = match view.dtype() {
        Dtype::F32 => {
            ArrayD::from_shape_vec(shape, data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect())
                .map(StoredArray::F32)
        }
        Dtype::F64 => {
            ArrayD::from_shape_vec(shape, data.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect())
                .map(StoredArray::F64)
        }
        Dtype::BOOL => {
            ArrayD::from_shape_vec(shape, data.iter().map(|&byte| byte != 0).collect()).map(StoredArray::Bool)
        }
        _ => return None,
    };
    array.ok()
}

/// The description, from its members in the header and its long ones.
fn joined(header: &str, long: &[u8]) -> serde_json::Result<String> {
    let mut members: Members = serde_json::from_str(header)?;
    members.extend(serde_json::from_slice::<Members>(long)?);
    Ok(json(&members))
}

fn decoded(bytes: &[u8]) -> Result<(Model, Option<String>)> {
    let foreign = |cause: String| Error::Invalid(format!("is cut short or is not a polyad model ({cause})"));
    let entries = SafeTensors::read_metadata(bytes).map_err(|cause| foreign(cause.to_string()))?.1;
    let header = entries.metadata().as_ref().and_then(|entries| entries.get(KEY));
    let header = header.ok_or_else(|| foreign("another program wrote it".into()))?;
    let tensors = SafeTensors::deserialize(bytes).map_err(|cause| foreign(cause.to_string()))?.tensors();
    let mut views: Views = tensors.into_iter().collect();

    let is_unchecked = Stored::format_version(header)? < FIRST_CHECKED_VERSION;
    if !views.remove(CHECKSUM).map_or(is_unchecked, |stored| stored.data() == checksum(header, &views)) {
        return Err(Error::Invalid("is damaged: its content does not match its checksum".into()));
    }
    let long = views.get(LONG_MEMBERS).map_or(&b"{}"[..], TensorView::data);
    let metadata = joined(header, long).map_err(|cause| foreign(cause.to_string()))?;
    let annotation = views.get(ANNOTATION).map(|view| String::from_utf8_lossy(view.data()).into_owned());
    let arrays = views.into_iter().filter_map(|(name, view)| Some((name, array_of(&view)?))).collect();
    Ok((Stored { metadata, arrays }.try_into()?, annotation))
}

/// The bytes of a model file.
pub fn model_to_bytes(model: &Model) -> Vec<u8> {
    encoded(model, None)
}

/// The model that the bytes of a model file hold.
///
/// # Errors
/// If they are damaged or of another kind, or come from a newer format.
pub fn model_from_bytes(bytes: &[u8]) -> Result<Model> {
    decoded(bytes).map(|(model, _)| model)
}

/// Writes a model file.
///
/// # Errors
/// If the file cannot be written.
pub fn save_model(path: &Path, model: &Model) -> Result<()> {
    save_annotated_model(path, model, None)
}

/// Writes a model file with an annotation: text that the caller keeps with the model, such as the types of its labels.
///
/// # Errors
/// If the file cannot be written.
pub fn save_annotated_model(path: &Path, model: &Model, annotation: Option<&str>) -> Result<()> {
    write_file(path, |writer| writer.write_all(&encoded(model, annotation)))
}

/// A length and a brace open every safetensors file.
fn opens_safetensors(bytes: &[u8]) -> bool {
    matches!(bytes, [_, _, _, _, 0, 0, 0, 0, b'{', ..])
}

/// Whether a file is named as a model is, or starts as one does.
///
/// # Errors
/// If it cannot be read.
pub fn is_model(path: &Path) -> Result<bool> {
    let mut start = Vec::new();
    std::fs::File::open(path).and_then(|file| file.take(9).read_to_end(&mut start)).map_err(refused(path))?;
    Ok(opens_safetensors(&start) || crate::has_extension(path, &["safetensors"]))
}

/// Reads a model file.
///
/// # Errors
/// If the file cannot be read, is damaged or of another kind, or comes from a newer format.
pub fn load_model(path: &Path) -> Result<Model> {
    load_annotated_model(path).map(|(model, _)| model)
}

/// Reads a model file, and its annotation if it has one.
///
/// # Errors
/// Those of [`load_model`].
pub fn load_annotated_model(path: &Path) -> Result<(Model, Option<String>)> {
    let (mut file, mut bytes) = (std::fs::File::open(path).map_err(refused(path))?, Vec::new());
    // Anything else is refused without being read whole.
    file.by_ref().take(9).read_to_end(&mut bytes).map_err(refused(path))?;
    if opens_safetensors(&bytes) {
        file.read_to_end(&mut bytes).map_err(refused(path))?;
    }
    decoded(&bytes).map_err(|cause| unreadable(path, cause))
}
