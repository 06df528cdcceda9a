//! Text for people.

use std::io::{Result, Write};

use super::score::Scores;
use dhgp::{
    Compared, Comparison, Compression, Effort, GroupSummary, InputSummary, Interaction, MemberSummary, Score, Stop,
    Structure, Summary, Validation,
};

/// Inputs that are listed however little they matter.
const ALWAYS_LISTED: usize = 20;
const BAR: f64 = 20.0;
const INTERACTIONS: usize = 3;
const LINEAR_EFFECTS: usize = 5;
const OUTPUT_INPUTS: usize = 4;

/// What `summary --details` adds to the overview.
pub fn details(out: &mut impl Write, summary: &Summary) -> Result<()> {
    let Summary { target, seconds, device, predictions, .. } = summary;
    if summary.classes.is_none() && !summary.outputs.is_empty() {
        for output in &summary.outputs {
            details(out, output)?;
        }
        return Ok(());
    }
    writeln!(out, "\n== Details of {} ==\n{}\n", target.escape_debug(), summary.verdict)?;
    inputs(out, &summary.inputs)?;
    if summary.classes.is_some() {
        return writeln!(out, "\ntime       {seconds:.1} s on {device}");
    }
    together(out, summary)?;
    maps(out, &summary.inputs)?;
    linear(out, &summary.inputs)?;
    if summary.stacked {
        members(out, &summary.members)?;
    }
    for stage in &summary.hurdle {
        let inputs = Some(most_important(stage)).filter(|names| !names.is_empty());
        writeln!(out, "{:34}{} goes by {}", "", stage.target.escape_debug(), inputs.as_deref().unwrap_or("no input"))?;
    }
    summary.structures.first().filter(|_| !summary.stacked).map_or(Ok(()), |likeliest| structure(out, likeliest))?;
    let [low, high] = summary.noise_interval.map(significant);
    let interval = if low == high { String::new() } else { format!(" (95%: {low} to {high})") };
    let of_leader = if summary.stacked { "in the leading member: " } else { "" };
    writeln!(out, "\nresponse   {of_leader}{}", summary.response_model)?;
    let label = if summary.noise_free { "misfit sd" } else { "noise sd" };
    if summary.event.is_none() {
        writeln!(out, "{label:10} {}{interval}", significant(summary.noise_sd))?;
    }
    // Local noise alone carries nothing.
    if let Some(share) = summary.local_share.filter(|&share| share >= 5e-4) {
        writeln!(out, "local      carries {:.1}% of the response's variance", 100.0 * share)?;
    }
    summary.validation.as_ref().map_or(Ok(()), |checked| validation(out, checked, summary))?;
    if let Some(r2) = summary.r2_of_logarithm() {
        writeln!(out, "           on the logarithm, R² {}", decimals(r2))?;
    }
    let stable = if summary.stable { "yes" } else { "no" };
    let what = if summary.members.get(1).is_some_and(|second| second.weight > 0.0) {
        "standard error between members"
    } else {
        "Monte Carlo error"
    };
    writeln!(out, "stable     {stable}; the predictions' {what} is {:.2} of their sd", predictions.mc_error)?;
    if !summary.stacked {
        architecture(out, summary)?;
        chains(out, summary, label)?;
    }
    let arithmetic = summary.arithmetic.iter().map(|arithmetic| format!(" --arithmetic {arithmetic}"));
    let effort = summary.effort.filter(|&effort| effort != Effort::Normal).map(|effort| format!(" --effort {effort}"));
    let flags: String =
        arithmetic.chain(effort).chain((summary.budget > 1).then(|| format!(" --budget {}", summary.budget))).collect();
    writeln!(out, "time       {seconds:.1} s on {device}{}{flags}", if flags.is_empty() { "" } else { ", with" })?;
    if !summary.stacked {
        writeln!(out, "model      {}", summary.flags)?;
    }
    summary.caveats.iter().try_for_each(|caveat| writeln!(out, "caveat     {caveat}"))
}

/// The active inputs, in falling order of importance.
fn active(inputs: &[InputSummary]) -> Vec<&InputSummary> {
    let mut active: Vec<_> = inputs.iter().filter(|input| input.active > 0.5).collect();
    active.sort_by(|a, b| b.importance.total_cmp(&a.importance));
    active
}

/// The names of the first of those, for one of several outputs.
fn most_important(output: &Summary) -> String {
    let names = active(&output.inputs).into_iter().take(OUTPUT_INPUTS).map(|input| input.name.as_str());
    Vec::from_iter(names).join(", ").replace(char::is_control, " ")
}

