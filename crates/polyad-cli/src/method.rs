//! The options of the methods of recognition.

use polyad::classify::{ClassifierMethod, Whitening};
use polyad::label::Factor;
use polyad::linear::{Architecture, LinearMethod};
use polyad::model::Recognition;
use polyad::multifactor::{Alignment, Basis, MultifactorOptions, Rule};
use polyad::sensing::SketchKind;
use polyad::vision::FrontEnd;
use polyad::{Error, Result};
use polyad_io::Conform;

use crate::choice;
use crate::gallery::{Gallery, size};

/// Each field has the name of the library's option that it sets.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Options of the method")]
pub struct Options {
    /// Stretch every picture, and later every probe, to this size
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = size)]
    resize: Option<[usize; 2]>,
    /// gradients, plain, lighting, gamma or standardized [default: chosen by validation; plain for the linear methods]
    #[arg(long, value_parser = choice::<FrontEnd>)]
    front_end: Option<FrontEnd>,
    /// kernel, subspace, projection or response [default: chosen for each factor by validation]
    #[arg(long, value_parser = choice::<Rule>)]
    rule: Option<Rule>,
    /// Ridge of the rule, as a share of the gallery's variance [default: chosen by validation]
    #[arg(long)]
    ridge: Option<f64>,
    /// Squared width of the kernel, in variances of the gallery [default: chosen by validation]
    #[arg(long)]
    width: Option<f64>,
    /// Whether to replace outliers before matching [default: unless validation shows that it hurts]
    #[arg(long, value_name = "true|false", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    robust: Option<bool>,
    /// Cut a factor's mode matrix to so many components, such as light=3
    #[arg(long, value_name = "FACTOR=N", value_delimiter = ',', value_parser = rank)]
    rank: Option<Vec<(String, usize)>>,
    /// How mode matrices are found: svd, l1, ica or ica-fibres [default: the method's]
    #[arg(long, value_parser = choice::<Basis>)]
    basis: Option<Basis>,
    /// How they are aligned: none, procrustes or stratified [default: the method's]
    #[arg(long, value_parser = choice::<Alignment>)]
    alignment: Option<Alignment>,
    /// hadamard, gaussian, bernoulli, sparse or sampling [default: hadamard; sampling for the published csma]
    #[arg(long, value_parser = choice::<SketchKind>)]
    sketch: Option<SketchKind>,
    /// Share of the values that the sketch keeps; 1 for no sketch [default: set by the distortion; at most 0.5 for the published csma]
    #[arg(long, value_name = "SHARE")]
    compression: Option<f64>,
    /// Size the sketch to keep squared distances within 1 ± this [default for csma: 0.1]
    #[arg(long, conflicts_with = "compression")]
    distortion: Option<f64>,
    /// Components of a linear method, or of the pixel basis of a published multifactor one
    #[arg(long, value_name = "N")]
    components: Option<usize>,
    /// pca: scale every component to unit variance
    #[arg(long, num_args = 0, default_missing_value = "true")]
    whiten: Option<bool>,
    /// lda: from 0 to 1 [default: Ledoit and Wolf's estimate]. scfa, kcfa: added to the covariance [default: by validation]
    #[arg(long)]
    shrinkage: Option<f64>,
    /// lpp: neighbours of each sample within its class [default: 30]
    #[arg(long, value_name = "N")]
    neighbours: Option<usize>,
    /// ica: factorial or basis [default: factorial]
    #[arg(long, value_parser = choice::<Architecture>)]
    architecture: Option<Architecture>,
    /// nmf, scfa, src: penalty that makes the codes sparse
    #[arg(long)]
    alpha: Option<f64>,
    /// csma, tensorfaces, mica, spma, scfa, kcfa, cfa: run the paper step by step, not the default
    #[arg(long, num_args = 0, default_missing_value = "true")]
    published: Option<bool>,
    /// scfa: whether the filters are in the space of a kernel [default: true]
    #[arg(long, value_name = "true|false", hide_possible_values = true)]
    kernel: Option<bool>,
    /// scfa, kcfa, cfa: none, power or covariance [default: chosen by validation]
    #[arg(long, value_parser = choice::<Whitening>)]
    whitening: Option<Whitening>,
    /// otsdf, cfa: from 0, which bears noise, to 1, which gives sharp peaks [default: 0.3]
    #[arg(long)]
    tradeoff: Option<f64>,
    /// scfa and the K-SVD methods: atoms for each class
    #[arg(long, value_name = "N")]
    atoms: Option<usize>,
    /// The published scfa and the K-SVD methods: atoms in a code [default: 30]
    #[arg(long, value_name = "N")]
    nonzeros: Option<usize>,
    /// scfa: makes the filters L1, with this penalty
    #[arg(long)]
    penalty: Option<f64>,
    /// scfa: puts that penalty on each class's part of a filter
    #[arg(long, num_args = 0, default_missing_value = "true")]
    grouped: Option<bool>,
    /// src: lets a probe have a sparse error of any size
    #[arg(long, num_args = 0, default_missing_value = "true")]
    occlusion: Option<bool>,
}

