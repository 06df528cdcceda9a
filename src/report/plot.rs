//! Plots as inline SVG. The sections say which marks they want, and only this file talks to plotters.

use maud::{Markup, PreEscaped, html};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::text::tick;
use crate::data::date_text;
use crate::error::{Error, Result};
use crate::text::shortened;

/// plotters rounds to whole units, so a pixel has several.
const FINE: u32 = 4;
/// The font size in plotters' own measure, which is 1.24 times that of CSS.
const FONT: u32 = 15;
/// The most characters of a name in a plot.
pub const MAX_LABEL: usize = 22;
/// The largest end of an axis, and its least length, which leave room to work out ticks.
const LARGEST: f64 = 1e307;
const SHORTEST: f64 = 1e-305;

/// The style sheet replaces the first two colours on a dark page.
pub const INK: RGBAColor = RGBAColor(33, 41, 52, 1.0);
pub const ACCENT: RGBAColor = RGBAColor(0, 104, 170, 1.0);
pub const OPPOSITE: RGBAColor = RGBAColor(200, 110, 20, 1.0);
pub const FADED: RGBAColor = RGBAColor(140, 148, 158, 1.0);

pub type Point = (f64, f64);

pub enum Mark {
    /// A line, with its width in pixels.
    Line(Vec<Point>, RGBAColor, f64),
    /// Each x with its lower and upper end.
    Band(Vec<(f64, [f64; 2])>, RGBAColor),
    /// Dots, with their radius in pixels.
    Dots(Vec<Point>, RGBAColor, f64),
    Cell([Point; 2], RGBAColor),
    Text(Point, String, HPos, RGBAColor),
}

#[derive(Clone, Default)]
pub struct Axis {
    pub title: String,
    pub range: [f64; 2],
    /// Labels for the whole numbers from 0, in place of ticks.
    pub names: Vec<String>,
    pub hidden: bool,
    /// Whether it counts days since 1970.
    pub dates: bool,
    /// Whether it holds logarithms to the base 10.
    pub logarithms: bool,
}

impl Axis {
    pub fn exactly(title: &str, range: [f64; 2]) -> Self {
        let [low, high] = range.map(|end| if end.is_nan() { 0.0 } else { end.clamp(-LARGEST, LARGEST) });
        // Ticks need a range that float64 can divide.
        let size = low.abs().max(high.abs());
        let min_length = if high > low {
            (1e-12 * size).max(SHORTEST)
        } else if size > SHORTEST {
            size
        } else {
            1.0
        };
        let margin = (min_length - (high - low).max(0.0)).max(0.0) / 2.0;
        Self { title: title.to_owned(), range: [low - margin, high.max(low) + margin], ..Self::default() }
    }

    /// An axis with a margin around the values.
    pub fn around(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let [low, high] = extent(values);
        let margin = high / 25.0 - low / 25.0;
        Self::exactly(title, [low - margin, high + margin])
    }

    /// An axis of whole powers of ten around the values, which are logarithms.
    pub fn decades(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let [low, high] = extent(values);
        Self {
            logarithms: true,
            ..Self::exactly(title, [low.floor() - 0.05, high.ceil().max(low.floor() + 1.0) + 0.05])
        }
    }

    pub fn named(title: &str, names: Vec<String>) -> Self {
        let range = [-0.5, names.len() as f64 - 0.5];
        Self { names: names.iter().map(|name| shortened(name, MAX_LABEL)).collect(), ..Self::exactly(title, range) }
    }

    pub fn hidden(range: [f64; 2]) -> Self {
        Self { hidden: true, ..Self::exactly("", range) }
    }

    /// The power of ten that values are drawn in. plotters' own arithmetic suits only those of a usual size.
    fn unit(&self) -> f64 {
        let length = self.range[1] - self.range[0];
        if (1e-6..1e12).contains(&length) { 1.0 } else { 10f64.powf(length.log10().floor()) }
    }

    fn label(&self, value: f64) -> String {
        if self.dates {
            return date_text(value, None);
        }
        if self.logarithms {
            let power = value.round();
            return if (value - power).abs() < 1e-6 {
                format!("{:.*}", -power.min(0.0) as usize, 10f64.powf(power))
            } else {
                String::new()
            };
        }
        if self.names.is_empty() {
            return tick(value, self.range[1] - self.range[0]);
        }
        let whole = (value - value.round()).abs() < 1e-6 && value > -0.5;
        self.names.get(value.round() as usize).filter(|_| whole).cloned().unwrap_or_default()
    }

    /// The most labels in so many pixels.
    fn labels(&self, pixels: u32, each: u32) -> usize {
        if self.logarithms {
            return (self.range[1] - self.range[0]) as usize + 1;
        }
        if self.names.is_empty() { (pixels / each).max(3) as usize } else { self.names.len() + 1 }
    }

    /// About the pixels that the longest label takes.
    fn label_width(&self) -> u32 {
        let step = 10f64.powf(((self.range[1] - self.range[0]) / 5.0).log10().floor());
        let ends = self.range.map(|end| self.label((end / step).round() * step));
        7 * self.names.iter().chain(&ends).map(|label| label.chars().count()).max().unwrap_or(0) as u32
    }
}

