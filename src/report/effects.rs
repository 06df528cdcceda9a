//! What the active inputs do to f: a curve for each and a surface for two of them, or the fit over the data.

use maud::{Markup, html};
use rayon::prelude::*;

use super::Ranked;
use super::plot::{ACCENT, Axis, INK, Mark, Plot, extent, faint, shade};
use super::varied::{SURFACE_STEPS, VariedInput, along, evenly, grid};
use crate::data::Transform;
use crate::error::Result;
use crate::posterior::{
    Checks, FEW_DRAWS, Grid, Predictor, Summary, effects, factored, few_draws, linear_effects, local_effect_sds,
    local_effects, local_process, thinned,
};
use crate::random::{Purpose, stream};
use crate::stats::{mean, normal_scores, quantile};
use crate::store::{Member, Run};
use crate::text::counted;

const MAX_CURVES: usize = 24;
/// The settings of an input along a curve.
const CURVE_STEPS: usize = 48;
/// The most ticks that mark the data under a curve.
const MAX_TICKS: usize = 40;
/// The rows and the draws that an effect is taken over.
const ROWS: usize = 128;
const DRAWS: usize = 200;
/// The local component is averaged over as many of those rows as make this many points in a grid.
const LOCAL_POINTS: usize = 16_384;

/// The posterior of an effect at one setting.
struct Effect {
    mean: f64,
    interval: [f64; 2],
}

pub fn section(run: &Run, summary: &Summary, ranked: &Ranked) -> Result<Markup> {
    let scaling = run.scaling();
    let rows = run.leader().user_rows();
    if matches!(&scaling.variables[..], [only] if only.is_numeric()) {
        return fit(run);
    }
    let shown = &ranked.active[..ranked.active.len().min(MAX_CURVES)];
    if shown.is_empty() {
        return Ok(super::section("What each input does", "No input is active, so there is no effect to show.", &[]));
    }
    let varied: Vec<_> = shown.iter().map(|&input| VariedInput::new(run, &rows, input, CURVE_STEPS)).collect();
    let found = measure(run, &varied.iter().map(|varied| vec![varied]).collect::<Vec<_>>())?;
    let response = Axis::around(&summary.target, found.iter().flatten().flat_map(|effect| effect.interval));
    let plots = varied
        .iter()
        .zip(&found)
        .map(|(varied, found)| curve(varied, found, &response).html())
        .collect::<Result<Vec<_>>>()?;
    let part =
        if shown.len() < ranked.active.len() { format!(" These are the top {MAX_CURVES}.") } else { String::new() };
    let local = if summary.local { " The curves and the bands include the local component." } else { "" };
    let link = match scaling.response.transform {
        _ if summary.stacked => " Each member averages the rows on its own scale.",
        Transform::Identity => "",
        Transform::Logit => " The rows are averaged by their log odds.",
        _ => " The rows are averaged by their logarithms, and a count has the exposure 1.",
    };
    let caption = format!(
        "The mean prediction for {} when one input is set to each value, with a 95% credible band. Ticks mark the \
         data. An input that acts only with others can look flat here.{part}{local}{link}",
        counted(rows.len().min(ROWS), "training row")
    );
    let index = |name: &String| summary.inputs.iter().position(|input| input.name == *name);
    let strongest =
        summary.interactions.first().and_then(|pair| Some([index(&pair.inputs[0])?, index(&pair.inputs[1])?]));
    let pair = strongest
        .map(|pair| ("The strongest interaction", pair))
        .or(shown.first_chunk().map(|&pair| ("The top two together", pair)));
    Ok(html! {
        (super::section("What each input does", &caption, &plots))
        @if let Some((title, pair)) = pair {
            (surface(run, title, pair.map(|input| VariedInput::new(run, &rows, input, SURFACE_STEPS)))?)
        }
    })
}

