//! Opens a run, and checks that its parts fit together.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use half::f16;
use serde::Deserialize;
use serde_bytes::ByteBuf;
use serde_json::Value;

use super::folder::read_file;
use super::integrity::{Identity, file_checksum, manifest_checksum, unseal};
use super::schema::{self, FORMAT, Manifest};
use super::stored::Stored;
use super::{
    CHAINS, CHECKPOINT, CHECKS, Excerpt, IMPORTANCE, Joint, LEFT_OUT, LeftOut, LooCheck, MANIFEST, Member, OUTPUTS,
    PROBES, ROWS, Record, Run, SHAPES, STACK, STATES, STATS, TRAINING,
};
use crate::data::{Format, Points, Rows, Variable};
use crate::error::OpenError;
use crate::local::Component;
use crate::model::{Shape, State};
use crate::options::MIN_DRAWS;

/// A result whose error says what is wrong with the files.
type Checked<T> = Result<T, String>;
/// Gives the bytes of a run's file by its name.
type Source<'a> = &'a dyn Fn(&str) -> io::Result<Vec<u8>>;

impl Run {
    /// Opens a folder that this or an earlier version wrote.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, OpenError> {
        let folder = folder.as_ref();
        let outdated = folder.join(CHECKPOINT).exists();
        let manifest =
            read_file(folder, MANIFEST).map_err(|source| OpenError::Read { folder: folder.to_owned(), source });
        let what = format!("the run folder {}", folder.display());
        match manifest.and_then(|manifest| read(&what, &manifest, &|name| read_file(folder, name))) {
            Err(OpenError::Read { .. } | OpenError::Damaged { .. }) if outdated => {
                Err(OpenError::Unfinished { folder: folder.to_owned() })
            }
            run => Ok(Self {
                outdated,
                unsaved: super::Unsaved { folder: folder.canonicalize().ok(), table: None },
                ..run?
            }),
        }
    }

    /// Opens what [`to_bytes`](Self::to_bytes) gave in this or an earlier version.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, OpenError> {
        const WHAT: &str = "the saved run";
        read_packed(WHAT, &unseal(bytes, WHAT)?)
    }

    /// Whether a file has the name and the columns of the table that the run was fitted to.
    pub fn may_be_fitted_to(&self, path: impl AsRef<Path>) -> bool {
        let path = path.as_ref();
        let name = path.file_name().map(|name| name.to_string_lossy().into_owned());
        path.is_file() && name == self.leader().record.table && self.test_reader(path, &Format::default()).is_ok()
    }
}

fn read_packed(what: &str, files: &BTreeMap<String, ByteBuf>) -> Result<Run, OpenError> {
    let source = |name: &str| files.get(name).map(|file| file.to_vec()).ok_or(io::ErrorKind::NotFound.into());
    read(what, &source(MANIFEST).unwrap_or_default(), &source)
}

/// `what` names the run in an error.
pub(super) fn read(what: &str, manifest: &[u8], source: Source) -> Result<Run, OpenError> {
    let damaged = |cause: String| OpenError::Damaged { what: what.to_owned(), cause };
    let unparsed = |error| damaged(format!("{MANIFEST}: {error}"));
    let mut fields: Value = serde_json::from_slice(manifest).map_err(unparsed)?;
    let format = match u32::deserialize(&fields["format"]) {
        Ok(format @ 1..=FORMAT) => format,
        Ok(format @ 1..) => return Err(OpenError::NewerFormat { what: what.to_owned(), format }),
        _ => return Err(damaged(format!("{MANIFEST} names no format"))),
    };
    if let Some(name) =
        fields.pointer("/model/likelihood").filter(|&name| crate::Likelihood::deserialize(name).is_err())
    {
        let likelihood = name.as_str().map_or(name.to_string(), str::to_owned);
        return Err(OpenError::UnknownLikelihood { what: what.to_owned(), likelihood });
    }
    let checksum = fields.as_object_mut().and_then(|fields| fields.remove("checksum"));
    let record = schema::Record::deserialize(&fields).map_err(unparsed)?;
    let run = assemble(Manifest::deserialize(&fields).map_err(unparsed)?, record, source).map_err(damaged)?;
    match checksum {
        None if format == 1 => cross_check(&run).map_err(damaged)?,
        Some(checksum) if checksum == manifest_checksum(&fields) => {}
        _ => return Err(damaged(format!("{MANIFEST} does not match its checksum, so it has been edited"))),
    }
    Ok(run)
}