pub fn rank(text: &str) -> std::result::Result<(String, usize), &'static str> {
    let parts = text.rsplit_once('=').and_then(|(factor, rank)| Some((factor.to_owned(), rank.parse().ok()?)));
    parts.ok_or("write it as FACTOR=N, such as light=3")
}

/// For each factor, the rank that is given for it.
pub fn ranks(given: &[(String, usize)], factors: &[Factor]) -> Result<Vec<Option<usize>>> {
    let mut ranks = vec![None; if given.is_empty() { 0 } else { factors.len() }];
    given
        .iter()
        .try_for_each(|(name, rank)| Factor::position(factors, name).map(|factor| ranks[factor] = Some(*rank)))?;
    Ok(ranks)
}

/// Moves an option, if it was given, into its field.
fn set<V, F: From<V>>(field: &mut F, option: &mut Option<V>) {
    if let Some(value) = option.take() {
        *field = value.into();
    }
}

impl Options {
    pub fn conform(&self) -> Conform {
        Conform { size: self.resize, resize: self.resize.is_some(), colour: None }
    }

    /// Checks that each option that is given belongs to one of the methods.
    pub fn check(&self, methods: &[String]) -> Result<()> {
        let mut left = self.clone();
        for name in methods {
            left.move_into(&mut Recognition::named(name)?, 0);
        }
        match left.first_given() {
            Some(name) => {
                Err(Error::Invalid(format!("--{} is no option of {}", name.replace('_', "-"), methods.join(" or "))))
            }
            None => Ok(()),
        }
    }

    /// The method of this name, with those of the options that it has.
    pub fn method(&self, name: &str, gallery: &Gallery, seed: u64) -> Result<Recognition> {
        let mut method = Recognition::named(name)?;
        self.clone().move_into(&mut method, seed);
        let (resize, columns) = match &mut method {
            Recognition::Multifactor(options) => {
                options.rank = ranks(self.rank.as_deref().unwrap_or_default(), &gallery.factors)?;
                (&mut options.resize, &mut options.columns)
            }
            Recognition::Nearest(options) => (&mut options.resize, &mut options.columns),
            Recognition::Classifier(options) => (&mut options.resize, &mut options.columns),
        };
        *resize = self.resize.is_some();
        columns.clone_from(&gallery.columns);
        Ok(method)
    }

    /// Sets the seed, and moves over the options that the method has. The others stay.
    fn move_into(&mut self, method: &mut Recognition, seed: u64) {
        match method {
            Recognition::Multifactor(options) => {
                options.seed = seed;
                self.move_into_multifactor(options);
            }
            Recognition::Nearest(options) => {
                set(&mut options.front_end, &mut self.front_end);
                self.move_into_linear(&mut options.method, seed);
            }
            Recognition::Classifier(options) => {
                options.seed = seed;
                set(&mut options.front_end, &mut self.front_end);
                self.move_into_classifier(&mut options.method);
            }
        }
    }

    fn move_into_multifactor(&mut self, options: &mut MultifactorOptions) {
        set(&mut options.front_end, &mut self.front_end);
        set(&mut options.published, &mut self.published);
        if options.published {
            set(&mut options.components, &mut self.components);
        }
        set(&mut options.rule, &mut self.rule);
        set(&mut options.ridge, &mut self.ridge);
        set(&mut options.width, &mut self.width);
        set(&mut options.robust, &mut self.robust);
        set(&mut options.basis, &mut self.basis);
        set(&mut options.alignment, &mut self.alignment);
        set(&mut options.sketch, &mut self.sketch);
        set(&mut options.compression, &mut self.compression);
        set(&mut options.distortion, &mut self.distortion);
        // Ranks name factors, so `method` sets them once the gallery is read.
        self.rank = None;
    }

