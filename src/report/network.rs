//! The architecture that the posterior found: its most frequent structure, and its depth.

use maud::{Markup, html};
use plotters::style::text_anchor::HPos;

use super::Ranked;
use super::plot::{ACCENT, Axis, FADED, INK, MAX_LABEL, Mark, Plot, Point, faint};
use crate::error::Result;
use crate::model::Prior;
use crate::options::MAX_DEPTH;
use crate::posterior::Summary;
use crate::store::{Member, Structure};
use crate::text::{counted, shortened};

/// The most active inputs that are drawn.
const MAX_ACTIVE: usize = 24;
/// The most inactive inputs that are drawn, and the most inactive nodes of a layer.
const MAX_INACTIVE: usize = 4;

struct Vertex {
    name: String,
    active: bool,
    /// The names of what feeds it.
    feeds: Vec<String>,
}

impl Vertex {
    fn inactive(name: &str) -> Self {
        Self { name: name.to_owned(), active: false, feeds: Vec::new() }
    }
}

pub fn section(member: &Member, summary: &Summary, ranked: &Ranked) -> Result<Markup> {
    let Some(structure) = summary.structures.first() else { return Ok(html! {}) };
    let columns = columns(member, summary, ranked, structure);
    let tallest = columns.iter().map(Vec::len).fold(4, usize::max) as f64;
    let last = columns.len() - 1;
    let place = |column: usize, row: usize| -> Point {
        (column as f64 / last as f64, tallest * (1.0 - (row as f64 + 0.5) / columns[column].len() as f64))
    };
    let mut inactive = Vec::new();
    let mut active = Vec::new();
    for (column, row, vertex) in columns
        .iter()
        .enumerate()
        .flat_map(|(column, all)| all.iter().enumerate().map(move |(row, vertex)| (column, row, vertex)))
    {
        let (x, y) = place(column, row);
        let colour = if vertex.active { ACCENT } else { faint(FADED, 0.6) };
        for (from, feeder) in column.checked_sub(1).iter().flat_map(|&before| columns[before].iter().enumerate()) {
            let ends = vec![place(column - 1, from), (x, y)];
            if vertex.feeds.contains(&feeder.name) {
                active.push(Mark::Line(ends, ACCENT, 2.0));
            } else {
                inactive.push(Mark::Line(ends, faint(FADED, 0.25), 1.0));
            }
        }
        let (at, side) = if column == 0 {
            ((x - 0.02, y), HPos::Right)
        } else if column == last {
            ((x + 0.02, y), HPos::Left)
        } else {
            ((x, y + 0.55), HPos::Center)
        };
        let label = if column == last { &summary.target } else { &vertex.name };
        active.push(Mark::Dots(vec![(x, y)], colour, if column == 0 { 4.0 } else { 7.0 }));
        active.push(Mark::Text(at, shortened(label, MAX_LABEL), side, if vertex.active { INK } else { FADED }));
    }
    inactive.extend(active);
    let plot = Plot {
        description: "the links from the inputs to the response".into(),
        size: (990, 46 + 30 * tallest as u32),
        x: Axis::hidden([-0.3, 1.3]),
        y: Axis::hidden([-0.5, tallest + 0.5]),
        marks: inactive,
    };
    let caption = format!(
        "The structure in {:.0}% of the draws, which is the most frequent. Faded links are inactive: they carry next to nothing.",
        100.0 * structure.probability
    );
    Ok(super::section("The network", &caption, &[plot.html()?]))
}