/// Format 1 has no checksum of its manifest, and no useful one of its chains, but it holds the model more than once.
fn cross_check(run: &Run) -> Checked<()> {
    let record = &run.leader().record;
    if !record.flags.contains(&format!("--alpha {} ", record.model.alpha)) {
        return Err(format!("{MANIFEST}: the model's \"alpha\" is not that of its flags, so it has been edited"));
    }
    let Some(bytes) = &run.last_checkpoint else { return Ok(()) };
    match unseal::<Identity>(bytes, CHAINS).map_err(|error| error.to_string())?.mismatch(record) {
        Some(field) => {
            Err(format!("{MANIFEST} and {CHAINS} differ in {field:?}: one has been edited, or is another run's"))
        }
        None => Ok(()),
    }
}

fn assemble(manifest: Manifest, record: schema::Record, source: Source) -> Checked<Run> {
    let Manifest { format, draws, shapes, excerpt: [with_inputs, with_checks], left_out, checksums } = manifest;
    let files = Files { format, checksums, source };
    let shapes = shapes.restore();
    let mut record = record.restore();
    if record.scaling.variables.is_empty() {
        record.scaling.variables = record.scaling.inputs.iter().map(|column| Variable::numeric(&column.name)).collect();
    }
    check(&record, &shapes, draws)?;
    let d = record.scaling.inputs.len();
    let draws = draws.saturating_mul(record.chains);
    let states = states(&files, &shapes, draws)?;
    let probes = record.probe_rows.len() / d;
    let at_probes = files.numbers(PROBES, draws * probes, f64::from_le_bytes)?;
    let variables = record.scaling.variables.len();
    let importance = files.numbers(IMPORTANCE, record.importance_draws.len() * variables, f16::from_le_bytes)?;
    let mut values = states.iter().flat_map(|state| &state.values).chain(&at_probes);
    if !(values.all(|value| value.is_finite()) && importance.iter().all(|index| index.is_finite())) {
        return Err("a draw is not a finite number".into());
    }
    // A run that has no statistics lacks their file, or has an empty one.
    let has_stats = files.checksums.get(STATS).is_some_and(|&sum| sum != crc32fast::hash(&[]));
    let columns = schema::stats_columns(format);
    let stats = files.optional(STATS, if has_stats { columns * draws } else { 0 })?;
    let checks = files.optional(CHECKS, with_checks.saturating_mul(3))?;
    let checks = checks.as_chunks().0.iter().map(|&[observed, predicted, pit]| LooCheck { observed, predicted, pit });
    let left_out = files.optional(LEFT_OUT, left_out.saturating_mul(4))?;
    let row = |&[place, y, weight, log_density]: &[f64; 4]| LeftOut { place: place as usize, y, weight, log_density };
    let left_out = left_out.as_chunks().0.iter().map(row).collect();
    let training = record.local.as_ref().map(|local| training(&files, &record, local, &states[0].shape)).transpose()?;
    let leader = Member {
        training,
        states,
        probes: at_probes.chunks(probes).map(<[f64]>::to_vec).collect(),
        importance: importance.chunks(variables).map(<[f16]>::to_vec).collect(),
        stats: stats.chunks(columns).map(|row| schema::Stats(row.to_vec()).restore()).collect(),
        excerpt: Excerpt {
            rows: files.optional(ROWS, with_inputs.saturating_mul(d))?,
            checks: checks.collect(),
            left_out,
        },
        record,
    };
    let optional = |name: &str| files.checksums.contains_key(name).then(|| files.bytes(name)).transpose();
    let run = match optional(STACK)? {
        Some(bytes) => with_stack(leader, &bytes).map_err(|cause| format!("{STACK}: {cause}"))?,
        None => Run::of(vec![(1.0, Arc::new(leader))], None),
    };
    let run = Run { last_checkpoint: optional(CHAINS)?, ..run };
    let Some(bytes) = optional(OUTPUTS)? else { return Ok(run) };
    let outputs = ciborium::from_reader(&bytes[..]).map_err(|error| error.to_string());
    outputs.and_then(|outputs| with_outputs(run, outputs)).map_err(|cause| format!("{OUTPUTS}: {cause}"))
}

