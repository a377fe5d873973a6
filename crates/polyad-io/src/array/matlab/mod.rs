//! MATLAB's files. Both formats are read into one tree of variables, in which keys are looked up.

mod cells;
mod dataset;
mod level5;
#[cfg(feature = "hdf5")]
mod v73;
mod write;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use ndarray::ArrayD;
use polyad::Result;
pub use write::write;

use self::cells::Stack;
use self::dataset::Dataset;
use super::raw::ensure_room;
use super::{AnyArray, Archive, Outcome, Variable, not_real};
use crate::{Data, refused, unreadable};

/// The bytes of the header, which ends with the version and a mark of the byte order.
const HEADER: usize = 128;
/// The most containers within one another that are opened.
const DEEPEST: usize = 32;

/// A variable, or a part of one. Its values stay in the file until they are loaded by their `place`.
enum Node {
    Numbers {
        shape: Vec<usize>,
        place: usize,
    },
    /// Characters, which are loaded as their codes. Each row is a string.
    Text {
        place: usize,
    },
    /// An array with no entries.
    Empty(Vec<usize>),
    /// A cell array in column-major order, or one field of an array of structs.
    Cells {
        shape: Vec<usize>,
        items: Vec<Node>,
    },
    /// A struct, or an object of a class that stores its fields as one.
    Fields {
        class: Option<String>,
        fields: Named,
    },
    /// What it is instead, such as "a sparse matrix".
    Other(String),
}

type Named = Vec<(String, Node)>;

/// One of the two formats.
trait Format {
    /// The variables whose names are `wanted`.
    fn variables(&mut self, wanted: &dyn Fn(&str) -> bool) -> Outcome<Named>;
    /// The arrays at some distinct places, which lie in one variable.
    fn load(&self, places: &[usize]) -> Outcome<Vec<AnyArray>>;
}

pub struct Matlab(Box<dyn Format>);

pub fn open(path: &Path) -> Result<Matlab> {
    let mut file = File::open(path).map_err(refused(path))?;
    let mut header = [0; HEADER];
    Ok(Matlab(match file.read_exact(&mut header).map(|()| &header[HEADER - 4..]) {
        Ok([0, 1, b'I', b'M']) => Box::new(level5::Level5::new(file, false)),
        Ok([1, 0, b'M', b'I']) => Box::new(level5::Level5::new(file, true)),
        #[cfg(feature = "hdf5")]
        Ok([0, 2, b'I', b'M']) => Box::new(v73::V73::new(super::hdf5::open(path)?)),
        #[cfg(not(feature = "hdf5"))]
        Ok([0, 2, b'I', b'M']) => return Err(super::not_built(path, "hdf5")),
        _ => {
            let cause = "is not a MATLAB file of version 5 to 7.3; version 4 is not supported, so save it with -v7";
            return Err(unreadable(path, cause));
        }
    }))
}

impl Node {
    fn too_deep() -> Self {
        Self::Other(format!("a container within {DEEPEST} others"))
    }

    fn object(class: &str) -> Self {
        Self::Other(format!("an object of the class {class}"))
    }

    /// The shape of the array that it is read as, or what it is instead.
    fn shape(&self) -> Outcome<Vec<usize>> {
        match self {
            Self::Numbers { shape, .. } | Self::Empty(shape) => Ok(shape.clone()),
            Self::Text { .. } => Err("text".into()),
            Self::Cells { shape, items } => Stack::of(shape, items).map(|own| own.shape()).ok_or("a cell array".into()),
            Self::Fields { class: None, .. } => Err("a struct".into()),
            Self::Fields { class: Some(class), .. } => {
                Dataset::of(self).map(|own| own.shape().to_vec()).ok_or(format!("an object of the class {class}"))
            }
            Self::Other(kind) => Err(kind.clone()),
        }
    }

    /// Its fields and cells, each with what follows its own key in theirs.
    fn parts(&self) -> Vec<(String, &Self)> {
        match self {
            Self::Cells { items, .. } => {
                (1..).zip(items).map(|(number, item)| (format!("{{{number}}}"), item)).collect()
            }
            Self::Fields { fields, .. } => fields.iter().map(|(name, field)| (format!(".{name}"), field)).collect(),
            _ => Vec::new(),
        }
    }

    fn holds_numbers(&self) -> bool {
        matches!(self, Self::Numbers { .. }) || self.parts().iter().any(|(_, part)| part.holds_numbers())
    }

    /// Lists it or, if it is a struct or holds arrays without being one, its parts.
    fn list(&self, name: String, all: &mut Vec<Variable>) {
        match self.shape() {
            Err(_) if self.holds_numbers() || matches!(self, Self::Fields { class: None, .. }) => {
                self.parts().into_iter().for_each(|(suffix, part)| part.list(format!("{name}{suffix}"), all));
            }
            shape => all.push(Variable { name, shape }),
        }
    }

    /// The part that the rest of a key names, such as `.runs{2}`.
    fn find(&self, rest: &str) -> Option<&Self> {
        if rest.is_empty() {
            return Some(self);
        }
        self.parts().into_iter().find_map(|(suffix, part)| part.find(rest.strip_prefix(&suffix)?))
    }
}

impl Archive for Matlab {
    fn list(&mut self) -> Outcome<Vec<Variable>> {
        let mut all = Vec::new();
        self.0.variables(&|_| true)?.into_iter().for_each(|(name, node)| node.list(name, &mut all));
        Ok(all)
    }

    fn read(&mut self, key: &str) -> Outcome<Option<Data>> {
        let variables = self.0.variables(&|name| key.starts_with(name))?;
        let Some(node) = variables.iter().find_map(|(name, node)| node.find(key.strip_prefix(name)?)) else {
            return Ok(None);
        };
        let format = self.0.as_ref();
        let data = match (node, node.shape()) {
            // The list of its parts says more than its kind.
            (_, Err(_)) if node.holds_numbers() => None,
            (_, Err(kind)) => return Err(not_real(&kind)),
            (Node::Numbers { place, .. }, _) => format.load(&[*place])?.pop().map(Data::from),
            (Node::Cells { shape, items }, _) => Stack::of(shape, items).map(|own| own.read(format)).transpose()?,
            (Node::Fields { .. }, _) => Dataset::of(node).map(|own| own.read(format)).transpose()?,
            (_, Ok(shape)) => Some(ensure_room(&shape, 1).map(|()| AnyArray::F64(ArrayD::zeros(shape)))?.into()),
        };
        Ok(data)
    }
}
