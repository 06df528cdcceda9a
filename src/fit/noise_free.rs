//! Settles whether a fit takes its response as free of noise, and what follows for its options.

use std::collections::HashMap;

use faer::Mat;
use rand::seq::SliceRandom;

use crate::data::{RESPONSE_REACH, Rows, Scaling, Table, bulk, first_copies, row_key};
use crate::error::{Result, refuse};
use crate::linalg::{Cholesky, cross_product, times};
use crate::options::{Compress, Device, Knots, Linear, Local, Noise, Spec};
use crate::progress::Event;
use crate::random::{Purpose, stream};
use crate::search::shows_no_noise;
use crate::stats::distinct;

/// `auto` looks for it in no fewer rows than this, and among no more inputs.
const MIN_ROWS: usize = 5;
const MAX_INPUTS: usize = 100;
/// Rows with the same inputs may differ by this many nuggets, as rounded responses do.
const NUGGETS: f64 = 10.0;

/// Why the table cannot be that of a function of its inputs, if it cannot.
pub fn contradiction(table: &Table, spec: &Spec) -> Option<String> {
    let d = table.variables.len();
    let y = table.column(d);
    let [low, high] = [f64::min, f64::max].map(|end| y.iter().copied().fold(f64::NAN, end));
    let tolerance = NUGGETS * spec.tuning.interpolation.nuggets[0] * (high / 2.0 - low / 2.0);
    let mut seen = HashMap::new();
    let name = |row: usize| table.place(row) + 1;
    (0..table.rows()).find_map(|row| {
        let inputs = || table.row(row).iter().zip(&table.variables).filter(|(_, variable)| !variable.identifier);
        if let Some((_, variable)) = inputs().find(|(value, _)| value.is_nan()) {
            return Some(format!("row {} lacks {:?}. Fill it in, or pass --missing drop", name(row), variable.name));
        }
        let first = *seen.entry(row_key(inputs().map(|(&value, _)| value))).or_insert(row);
        ((y[first] - y[row]).abs() > tolerance).then(|| {
            format!(
                "rows {} and {} have the same inputs, and the responses {} and {}. Pass --noise constant",
                name(first),
                name(row),
                y[first],
                y[row]
            )
        })
    })
}

/// The `spec` without noise, if `--noise auto` finds none.
pub fn noticed(table: &Table, spec: &Spec, observer: &mut dyn FnMut(Event)) -> Spec {
    if !is_noticed(table, spec) {
        return spec.clone();
    }
    let note = "the response shows no noise, so the fit interpolates it; --noise constant allows for some";
    observer(Event::Note(note.into()));
    let linear = if spec.linear == Linear::Auto && is_plane(table) { Linear::Yes } else { spec.linear };
    spec.with(|own| (own.noise, own.linear) = (Noise::Known(0.0), linear))
}

/// Whether a plane goes through more responses than it has to, but for their rounding. Without noise no rows are held out to say so.
fn is_plane(table: &Table) -> bool {
    const ROUNDING: f64 = 1e-5;
    let scaling = Scaling::identity(table, table.variables.clone()).onto(1.0);
    let Rows { x, y, .. } = scaling.rows(table, &Vec::from_iter(0..table.rows()));
    let design = Mat::from_fn(y.len(), x.dim() + 1, |i, j| if j < x.dim() { x.at(i, j) } else { 1.0 });
    let fits = |factor: Cholesky| {
        let fitted = times(design.as_ref(), &factor.solve_upper(&factor.solve_lower(&times(design.transpose(), &y))));
        fitted.iter().zip(&y).all(|(fitted, y)| (fitted - y).abs() < ROUNDING)
    };
    y.len() > design.ncols() + 1 && Cholesky::new(cross_product(design.as_ref()), 1e-9).is_some_and(fits)
}