fn with_outputs(
    first: Run,
    schema::Outputs { classes, hurdle, rows, effort, of_first, others }: schema::Outputs,
) -> Checked<Run> {
    let first = if let Some(own) = of_first { with_outputs(first, *own) } else { Ok(first) };
    let others = others.iter().map(|files| read_packed("an output", files).map_err(|error| error.to_string()));
    let outputs = [first].into_iter().chain(others).map(|run| run.map(Arc::new)).collect::<Checked<_>>()?;
    let joint = Joint { outputs, classes, hurdle, rows, effort };
    if joint.is_whole() { Ok(Run::of_outputs(joint)) } else { Err("its parts do not fit each other".into()) }
}

/// The run of a `leader`, and of the other members that the `bytes` of its stack hold.
fn with_stack(leader: Member, bytes: &[u8]) -> Checked<Run> {
    let inflated = io::BufReader::new(flate2::read::DeflateDecoder::new(bytes));
    let schema::Ensemble { stack, weights, others } =
        ciborium::from_reader(inflated).map_err(|error| error.to_string())?;
    let rows = if others.is_empty() { Vec::new() } else { leader.user_rows().concat() };
    let mut members = vec![leader];
    for files in others {
        let mut member = read_packed("a member", &files).map_err(|error| error.to_string())?.leader().clone();
        if member.inputs() != members[0].inputs() {
            return Err("a member has other inputs than the leading one".into());
        }
        if member.excerpt.rows.is_empty() {
            member.adopt_excerpt(&rows);
        }
        members.push(member);
    }
    let are_shares =
        weights.is_sorted_by(|a, b| a >= b && *b >= 0.0) && (weights.iter().sum::<f64>() - 1.0).abs() < 1e-9;
    if !(are_shares && weights.len() == members.len() && stack.is_whole(members[0].inputs().len())) {
        return Err("its parts do not fit each other".into());
    }
    Ok(Run::of(weights.into_iter().zip(members.into_iter().map(Arc::new)).collect(), Some(stack)))
}

/// The rows of the local component, if that fits the run and the shape of its `first` draw.
fn training(files: &Files, record: &Record, local: &Component, first: &Shape) -> Checked<Arc<Rows>> {
    let d = first.inputs;
    let hidden = first.widths.last().filter(|_| local.hidden).unwrap_or(&0);
    let rows = local.subset.unwrap_or(record.rows);
    let fits = local.parameters.covariance.scales.len() == local.inputs.len() + hidden
        && local.inputs.iter().max().is_some_and(|&input| input < d)
        && (1..=rows).contains(&local.neighbours);
    if !fits {
        return Err(format!("{MANIFEST}: the field \"local\" does not fit the rest"));
    }
    let weighted = record.scaling.response_model.has_precisions();
    let width = d + 1 + usize::from(weighted);
    let values = files.numbers(TRAINING, rows.saturating_mul(width), f64::from_le_bytes)?;
    let column = |j: usize| values[j..].iter().step_by(width).copied().collect();
    let x = Points::from_fn(rows, d, |i, j| values[i * width + j]);
    Ok(Arc::new(Rows { weights: weighted.then(|| column(d + 1)), ..Rows::new(x, column(d)) }))
}

