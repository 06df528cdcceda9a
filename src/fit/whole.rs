//! The steps of a whole fit.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::checkpoint::{Checkpoint, Checkpointer, Reached, Whole};
use super::member::{self, Devices, View};
use super::prepare::constant_noise;
use super::trials::Trials;
use super::update::{Start, carry};
use super::{device, footprint, noise_free, outputs, rounds};
use crate::clock::{Clock, Deadline};
use crate::data::{RESPONSE_REACH, Scaling, Table};
use crate::error::Result;
use crate::options::{Effort, LinearRole, Noise, Options, Recipe, Scale, Size, Spec, Transform};
use crate::posterior::{check_groups, measure_effects};
use crate::progress::{Event, warn};
use crate::search::Warm;
use crate::store::{Folder, Member, Run, Stop};
use crate::threads::with_threads;
use crate::warning::WarningKind;

/// Below this many rows a run is one posterior, which reports leave-one-out. Folds only choose its recipe, and below
/// `MIN_FOLDED_ROWS` there are none.
const MIN_ENSEMBLE_ROWS: usize = 30;
const MIN_FOLDED_ROWS: usize = 10;

/// Fits `table`: an ensemble, or one posterior if the [options](Options::members) ask for that. `observer` hears of the progress.
///
/// The same table, options and device give the same draws, unless a time limit shortens the fit.
pub fn fit(table: &Table, options: &Options, mut observer: impl FnMut(Event) + Send) -> Result<Run> {
    start(Cow::Borrowed(table), options, &mut observer)
}

/// The same, but an owned table is freed as soon as it can be.
pub fn start(table: Cow<Table>, options: &Options, observer: &mut (dyn FnMut(Event) + Send)) -> Result<Run> {
    options.validate()?;
    let checkpoint = Checkpoint::new(&table, options)?;
    with_threads(footprint::threads(&table, &checkpoint.spec), || run(table, checkpoint, None, device::open, observer))
}

/// Takes a fit from its checkpoint to its end. With a `folder` it writes further checkpoints there.
pub fn run(
    table: Cow<Table>,
    checkpoint: Checkpoint,
    folder: Option<&Folder>,
    open: device::Opener,
    observer: &mut (dyn FnMut(Event) + Send),
) -> Result<Run> {
    check_groups(&checkpoint.spec.groups, &table.variables)?;
    match checkpoint.whole.clone() {
        Some(whole) => outputs::run(&table, (whole, checkpoint), folder, open, observer),
        None => one_output(table, checkpoint, folder, open, observer),
    }
}

/// The same for a table of one response that is a number or has two levels.
pub(super) fn one_output(
    table: Cow<Table>,
    checkpoint: Checkpoint,
    folder: Option<&Folder>,
    open: device::Opener,
    observer: &mut (dyn FnMut(Event) + Send),
) -> Result<Run> {
    let mut checkpoint = checkpoint;
    if checkpoint.scaling.as_ref().is_some_and(Scaling::has_target_encoding) {
        observer(Event::Note(
            "the model is searched for again, because a category of many levels now gets random intercepts".into(),
        ));
        checkpoint = Checkpoint { scaling: None, choice: None, length: None, reached: Reached::Start, ..checkpoint };
    }
    let taken = Duration::try_from_secs_f64(checkpoint.seconds - checkpoint.limit_from).unwrap_or_default();
    let began = Instant::now().checked_sub(taken).unwrap_or_else(Instant::now);
    let stop = checkpoint.spec.stop.clone();
    let clock = Clock { began, limit: checkpoint.spec.max_time, stop: stop.as_deref() };

    let Start { spec, so_far, warm, stack } = begin(&table, &checkpoint, observer)?;
    let is_open = checkpoint.choice.is_none() && spec.recipe.is_none() && warm.is_none();
    let mut checkpointer = Checkpointer::new(Checkpoint { spec: spec.clone(), stack, ..checkpoint }, clock, folder);
    let mut devices = Devices { open, offer: None };
    if so_far.is_some() || (is_open && has_folds(&table, &spec)) {
        let is_ensemble = !spec.is_one_posterior() && table.rows() >= MIN_ENSEMBLE_ROWS;
        let mut trials = Trials::new(&table, &spec, is_ensemble, clock, open, observer)?;
        if is_ensemble && so_far.is_none() {
            trials.earn_budget()?;
            checkpointer.checkpoint.spec = trials.spec.clone();
        }
        devices.offer = Some(trials.offer.clone());
        match rounds::play(&trials, so_far, &mut checkpointer)? {
            Some(judged) if is_ensemble => {
                let (run, leader) = rounds::take_in(&trials, judged, &mut checkpointer)?;
                return conclude(run, checkpointer.into_last_of(leader), folder, clock);
            }
            Some(ref judged @ Run { stack: Some(ref stack), .. }) => {
                let (checkpoint, stack) = (&mut checkpointer.checkpoint, stack.clone());
                let searches_further = trials.menu.further_search(judged).is_some();
                let recipe = match stack.entries[0].recipe {
                    // The deep part then finds what the small members could not show.
                    own @ Recipe { linear: LinearRole::Alone, .. } => {
                        Recipe { linear: LinearRole::Added, depth: None, ..own }
                    }
                    own => own,
                };
                checkpoint.spec = spec.of_recipe(Recipe { size: None, searches_further, ..recipe });
                checkpoint.stack = (table.rows() >= MIN_ENSEMBLE_ROWS || table.blocks.is_some()).then_some(stack);
                checkpoint.rounds = None;
            }
            _ => {}
        }
    }
    let (run, checkpoint) = one_posterior(table, warm, checkpointer, devices, observer)?;
    conclude(run, checkpoint, folder, clock)
}

