//! Small plots along the axis of a mode, as SVG: lines, bars or dots; and the frame of a heat map.

use maud::{Markup, html};
use ndarray::ArrayView2;
use polyad::label::Label;
use polyad_io::Placement;

use super::arrays::Names;
use super::chart::{COLOURS, Scale, Side, shortened, thinned};

const AXIS: &str = "#8a94a0";
/// The most categories that get a bar and a label each.
const MOST_BARS: usize = 30;
/// The width of a character of a label, and the room that a turned label takes, in the units of the picture.
const CHARACTER: f64 = 6.3;
const TURNED: f64 = 62.0;
/// The longest label along an ordered mode: a date with its time.
const LONGEST_TIME: usize = 19;

/// The axis of one mode.
pub struct Ruler {
    pub name: String,
    labels: Vec<String>,
    is_ordered: bool,
    /// Where each slice lies, if that is not at its index.
    positions: Option<Vec<f64>>,
    /// Whether the ticks are round numbers rather than labels.
    is_numeric: bool,
}

impl Ruler {
    /// The axis of a mode that has this factor.
    pub fn of(names: &Names, mode: usize, factor: ArrayView2<f64>) -> Self {
        let levels = names.0.get(mode).map_or(&[][..], |own| &own.levels);
        let Placement { is_ordered, is_time, positions } = Placement::of(levels, factor);
        let is_numeric = levels.is_empty() || is_ordered && positions.is_some() && !is_time;
        let positions = positions.filter(|_| is_ordered);
        Self { is_ordered, positions, is_numeric, ..Self::by_position(names, mode, factor.nrows()) }
    }

    /// The axis of a mode whose slices are evenly spaced categories.
    pub fn by_position(names: &Names, mode: usize, size: usize) -> Self {
        let labels: Vec<Label> = (0..size).map(|index| names.level(mode, index).into()).collect();
        Self::of_labels(names.mode(mode), &labels)
    }

    pub fn of_labels(name: String, labels: &[Label]) -> Self {
        let mut labels: Vec<String> = labels.iter().map(Label::to_string).collect();
        // What all times end in, such as midnight, says nothing.
        for idle in [" 00:00:00", "T00:00:00", ":00"] {
            if labels.iter().all(|label| label.len() >= "2000-01-01 00:00:00".len() && label.ends_with(idle)) {
                labels.iter_mut().for_each(|label| label.truncate(label.len() - idle.len()));
            }
        }
        Self { name, labels, is_ordered: false, positions: None, is_numeric: false }
    }

    pub fn ordered(self) -> Self {
        Self { is_ordered: true, ..self }
    }

    fn position(&self, index: usize) -> f64 {
        self.positions.as_ref().map_or(index as f64, |positions| positions[index])
    }

    fn side(&self) -> Side<'static> {
        let margin = if self.is_ordered { 0.0 } else { 0.5 };
        let ends = [self.position(0) - margin, self.position(self.labels.len() - 1) + margin];
        // A linear side keeps a share of its largest value as a margin, which for seconds since 1970 would be weeks.
        let ends = ends.map(|end| end - self.origin());
        Side::new(if self.positions.is_some() { Scale::Linear } else { Scale::Counted(&[]) }, ends.into_iter())
    }

    fn origin(&self) -> f64 {
        if self.is_numeric { 0.0 } else { self.position(0) }
    }

    /// The share of the way along the axis at which a slice lies.
    fn shares(&self) -> Vec<f64> {
        let side = self.side();
        (0..self.labels.len()).map(|index| side.share(self.position(index) - self.origin())).collect()
    }

    /// Whether every label is shown, and is turned upright to fit in this width.
    fn is_turned(&self, width: f64) -> bool {
        !self.is_ordered && !self.is_numeric && self.labels.len() <= MOST_BARS && self.stride(width) > 1
    }

    /// Every so many labels fit side by side in this width.
    fn stride(&self, width: f64) -> usize {
        let longest = self.labels.iter().map(|label| label.chars().count()).max().unwrap_or(0).min(LONGEST_TIME);
        let room = (width / (CHARACTER * (longest + 2) as f64)) as usize;
        self.labels.len().div_ceil(room.max(1))
    }

    fn every(&self, stride: usize) -> impl Iterator<Item = (usize, String)> {
        let text = |label: &String| label.chars().take(LONGEST_TIME).collect();
        self.labels.iter().map(text).enumerate().skip(stride / 2).step_by(stride.max(1))
    }

    /// The ticks and the name under a plot that spans `left` to `right` and ends at `bottom`, and the height of all that.
    fn draw(&self, [left, right, bottom]: [f64; 3]) -> (Markup, f64) {
        let is_turned = self.is_turned(right - left);
        let shares = self.shares();
        let ticks: Vec<(f64, String)> = if self.is_numeric {
            let side = self.side();
            side.ticks_at_most(5).into_iter().map(|(value, label)| (side.share(value), label)).collect()
        } else if is_turned {
            self.every(1).map(|(index, label)| (shares[index], shortened(&label))).collect()
        } else {
            self.every(self.stride(right - left)).map(|(index, label)| (shares[index], label)).collect()
        };
        let longest = ticks.iter().map(|(_, label)| label.chars().count()).max().unwrap_or(0);
        let height = 22.0 + if is_turned { (CHARACTER * longest as f64).min(TURNED) + 6.0 } else { 14.0 };
        let markup = html! {
            @for (share, label) in ticks {
                @let x = rounded(left + share * (right - left));
                line x1=(x) x2=(x) y1=(bottom) y2=(bottom + 3.0) stroke=(AXIS) {}
                @if is_turned {
                    text transform="rotate(-90)" x=(-bottom - 5.0) y=(x + 3.0) text-anchor="end" style=[(self.labels.len() > 20).then_some("font-size:9px")] { (label) }
                } @else {
                    text x=(x) y=(bottom + 15.0) text-anchor="middle" { (label) }
                }
            }
            text x=((left + right) / 2.0) y=(bottom + height - 5.0) text-anchor="middle" font-weight="bold" { (self.name) }
        };
        (markup, height)
    }
}

