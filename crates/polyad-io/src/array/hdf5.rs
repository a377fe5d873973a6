//! HDF5 files, and MATLAB's of version 7.3, which are such with the modes reversed.

use std::path::Path;

use hdf5_pure::{AttrValue, DType, Dataset, File, Group};
use ndarray::{ArrayD, ShapeBuilder};
use polyad::Result;

use super::{AnyArray, Archive, Outcome, Variable};
use crate::memory::fits;
use crate::{has_extension, refused, unreadable};

pub struct Hdf5 {
    file: File,
    matlab: bool,
}

fn damaged(cause: impl std::fmt::Display) -> String {
    format!("is cut short or damaged ({cause})")
}

pub fn open(path: &Path) -> Result<Hdf5> {
    path.metadata().map_err(refused(path))?;
    let file = File::open_streaming(path).map_err(|cause| unreadable(path, damaged(cause)))?;
    Ok(Hdf5 { file, matlab: has_extension(path, &["mat"]) })
}

impl Hdf5 {
    /// MATLAB writes a field after a dot.
    fn separator(&self) -> &str {
        if self.matlab { "." } else { "/" }
    }

    /// The shape, or what it holds instead of real numbers.
    fn shape(&self, dataset: &Dataset) -> Outcome<Outcome<Vec<usize>>> {
        let attributes = if self.matlab { dataset.attrs().map_err(damaged)? } else { Default::default() };
        let mut shape: Vec<usize> = dataset.shape().map_err(damaged)?.iter().map(|&size| size as usize).collect();
        let class = attributes.get("MATLAB_class").and_then(AttrValue::as_str).unwrap_or("double");
        let numeric =
            ["double", "single", "logical"].contains(&class) || class.trim_start_matches('u').starts_with("int");
        if self.matlab {
            shape.reverse();
        }
        Ok(Err(match (dataset.dtype().map_err(damaged)?, class) {
            (DType::String | DType::VariableLengthString, _) | (_, "char") => "text".into(),
            (_, "cell") => "a cell array".into(),
            _ if !numeric => format!("an object of the class {class}"),
            // An empty array is stored as its shape.
            _ if attributes.contains_key("MATLAB_empty") => {
                return Ok(Ok(dataset.read_f64().map_err(damaged)?.iter().map(|&size| size as usize).collect()));
            }
            (DType::Compound(_), _) => "complex numbers or records".into(),
            (DType::ObjectReference, _) => "a field of an array of structs".into(),
            (other @ (DType::Enum(_) | DType::Array(..) | DType::Other(_)), _) => format!("values of type {other}"),
            _ => return Ok(Ok(shape)),
        }))
    }

    fn gather(&self, group: &Group, prefix: &str, depth: usize, all: &mut Vec<Variable>) -> Outcome<()> {
        for name in group.datasets().map_err(damaged)? {
            let shape = self.shape(&group.dataset(&name).map_err(damaged)?)?;
            all.push(Variable { name: format!("{prefix}{name}"), shape });
        }
        // Links can form loops.
        for name in group.groups().map_err(damaged)?.iter().filter(|name| !name.starts_with('#') && depth < 6) {
            let (inner, name) = (group.group(name).map_err(damaged)?, format!("{prefix}{name}"));
            let attributes = if self.matlab { inner.attrs().map_err(damaged)? } else { Default::default() };
            match attributes.get("MATLAB_class").and_then(AttrValue::as_str) {
                None | Some("struct") => self.gather(&inner, &(name + self.separator()), depth + 1, all)?,
                Some(_) if attributes.contains_key("MATLAB_sparse") => {
                    all.push(Variable { name, shape: Err("a sparse matrix".into()) })
                }
                Some(class) => all.push(Variable { name, shape: Err(format!("an object of the class {class}")) }),
            }
        }
        Ok(())
    }
}

impl Archive for Hdf5 {
    fn list(&mut self) -> Outcome<Vec<Variable>> {
        let mut all = Vec::new();
        self.gather(&self.file.root(), "", 0, &mut all).map(|()| all)
    }

    fn read(&mut self, name: &str) -> Outcome<AnyArray> {
        let dataset = self.file.dataset(&name.replace(self.separator(), "/")).map_err(damaged)?;
        let shape = self.shape(&dataset)??;
        if !fits(&shape, 16) {
            return Err(format!("has shape {shape:?}, which does not fit in memory"));
        }
        let (empty, shape) = (shape.contains(&0), shape.set_f(self.matlab));
        Ok(match dataset.dtype().map_err(damaged)? {
            _ if empty => AnyArray::F64(ArrayD::zeros(shape)),
            DType::F32 => {
                AnyArray::F32(ArrayD::from_shape_vec(shape, dataset.read_f32().map_err(damaged)?).map_err(damaged)?)
            }
            _ => AnyArray::F64(ArrayD::from_shape_vec(shape, dataset.read_f64().map_err(damaged)?).map_err(damaged)?),
        })
    }
}