/// The effects by set of inputs and setting, in the response's units. The members' draws are pooled by their weights.
fn measure(run: &Run, varied: &[Vec<&VariedInput>]) -> Result<Vec<Vec<Effect>>> {
    let mut draws = Vec::new();
    for (weight, member) in run.weighted() {
        let grids: Vec<Grid> = varied.iter().map(|varied| grid(&member.record.scaling, varied)).collect();
        let own = drawn(member, *weight, &grids.iter().collect::<Vec<_>>())?;
        let count = if run.members.len() == 1 { own.len() } else { (weight * DRAWS as f64).ceil() as usize };
        draws.extend(own.into_iter().cycle().take(count));
    }
    let effect = |grid: usize, at: usize| {
        let mut values: Vec<f64> = draws.iter().map(|draw| draw[grid][at]).collect();
        Effect { mean: mean(&values), interval: [0.025, 0.975].map(|share| quantile(&mut values, share)) }
    };
    Ok((0..varied.len()).map(|grid| (0..draws[0][grid].len()).map(|at| effect(grid, at)).collect()).collect())
}

/// The effects of a member of this `weight`, by draw, grid and setting.
fn drawn(member: &Member, weight: f64, grids: &[&Grid]) -> Result<Vec<Vec<Vec<f64>>>> {
    let rows = member.some_rows();
    let background = &rows.prefix(rows.count().min(ROWS));
    let indices = thinned(member.states.len(), member.record.chains, (weight * DRAWS as f64).ceil() as usize);
    let of_draw = |&draw: &usize| Ok(effects(&factored(member, draw)?, background, grids));
    let mut draws: Vec<_> = indices.par_iter().map(of_draw).collect::<Result<_>>()?;
    let mut local = Vec::new();
    if let Some(process) = local_process(member)? {
        let few = few_draws(member, FEW_DRAWS)?;
        for grid in grids {
            let rows = background.prefix(
                background.count().min(((weight * LOCAL_POINTS as f64) as usize).div_ceil(grid.settings.len())),
            );
            local.push((local_effects(&process, &few, &rows, grid)?, local_effect_sds(&process, &few, &rows, grid)?));
        }
    }
    let linear: Vec<_> = grids.iter().map(|grid| linear_effects(&member.record, &indices, background, grid)).collect();
    let scores = normal_scores(draws.len(), &mut stream(0, Purpose::Effects, 0));
    for (place, draw) in draws.iter_mut().enumerate() {
        for (grid, values) in draw.iter_mut().enumerate() {
            let whole = member.record.local.as_ref().zip(local.get(grid));
            for (at, f) in values.iter_mut().enumerate() {
                let own = whole
                    .map_or(*f, |(component, (means, sds))| component.shrunk(*f) + means[at] + scores[place] * sds[at]);
                *f = member.expected(indices[place], own + linear[grid].as_ref().map_or(0.0, |all| all[place][at]));
            }
        }
    }
    Ok(draws)
}

fn curve(varied: &VariedInput, found: &[Effect], response: &Axis) -> Plot {
    let description = format!("the effect of {}", varied.axis.title);
    let size = (323, 250);
    let along = || varied.places.iter().copied().zip(found);
    if !varied.axis.names.is_empty() {
        let mut marks: Vec<_> =
            along().map(|(y, effect)| Mark::Line(effect.interval.map(|x| (x, y)).into(), ACCENT, 2.0)).collect();
        marks.push(Mark::Dots(along().map(|(y, effect)| (effect.mean, y)).collect(), ACCENT, 3.5));
        let height = size.1.max(60 + 16 * found.len() as u32);
        return Plot { description, size: (size.0, height), x: response.clone(), y: varied.axis.clone(), marks };
    }
    let [low, high] = response.range;
    let [left, right] = varied.axis.range;
    let mut seen: Vec<f64> = varied.seen.iter().copied().filter(|x| (left..=right).contains(x)).collect();
    seen.sort_by(f64::total_cmp);
    let tick = |&x: &f64| Mark::Line(vec![(x, low), (x, low + (high - low) / 40.0)], faint(INK, 0.4), 1.0);
    let mut marks: Vec<_> = seen.iter().step_by(seen.len().div_ceil(MAX_TICKS).max(1)).map(tick).collect();
    marks.push(Mark::Band(along().map(|(x, effect)| (x, effect.interval)).collect(), faint(ACCENT, 0.25)));
    marks.push(Mark::Line(along().map(|(x, effect)| (x, effect.mean)).collect(), ACCENT, 1.5));
    Plot { description, size, x: varied.axis.clone(), y: response.clone(), marks }
}