pub fn extent(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    values.into_iter().fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], value| [low.min(value), high.max(value)])
}

pub fn faint(colour: RGBAColor, opacity: f64) -> RGBAColor {
    RGBAColor(colour.0, colour.1, colour.2, opacity)
}

/// A colour from dark at 0 to light at 1.
pub fn shade(level: f64) -> RGBAColor {
    ViridisRGB::get_color(if level.is_nan() { 0.5 } else { level.clamp(0.0, 1.0) }).to_rgba()
}

pub struct Plot {
    /// What a screen reader says.
    pub description: String,
    /// The width and the height, in pixels.
    pub size: (u32, u32),
    pub x: Axis,
    pub y: Axis,
    pub marks: Vec<Mark>,
}

type Drawn = std::result::Result<(), DrawingAreaErrorKind<std::io::Error>>;

impl Plot {
    fn svg(&self) -> Result<String> {
        let mut svg = String::new();
        self.draw(&mut svg).map_err(|error| Error::Numerical(format!("cannot draw {}: {error}", self.description)))?;
        Ok(svg)
    }

    /// As a file of its own.
    pub fn file(self) -> Result<String> {
        let size = |unit: u32| format!("width=\"{}\" height=\"{}\"", unit * self.size.0, unit * self.size.1);
        Ok(self.svg()?.replacen(&size(FINE), &format!("{} style=\"background:white\"", size(1)), 1))
    }

    pub fn html(self) -> Result<Markup> {
        // Inside HTML an image needs no namespace, and the page then holds no address at all.
        let svg = self.svg()?.replacen(" xmlns=\"http://www.w3.org/2000/svg\"", "", 1);
        Ok(
            html! { div.plot.wide[self.size.0 > 700] role="img" aria-label=(self.description) style={ "width:" (self.size.0) "px" } { (PreEscaped(svg)) } },
        )
    }

    fn draw(&self, svg: &mut String) -> Drawn {
        let Self { size, x, y, .. } = self;
        let area = SVGBackend::with_string(svg, (FINE * size.0, FINE * size.1)).into_drawing_area();
        let room = |axis: &Axis, labels: u32| {
            FINE * if axis.hidden { 0 } else { labels + if axis.title.is_empty() { 0 } else { 20 } }
        };
        let (across, up) = (x.unit(), y.unit());
        let mut chart = ChartBuilder::on(&area)
            .margin(FINE * 8)
            .margin_right(FINE * 16)
            .x_label_area_size(room(x, 20))
            .y_label_area_size(room(y, y.label_width() + 10))
            .build_cartesian_2d(x.range[0] / across..x.range[1] / across, y.range[0] / up..y.range[1] / up)?;
        if !(x.hidden && y.hidden) {
            chart
                .configure_mesh()
                .max_light_lines(0)
                .bold_line_style(faint(FADED, 0.2).stroke_width(FINE))
                .axis_style(FADED.stroke_width(FINE))
                .set_all_tick_mark_size(FINE * 3)
                .label_style(font(INK))
                .x_labels(x.labels(size.0, x.label_width() + 40))
                .y_labels(y.labels(size.1, 40))
                .x_label_formatter(&|value| x.label(value * across))
                .y_label_formatter(&|value| y.label(value * up))
                .x_desc(shortened(&x.title, size.0 as usize / 8))
                .y_desc(shortened(&y.title, size.1 as usize / 8))
                .draw()?;
        }
        let place = |(a, b): Point| (a.clamp(-LARGEST, LARGEST) / across, b.clamp(-LARGEST, LARGEST) / up);
        self.marks.iter().try_for_each(|mark| mark.draw(chart.plotting_area(), &place))?;
        area.present()
    }
}

fn font(colour: RGBAColor) -> TextStyle<'static> {
    ("sans-serif", FINE * FONT).into_font().color(&colour)
}

impl Mark {
    fn draw(
        &self,
        area: &DrawingArea<SVGBackend, Cartesian2d<RangedCoordf64, RangedCoordf64>>,
        place: &dyn Fn(Point) -> Point,
    ) -> Drawn {
        let fine = |pixels: f64| (pixels * f64::from(FINE)) as u32;
        match self {
            Self::Line(points, colour, width) => area.draw(&PathElement::new(
                points.iter().copied().map(place).collect::<Vec<_>>(),
                colour.stroke_width(fine(*width)),
            )),
            Self::Band(ends, colour) => {
                let lower = ends.iter().map(|&(x, [y, _])| (x, y));
                let upper = ends.iter().map(|&(x, [_, y])| (x, y));
                area.draw(&Polygon::new(lower.chain(upper.rev()).map(place).collect::<Vec<_>>(), colour.filled()))
            }
            Self::Dots(points, colour, radius) => points
                .iter()
                .try_for_each(|&point| area.draw(&Circle::new(place(point), fine(*radius), colour.filled()))),
            Self::Cell(corners, colour) => area.draw(&Rectangle::new(corners.map(place), colour.filled())),
            Self::Text(point, text, side, colour) => {
                area.draw(&Text::new(text.clone(), place(*point), font(*colour).pos(Pos::new(*side, VPos::Center))))
            }
        }
    }
}
