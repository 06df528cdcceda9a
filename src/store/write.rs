//! A run as the bytes of its files.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use rayon::prelude::*;
use serde_bytes::ByteBuf;

use super::integrity::{file_checksum, manifest_checksum, seal};
use super::read::read;
use super::schema::{self, FORMAT, Manifest};
use super::stored::Stored;
use super::{
    CHAINS, CHECKS, Excerpt, Folder, IMPORTANCE, Joint, LEFT_OUT, MANIFEST, Member, OUTPUTS, PROBES, ROWS, Round, Run,
    SHAPES, STACK, STATES, STATS, TRAINING,
};
use crate::error::{Error, Result};

/// A manifest of more numbers than this is not laid out for people to read, which saves a third of its size.
const INDENTED_VALUES: usize = 1 << 18;
/// Rows and indicators shrink severalfold at this level, and a higher one takes longer than a quick fit.
const DEFLATE_LEVEL: u32 = 2;
/// The bytes that one task deflates.
const DEFLATED_BYTES: usize = 1 << 20;

/// Each file's name and bytes.
type Files = Vec<(&'static str, Vec<u8>)>;

impl Run {
    /// Writes the run to `folder`, which must be new or empty. With `overwrite` it may also hold an earlier run and
    /// nothing else; that run is touched only once the new one is on the disk.
    pub fn save(&self, folder: impl AsRef<Path>, overwrite: bool) -> Result<()> {
        Folder::claim(folder.as_ref(), overwrite)?.put(self)
    }

    /// All that [`save`](Self::save) writes, in one piece.
    ///
    /// ```
    /// # let run = dhgp::Run::open("tests/fixtures/format-1/run")?;
    /// let copy = dhgp::Run::from_bytes(&run.to_bytes()?)?;
    /// assert_eq!(copy.draws(), run.draws());
    /// # Ok::<(), dhgp::Error>(())
    /// ```
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        seal(&by_name(self.files()?)).map_err(Error::Output)
    }

    /// The name and the bytes of each file, once those have been read back.
    pub(super) fn files(&self) -> Result<Files> {
        let files = self.encode().map_err(Error::Output)?;
        let source = |name: &str| {
            let file = files.iter().find(|(own, _)| *own == name);
            file.map(|(_, bytes)| bytes.clone()).ok_or(std::io::ErrorKind::NotFound.into())
        };
        let manifest = files.iter().find(|(name, _)| *name == MANIFEST).map_or(&[][..], |(_, bytes)| bytes);
        match read("it", manifest, &source) {
            Ok(_) => Ok(files),
            Err(error) => Err(Error::Numerical(format!(
                "the run is not saved, because it would not open again: {error}. That is a bug in dhgp; please report it"
            ))),
        }
    }

    fn encode(&self) -> std::io::Result<Files> {
        let mut more = Vec::from_iter(self.last_checkpoint.clone().map(|bytes| (CHAINS, bytes)));
        if let Some(stack) = self.stack.clone() {
            let others = self.members[1..]
                .par_iter()
                .map(|(_, member)| member.encode(Vec::new(), stack.round != Round::Done).map(by_name));
            let others = others.collect::<std::io::Result<Vec<_>>>()?;
            let mut deflated = BufWriter::with_capacity(DEFLATED_BYTES, Deflated(Vec::new()));
            ciborium::into_writer(&schema::Ensemble { stack, weights: self.weights(), others }, &mut deflated)
                .map_err(std::io::Error::other)?;
            more.push((STACK, encoder(deflated.into_inner()?.0).finish()?));
        }
        if let Some(joint) = &self.joint {
            let mut bytes = Vec::new();
            ciborium::into_writer(&joint.encode()?, &mut bytes).map_err(std::io::Error::other)?;
            more.push((OUTPUTS, bytes));
        }
        self.leader().encode(more, true)
    }
}

impl Joint {
    fn encode(&self) -> std::io::Result<schema::Outputs> {
        Ok(schema::Outputs {
            classes: self.classes.clone(),
            hurdle: self.hurdle.clone(),
            rows: self.rows,
            effort: self.effort,
            of_first: self.outputs[0].joint.as_ref().map(|own| own.encode().map(Box::new)).transpose()?,
            others: self.outputs[1..]
                .par_iter()
                .map(|own| own.encode().map(by_name))
                .collect::<std::io::Result<_>>()?,
        })
    }
}

fn encoder(before: Vec<u8>) -> DeflateEncoder<Vec<u8>> {
    DeflateEncoder::new(before, Compression::new(DEFLATE_LEVEL))
}

/// A deflate stream that lacks its last block. A flush ends on a whole byte, so pieces that were deflated side by side join up.
struct Deflated(Vec<u8>);

