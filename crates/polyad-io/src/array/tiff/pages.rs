//! The pages of a TIFF file, and their values as they are stored.

use ndarray::ArrayD;
use polyad::{Real, threads};
use tiff_reader::constants::{Compression, TAG_NEW_SUBFILE_TYPE, TAG_STRIP_OFFSETS, TAG_TILE_OFFSETS};
use tiff_reader::{ByteOrder, Ifd, RasterLayout, TiffFile};

use crate::array::raw::{Kind, filled};
use crate::array::{Outcome, undecoded, unsupported};

const IMAGE_DESCRIPTION: u16 = 270;
/// The tag in which GDAL writes the value that stands for a hole.
const GDAL_NODATA: u16 = 42113;
/// The flag of a page that is a reduced copy of another.
const THUMBNAIL: u32 = 1;
/// Values of the tags SampleFormat and PlanarConfiguration.
pub const UNSIGNED: u16 = 1;
pub const SIGNED: u16 = 2;
const SEPARATE_PLANES: u16 = 2;
/// The codes of the compressions for faxes.
pub const FAX: std::ops::RangeInclusive<u16> = 2..=4;
/// The bytes of a band of rows, which one thread decodes while they are in its cache.
const BAND: usize = 1 << 18;

/// Pages of one size and kind, without the thumbnails.
pub struct Pages<'a> {
    pub file: &'a TiffFile,
    pub directories: Vec<&'a Ifd>,
    pub layout: RasterLayout,
}

/// Where the values of a page are.
#[derive(Clone, Copy)]
enum Source<'a> {
    /// From this byte on, plane after plane and row after row, as they lie in an array.
    Plain(u64),
    /// In strips or tiles that the library decodes.
    Coded(&'a Ifd),
}

/// Some rows of one plane of a page. A page whose channels lie together is one plane.
struct Band<'a, T> {
    source: Source<'a>,
    plane: usize,
    first_row: usize,
    out: &'a mut [T],
}

impl<'a> Pages<'a> {
    pub fn of(file: &'a TiffFile) -> Outcome<Self> {
        let is_thumbnail = |page: &Ifd| {
            page.tag(TAG_NEW_SUBFILE_TYPE).and_then(|tag| tag.value.as_u32()).is_some_and(|flags| flags & THUMBNAIL > 0)
        };
        let mut directories: Vec<&Ifd> = file.ifds().iter().filter(|page| !is_thumbnail(page)).collect();
        if directories.is_empty() {
            directories.push(file.ifd(0).map_err(undecoded)?);
        }
        let layout = directories[0].raster_layout().map_err(undecoded)?;
        // Only the predictor may change from page to page.
        let essence = |own: RasterLayout| RasterLayout { predictor: 1, ..own };
        for (number, page) in (1..).zip(&directories) {
            if essence(page.raster_layout().map_err(undecoded)?) != essence(layout) {
                return Err(format!("page {number} differs from the first in size or kind, which is not supported"));
            }
        }
        Ok(Self { file, directories, layout })
    }

    /// Height, width and channels.
    pub fn shape(&self) -> [usize; 3] {
        [self.layout.height, self.layout.width, self.layout.samples_per_pixel]
    }

    /// Whether each channel of a page is stored apart.
    pub fn has_planes(&self) -> bool {
        self.layout.planar_configuration == SEPARATE_PLANES && self.layout.samples_per_pixel > 1
    }

    /// How the library hands over the numbers.
    pub fn kind(&self) -> Kind {
        kind_of(&self.layout)
    }

