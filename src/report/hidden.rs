//! The hidden functions: each live node against what feeds it most, and f against its nodes.

use maud::{Markup, html};
use plotters::style::text_anchor::HPos;
use rayon::prelude::*;

use super::plot::{ACCENT, Axis, MAX_LABEL, Mark, Plot, extent, faint, shade};
use super::varied::{SURFACE_STEPS, VariedInput, evenly, grid};
use crate::data::Points;
use crate::error::Result;
use crate::posterior::{AlignedDraw, Grid, Hidden, Summary};
use crate::stats::{mean, quantile};
use crate::store::{Member, Run};
use crate::text::{counted, figure, shortened};

/// The most nodes that are shown, and the feeds that a node is shown against.
const MAX_NODES: usize = 8;
const FEEDS: usize = 2;
/// The curves of one plot, and the rows over which any further feeds are averaged.
const CURVES: usize = 3;
const ROWS: usize = 8;

/// The values that something which feeds a node is given.
struct Feed {
    axis: Axis,
    /// Where they lie on the axis, and what they are called.
    places: Vec<f64>,
    texts: Vec<String>,
    source: Source,
}

enum Source {
    Columns(Grid),
    /// The place of a live node. Its values are standard scores.
    Node(usize),
}

impl Feed {
    /// The inputs of the draw's layer that its value of this index sets, with their values.
    fn setting(&self, draw: &AlignedDraw, at: usize) -> Vec<(usize, f64)> {
        match &self.source {
            Source::Columns(grid) => grid.inputs.iter().copied().zip(grid.settings[at].iter().copied()).collect(),
            Source::Node(place) => {
                let own = draw.nodes[*place];
                vec![(own.node, own.centre + own.unit * self.places[at])]
            }
        }
    }
}

struct Section<'a> {
    run: &'a Run,
    summary: &'a Summary,
    member: &'a Member,
    hidden: &'a Hidden,
    /// The training rows that the run keeps, on the member's scale and in the user's units.
    points: Points,
    rows: Vec<Vec<f64>>,
}

pub fn section(run: &Run, summary: &Summary) -> Result<Markup> {
    let Some(hidden) = &Hidden::of(run)? else { return Ok(html! {}) };
    let member = &*run.members[hidden.member].1;
    let section = Section { run, summary, member, hidden, points: member.some_rows(), rows: member.user_rows() };
    let nodes = &hidden.alignment.nodes;
    let targets = nodes.iter().enumerate().take(MAX_NODES).map(|(place, node)| (Some(place), &node.inputs, FEEDS));
    let mut plots = Vec::new();
    for (target, feeds, most) in targets.chain([(None, &hidden.alignment.feeds, MAX_NODES)]) {
        let layer = target.map_or(hidden.draws[0].factored.nodes.len() - 1, |place| nodes[place].layer);
        let feeds = section.ranked(layer, feeds);
        for &feed in feeds.iter().take(most) {
            let other = feeds.iter().find(|&&other| other != feed).map(|&other| section.feed(layer, other, CURVES));
            plots.push(section.plot(target, layer, section.feed(layer, feed, SURFACE_STEPS), other).html()?);
        }
    }
    let whose =
        if summary.stacked { format!(" They are those of member {}.", hidden.member + 1) } else { String::new() };
    let caption = format!(
        "Each live node against its one or two main inputs, and then {} against its nodes, with 95% bands from {}. The curves of \
         a plot hold the other main input at three values. A node has no sign, level or scale of its own, so each draw's is \
         standardised over the training rows. Any monotone map of a node would fit as well, and where no training row has a pair \
         of values a curve is an extrapolation.{whose}",
        summary.target,
        counted(hidden.draws.len(), "draw")
    );
    Ok(super::section("The hidden functions", &caption, &plots))
}