/// How the chains of one posterior mixed. `label` names its σ.
fn chains(out: &mut impl Write, summary: &Summary, label: &str) -> Result<()> {
    let Summary { chains, warmup, draws, predictions, .. } = summary;
    let nested = predictions.nested_rhat.map_or(String::new(), |rhat| format!("; nested {rhat:.3}"));
    writeln!(out, "R-hat      median {:.3}, worst {:.3}{nested}", predictions.rhat_median, predictions.rhat_max)?;
    writeln!(out, "ESS        median {:.0}, least {:.0}", predictions.ess_median, predictions.ess_min)?;
    if let Some(noise) = summary.noise_mixing {
        writeln!(out, "           of the {label}: R-hat {:.3}, ESS {:.0}", noise.rhat, noise.ess)?;
    }
    let cause = match summary.stopped {
        Some(Stop::Cap) if summary.effort != Some(Effort::Thorough) => {
            "; stopped at the cap, which --effort or --draws lifts"
        }
        Some(Stop::Cap) => "; stopped at the cap, which --draws lifts",
        Some(Stop::Stable) if summary.stable => "; stopped once it was stable",
        Some(Stop::Modes) => "; stopped because the chains stay in different modes",
        Some(Stop::Time) => "; stopped by --max-time",
        _ => "",
    };
    let converged = if summary.converged { "yes" } else { "no" };
    writeln!(out, "converged  {converged}{cause}")?;
    let divergences = summary.divergences.map_or(String::new(), |count| format!("{count} divergent, "));
    writeln!(
        out,
        "chains     {chains} × ({warmup} warm-up + {draws} draws), {:.0}% accepted, {divergences}{} numerical failures",
        100.0 * summary.acceptance,
        summary.failed_proposals
    )?;
    if let Some(Compression { rows, acceptance, .. }) = summary.compression {
        writeln!(out, "compressed to {rows} rows; all the rows accepted {:.0}% of the iterations", 100.0 * acceptance)?;
    }
    Ok(())
}

/// One line for the members of each recipe.
fn members(out: &mut impl Write, members: &[MemberSummary]) -> Result<()> {
    let has_time = members[0].weight_ahead.is_some();
    writeln!(out, "\nmembers  weight{}  held-out RMSE  recipe", if has_time { "  ahead" } else { "" })?;
    for alike in members.chunk_by(|a, b| (&a.recipe, a.rmse) == (&b.recipe, b.rmse)) {
        let weight: f64 = alike.iter().map(|member| member.weight).sum();
        let rmse = alike[0].rmse.map(significant).unwrap_or_default();
        let ahead: Option<f64> = alike.iter().map(|member| member.weight_ahead).sum();
        let ahead = ahead.map(|weight| format!("  {weight:>5.2}")).unwrap_or_default();
        writeln!(out, "{:>7}  {weight:>6.2}{ahead}  {rmse:>13}  {}", alike.len(), alike[0].recipe)?;
    }
    Ok(())
}

/// The groups, and the strongest interactions.
fn together(out: &mut impl Write, Summary { groups, interactions, .. }: &Summary) -> Result<()> {
    let groups = groups.iter().map(|GroupSummary { name, importance, importance_interval: [low, high], .. }| {
        format!("group      {name}: {importance:.4} (95%: {low:.4} to {high:.4})")
    });
    let pairs =
        interactions.iter().take(INTERACTIONS).map(|Interaction { inputs: [first, second], importance, .. }| {
            format!("interact   {first} with {second}: {importance:.4}")
        });
    let lines: Vec<String> = groups.chain(pairs).map(|line| line.replace(char::is_control, " ")).collect();
    if lines.is_empty() { Ok(()) } else { writeln!(out, "\n{}", lines.join("\n")) }
}

/// The inputs that are not taken as they are. A long list has only the active ones.
fn maps(out: &mut impl Write, inputs: &[InputSummary]) -> Result<()> {
    let mut heading = "\ninputs     ";
    for input in inputs.iter().filter(|input| inputs.len() <= ALWAYS_LISTED || input.active > 0.5) {
        let name = input.name.replace(char::is_control, " ");
        let asinh = input.asinh.map(|[origin, width]| {
            let sign = if origin < 0.0 { '+' } else { '−' };
            let shifted =
                if origin == 0.0 { name.clone() } else { format!("({name} {sign} {})", significant(origin.abs())) };
            format!("{name} is on the scale of asinh({shifted} / {})", significant(width))
        });
        let cycles =
            input.periods.iter().map(|&period| format!("{name} has a cycle of period {}", significant(period)));
        for line in asinh.into_iter().chain(cycles) {
            writeln!(out, "{}{line}", std::mem::replace(&mut heading, "           "))?;
        }
    }
    Ok(())
}