    fn text(&self, tag: u16) -> Option<&'a str> {
        self.directories[0].tag(tag)?.value.as_str()
    }

    pub fn description(&self) -> &'a str {
        self.text(IMAGE_DESCRIPTION).unwrap_or_default()
    }

    /// The value that stands for a hole.
    pub fn no_data(&self) -> Option<f64> {
        self.text(GDAL_NODATA)?.trim().replace(',', ".").parse().ok()
    }

    fn page_bytes(&self) -> u64 {
        self.shape().iter().fold(self.layout.bytes_per_sample as u64, |bytes, &size| bytes.saturating_mul(size as u64))
    }

    fn source_of(&self, page: &'a Ifd) -> Source<'a> {
        let start = || {
            let layout = page.raster_layout().ok()?;
            let is_plain = page.compression() == Compression::None.to_code()
                && !(page.is_tiled() || layout.is_bit_packed() || layout.predictor != 1 || page.fill_order() != 1);
            let (offsets, counts) = page.strip_offsets().zip(page.strip_byte_counts()).filter(|_| is_plain)?;
            let start = *offsets.first()?;
            let end = offsets
                .iter()
                .zip(counts)
                .try_fold(start, |end, (&own, count)| own.checked_add(count).filter(|_| own == end))?;
            (end - start == self.page_bytes()).then_some(start)
        };
        start().map_or(Source::Coded(page), Source::Plain)
    }

    /// The pages that there is room for from the first on. ImageJ gives only the first of a large stack a directory.
    pub fn room_for_pages(&self) -> usize {
        match self.source_of(self.directories[0]) {
            Source::Plain(start) => (self.file.source().len().saturating_sub(start) / self.page_bytes()) as usize,
            Source::Coded(_) => 1,
        }
    }

    fn source(&self, number: usize) -> Outcome<Source<'a>> {
        let Some(&page) = self.directories.get(number) else {
            let Source::Plain(start) = self.source_of(self.directories[0]) else { return Err("is cut short".into()) };
            return Ok(Source::Plain(start + number as u64 * self.page_bytes()));
        };
        self.limit_met_by(page).map_or_else(|| Ok(self.source_of(page)), |what| Err(unsupported(what)))
    }

    /// What a page uses that the library would misread, or would take for damage.
    fn limit_met_by(&self, page: &Ifd) -> Option<&'static str> {
        let blocks = || page.tile_byte_counts().or_else(|| page.strip_byte_counts()).unwrap_or_default();
        // LZW starts with the code 256, whose nine bits were first written from the lowest.
        let starts_low = || {
            let start = *page.tile_offsets().or_else(|| page.strip_offsets())?.first()?;
            Some(matches!(self.file.source().read_exact_at(start, 2).ok()?[..], [0, second] if second % 2 == 1))
        };
        if FAX.contains(&page.compression()) {
            Some("fax compression in an array")
        } else if self.no_data().is_some_and(|hole| hole != 0.0) && blocks().contains(&0) {
            Some("sparse storage, in which blocks with no data are left out")
        } else if page.is_tiled() && page.tag(TAG_TILE_OFFSETS).is_none() && page.tag(TAG_STRIP_OFFSETS).is_some() {
            Some("tiles as they were before TIFF 6")
        } else if page.compression() == Compression::Lzw.to_code() && starts_low() == Some(true) {
            Some("LZW compression as it was before TIFF 6")
        } else {
            None
        }
    }

    /// The values in a row of a plane.
    fn row_length(&self) -> usize {
        self.layout.width * if self.has_planes() { 1 } else { self.layout.samples_per_pixel }
    }

    /// The pages that have these numbers, as an array whose shape ends in that of a page. No-data values are NaN.
    pub fn read<T: Real>(&self, order: &[usize], mut shape: Vec<usize>) -> Outcome<ArrayD<T>> {
        // Planes stay apart in memory, and the array's strides put the channels last.
        let mut modes: Vec<usize> = (0..shape.len()).collect();
        if self.has_planes() {
            let page = shape.len() - self.shape().len();
            shape[page..].rotate_right(1);
            modes[page..].rotate_left(1);
        }
        let sources: Vec<Source> = order.iter().map(|&number| self.source(number)).collect::<Outcome<_>>()?;
        let array = filled(&shape, false, |values: &mut [T]| {
            let row = self.row_length();
            let mut bands = Vec::new();
            for (page, source) in values.chunks_mut(self.shape().iter().product()).zip(sources) {
                let rows = self.rows_in_band(source);
                for (plane, values) in page.chunks_mut(self.layout.height * row).enumerate() {
                    let band = |(first_row, out)| Band { source, plane, first_row, out };
                    bands.extend((0..).step_by(rows).zip(values.chunks_mut(rows * row)).map(band));
                }
            }
            threads::collect(bands.into_iter(), |band| self.read_band(band)).into_iter().collect()
        })?;
        Ok(array.permuted_axes(modes))
    }

    /// A band holds whole strips or tiles.
    fn rows_in_band(&self, source: Source) -> usize {
        let block = match source {
            Source::Plain(_) => 1,
            Source::Coded(page) => page.tile_height().unwrap_or_else(|| page.rows_per_strip()).max(1) as usize,
        };
        BAND.div_ceil(self.row_length() * self.layout.bytes_per_sample).next_multiple_of(block).min(self.layout.height)
    }

    fn read_band<T: Real>(&self, Band { source, plane, first_row, out }: Band<T>) -> Outcome<()> {
        let [height, width, _] = self.shape();
        let rows = out.len() / self.row_length();
        let mut kind = self.kind();
        let bytes = match source {
            Source::Plain(start) => {
                kind.big_endian = self.file.byte_order() == ByteOrder::BigEndian;
                let before = (plane * height + first_row) * self.row_length() * kind.width;
                self.file.source().read_exact_at(start.saturating_add(before as u64), out.len() * kind.width)
            }
            Source::Coded(page) if self.has_planes() => {
                self.file.read_band_window_bytes_from_ifd(page, plane, first_row, 0, rows, width)
            }
            Source::Coded(page) => self.file.read_window_bytes_from_ifd(page, first_row, 0, rows, width),
        };
        kind.decode(&bytes.map_err(undecoded)?, out);
        if let Some(hole) = self.no_data().map(T::of) {
            out.iter_mut().for_each(|value| *value = if *value == hole { T::nan() } else { *value });
        }
        Ok(())
    }
}

/// How the library hands over the numbers of a layout: in whole bytes, and in this machine's order.
pub fn kind_of(layout: &RasterLayout) -> Kind {
    let letter = match layout.sample_format {
        UNSIGNED => b'u',
        SIGNED => b'i',
        _ => b'f',
    };
    Kind { letter, width: layout.bytes_per_sample, big_endian: cfg!(target_endian = "big") }
}