/// The inputs, then each layer.
fn columns(member: &Member, summary: &Summary, ranked: &Ranked, structure: &Structure) -> Vec<Vec<Vertex>> {
    let first = || structure.nodes.iter().filter(|node| node.layer == 0);
    let names = ranked.active.iter().chain(&ranked.inactive).map(|&input| &summary.inputs[input].name);
    let (mut used, inactive): (Vec<_>, Vec<_>) = names.partition(|name| first().any(|node| node.inputs.contains(name)));
    let cut = used.len().saturating_sub(MAX_ACTIVE);
    used.truncate(MAX_ACTIVE);
    // Fewer links cross if inputs stand by the nodes that they feed. The key is their mean place, in sixtieths.
    used.sort_by_key(|name| {
        let fed: Vec<usize> =
            first().enumerate().filter(|(_, node)| node.inputs.contains(name)).map(|(place, _)| place).collect();
        60 * fed.iter().sum::<usize>() / fed.len()
    });
    let mut inputs: Vec<_> = used.iter().map(|name| Vertex { active: true, ..Vertex::inactive(name) }).collect();
    inputs
        .extend((cut > 0).then(|| Vertex { active: true, ..Vertex::inactive(&format!("{cut} more that are active")) }));
    let bundle = inputs.get(MAX_ACTIVE).map(|vertex| vertex.name.clone());
    inputs.extend(inactive.iter().take(MAX_INACTIVE).map(|name| Vertex::inactive(name)));
    let rest = inactive.len().saturating_sub(MAX_INACTIVE);
    inputs.extend((rest > 0).then(|| Vertex::inactive(&counted(rest, "other"))));

    let feed = |layer: usize, name: &String| {
        bundle.clone().filter(|_| layer == 0 && !used.contains(&name)).unwrap_or(name.clone())
    };
    let depth = structure.nodes.last().map_or(0, |node| node.layer);
    let layer = |layer: usize| {
        let nodes = structure.nodes.iter().filter(|node| node.layer == layer);
        let mut vertices: Vec<_> = nodes
            .map(|node| Vertex {
                name: node.name.clone(),
                active: true,
                feeds: node.inputs.iter().map(|name| feed(layer, name)).collect(),
            })
            .collect();
        let mut widths: Vec<usize> = member
            .states
            .iter()
            .filter(|state| state.shape.depth() == depth)
            .map(|state| state.shape.nodes(layer))
            .collect();
        widths.sort_unstable();
        let spare = widths.get(widths.len() / 2).map_or(0, |width| width.saturating_sub(vertices.len()));
        vertices.extend((0..spare.min(MAX_INACTIVE)).map(|_| Vertex::inactive("")));
        vertices
    };
    [inputs].into_iter().chain((0..=depth.min(MAX_DEPTH)).map(layer)).collect()
}

pub fn depths(member: &Member, summary: &Summary) -> Result<Markup> {
    if let [(&depth, _)] = summary.depth.iter().collect::<Vec<_>>()[..] {
        let caption = format!(
            "Every draw has {}. That was settled before sampling, so other depths have no probability{}.",
            counted(depth, "hidden layer"),
            if member.record.model.prior == Prior::Oracle { "" } else { "; --depth 0..2 weighs them" }
        );
        return Ok(super::section("Depth", &caption, &[]));
    }
    let mut marks = Vec::new();
    for (place, (&share, error)) in summary.depth.values().zip(summary.depth_error.values()).rev().enumerate() {
        let y = place as f64;
        marks.push(Mark::Cell([(0.0, y - 0.32), (share, y + 0.32)], faint(ACCENT, 0.5)));
        marks.push(Mark::Line(
            [-2.0, 2.0].map(|errors| ((share + errors * error).clamp(0.0, 1.0), y)).into(),
            INK,
            1.5,
        ));
    }
    let plot = Plot {
        description: "the probability of each depth".into(),
        size: (600, 60 + 30 * summary.depth.len() as u32),
        x: Axis::exactly("probability", [0.0, 1.0]),
        y: Axis::named("", summary.depth.keys().rev().map(|&depth| counted(depth, "hidden layer")).collect()),
        marks,
    };
    Ok(super::section(
        "Depth",
        "The posterior probability of each depth, with two Monte Carlo errors either way.",
        &[plot.html()?],
    ))
}