/// What the linear part makes of the most important inputs that are active.
fn linear(out: &mut impl Write, inputs: &[InputSummary]) -> Result<()> {
    let mut heading = "\nlinear     ";
    for (name, effect) in
        active(inputs).iter().filter_map(|input| Some((&input.name, input.linear?))).take(LINEAR_EFFECTS)
    {
        writeln!(
            out,
            "{}{} {effect}",
            std::mem::replace(&mut heading, "           "),
            name.replace(char::is_control, " ")
        )?;
    }
    Ok(())
}

pub fn scores(out: &mut impl Write, scores: &Scores) -> Result<()> {
    match scores {
        Scores::Number(own) => score(out, own),
        Scores::Classes(own) => {
            writeln!(out, "rows         {}\nlog density  {}", own.rows, decimals(own.log_density))?;
            writeln!(out, "accuracy     {:.1}%", 100.0 * own.accuracy)
        }
        Scores::Several { responses } => responses.iter().try_for_each(|(name, own)| {
            writeln!(out, "== {} ==", name.escape_debug()).and_then(|()| self::scores(out, own))
        }),
    }
}

fn score(out: &mut impl Write, score: &Score) -> Result<()> {
    writeln!(out, "rows         {}", score.rows)?;
    writeln!(out, "RMSE         {}", significant(score.rmse))?;
    writeln!(out, "MAE          {}", significant(score.mae))?;
    writeln!(out, "log density  {}", decimals(score.log_density))?;
    writeln!(out, "CRPS         {}", significant(score.crps))?;
    score.auc.map_or(Ok(()), |auc| writeln!(out, "AUC          {auc:.3}"))?;
    writeln!(
        out,
        "coverage     {:.1}% within their {}% interval",
        100.0 * score.coverage,
        (1e8 * score.level).round() / 1e6
    )
}

pub fn comparison(out: &mut impl Write, Comparison { rows, runs, notes, .. }: &Comparison) -> Result<()> {
    let width = runs.iter().map(|run| run.name.escape_debug().count()).max().unwrap_or(0).max("run".len());
    writeln!(out, "{:width$}  log density  difference  its error  rows", "run")?;
    for Compared { name, log_density, difference, difference_error, held_out, .. } in runs {
        let [own, difference, error] = [log_density, difference, difference_error].map(|figure| decimals(*figure));
        let kind = if *held_out { "held out" } else { "left out" };
        writeln!(
            out,
            "{:width$}  {own:>11}  {difference:>10}  {error:>9}  {rows} {kind}",
            name.escape_debug().to_string()
        )?;
    }
    notes.iter().try_for_each(|note| writeln!(out, "caveat  {note}"))
}

/// Without a live hidden node it would only repeat the active inputs.
fn structure(out: &mut impl Write, Structure { probability, nodes, .. }: &Structure) -> Result<()> {
    if nodes.len() > 1 {
        writeln!(out, "\nnode  importance  fed by, in {:.0}% of the draws", 100.0 * probability)?;
        for node in nodes {
            let inputs = node.inputs.join(", ").replace(char::is_control, " ");
            writeln!(out, "{:4}  {:>10.4}  {inputs}", node.name, node.importance)?;
        }
    }
    Ok(())
}

fn validation(
    out: &mut impl Write,
    Validation { rmse, r2, coverage, auc, log_density, inflation, ahead, .. }: &Validation,
    summary: &Summary,
) -> Result<()> {
    let (rmse, r2) = (significant(*rmse), decimals(*r2));
    let (coverage, label) = (100.0 * coverage, summary.unseen().replace('-', " "));
    match auc {
        Some(auc) => write!(out, "{label}   AUC {auc:.3}, log probability {log_density:.3}, RMSE {rmse}")?,
        // The intervals were widened until they held these very rows.
        None if inflation.is_some() => write!(out, "{label}   RMSE {rmse}, R² {r2}")?,
        None => write!(out, "{label}   RMSE {rmse}, R² {r2}, {coverage:.1}% within their 95% interval")?,
    }
    summary.validated_by.as_ref().map_or(Ok(()), |name| write!(out, ", by {}", name.escape_debug()))?;
    writeln!(out)?;
    ahead.iter().try_for_each(|own| {
        let (rmse, coverage) = (significant(own.rmse), 100.0 * own.coverage);
        writeln!(
            out,
            "ahead      RMSE {rmse}, {coverage:.1}% within their 95% interval, on {} rows of the last spans of time",
            own.rows
        )
    })
}