pub fn rounded(value: f64) -> f64 {
    (10.0 * value).round() / 10.0
}

/// One small plot of some values along a mode.
pub struct Panel<'a> {
    pub ruler: &'a Ruler,
    /// What is up.
    pub title: &'a str,
    /// One series, two that are compared, or many that are drawn faintly. Each may be shorter than the mode.
    pub series: Vec<Vec<f64>>,
    /// Whether it has the ticks and the name of the mode, as the lowest of a column does.
    pub has_axis: bool,
    /// A limit. It makes the plot a control chart: dots on a logarithmic scale, red above the limit.
    pub limit: Option<f64>,
}

impl Panel<'_> {
    pub fn draw(&self) -> Markup {
        let Self { ruler, title, series, has_axis, limit } = self;
        let [left, right, top] = [58.0, 350.0, 6.0];
        let bottom = if limit.is_some() { 150.0 } else { 96.0 };
        let values = series.iter().flatten().copied().chain([limit.unwrap_or(0.0)]);
        let y = Side::new(if limit.is_some() { Scale::Log } else { Scale::Linear }, values);
        let at_y = |value: f64| rounded(bottom + y.share(value) * (top - bottom));
        let shares = ruler.shares();
        let points = |values: &[f64]| -> Vec<[f64; 2]> {
            shares
                .iter()
                .zip(values)
                .map(|(share, &value)| [rounded(left + share * (right - left)), at_y(value)])
                .collect()
        };
        let (axis, height) = if *has_axis { ruler.draw([left, right, bottom]) } else { (html! {}, 4.0) };
        let has_bars = series.len() == 1 && shares.len() <= MOST_BARS && limit.is_none();
        let level = at_y(limit.unwrap_or(0.0));
        html! { svg viewBox={ "0 0 360 " (bottom + height) } role="img" aria-label={ (title) " by " (ruler.name) } {
            @for (value, label) in y.ticks_at_most(5) {
                @let label = if label.len() > 5 { format!("{:e}", label.parse().unwrap_or(value)) } else { label };
                line x1=(left - 3.0) x2=(left) y1=(at_y(value)) y2=(at_y(value)) stroke=(AXIS) {}
                text x=(left - 5.0) y=(at_y(value) + 4.0) text-anchor="end" { (label) }
            }
            path d={ "M" (left) "," (top) "V" (bottom) "H" (right) } fill="none" stroke=(AXIS) {}
            @if level.is_finite() {
                line x1=(left) x2=(right) y1=(level) y2=(level) stroke=(limit.map_or("#d5dae1", |_| AXIS)) stroke-dasharray=[limit.map(|_| "5 3")] {}
            }
            text transform="rotate(-90)" x=(-(top + bottom) / 2.0) y="11" text-anchor="middle" font-weight="bold" { (title) }
            @for (number, values) in series.iter().enumerate() {
                @let colour = COLOURS[if series.len() == 2 { number } else { 0 }];
                @let points = points(values);
                @let known = || points.iter().filter(|[_, y]| y.is_finite());
                @if ruler.is_ordered && limit.is_none() {
                    path d=(line_through(&points)) fill="none" stroke=(colour) stroke-width=(if series.len() > 2 { 0.7 } else { 1.5 })
                        opacity=[(series.len() > 2).then_some(0.4)] stroke-dasharray=[(series.len() == 2 && number == 1).then_some("5 3")] {}
                } @else if has_bars {
                    path d=(known().map(|[x, y]| format!("M{x},{level}V{y}")).collect::<String>()) stroke=(colour)
                        stroke-width=(rounded(0.7 * (right - left) / shares.len() as f64)) {}
                } @else {
                    @for [x, y] in thinned(&known().copied().collect::<Vec<_>>()) {
                        circle cx=(x) cy=(y) r="2" fill=(if limit.is_some() && y < level { COLOURS[1] } else { colour }) {}
                    }
                }
            }
            (axis)
        } }
    }
}