impl Section<'_> {
    /// The inputs or the live nodes of these `names`, which feed a `layer`, the most important first.
    fn ranked(&self, layer: usize, names: &[String]) -> Vec<usize> {
        let all: Vec<(&String, f64)> = match layer {
            0 => self.summary.inputs.iter().map(|input| (&input.name, input.importance)).collect(),
            _ => self.hidden.alignment.nodes.iter().map(|node| (&node.name, node.importance)).collect(),
        };
        let mut own: Vec<usize> = (0..all.len()).filter(|&index| names.contains(all[index].0)).collect();
        own.sort_by(|&a, &b| all[b].1.total_cmp(&all[a].1));
        own
    }

    /// About so many values of one of those.
    fn feed(&self, layer: usize, index: usize, steps: usize) -> Feed {
        // The values that curves hold lie well within the data.
        let spaced = |seen: &mut [f64]| [0.1, 0.5, 0.9].map(|share| quantile(seen, share)).to_vec();
        if layer == 0 {
            let mut varied = VariedInput::new(self.run, &self.rows, index, steps);
            if steps == CURVES && varied.axis.names.is_empty() {
                varied.values = spaced(&mut varied.seen);
                varied.values.dedup();
            }
            varied.values.truncate(steps);
            let is_number = varied.axis.names.is_empty() && !varied.axis.dates;
            let text = |&value: &f64| if is_number { figure(value) } else { self.run.text(index, value) };
            let (texts, source) =
                (varied.values.iter().map(text).collect(), grid(&self.member.record.scaling, &[&varied]));
            return Feed { axis: varied.axis, places: varied.places, texts, source: Source::Columns(source) };
        }
        let (draw, own) = (&self.hidden.draws[0].factored, self.hidden.draws[0].nodes[index]);
        let outputs = (0..layer).fold(self.points.clone(), |inputs, layer| draw.apply(layer, &inputs));
        let mut seen: Vec<f64> = outputs.column(own.node).iter().map(|value| (value - own.centre) / own.unit).collect();
        let axis =
            Axis::exactly(&self.hidden.alignment.nodes[index].name, [0.005, 0.995].map(|end| quantile(&mut seen, end)));
        let places = if steps == CURVES { spaced(&mut seen) } else { evenly(axis.range, steps) };
        Feed { axis, texts: places.iter().map(|&value| figure(value)).collect(), places, source: Source::Node(index) }
    }

    /// The live node of a place, or else the expected response, `along` one feed and at each value of the `other`.
    fn plot(&self, target: Option<usize>, layer: usize, along: Feed, other: Option<Feed>) -> Plot {
        let (steps, curves) = (along.texts.len(), other.as_ref().map_or(1, |other| other.texts.len()));
        let background = self.points.prefix(self.points.count().min(ROWS));
        let (n, linear) = (background.count(), self.member.record.usual_linear());
        let of_draw = |draw: &AlignedDraw| -> Vec<f64> {
            let inputs = (0..layer).fold(background.clone(), |inputs, layer| draw.factored.apply(layer, &inputs));
            let mut points = Points::from_fn(curves * steps * n, inputs.dim(), |i, j| inputs.at(i % n, j));
            for cell in 0..curves * steps {
                let held = other.iter().flat_map(|other| other.setting(draw, cell / steps));
                for (j, value) in held.chain(along.setting(draw, cell % steps)) {
                    (0..n).for_each(|row| points.set(cell * n + row, j, value));
                }
            }
            let own = target.map(|place| draw.nodes[place]);
            let (node, parameters) = (own.map_or(0, |own| own.node), &draw.factored.network.layers[layer]);
            let values = draw.factored.nodes[layer][node].kernel.apply(&points, &parameters.nodes[node].weights);
            let values: Vec<f64> = values.into_iter().map(|value| parameters.clip(value)).collect();
            let shown = |value: f64| match own {
                Some(own) => (value - own.centre) / own.unit,
                None => self.member.expected(draw.index, value + linear),
            };
            values.chunks(n).map(|rows| shown(mean(rows))).collect()
        };
        let draws: Vec<Vec<f64>> = self.hidden.draws.par_iter().map(of_draw).collect();
        let figures = |cell: usize| {
            let mut values: Vec<f64> = draws.iter().map(|draw| draw[cell]).collect();
            (along.places[cell % steps], mean(&values), [0.025, 0.975].map(|share| quantile(&mut values, share)))
        };
        let cells: Vec<(f64, f64, [f64; 2])> = (0..curves * steps).map(figures).collect();
        let name = target.map_or(&self.summary.target, |place| &self.hidden.alignment.nodes[place].name);
        let [low, high] = extent(cells.iter().flat_map(|cell| cell.2));
        // The curves' names stand above them.
        let line = (high / 11.0 - low / 11.0) * f64::from(other.is_some());
        let y = Axis::around(name, [low, high + curves as f64 * line]);
        let mut marks = Vec::new();
        for (curve, cells) in cells.chunks(steps).enumerate() {
            let colour = if curves == 1 { ACCENT } else { shade(0.7 * curve as f64 / (curves - 1) as f64) };
            let means = cells.iter().map(|&(x, mean, _)| (x, mean)).collect();
            marks.push(Mark::Band(cells.iter().map(|&(x, _, ends)| (x, ends)).collect(), faint(colour, 0.25)));
            marks.push(Mark::Line(means, colour, 1.5));
            if let Some(Feed { axis, texts, .. }) = &other {
                let [left, right] = along.axis.range;
                let text = format!("{} = {}", shortened(&axis.title, MAX_LABEL), shortened(&texts[curve], MAX_LABEL));
                let at = (0.97 * left + 0.03 * right, high + ((curves - curve) as f64 - 0.3) * line);
                marks.push(Mark::Text(at, text, HPos::Left, colour));
            }
        }
        Plot { description: format!("{name} against {}", along.axis.title), size: (323, 280), x: along.axis, y, marks }
    }
}