/// The depths and the widths, where they were sampled.
fn architecture(out: &mut impl Write, summary: &Summary) -> Result<()> {
    for (depth, evidence) in &summary.depth_evidence {
        let probability = summary.depth[depth];
        let error = summary.depth_error[depth];
        let [lower, upper] = evidence.bracket;
        writeln!(
            out,
            "depth {depth:<4} {probability:.3} ± {error:.3}, log evidence {:.1} (forward {lower:.1}, reverse {upper:.1})",
            evidence.log_evidence
        )?;
    }
    for (depth, layers) in &summary.widths {
        for (layer, widths) in (1..).zip(layers) {
            let widths: Vec<_> = widths.iter().map(|(width, share)| format!("{width}: {share:.2}")).collect();
            writeln!(out, "width      {} (layer {layer} of {depth})", widths.join(", "))?;
        }
    }
    Ok(())
}

/// The inputs by falling importance. A long list stops after the last one that may be active.
fn inputs(out: &mut impl Write, inputs: &[InputSummary]) -> Result<()> {
    let mut sorted: Vec<_> = inputs.iter().collect();
    sorted.sort_by(|a, b| b.importance.total_cmp(&a.importance));
    let doubtful = sorted.iter().rposition(|input| input.active >= 0.05).map_or(0, |last| last + 1);
    let (listed, rest) = sorted.split_at(doubtful.max(ALWAYS_LISTED).min(sorted.len()));
    let names: Vec<String> = listed.iter().map(|input| input.name.replace(char::is_control, " ")).collect();
    let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).max("input".len());
    writeln!(out, "{:width$}  importance      95% interval  P(active)      ±   prior   alone", "input")?;
    for (name, input) in names.iter().zip(listed) {
        let bar = "#".repeat((input.importance.min(1.0) * BAR).ceil() as usize);
        let mark = if input.active > 0.5 { format!("  active {bar}") } else { String::new() };
        let [low, high] = input.importance_interval;
        let prior = input.active_prior.map(|prior| format!("{prior:.4}")).unwrap_or_default();
        let alone = input.main_effect.map_or(" ".repeat(6), |effect| format!("{effect:.4}"));
        writeln!(
            out,
            "{name:width$}  {:>10.4}  {low:.4} to {high:.4}  {:>9.2}  {:>5.2}  {prior:>6}{}",
            input.importance,
            input.active,
            input.active_error,
            format!("  {alone}{mark}").trim_end()
        )?;
    }
    if !rest.is_empty() {
        writeln!(out, "and {} more, each with P(active) below 0.05", rest.len())?;
    }
    Ok(())
}

/// Three decimals, unless the number is large.
fn decimals(value: f64) -> String {
    if value.abs() < 1e4 { format!("{value:.3}") } else { format!("{value:.2e}") }
}

/// Three significant digits.
pub fn significant(value: f64) -> String {
    if value == 0.0 {
        "0".to_owned()
    } else if (1e-4..1e6).contains(&value) {
        format!("{value:.*}", (2.0 - value.log10().floor()).max(0.0) as usize)
    } else {
        format!("{value:.2e}")
    }
}

pub fn devices(out: &mut impl Write) -> Result<()> {
    writeln!(out, "cpu  {} threads", std::thread::available_parallelism().map_or(1, usize::from))?;
    let adapters = dhgp::adapters();
    for (index, adapter) in adapters.iter().enumerate() {
        let float64 = if adapter.float64 { "float64" } else { "no float64" };
        let software = if adapter.software { ", software adapter (never chosen by --device auto)" } else { "" };
        let used = if index == 0 { ", used unless --adapter picks another" } else { "" };
        writeln!(out, "gpu  {index}  {}: {}, {float64}{software}{used}", adapter.name, adapter.backend)?;
    }
    if adapters.is_empty() {
        writeln!(out, "gpu  none found; a GPU needs a Vulkan, Metal or DirectX 12 driver")?;
    }
    dhgp::unusable_adapters().iter().try_for_each(|adapter| writeln!(out, "not usable: {adapter}"))
}