/// Whole numbers are rounded or counted, which is noise; and beside a far response,
/// any noise looks like none.
fn is_noticed(table: &Table, spec: &Spec) -> bool {
    let d = table.variables.len();
    let is_open = spec.noise == Noise::Auto
        && !spec.is_plain()
        && spec.likelihood.family().is_none()
        && spec.event.is_none()
        && !spec.transform.rescales()
        && spec.local != Local::Yes
        && spec.compress != Compress::Yes
        && spec.knots == Knots::Auto
        && spec.jitter.is_none();
    // A record over time is no simulator, however smooth.
    let is_bare = table.time().is_none() && table.blocks.is_none() && table.auxiliary.listed().next().is_none();
    let is_small = table.rows() >= MIN_ROWS
        && spec.has_knots_for(table.rows())
        && table.variables.iter().map(|variable| variable.width()).sum::<usize>() <= MAX_INPUTS;
    if !(is_open && is_bare && is_small) {
        return false;
    }
    let y = table.column(d);
    let [low, high] = bulk(&y);
    // Past 2^53 every float is whole, which says nothing of counts.
    if y.iter().all(|y| y.fract() == 0.0 && y.abs() < 2f64.powi(53))
        || y.iter().any(|y| !(low..=high).contains(y))
        || !nugget_resolves(&y, spec)
        || contradiction(table, spec).is_some()
    {
        return false;
    }
    let scaling = Scaling::identity(table, table.variables.clone()).onto(spec.reach.unwrap_or(RESPONSE_REACH));
    // A copy of a row repeats its noise too, so it is no evidence that there is none.
    let first = first_copies(table);
    let mut order: Vec<usize> = (0..table.rows()).filter(|&row| first[row] == row).collect();
    order.shuffle(&mut stream(spec.model_seed, Purpose::RowOrder, 0));
    shows_no_noise(spec, &scaling.rows(table, &order))
}

/// Whether the responses have enough different values, and those span many nuggets without their few widest gaps. Groups that
/// lie far apart make the nugget larger than any noise within them.
fn nugget_resolves(y: &[f64], spec: &Spec) -> bool {
    let values = distinct(y);
    let mut gaps: Vec<f64> = values.windows(2).map(|pair| pair[1] / 2.0 - pair[0] / 2.0).collect();
    gaps.sort_unstable_by(f64::total_cmp);
    let nugget = spec.tuning.interpolation.nuggets[0] * gaps.iter().sum::<f64>();
    values.len() >= MIN_ROWS && gaps[..gaps.len() * 9 / 10].iter().sum::<f64>() > NUGGETS * nugget
}

/// Under `--noise 0`, refuses a table that rules it out, and turns off what a fit that `interpolates` has no use for.
pub fn settled(table: &Table, spec: &Spec, interpolates: bool, observer: &mut dyn FnMut(Event)) -> Result<Spec> {
    if !spec.is_noise_free() {
        return Ok(spec.clone());
    }
    if let Some(cause) = contradiction(table, spec) {
        refuse!("--noise 0 needs one response for each row of inputs, but {cause}");
    }
    if !interpolates {
        if spec.reach.is_some_and(|reach| reach > 1.0) {
            refuse!("--reach must be at most 1 where there are more rows than knots");
        }
        observer(Event::Note(
            "there are more rows than knots, so what those miss counts as noise; --knots all interpolates up to 4000"
                .into(),
        ));
        return Ok(spec.clone());
    }
    if spec.local == Local::Yes || spec.compress == Compress::Yes || table.blocks.is_some() {
        refuse!(
            "--noise 0 interpolates this table, so it does not go with --local yes, --compress yes or --validate-by"
        );
    }
    if spec.device == Device::Gpu || spec.adapter.is_some() {
        observer(Event::Note("a fit that interpolates needs all the digits of float64, and runs on the CPU".into()));
    }
    Ok(spec.with(|own| {
        (own.local, own.compress) = (Local::No, Compress::No);
        (own.device, own.adapter, own.gpu_search) = (Device::Cpu, None, false);
    }))
}