fn states(files: &Files, shapes: &[Shape], draws: usize) -> Checked<Vec<State>> {
    let indices = files.numbers(SHAPES, draws, u32::from_le_bytes)?;
    let shapes: Option<Vec<&Shape>> = indices.iter().map(|&index| shapes.get(index as usize)).collect();
    let shapes = shapes.ok_or(format!("{SHAPES} names a shape that {MANIFEST} lacks"))?;
    let total = shapes.iter().fold(0, |total: usize, shape| total.saturating_add(shape.parameters()));
    let mut values = files.numbers(STATES, total, f64::from_le_bytes)?.into_iter();
    let state =
        |shape: &Shape| State { shape: shape.clone(), values: values.by_ref().take(shape.parameters()).collect() };
    Ok(shapes.into_iter().map(state).collect())
}

/// Refuses a manifest whose sizes would make the rest of the program panic.
fn check(record: &Record, shapes: &[Shape], draws: usize) -> Checked<()> {
    let d = record.scaling.inputs.len();
    let knots = record.model.knots.len() / d.max(1);
    let parts = [
        ("scaling", d > 0 && record.scaling.response.unit > 0.0),
        ("varying", record.scaling.response_model.varying.iter().flat_map(|noise| &noise.inputs).all(|&(j, _)| j < d)),
        ("variables", record.scaling.is_whole()),
        ("linear", record.linear.as_ref().is_none_or(|own| own.is_whole(&record.scaling.inputs))),
        ("chains", record.chains > 0 && record.counts.len() == record.chains),
        (
            "superchains",
            record.superchains.iter().all(|all| all.len() == record.chains && all.iter().all(|&each| each < all.len())),
        ),
        ("draws", draws >= MIN_DRAWS),
        ("model", record.model.jitter.floor > 0.0 && knots * d == record.model.knots.len()),
        ("shapes", shapes.iter().all(|shape| shape.fits(d, record.model.knots.len()))),
        ("probe_rows", !record.probe_rows.is_empty() && record.probe_rows.len().is_multiple_of(d)),
        ("depths", record.depths.iter().all(|depth| (0.0..=1.0).contains(&depth.probability))),
        ("patterns", record.patterns.iter().all(|pattern| pattern.input < record.scaling.variables.len())),
        ("importance_draws", !record.importance_draws.is_empty()),
    ];
    match parts.iter().find(|(_, holds)| !holds) {
        Some((field, _)) => Err(format!("{MANIFEST}: the field {field:?} does not fit the rest")),
        None => Ok(()),
    }
}

/// A run's binary files, each read against its checksum.
struct Files<'a> {
    format: u32,
    checksums: BTreeMap<String, u32>,
    source: Source<'a>,
}

impl Files<'_> {
    fn bytes(&self, name: &str) -> Checked<Vec<u8>> {
        let bytes = (self.source)(name).map_err(|error| format!("cannot read {name}: {error}"))?;
        if self.checksums.get(name) != Some(&file_checksum(self.format, name, &bytes)) {
            return Err(format!(
                "{name} does not match its checksum in {MANIFEST}: it has changed, or is another run's"
            ));
        }
        Ok(bytes)
    }

    /// The `count` numbers of a file.
    fn numbers<T, const SIZE: usize>(&self, name: &str, count: usize, decode: fn([u8; SIZE]) -> T) -> Checked<Vec<T>> {
        let bytes = self.bytes(name)?;
        if bytes.len() != count.saturating_mul(SIZE) {
            return Err(format!("{name} has {} bytes instead of {}", bytes.len(), count.saturating_mul(SIZE)));
        }
        Ok(bytes.as_chunks().0.iter().copied().map(decode).collect())
    }

    /// The numbers of a file that may be absent if it would hold none.
    fn optional(&self, name: &str, count: usize) -> Checked<Vec<f64>> {
        if count == 0 { Ok(Vec::new()) } else { self.numbers(name, count, f64::from_le_bytes) }
    }
}
