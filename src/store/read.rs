//! Opens a run folder, and checks that its parts fit together.

use std::fs;
use std::path::Path;

use half::f16;

use super::{
    CHAINS, CHECKPOINT, CHECKS, Check, Excerpt, FORMAT, IMPORTANCE, MANIFEST, Manifest, PROBES, ROWS, Run, SHAPES,
    STATES, STATS,
};
use crate::data::Variable;
use crate::error::{Error, Result, refuse};
use crate::model::{Shape, State};
use crate::options::FEWEST_DRAWS;

/// What is wrong with a folder.
type Checked<T> = std::result::Result<T, String>;

impl Run {
    /// Opens a folder that this or an earlier version wrote.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let (folder, outdated) = (folder.as_ref(), folder.as_ref().join(CHECKPOINT).exists());
        match Self::read(folder) {
            Err(_) if outdated => {
                refuse!(
                    "{} holds a fit that has not finished. If it is not running, go on with `dhgp resume {0}`",
                    folder.display()
                )
            }
            run => Ok(Self { outdated, ..run? }),
        }
    }

    fn read(folder: &Path) -> Result<Self> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            format: u32,
        }
        let name = folder.display();
        let damaged = |cause: String| Error::Input(format!("the run folder {name} is damaged: {cause}"));
        let text = fs::read(folder.join(MANIFEST)).map_err(|error| {
            Error::Input(format!("{name} is not a run folder: cannot read {MANIFEST} in it: {error}"))
        })?;
        let unparsed = |error| damaged(format!("{MANIFEST}: {error}"));
        let Versioned { format } = serde_json::from_slice(&text).map_err(unparsed)?;
        if format != FORMAT {
            refuse!("{name} has format {format}, and this version of dhgp reads format {FORMAT}; upgrade dhgp");
        }
        assemble(folder, serde_json::from_slice(&text).map_err(unparsed)?).map_err(damaged)
    }
}

fn assemble(folder: &Path, mut manifest: Manifest) -> Checked<Run> {
    let scaling = &mut manifest.record.scaling;
    if scaling.variables.is_empty() {
        scaling.variables = scaling.inputs.iter().map(|column| Variable::numeric(&column.name)).collect();
    }
    check(&manifest)?;
    let (record, d) = (&manifest.record, manifest.record.scaling.inputs.len());
    let (draws, probes) = (manifest.draws.saturating_mul(record.chains), record.probe_rows.len() / d);
    let indices = numbers(folder, &manifest, SHAPES, draws, u32::from_le_bytes)?;
    let shapes: Option<Vec<&Shape>> = indices.iter().map(|&index| manifest.shapes.get(index as usize)).collect();
    let shapes = shapes.ok_or(format!("{SHAPES} names a shape that {MANIFEST} lacks"))?;
    let total = shapes.iter().fold(0, |total: usize, shape| total.saturating_add(shape.parameters()));
    let values = numbers(folder, &manifest, STATES, total, f64::from_le_bytes)?;
    let at_probes = numbers(folder, &manifest, PROBES, draws * probes, f64::from_le_bytes)?;
    let variables = record.scaling.variables.len();
    let importance =
        numbers(folder, &manifest, IMPORTANCE, record.importance_draws.len() * variables, f16::from_le_bytes)?;
    if !(values.iter().chain(&at_probes).all(|value| value.is_finite()) && importance.iter().all(|x| x.is_finite())) {
        return Err("a draw is not a finite number".into());
    }
    // A run that has no statistics lacks their file, or has an empty one.
    let has_stats = manifest.checksums.get(STATS).is_some_and(|&sum| sum != crc32fast::hash(&[]));
    let optional = |name: &str, count: usize| match count {
        0 => Ok(Vec::new()),
        _ => numbers(folder, &manifest, name, count, f64::from_le_bytes),
    };
    let stats = optional(STATS, if has_stats { 4 * draws } else { 0 })?;
    let (rows, checks) = (
        optional(ROWS, manifest.excerpt[0].saturating_mul(d))?,
        optional(CHECKS, manifest.excerpt[1].saturating_mul(3))?,
    );
    let check = |&[observed, predicted, level]: &[f64; 3]| Check { observed, predicted, level };
    let mut values = values.into_iter();
    let state =
        |shape: &Shape| State { shape: shape.clone(), values: values.by_ref().take(shape.parameters()).collect() };
    Ok(Run {
        states: shapes.into_iter().map(state).collect(),
        probes: at_probes.chunks(probes).map(<[f64]>::to_vec).collect(),
        importance: importance.chunks(variables).map(<[f16]>::to_vec).collect(),
        stats: stats.as_chunks().0.to_vec(),
        excerpt: Excerpt { rows, checks: checks.as_chunks().0.iter().map(check).collect() },
        chains: manifest.checksums.contains_key(CHAINS).then(|| file(folder, &manifest, CHAINS)).transpose()?,
        outdated: false,
        record: manifest.record,
    })
}

fn check(manifest: &Manifest) -> Checked<()> {
    let (record, d) = (&manifest.record, manifest.record.scaling.inputs.len());
    let knots = record.model.knots.len() / d.max(1);
    let fits = |shape: &Shape| {
        shape.inputs == d
            && shape.widths.iter().all(|width| (1..=usize::from(u16::MAX)).contains(width))
            && (0..=shape.depth()).all(|layer| (1..=knots).contains(&shape.knots(layer)))
    };
    let parts = [
        ("scaling", d > 0 && record.scaling.response.unit > 0.0),
        ("variables", record.scaling.variables.iter().map(Variable::width).sum::<usize>() == d),
        ("chains", record.chains > 0 && record.tallies.len() == record.chains),
        ("draws", manifest.draws >= FEWEST_DRAWS),
        ("model", record.model.jitter.floor > 0.0 && knots * d == record.model.knots.len()),
        ("shapes", manifest.shapes.iter().all(fits)),
        ("probe_rows", !record.probe_rows.is_empty() && record.probe_rows.len().is_multiple_of(d)),
        ("depths", record.depths.iter().all(|weight| (0.0..=1.0).contains(&weight.probability))),
        ("importance_draws", !record.importance_draws.is_empty()),
    ];
    match parts.iter().find(|(_, holds)| !holds) {
        Some((field, _)) => Err(format!("{MANIFEST}: the field {field:?} does not fit the rest")),
        None => Ok(()),
    }
}

fn file(folder: &Path, manifest: &Manifest, name: &str) -> Checked<Vec<u8>> {
    let bytes = fs::read(folder.join(name)).map_err(|error| format!("cannot read {name}: {error}"))?;
    if manifest.checksums.get(name) != Some(&crc32fast::hash(&bytes)) {
        return Err(format!("{name} does not match its checksum"));
    }
    Ok(bytes)
}

/// The `count` numbers of a binary file.
fn numbers<T, const SIZE: usize>(
    folder: &Path,
    manifest: &Manifest,
    name: &str,
    count: usize,
    decode: fn([u8; SIZE]) -> T,
) -> Checked<Vec<T>> {
    let bytes = file(folder, manifest, name)?;
    if bytes.len() != count.saturating_mul(SIZE) {
        return Err(format!("{name} has {} bytes instead of {}", bytes.len(), count.saturating_mul(SIZE)));
    }
    Ok(bytes.as_chunks().0.iter().copied().map(decode).collect())
}
