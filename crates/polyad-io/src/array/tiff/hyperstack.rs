//! The shape that ImageJ, OME or tifffile gives the pages of a file in its description.

use roxmltree::{Document, Node};
use serde::Deserialize;

use super::pages::Pages;
use crate::array::{Outcome, by, undecoded, unsupported};

/// The shape of a file's array, and the page of each of its planes.
pub struct Hyperstack {
    pub shape: Vec<usize>,
    pub order: Vec<usize>,
}

/// What tifffile says of an array.
#[derive(Deserialize)]
struct Shaped {
    shape: Vec<usize>,
}

fn product(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |product, &size| product.saturating_mul(size))
}

impl Hyperstack {
    pub fn of(pages: &Pages) -> Outcome<Self> {
        let description = pages.description().trim();
        let declared = if description.starts_with("ImageJ=") {
            Self::declared(pages, with_page(pages, &imagej(description)))?
        } else if description.ends_with("OME>") {
            ome(pages, description)?
        } else if let Ok(Shaped { shape }) = serde_json::from_str(description) {
            tifffile(pages, shape).map(|shape| Self::declared(pages, shape)).transpose()?.flatten()
        } else {
            None
        };
        let count = pages.directories.len();
        Ok(declared.unwrap_or_else(|| Self { shape: with_page(pages, &[count]), order: (0..count).collect() }))
    }

    /// The pages in their order as an array of this shape. `None` if there are more, as in a file of several arrays.
    fn declared(pages: &Pages, shape: Vec<usize>) -> Outcome<Option<Self>> {
        let planes = product(&shape) / product(&pages.shape());
        let held = match pages.directories.len() {
            1 => pages.room_for_pages(),
            count => count,
        };
        if planes > held {
            return Err(format!("is cut short: it declares the shape {}, but has only {held} pages", by(&shape)));
        }
        Ok((planes >= pages.directories.len()).then(|| Self { shape, order: (0..planes).collect() }))
    }
}

/// The modes that run through the pages and then those of a page. All but height and width go if they are one.
fn with_page(pages: &Pages, outer: &[usize]) -> Vec<usize> {
    let [height, width, channels] = pages.shape();
    let outer = outer.iter().copied().filter(|&size| size != 1);
    outer.chain([height, width]).chain((channels > 1).then_some(channels)).collect()
}

/// Times, slices and channels, which is ImageJ's order from the slowest to the fastest.
fn imagej(description: &str) -> Vec<usize> {
    let size = |key: &str| description.lines().find_map(|line| line.strip_prefix(key)?.trim().parse().ok());
    let sizes = ["frames=", "slices=", "channels="].map(|key| size(key).unwrap_or(1));
    size("images=").filter(|&images| images != product(&sizes)).map_or(sizes.to_vec(), |images| vec![images])
}

/// The shape that tifffile was given, with the channels last. `None` unless it ends in that of a page.
fn tifffile(pages: &Pages, mut shape: Vec<usize>) -> Option<Vec<usize>> {
    let [height, width, channels] = pages.shape();
    if pages.has_planes() {
        shape = [shape.strip_suffix(&[channels, height, width])?, &pages.shape()].concat();
    }
    // A program that crops a picture may keep its description.
    let long = |sizes: &[usize]| -> Vec<usize> { sizes.iter().copied().filter(|&size| size != 1).collect() };
    long(&shape).ends_with(&long(&pages.shape())).then_some(shape)
}

fn named<'a, 'b>(node: Node<'a, 'b>, name: &'static str) -> impl Iterator<Item = Node<'a, 'b>> {
    node.descendants().filter(move |own| own.tag_name().name() == name)
}

/// The modes in the order that the OME-XML gives, and the pages that its `TiffData` elements give the planes.
fn ome(pages: &Pages, description: &str) -> Outcome<Option<Hyperstack>> {
    let document = Document::parse(description).map_err(|error| undecoded(format!("its OME-XML: {error}")))?;
    let [pixels] = named(document.root(), "Pixels").collect::<Vec<_>>()[..] else { return Ok(None) };
    let number = |node: Node, name: &str| node.attribute(name).and_then(|text| text.parse::<usize>().ok());
    let axes: Vec<char> = pixels.attribute("DimensionOrder").unwrap_or_default().chars().skip(2).collect();
    let size = |&axis: &char| {
        // The colours of a page count as channels too.
        let in_page = if axis == 'C' { pages.layout.samples_per_pixel } else { 1 };
        number(pixels, &format!("Size{axis}")).unwrap_or(1).div_ceil(in_page)
    };
    let sizes: Vec<usize> = axes.iter().rev().map(size).collect();
    let files: Vec<_> = named(pixels, "UUID").filter_map(|uuid| uuid.text()).collect();
    if files.iter().any(|file| *file != files[0]) {
        return Err(unsupported("OME planes in other files"));
    }
    let Some(mut stack) = Hyperstack::declared(pages, with_page(pages, &sizes))? else { return Ok(None) };
    for run in named(pixels, "TiffData") {
        let first = |axis: &char| number(run, &format!("First{axis}")).unwrap_or(0);
        let plane = axes
            .iter()
            .rev()
            .zip(&sizes)
            .fold(0, |plane, (axis, &size)| first(axis).saturating_add(size.saturating_mul(plane)));
        let page = number(run, "IFD");
        let count = number(run, "PlaneCount").unwrap_or(if page.is_some() { 1 } else { usize::MAX });
        let numbers = (page.unwrap_or(0)..stack.order.len()).take(count);
        stack.order.iter_mut().skip(plane).zip(numbers).for_each(|(own, number)| *own = number);
    }
    Ok(Some(stack))
}
