//! `polyad info`.

use std::path::{Path, PathBuf};

use ndarray::ArrayViewD;
use polyad::{Real, Result};
use polyad_io::{
    KINDS, Loaded, Pattern, ReadOptions, Storage, Variable, is_array, is_coordinate_file, is_model, is_picture,
    is_table, list_arrays, list_matrices, list_pictures, load_model, read_data, read_tensor,
};
use serde_json::json;

use crate::arrays::{Layout, in_file, sparse_summary, with_values};
use crate::console::Console;
use crate::describe::{self, Description, by};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad info faces/ --pattern '{person}/*_{light}.png'")]
pub struct Arguments {
    /// Model file, array, table, picture, or folder of pictures or of matrices
    file: PathBuf,
    /// For a folder: show the labels that this pattern finds
    #[arg(long)]
    pattern: Option<Pattern>,
    #[command(flatten)]
    layout: Layout,
}

pub fn run(Arguments { file, pattern, layout }: &Arguments, console: &mut Console) -> Result<()> {
    let description = if file.is_dir() && (pattern.is_some() || !holds_matrices(file)?) {
        folder(file, pattern.as_ref(), console)?
    } else if file.is_dir() || is_array(file) || is_table(file) || is_picture(file) || is_coordinate_file(file) {
        arrays(file, &layout.options(), console)?
    } else if is_model(file)? {
        describe::model(&load_model(file)?)
    } else {
        return Err(in_file(file, format!("is of an unknown kind; info describes models, {KINDS}")));
    };
    console.show(&description)
}

/// Whether a folder has more tables or arrays than pictures.
fn holds_matrices(folder: &Path) -> Result<bool> {
    let pictures = list_pictures(folder).map_or(0, |listing| listing.paths.len());
    Ok(list_matrices(folder)?.paths.len() > pictures)
}

fn folder(folder: &Path, pattern: Option<&Pattern>, console: &mut Console) -> Result<Description> {
    let mut listing = list_pictures(folder)?;
    let factors = if pattern.is_some() { listing.label(pattern)? } else { listing.label(None).unwrap_or_default() };
    console.note(listing.skipped());
    let levels: Vec<_> = factors.iter().map(|factor| json!({ "name": factor.name, "levels": factor.levels })).collect();
    let mut description = Description::new(json!({ "pictures": listing.paths.len(), "factors": levels }));
    description.line("pictures", listing.paths.len());
    for factor in &factors {
        description.line(&factor.name, format!("{} levels: {}", factor.levels.len(), factor.some_levels()));
    }
    Ok(description)
}

fn arrays(file: &Path, options: &ReadOptions, console: &mut Console) -> Result<Description> {
    let mut description = Description::new(json!({ "arrays": [], "others": {} }));
    let variables = if options.key.is_none() { list_arrays(file)? } else { Vec::new() };
    if variables.is_empty() {
        let modes = match read_tensor(file, options, Storage::DenseIfPractical)? {
            Loaded::Dense(data) => {
                console.note(&data.skipped);
                let name = options.key.as_deref().unwrap_or("array");
                with_values!(&data.values, |values| add_array(&mut description, name, values.view()));
                data.modes().to_vec()
            }
            Loaded::Sparse(data) => {
                let entries = &data.entries;
                description.line("sparse", sparse_summary(&data));
                description.json["sparse"] =
                    json!({ "shape": entries.shape(), "entries": entries.values().len(), "absent": entries.absent() });
                data.modes
            }
        };
        description.json["modes"] = json!(modes);
        modes.iter().for_each(|mode| {
            description.line(&mode.name, format!("{} levels: {}", mode.levels.len(), mode.some_levels()))
        });
    }
    for Variable { name, shape } in variables {
        match shape {
            Ok(_) => {
                let data = read_data(file, &ReadOptions { key: Some(name.clone()), ..options.clone() })?;
                with_values!(data.values, |values| add_array(&mut description, &name, values.view()));
            }
            Err(kind) => {
                description.json["others"][&name] = json!(kind);
                description.line(name, kind);
            }
        }
    }
    Ok(description)
}

fn add_array<T: Real>(description: &mut Description, name: &str, array: ArrayViewD<T>) {
    let (least, most, missing) = array.fold((f64::NAN, f64::NAN, 0), |(least, most, missing), value| {
        (least.min(value.wide()), most.max(value.wide()), missing + usize::from(value.is_nan()))
    });
    description.line(
        name,
        format!("{}; values from {:?} to {:?}; {missing} missing", by(array.shape()), T::of(least), T::of(most)),
    );
    let entry = json!({ "name": name, "shape": array.shape(), "min": least, "max": most, "missing": missing });
    description.json["arrays"].as_array_mut().into_iter().for_each(|arrays| arrays.push(entry.clone()));
}