impl Write for Deflated {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let deflate = |piece: &[u8]| {
            let mut own = encoder(Vec::new());
            own.write_all(piece).and_then(|()| own.flush()).map(|()| std::mem::take(own.get_mut()))
        };
        let pieces: Vec<Vec<u8>> = bytes.par_chunks(DEFLATED_BYTES).map(deflate).collect::<std::io::Result<_>>()?;
        pieces.iter().for_each(|piece| self.0.extend_from_slice(piece));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn by_name(files: Files) -> BTreeMap<String, ByteBuf> {
    files.into_iter().map(|(name, bytes)| (name.to_owned(), ByteBuf::from(bytes))).collect()
}

impl Member {
    /// Its files and some `more`. In a finished ensemble the leading member's excerpt serves the others too.
    fn encode(&self, more: Files, with_excerpt: bool) -> std::io::Result<Files> {
        let mut shapes = Vec::new();
        let mut indices = Vec::new();
        for state in &self.states {
            let index = shapes.iter().position(|shape| *shape == state.shape).unwrap_or(shapes.len());
            if index == shapes.len() {
                shapes.push(state.shape.clone());
            }
            indices.extend((index as u32).to_le_bytes());
        }
        let Excerpt { rows, checks, left_out } = if with_excerpt { &self.excerpt } else { &Excerpt::default() };
        let mut files = vec![
            (SHAPES, indices),
            (STATES, bytes(self.states.iter().flat_map(|state| &state.values).copied())),
            (PROBES, bytes(self.probes.iter().flatten().copied())),
            (IMPORTANCE, self.importance.iter().flatten().flat_map(|value| value.to_le_bytes()).collect()),
            (STATS, bytes(self.stats.iter().flat_map(|stats| schema::Stats::store(stats).0))),
            (ROWS, bytes(rows.iter().copied())),
            (CHECKS, bytes(checks.iter().flat_map(|check| [check.observed, check.predicted, check.pit]))),
        ];
        let densities = left_out.iter().flat_map(|row| [row.place as f64, row.y, row.weight, row.log_density]);
        files.extend((!left_out.is_empty()).then(|| (LEFT_OUT, bytes(densities))));
        files.extend(self.training.as_ref().map(|rows| {
            let row = |i: usize| {
                (0..rows.x.dim())
                    .map(move |j| rows.x.at(i, j))
                    .chain([rows.y[i]])
                    .chain(rows.weights.as_ref().map(|weights| weights[i]))
            };
            (TRAINING, bytes((0..rows.y.len()).flat_map(row)))
        }));
        files.extend(more);
        let head = serde_json::to_value(Manifest {
            format: FORMAT,
            draws: self.draws(),
            shapes: Stored::store(&shapes),
            excerpt: [rows.len() / self.record.scaling.inputs.len(), checks.len()],
            left_out: left_out.len(),
            checksums: files
                .iter()
                .map(|(name, bytes)| ((*name).to_owned(), file_checksum(FORMAT, name, bytes)))
                .collect(),
        })?;
        let mut manifest = serde_json::to_value(schema::Record::store(&self.record))?;
        head.as_object().into_iter().flatten().for_each(|(key, value)| manifest[key] = value.clone());
        manifest["checksum"] = manifest_checksum(&manifest).into();
        let is_small = self.record.model.knots.len() + self.record.probe_rows.len() <= INDENTED_VALUES;
        let text = if is_small { serde_json::to_vec_pretty(&manifest)? } else { compact(&manifest)? };
        files.push((MANIFEST, text));
        Ok(files)
    }
}

/// JSON in one allocation of its size. A vector that grew to it would take three times the address space.
fn compact(value: &serde_json::Value) -> std::io::Result<Vec<u8>> {
    struct Length(usize);
    impl Write for Length {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut length = Length(0);
    serde_json::to_writer(&mut length, value)?;
    let mut text = Vec::with_capacity(length.0);
    serde_json::to_writer(&mut text, value)?;
    Ok(text)
}

fn bytes(values: impl Iterator<Item = f64>) -> Vec<u8> {
    let mut all = Vec::new();
    // `collect` would take a nested iterator apart one value at a time.
    values.for_each(|value| all.extend_from_slice(&value.to_le_bytes()));
    all
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn pieces_that_were_deflated_apart_are_one_stream() {
        let bytes: Vec<u8> = (0..5 * DEFLATED_BYTES / 2).map(|at| (at * at % 251 + at / 9973 % 5) as u8).collect();
        let mut deflated = Deflated(Vec::new());
        [&bytes[..7], &bytes[7..]].into_iter().for_each(|part| deflated.write_all(part).unwrap());
        let (stream, mut back) = (encoder(deflated.0).finish().unwrap(), Vec::new());
        flate2::read::DeflateDecoder::new(&stream[..]).read_to_end(&mut back).unwrap();
        assert!(back == bytes && stream.len() < bytes.len() / 4);
    }
}