    fn move_into_linear(&mut self, method: &mut LinearMethod, seed: u64) {
        let components = match method {
            LinearMethod::Pca(options) => {
                options.seed = seed;
                set(&mut options.whiten, &mut self.whiten);
                &mut options.components
            }
            LinearMethod::Lda(options) => {
                set(&mut options.shrinkage, &mut self.shrinkage);
                &mut options.components
            }
            LinearMethod::Lpp(options) => {
                options.seed = seed;
                set(&mut options.neighbours, &mut self.neighbours);
                &mut options.components
            }
            LinearMethod::Ica(options) => {
                options.seed = seed;
                set(&mut options.architecture, &mut self.architecture);
                &mut options.components
            }
            LinearMethod::Nmf(options) => {
                options.seed = seed;
                set(&mut options.alpha, &mut self.alpha);
                &mut options.components
            }
        };
        set(components, &mut self.components);
    }

    fn move_into_classifier(&mut self, method: &mut ClassifierMethod) {
        use ClassifierMethod::{Cfa, Dksvd, Kcfa, Ksvd, Lcksvd, Lcksvd1, Mace, Otsdf, Scfa, Src};
        match method {
            Scfa(options) | Kcfa(options) | Cfa(options) => {
                set(&mut options.published, &mut self.published);
                set(&mut options.kernel, &mut self.kernel);
                set(&mut options.width, &mut self.width);
                set(&mut options.ridge, &mut self.ridge);
                set(&mut options.whitening, &mut self.whitening);
                set(&mut options.shrinkage, &mut self.shrinkage);
                set(&mut options.tradeoff, &mut self.tradeoff);
                set(&mut options.atoms, &mut self.atoms);
                set(&mut options.alpha, &mut self.alpha);
                set(&mut options.nonzeros, &mut self.nonzeros);
                set(&mut options.penalty, &mut self.penalty);
                set(&mut options.grouped, &mut self.grouped);
            }
            Mace(options) | Otsdf(options) => set(&mut options.tradeoff, &mut self.tradeoff),
            Src(options) => {
                set(&mut options.alpha, &mut self.alpha);
                set(&mut options.occlusion, &mut self.occlusion);
            }
            Ksvd(options) | Dksvd(options) | Lcksvd1(options) | Lcksvd(options) => {
                set(&mut options.atoms, &mut self.atoms);
                set(&mut options.nonzeros, &mut self.nonzeros);
            }
        }
    }

    /// The name of the first option that is given, other than `resize`, which all methods have.
    fn first_given(&self) -> Option<&'static str> {
        // The pattern has no `..`, so a new field that is not listed does not compile.
        macro_rules! first_of {
            ($($field:ident)*) => {{
                let Self { resize: _, $($field),* } = self;
                [$($field.as_ref().map(|_| stringify!($field))),*].into_iter().flatten().next()
            }};
        }
        first_of!(
            front_end rule ridge width robust rank basis alignment sketch compression distortion components whiten
            shrinkage neighbours architecture alpha published kernel whitening tradeoff atoms nonzeros penalty grouped
            occlusion
        )
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};
    use polyad::classify::{ClassifierOptions, FilterOptions};

    use super::*;

    fn parsed(line: &str) -> Options {
        let command = Options::augment_args(Command::new("fit").no_binary_name(true));
        Options::from_arg_matches(&command.get_matches_from(line.split(' '))).unwrap()
    }

    #[test]
    fn options_reach_their_fields() {
        let mut method = Recognition::named("scfa").unwrap();
        parsed("--ridge 0.5 --published --front-end gamma").move_into(&mut method, 7);
        let scfa = ClassifierMethod::Scfa(FilterOptions { ridge: Some(0.5), published: true, ..Default::default() });
        let expected = ClassifierOptions { front_end: Some(FrontEnd::Gamma), seed: 7, ..scfa.into() };
        assert_eq!(method, Recognition::Classifier(expected));
    }

    #[test]
    fn an_option_needs_one_method_that_has_it() {
        let options = parsed("--rank light=2 --whiten");
        assert!(options.check(&["pca".into(), "csma".into()]).is_ok());
        let refusal = options.check(&["pca".into(), "src".into()]).unwrap_err();
        assert_eq!(refusal.to_string(), "--rank is no option of pca or src");
    }
}