fn surface(run: &Run, title: &str, mut varied: [VariedInput; 2]) -> Result<Markup> {
    // Names are easier to read down the side.
    varied.sort_by_key(|varied| !varied.axis.names.is_empty());
    let [across, up] = varied;
    let target = &run.scaling().response.name;
    let cells: Vec<_> = (0..across.places.len()).flat_map(|a| (0..up.places.len()).map(move |b| (a, b))).collect();
    let found = measure(run, &[vec![&across, &up]])?.swap_remove(0);
    let scale = Axis::exactly(target, extent(found.iter().map(|effect| effect.mean)));
    let colour = |value: f64| shade((value - scale.range[0]) / (scale.range[1] - scale.range[0]));
    let cell = |(&(a, b), effect): (&(usize, usize), &Effect)| {
        let x = across.cell(a);
        let y = up.cell(b);
        Mark::Cell([(x[0], y[0]), (x[1], y[1])], colour(effect.mean))
    };
    let marks = cells.iter().zip(&found).map(cell).collect();
    let names = format!("{} and {}", across.axis.title, up.axis.title);
    let map = Plot {
        description: format!("the joint effect of {names}"),
        size: (520, 420),
        x: across.axis,
        y: up.axis,
        marks,
    };
    let marks = evenly(scale.range, 41)
        .windows(2)
        .map(|ends| Mark::Cell([(0.0, ends[0]), (1.0, ends[1])], colour(ends[0] / 2.0 + ends[1] / 2.0)))
        .collect();
    let key = Plot {
        description: "the scale of the colours".into(),
        size: (120, 380),
        x: Axis::hidden([0.0, 1.0]),
        y: scale,
        marks,
    };
    let caption =
        format!("The same mean with both {names} set. Where no training row has such a pair, it is an extrapolation.");
    Ok(super::section(title, &caption, &[map.html()?, key.html()?]))
}

/// The section for a table of one input: the fit over the data.
fn fit(run: &Run) -> Result<Markup> {
    let Checks { checks, rows } = run.checks();
    let input = &run.scaling().inputs[0];
    let response = &run.scaling().response;
    let x =
        Axis::around(&input.name, input.bulk.or(input.range).unwrap_or_else(|| extent(rows.iter().map(|row| row[0]))));
    let x = Axis { dates: run.is_date(0), ..x };
    let places = along(run.scaling(), &(0..run.scaling().inputs.len()), x.range, 400);
    let predictions = Predictor::new(run, 0.95)?.predict(&places)?;
    let along = || places.iter().copied().zip(&predictions);
    let data = rows.iter().zip(checks).map(|(row, check)| (row[0], run.leader().record.of_probability(check.observed)));
    let data: Vec<_> = data.filter(|(place, _)| (x.range[0]..=x.range[1]).contains(place)).collect();
    let y = Axis::around(
        &response.name,
        data.iter().map(|point| point.1).chain(predictions.iter().flat_map(|at| [at.y_lower, at.y_upper])),
    );
    let caption = format!(
        "The posterior mean, with {} as dots. The dark band holds the function with 95% probability, and the light one a new observation.",
        counted(data.len(), "training row")
    );
    let marks = vec![
        Mark::Band(along().map(|(x, at)| (x, [at.y_lower, at.y_upper])).collect(), faint(ACCENT, 0.12)),
        Mark::Dots(data, faint(INK, 0.45), 2.0),
        Mark::Band(along().map(|(x, at)| (x, [at.lower, at.upper])).collect(), faint(ACCENT, 0.35)),
        Mark::Line(along().map(|(x, at)| (x, at.mean)).collect(), ACCENT, 1.5),
    ];
    Ok(super::section(
        "The fit",
        &caption,
        &[Plot { description: "the fit over the data".into(), size: (990, 400), x, y, marks }.html()?],
    ))
}