/// What a fit goes on from, with all settled that the table alone decides.
fn begin(table: &Table, checkpoint: &Checkpoint, observer: &mut dyn FnMut(Event)) -> Result<Start> {
    let Checkpoint { spec, rounds, stack, choice, .. } = checkpoint;
    let start = match &spec.previous {
        Some(bytes) => carry(&Run::from_bytes(bytes)?, table, spec, observer)?,
        None => {
            let so_far = rounds.as_ref().map(|bytes| Run::from_bytes(bytes)).transpose()?;
            Start { spec: spec.clone(), so_far, warm: None, stack: stack.clone() }
        }
    };
    let is_new = choice.is_none() && start.so_far.is_none() && start.warm.is_none();
    let spec = if is_new { noise_free::noticed(table, &start.spec, observer) } else { start.spec.clone() };
    let interpolates = choice.as_ref().map_or(spec.interpolates(table.rows()), |choice| choice.model.interpolates());
    let spec = noise_free::settled(table, &spec, interpolates, observer)?;
    let Some(sd) = constant_noise(table, &spec)? else { return Ok(Start { spec, ..start }) };
    let fact = format!("the response {:?} is {} in every row", table.target, table.response(0));
    warn(observer, WarningKind::ConstantResponse, format!("{fact}, and so is every prediction"));
    let spec = spec.with(|own| {
        own.noise = if table.auxiliary.noise.is_some() { own.noise } else { Noise::Known(sd) };
        (own.transform, own.depth) = (Transform::None, Size::Fixed(0));
        own.reach = (own.scale == Scale::Auto).then_some(RESPONSE_REACH);
    });
    Ok(Start { spec, ..start })
}

/// The paper's model has folds only for the figures of `--validate-by`. Without noise they would say little, and cost knots.
fn has_folds(table: &Table, spec: &Spec) -> bool {
    let varies = (0..table.rows()).any(|row| table.response(row) != table.response(0));
    let is_wanted = !spec.is_plain() && !spec.is_noise_free() && table.rows() >= MIN_FOLDED_ROWS;
    varies && (is_wanted || table.blocks.is_some())
}

/// The run of one member on all the rows, and its last checkpoint.
fn one_posterior(
    table: Cow<Table>,
    warm: Option<Warm>,
    checkpointer: Checkpointer,
    devices: Devices,
    observer: &mut (dyn FnMut(Event) + Send),
) -> Result<(Run, Checkpoint)> {
    let (variants, mut checkpoint) = member::fit(View { table, whole: None, warm }, checkpointer, devices, observer)?;
    // Without folds, leave-one-out decides on the local component. An extension of the run keeps that choice.
    let density = |member: &Member| member.record.validation.as_ref().map_or(0.0, |seen| seen.log_density);
    let best = variants.into_iter().rev().max_by(|a, b| density(a).total_cmp(&density(b)));
    let run = Run::of(best.into_iter().map(|member| (1.0, Arc::new(member))).collect(), checkpoint.stack.take());
    if run.leader().record.stopped != Some(Stop::Time) {
        checkpoint.spec = checkpoint.spec.with_local(run.leader().record.local.is_some());
    }
    Ok((run, checkpoint))
}

