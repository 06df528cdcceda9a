//! Traces and rank plots of the noise, and of f where it mixes typically and worst.

use maud::Markup;
use plotters::style::RGBAColor;

use super::plot::{Axis, FADED, Mark, Plot, faint};
use crate::error::Result;
use crate::posterior::{Summary, diagnose, series};
use crate::stats::ranks;
use crate::store::Member;
use crate::text::counted;

/// Okabe and Ito's colours, which colour-blind readers can tell apart. Further chains are not drawn.
const COLOURS: [(u8, u8, u8); 8] = [
    (0, 114, 178),
    (230, 159, 0),
    (0, 158, 115),
    (204, 121, 167),
    (86, 180, 233),
    (213, 94, 0),
    (0, 0, 0),
    (200, 190, 40),
];
const MAX_POINTS: usize = 400;
const MAX_BINS: usize = 20;

pub fn section(member: &Member, summary: &Summary) -> Result<Markup> {
    let chains = member.record.chains;
    let noise: Vec<_> = member.noise_sds().into_iter().map(|sd| vec![sd]).collect();
    let expected: Vec<Vec<f64>> = member
        .whole_probes()
        .iter()
        .enumerate()
        .map(|(draw, f)| f.iter().map(|&f| member.expected(draw, f)).collect())
        .collect();
    let at = |probe: usize| series(&expected, chains, probe);
    let mut probes: Vec<_> =
        (0..member.probes[0].len()).filter_map(|probe| Some((diagnose(&at(probe))?.0, probe))).collect();
    probes.sort_by(|a, b| a.0.total_cmp(&b.0));
    let label = if summary.noise_free { "misfit sd" } else { "noise sd" };
    let mut followed = Vec::from_iter(summary.noise_mixing.map(|_| (label, series(&noise, chains, 0))));
    followed.extend(probes.get(probes.len() / 2).map(|&(_, probe)| ("f at a typical row", at(probe))));
    followed.extend(probes.last().map(|&(_, probe)| ("f at the worst row", at(probe))));

    let mut plots = Vec::new();
    for (name, chains) in &followed {
        if let Some((rhat, ess)) = diagnose(chains) {
            plots.extend([
                trace(name, chains, &format!("draw; R-hat {rhat:.3}, ESS {ess:.0}")).html()?,
                rank(name, chains).html()?,
            ]);
        }
    }
    let mixing = summary.predictions;
    let caption = format!(
        "{} of {}, one colour each{}. Chains that agree overlap in the traces, and have flat rank plots. Over {}, R-hat has \
         a median of {:.3} and a worst of {:.3}, and the median effective sample size is {:.0}.",
        counted(chains, "chain"),
        counted(summary.draws, "draw"),
        if chains > COLOURS.len() { " for the first eight" } else { "" },
        counted(member.probes[0].len(), "row"),
        mixing.rhat_median,
        mixing.rhat_max,
        mixing.ess_median
    );
    Ok(super::section("Did the chains mix?", &caption, &plots))
}

fn coloured<T>(chains: impl Iterator<Item = T>) -> impl Iterator<Item = (T, RGBAColor)> {
    chains.zip(COLOURS.map(|(red, green, blue)| RGBAColor(red, green, blue, 1.0)))
}

fn trace(name: &str, chains: &[Vec<f64>], below: &str) -> Plot {
    let draws = chains[0].len();
    let points = |chain: &Vec<f64>| {
        (1..).map(f64::from).zip(chain.iter().copied()).step_by(draws.div_ceil(MAX_POINTS)).collect()
    };
    Plot {
        description: format!("the trace of {name}"),
        size: (620, 200),
        x: Axis::exactly(below, [0.0, draws as f64]),
        y: Axis::around(name, chains.iter().flatten().copied()),
        marks: coloured(chains.iter())
            .map(|(chain, colour)| Mark::Line(points(chain), faint(colour, 0.65), 0.75))
            .collect(),
    }
}

/// Each chain's histogram of its draws' ranks among all, in a row of its own.
fn rank(name: &str, chains: &[Vec<f64>]) -> Plot {
    let all = ranks(&chains.concat());
    let draws = chains[0].len();
    let bins = (draws / 10).clamp(2, MAX_BINS);
    let histogram = |ranks: &[f64]| {
        let mut counts = vec![0.0; bins];
        ranks.iter().for_each(|rank| counts[((rank - 1.0) / all.len() as f64 * bins as f64) as usize] += 1.0);
        counts
    };
    let rows: Vec<_> = coloured(all.chunks(draws).map(histogram)).collect();
    let scale = 0.9 / rows.iter().flat_map(|row| &row.0).copied().fold(1.0, f64::max);
    let width = 100.0 / bins as f64;
    let mut marks = Vec::new();
    for (floor, (counts, colour)) in (0..).map(f64::from).zip(rows.iter().rev()) {
        let bar = |(bin, count): (f64, &f64)| {
            Mark::Cell([(width * (bin + 0.05), floor), (width * (bin + 0.95), floor + scale * count)], *colour)
        };
        marks.extend((0..).map(f64::from).zip(counts).map(bar));
        marks.push(Mark::Line(
            [0.0, 100.0].map(|x| (x, floor + scale * draws as f64 / bins as f64)).into(),
            FADED,
            1.0,
        ));
    }
    Plot {
        description: format!("the ranks of {name}"),
        size: (360, 200),
        x: Axis::exactly("rank among all draws, %", [0.0, 100.0]),
        y: Axis::hidden([0.0, rows.len() as f64]),
        marks,
    }
}
