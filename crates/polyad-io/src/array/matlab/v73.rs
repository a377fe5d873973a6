//! MATLAB's files of version 7.3, which are HDF5 with the modes reversed and the class in an attribute.

use std::collections::{HashMap, HashSet};

use hdf5_reader::group::Group;
use hdf5_reader::reference::read_object_references;
use hdf5_reader::{Attribute, Dataset, Datatype, Hdf5File};

use super::{DEEPEST, Format, Named, Node};
use crate::array::hdf5::{self, cause, kind_of, shape_of};
use crate::array::raw::ensure_room;
use crate::array::{AnyArray, Outcome};

/// The group that holds the contents of all cells. It and MATLAB's other own groups start with this mark.
const CELLS: &str = "#refs#";
const HIDDEN: char = '#';

#[derive(Clone)]
enum Object {
    Group(Group),
    Dataset(Box<Dataset>),
}

pub struct V73 {
    file: Hdf5File,
    places: Vec<Dataset>,
    /// What cells refer to, by address. It is listed when the first cell is met.
    referred: Option<HashMap<u64, Object>>,
    /// The containers that have been opened. References could form loops.
    opened: HashSet<u64>,
}

fn members(group: &Group) -> Outcome<Vec<(String, u64, Object)>> {
    let (groups, datasets) = group.members().map_err(cause)?;
    let datasets = datasets.into_iter().map(|own| (own.name().into(), own.address(), Object::Dataset(own.into())));
    Ok(datasets.chain(groups.into_iter().map(|own| (own.name().into(), own.address(), Object::Group(own)))).collect())
}

fn class_in(attributes: &[Attribute]) -> Option<String> {
    attributes.iter().find(|own| own.name == "MATLAB_class")?.read_string().ok()
}

impl V73 {
    pub fn new(file: Hdf5File) -> Self {
        Self { file, places: Vec::new(), referred: None, opened: HashSet::new() }
    }

    fn may_open(&mut self, address: u64, depth: usize) -> bool {
        depth < DEEPEST && self.opened.insert(address)
    }

    fn node(&mut self, object: Object, depth: usize) -> Outcome<Node> {
        match object {
            Object::Group(group) => self.of_group(&group, depth),
            Object::Dataset(dataset) => self.of_dataset(*dataset, depth),
        }
    }

    fn of_group(&mut self, group: &Group, depth: usize) -> Outcome<Node> {
        let attributes = group.attributes().map_err(cause)?;
        let class = class_in(&attributes).filter(|class| class != "struct");
        if attributes.iter().any(|own| own.name == "MATLAB_sparse") {
            return Ok(Node::Other("a sparse matrix".into()));
        }
        if class.as_deref() == Some("function_handle") {
            return Ok(Node::Other("a function".into()));
        }
        if !self.may_open(group.address(), depth) {
            return Ok(Node::too_deep());
        }
        let fields = members(group)?.into_iter().map(|(name, _, object)| Ok((name, self.node(object, depth + 1)?)));
        Ok(Node::Fields { class, fields: fields.collect::<Outcome<_>>()? })
    }

    fn of_dataset(&mut self, dataset: Dataset, depth: usize) -> Outcome<Node> {
        let attributes = dataset.attributes();
        let class = class_in(&attributes).unwrap_or_else(|| "double".into());
        let is_numeric = ["double", "single", "logical", "canonical empty"].contains(&&*class)
            || class.trim_start_matches('u').strip_prefix("int").is_some_and(|bits| bits.parse::<u8>().is_ok());
        let is_empty = attributes.iter().any(|own| own.name == "MATLAB_empty");
        let shape: Vec<usize> = shape_of(&dataset).into_iter().rev().collect();
        if matches!(dataset.dtype(), Datatype::Reference { .. }) {
            return self.of_references(&dataset, shape, depth);
        }
        let place = self.places.len();
        let node = match (&*class, kind_of(&dataset)) {
            ("char", _) if is_empty => Node::Other("text".into()),
            ("cell", _) => Node::Other("a cell array".into()),
            ("struct", _) => Node::Other("a struct".into()),
            (_, Err(kind)) => Node::Other(kind),
            ("char", _) => Node::Text { place },
            _ if !is_numeric => Node::object(&class),
            // An empty array is stored as its shape.
            _ if is_empty => {
                let shape: Vec<usize> =
                    hdf5::read(&self.file, &dataset, false)?.cast::<f64>().iter().map(|&own| own as usize).collect();
                Node::Empty(if shape.contains(&0) { shape } else { vec![0, 0] })
            }
            _ => Node::Numbers { shape, place },
        };
        self.places.push(dataset);
        Ok(node)
    }

    /// A cell array, or a field of an array of structs.
    fn of_references(&mut self, dataset: &Dataset, shape: Vec<usize>, depth: usize) -> Outcome<Node> {
        if !self.may_open(dataset.address(), depth) {
            return Ok(Node::too_deep());
        }
        ensure_room(&shape, size_of::<Node>() + size_of::<Dataset>())?;
        if self.referred.is_none() {
            let objects = members(&self.file.group(CELLS).map_err(cause)?)?;
            self.referred = Some(objects.into_iter().map(|(_, address, object)| (address, object)).collect());
        }
        let bytes = dataset.read_raw_bytes().map_err(cause)?;
        let addresses = read_object_references(&bytes, self.file.superblock().offset_size).map_err(cause)?;
        let item = |address| {
            let object = self.referred.as_ref().and_then(|referred| referred.get(&address)).cloned();
            self.node(object.ok_or("is damaged (a cell refers to nothing)")?, depth + 1)
        };
        let items: Vec<Node> = addresses.into_iter().map(item).collect::<Outcome<_>>()?;
        if items.len() != shape.iter().product::<usize>() {
            return Ok(Node::Other("references to regions".into()));
        }
        Ok(Node::Cells { shape, items })
    }
}

impl Format for V73 {
    fn variables(&mut self, wanted: &dyn Fn(&str) -> bool) -> Outcome<Named> {
        self.opened.clear();
        let mut variables = members(&self.file.root_group().map_err(cause)?)?;
        variables.retain(|(name, ..)| !name.starts_with(HIDDEN) && wanted(name));
        variables.into_iter().map(|(name, _, object)| Ok((name, self.node(object, 0)?))).collect()
    }

    fn load(&self, places: &[usize]) -> Outcome<Vec<AnyArray>> {
        places.iter().map(|&place| hdf5::read(&self.file, &self.places[place], true)).collect()
    }
}