/// Measures the leading member's main effects and interactions, and gives the run its fit's last `checkpoint`.
fn conclude(mut run: Run, mut checkpoint: Checkpoint, folder: Option<&Folder>, clock: Clock) -> Result<Run> {
    let (spec, began) = (&checkpoint.spec, Instant::now());
    if !clock.past(Deadline::End) || !spec.groups.is_empty() {
        let brief = spec.effort == Effort::Quick || spec.max_time.is_some() || run.ensemble().is_some();
        run.leader_mut().record.effects = measure_effects(run.leader(), &spec.groups, brief)?;
    }
    run.leader_mut().record.seconds = checkpoint.seconds + began.elapsed().as_secs_f64();
    if let Some(whole) = &mut checkpoint.whole {
        // The first output holds the table for all.
        checkpoint.table.take_if(|_| whole.current != Some(0));
        *whole = Whole::new(whole.asked.clone());
    }
    run.last_checkpoint = Some(checkpoint.encode(folder.map(|folder| folder.path.as_path()), true)?);
    run.unsaved = checkpoint.unsaved(folder);
    Ok(run)
}

/// A finished run's rows, read again, and its tuned chains.
#[cfg(test)]
pub fn reopened(
    run: &Run,
) -> Result<(crate::data::Rows, crate::sampler::depth_mixture::DepthMixture<crate::sampler::snapshot::ChainSnapshot>)> {
    let Checkpoint { origin: Some(origin), reached: super::checkpoint::Reached::Sampling(tuned, _), .. } =
        Checkpoint::of(run, "the run")?
    else {
        crate::error::refuse!("the run is not a finished fit of a file")
    };
    let order: Vec<usize> = (0..run.leader().record.rows).collect();
    Ok((run.leader().record.scaling.rows(&origin.read_again()?, &order), tuned.mixture))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::device::Opened;
    use super::*;
    use crate::compute::gpu::testing::breakable;
    use crate::compute::{Fallback, Routed};
    use crate::options::Knots;
    use crate::progress::{Progress, Stage};
    use crate::testing::{Watched, rng, rows};
    use crate::warning::WarningKind;

    #[test]
    fn a_gpu_that_is_lost_among_the_draws_costs_a_warning_and_no_draw() {
        static PASSES: AtomicUsize = AtomicUsize::new(0);
        static FUSE: AtomicUsize = AtomicUsize::new(usize::MAX);
        let open: device::Opener = |_, _, data, _, _, _| {
            let (gpu, lose) = breakable(data);
            let fuse = move |_: &mut _| {
                if PASSES.fetch_add(1, Ordering::Relaxed) == FUSE.load(Ordering::Relaxed) {
                    lose();
                }
            };
            let device = Box::new(Fallback::new(Box::new(Watched::new(gpu, fuse)), Routed::cpu(data)));
            Ok(Opened { device, name: "GPU".into(), card: None })
        };
        let data = rows(60, 2, &mut rng(0));
        let table = Table::new(&["a", "b"], &data.x.rows(60), "y", &data.y).unwrap();
        let options = Options {
            knots: Knots::Fixed(4, 6),
            plain: true,
            chains: Some(2),
            warmup: Some(4),
            draws: Some(8),
            ..Options::default()
        };
        let whole =
            run(Cow::Borrowed(&table), Checkpoint::new(&table, &options).unwrap(), None, open, &mut |_| {}).unwrap();

        let mut warnings = Vec::new();
        let mut observer = |event| match event {
            Event::Progress(Progress { stage: Stage::Sampling, iteration: 3, .. }) => {
                FUSE.store(PASSES.load(Ordering::Relaxed) + 5, Ordering::Relaxed);
            }
            Event::Warning(warning) => warnings.push(warning),
            _ => {}
        };
        let broken =
            run(Cow::Borrowed(&table), Checkpoint::new(&table, &options).unwrap(), None, open, &mut observer).unwrap();
        assert!(matches!(&warnings[..], [warning] if warning.to_string().contains("on the CPU")), "{warnings:?}");
        assert_eq!(warnings[0].kind, WarningKind::Device);
        assert_eq!((broken.leader().record.device.as_str(), broken.leader().states.len()), ("GPU, then cpu", 16));
        assert!(
            broken.leader().states[..6] == whole.leader().states[..6]
                && broken.leader().states[14..] != broken.leader().states[4..6]
        );
        assert!(broken.leader().record.counts.iter().all(|counts| counts.trajectories == 8 && counts.failed == 0));
    }
}
