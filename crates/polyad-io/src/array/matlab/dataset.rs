//! Eigenvector's DataSet objects, in which chemometricians keep an array with its labels and axes.

use std::collections::HashMap;

use ndarray::{ArrayD, Axis};
use polyad::label::{Label, Mode};

use super::{Format, Node};
use crate::Data;
use crate::array::Outcome;
use crate::coordinates::{Coordinates, are_distinct, indices, number_labels};

/// The fields that describe the modes. Each is a cell array with a row for each mode: a value, and then its name.
const TITLES: &str = "title";
const LABELS: &str = "label";
const SCALES: &str = "axisscale";
const VALUE: usize = 0;
const NAME: usize = 1;

pub struct Dataset<'a> {
    object: &'a Node,
    shape: &'a [usize],
    place: usize,
}

impl<'a> Dataset<'a> {
    pub fn of(object: &'a Node) -> Option<Self> {
        match (object, object.find(".data")?) {
            (Node::Fields { class: Some(class), .. }, Node::Numbers { shape, place }) if class == "dataset" => {
                Some(Self { object, shape, place: *place })
            }
            _ => None,
        }
    }

    pub fn shape(&self) -> &[usize] {
        self.shape
    }

    /// Where a field keeps text or numbers on a mode, if it does.
    fn place(&self, field: &str, mode: usize, column: usize) -> Option<usize> {
        let Node::Cells { shape, items } = self.object.find(&format!(".{field}"))? else { return None };
        let rows = *shape.first().filter(|&&rows| mode < rows)?;
        match items.get(column * rows + mode)? {
            Node::Numbers { place, .. } if (field, column) == (SCALES, VALUE) => Some(*place),
            Node::Text { place, .. } if (field, column) != (SCALES, VALUE) => Some(*place),
            _ => None,
        }
    }

    /// The array. A mode has its labels or else its axis scale, if those tell its slices apart.
    pub fn read(&self, format: &dyn Format) -> Outcome<Data> {
        let wanted = [(TITLES, VALUE), (LABELS, VALUE), (LABELS, NAME), (SCALES, VALUE), (SCALES, NAME)];
        let of_mode = |mode| wanted.into_iter().filter_map(move |(field, column)| self.place(field, mode, column));
        let places: Vec<usize> = (0..self.shape.len()).flat_map(of_mode).chain([self.place]).collect();
        let mut arrays = format.load(&places)?;
        let values = arrays.pop().expect("one array for each place");
        let arrays: HashMap<usize, ArrayD<f64>> = places.into_iter().zip(arrays.iter().map(|own| own.cast())).collect();

        let mut modes: Vec<Mode> = Vec::new();
        for (mode, &size) in self.shape.iter().enumerate() {
            let array = |field, column| arrays.get(&self.place(field, mode, column)?);
            let name = [(TITLES, VALUE), (LABELS, NAME), (SCALES, NAME)]
                .into_iter()
                .filter_map(|(field, column)| rows_of_text(array(field, column)?).into_iter().next())
                .find(|name| !name.is_empty() && modes.iter().all(|other| other.name != *name));
            let labels = array(LABELS, VALUE).map(|text| rows_of_text(text).into_iter().map(Label::Text).collect());
            let scale = array(SCALES, VALUE).and_then(|numbers| number_labels(numbers.iter().copied()));
            let levels = [labels, scale].into_iter().flatten().find(|own| own.len() == size && are_distinct(own));
            modes.push(Mode {
                name: name.unwrap_or_else(|| format!("mode {mode}")),
                levels: levels.unwrap_or_else(|| indices(size)),
            });
        }
        Ok(Data::labelled(values, Coordinates::new(modes)))
    }
}

/// The strings of a matrix of character codes, without the spaces that pad them.
fn rows_of_text(codes: &ArrayD<f64>) -> Vec<String> {
    let text = |row: ndarray::ArrayViewD<f64>| {
        let text: String = row.iter().filter_map(|&code| char::from_u32(code as u32)).collect();
        text.trim_matches([' ', '\0']).to_owned()
    };
    if codes.ndim() == 2 { codes.axis_iter(Axis(0)).map(text).collect() } else { Vec::new() }
}
