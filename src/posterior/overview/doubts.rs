//! What to doubt in a run, and the one command that would help.

use std::path::Path;

use super::Part;
use crate::options::Effort;
use crate::posterior::Summary;
use crate::posterior::caveats::{MAX_UNRELIABLE, stand_ins};
use crate::store::{Run, Stop};
use crate::text::sentence;
use crate::warning::WarningKind::{self, *};

/// The warnings about the chains, whose figures only the details give.
const OF_CHAINS: [WarningKind; 8] = [
    ChainsDisagree,
    FewEffectiveDraws,
    NoiseMixing,
    UncertainDepth,
    LowAcceptance,
    Divergences,
    FailedProposals,
    UncertainInputs,
];
/// The most sets of inputs that stand in for each other which are named.
const MAX_SETS: usize = 2;

fn has(summary: &Summary, kinds: &[WarningKind]) -> bool {
    summary.warnings.iter().any(|own| kinds.contains(&own.kind))
}

pub fn part(summary: &Summary) -> Part {
    let is_quick = summary.effort == Some(Effort::Quick);
    let is_unsettled = has(summary, &OF_CHAINS) || !summary.stable && !summary.stacked;
    let plain = [
        (is_quick, "This is a quick fit: its importance is rough, and a normal fit often predicts better."),
        (
            !is_quick && summary.stacked && !summary.stable,
            "Another --seed may give a somewhat different fit. The error above holds, but take the importance as rough.",
        ),
        (!is_quick && is_unsettled, "The sampling has not settled, so the intervals and the importance may be off."),
        (
            has(summary, &[FewKnots]),
            "The model is too coarse for so little noise, which widens its intervals; more --knots refine it.",
        ),
        (
            summary.validation.as_ref().is_some_and(|own| own.unreliable > MAX_UNRELIABLE),
            "The error above is from approximate cross-validation, and may be a little too low.",
        ),
    ];
    let of_data = summary
        .warnings
        .iter()
        .filter(|own| !OF_CHAINS.contains(&own.kind) && ![QuickFit, FewKnots].contains(&own.kind));
    let of_data = of_data.map(ToString::to_string).chain(stand_ins(summary).into_iter().take(MAX_SETS));
    let plain = plain.into_iter().filter(|own| own.0).map(|own| own.1.to_owned());
    let mut sentences = Vec::from_iter(of_data.map(|own| sentence(&own)).chain(plain));
    if sentences.is_empty() {
        sentences.push("The checks found no fault. The error above holds for new rows that are like these.".into());
    }
    Part { heading: "What to doubt".into(), table: Vec::new(), sentences }
}

pub fn next(run: &Run, summary: &Summary, folder: Option<&Path>) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "/._-".contains(letter);
    let folder = folder.map(|own| own.display().to_string());
    let folder =
        folder.map(|own| if own.chars().all(is_plain) { own } else { format!("'{}'", own.replace('\'', r"'\''")) });
    // A merged run cannot be resumed.
    let resumed = folder.as_ref().filter(|_| run.last_checkpoint.is_some());
    let longer = |flags: String, gain: &str| match resumed {
        Some(folder) => format!("`dhgp resume {folder} {flags}` {gain}."),
        None => format!("a new fit with {flags} {gain}."),
    };
    let is_unsettled = has(summary, &OF_CHAINS) || !summary.stable;
    match (summary.effort, &folder) {
        (_, Some(folder)) if has(summary, &[Unfinished]) => format!("`dhgp resume {folder}` finishes the fit."),
        _ if has(summary, &[Leakage]) => {
            "a new fit that is told to --ignore the input which gives the response away.".into()
        }
        _ if has(summary, &[TimeLimit]) => "a new fit with a longer --max-time gets closer.".into(),
        (Some(Effort::Quick), _) => longer("--effort normal".into(), "gives a closer fit"),
        (Some(Effort::Normal), _) if is_unsettled && summary.stacked => {
            longer("--effort thorough".into(), "gives a steadier fit")
        }
        _ if is_unsettled && summary.stopped == Some(Stop::Modes) => "a new fit with more --chains is steadier.".into(),
        _ if is_unsettled && !summary.stacked => {
            longer(format!("--draws {}", (2 * summary.draws).max(500)), "samples for longer")
        }
        (_, Some(folder)) => format!("`dhgp report {folder}` draws each input's effect and the checks."),
        (_, None) => "the report draws each input's effect and the checks.".into(),
    }
}