/// A path that breaks at each hole.
fn line_through(points: &[[f64; 2]]) -> String {
    let stretch = |points: &[[f64; 2]]| {
        let corners: Vec<String> = thinned(points).iter().map(|[x, y]| format!("{x},{y}")).collect();
        format!("M{}", corners.join(" "))
    };
    points.split(|[_, y]| !y.is_finite()).filter(|own| !own.is_empty()).map(stretch).collect()
}

/// The picture of a matrix with its axes, and a bar that runs through these colours from `least` to `most`.
pub fn framed_map(
    caption: &str,
    source: &str,
    [down, across]: &[Ruler; 2],
    colours: &[[f32; 3]],
    [least, most]: [f64; 2],
) -> Markup {
    const WIDTH: f64 = 420.0;
    const MOST_ROWS: usize = 12;
    let longest = down.labels.iter().map(|label| label.chars().count()).max().unwrap_or(0).min(LONGEST_TIME);
    let [left, right, top, bottom] = [rounded(24.0 + CHARACTER * longest as f64), 345.0, 8.0, 208.0];
    let cell = |index: usize, ruler: &Ruler| (index as f64 + 0.5) / ruler.labels.len() as f64;
    let stride = across.stride(right - left);
    let height = bottom + 36.0;
    let percent = |length: f64, whole: f64| format!("{:.2}%", 100.0 * length / whole);
    let [x, width] = [left, right - left].map(|length| percent(length, WIDTH));
    let [y, tall] = [top, bottom - top].map(|length| percent(length, height));
    let stops =
        colours.iter().map(|own| format!("rgb({})", own.map(|part| (255.0 * part).round().to_string()).join(" ")));
    let bar = format!(
        "position:absolute;left:{};top:{y};width:3%;height:{tall};outline:1px solid #d5dae1;background:linear-gradient(to top,{})",
        percent(right + 8.0, WIDTH),
        stops.collect::<Vec<_>>().join(",")
    );
    let levels = Side::new(Scale::Linear, [least, most].into_iter()).ticks_at_most(5);
    html! { figure {
        .map {
            img src=(source) alt=(caption) style={ "left:" (x) ";top:" (y) ";width:" (width) ";height:" (tall) };
            div style=(bar) {}
            svg viewBox={ "0 0 " (WIDTH) " " (height) } aria-hidden="true" {
                @for (index, label) in down.every(down.labels.len().div_ceil(MOST_ROWS)) {
                    @let y = rounded(top + cell(index, down) * (bottom - top));
                    line x1=(left - 4.0) x2=(left) y1=(y) y2=(y) stroke=(AXIS) {}
                    text x=(left - 6.0) y=(y + 4.0) text-anchor="end" { (label) }
                }
                @for (index, label) in across.every(stride.max(across.labels.len().div_ceil(MOST_ROWS))) {
                    @let x = rounded(left + cell(index, across) * (right - left));
                    line x1=(x) x2=(x) y1=(bottom) y2=(bottom + 4.0) stroke=(AXIS) {}
                    text x=(x) y=(bottom + 16.0) text-anchor="middle" { (label) }
                }
                @for (value, label) in levels.iter().filter(|(value, _)| least < most && (least..=most).contains(value)) {
                    text x=(right + 24.0) y=(rounded(bottom + 4.0 + (value - least) / (most - least) * (top - bottom))) { (label) }
                }
                text transform="rotate(-90)" x=(-(top + bottom) / 2.0) y="11" text-anchor="middle" font-weight="bold" { (down.name) }
                text x=((left + right) / 2.0) y=(height - 4.0) text-anchor="middle" font-weight="bold" { (across.name) }
            }
        }
        figcaption { (caption) "." }
    } }
}
