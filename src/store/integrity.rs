//! What ties a run's files together: checksums, a checkpoint's envelope, and the part of it that names its run.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::schema::{self, FORMAT};
use super::stored::Stored;
use super::{CHAINS, Record};
use crate::error::OpenError;

const MAGIC: &[u8; 4] = b"dhgp";

/// The manifest's checksum of a binary file.
pub fn file_checksum(format: u32, name: &str, bytes: &[u8]) -> u32 {
    // A checkpoint ends in its own CRC-32, which makes that of the whole file a constant. Format 1 holds that constant.
    let body = bytes.split_last_chunk::<4>().filter(|_| name == CHAINS && format > 1);
    crc32fast::hash(body.map_or(bytes, |(body, _)| body))
}

/// The checksum of a manifest's values. Their order in a map and their spelling do not count.
pub fn manifest_checksum(value: &Value) -> u32 {
    let parts: Vec<u8> = match value {
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|&(key, _)| key);
            fields
                .into_iter()
                .flat_map(|(key, value)| key.bytes().chain(manifest_checksum(value).to_le_bytes()))
                .collect()
        }
        Value::Array(items) => items.iter().flat_map(|item| manifest_checksum(item).to_le_bytes()).collect(),
        Value::Number(number) => (number.as_f64().unwrap_or(f64::NAN) + 0.0).to_le_bytes().into(),
        Value::String(text) => text.bytes().collect(),
        Value::Bool(_) | Value::Null => value.to_string().into(),
    };
    crc32fast::hash(&parts)
}

/// The magic bytes, the format, the value as CBOR, and the CRC-32 of all that.
pub fn seal(value: &impl Serialize) -> std::io::Result<Vec<u8>> {
    let mut bytes = [*MAGIC, FORMAT.to_le_bytes()].concat();
    ciborium::into_writer(value, &mut bytes).map_err(std::io::Error::other)?;
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

/// The reverse of `seal`. `what` names the bytes in an error.
pub fn unseal<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T, OpenError> {
    let damaged = |cause: String| OpenError::Damaged { what: what.to_owned(), cause };
    let checked = bytes.split_last_chunk().filter(|(rest, sum)| crc32fast::hash(rest) == u32::from_le_bytes(**sum));
    let parts = checked.and_then(|(rest, _)| rest.strip_prefix(MAGIC)?.split_first_chunk());
    let (format, body) = parts.ok_or_else(|| damaged("it does not match its checksum".into()))?;
    match u32::from_le_bytes(*format) {
        ..=FORMAT => ciborium::from_reader(body).map_err(|error| damaged(error.to_string())),
        format => Err(OpenError::NewerFormat { what: what.to_owned(), format }),
    }
}

/// The fields of a checkpoint that its run's record repeats.
#[derive(Deserialize)]
pub struct Identity {
    options: IdentityOptions,
    fingerprint: u32,
    choice: Option<IdentityChoice>,
    reached: IdentityStage,
}

#[derive(Deserialize)]
struct IdentityOptions {
    seed: u64,
}

#[derive(Deserialize)]
struct IdentityChoice {
    model: schema::Model,
}

#[derive(Deserialize)]
enum IdentityStage {
    Start,
    Warmup(IgnoredAny),
    Sampling(IgnoredAny, IdentityDraws),
}

#[derive(Deserialize)]
struct IdentityDraws {
    seconds: f64,
}

impl Identity {
    /// The first field of the record that differs, unless this is the last checkpoint of the record's own fit.
    pub fn mismatch(self, record: &Record) -> Option<&'static str> {
        let same_end =
            matches!(self.reached, IdentityStage::Sampling(_, draws) if draws.seconds == record.sampling_seconds);
        let fields = [
            ("fingerprint", Some(self.fingerprint) == record.fingerprint),
            ("seed", self.options.seed == record.seed),
            ("model", self.choice.is_some_and(|choice| choice.model.restore() == record.model)),
            ("sampling_seconds", same_end),
        ];
        fields.into_iter().find(|(_, same)| !same).map(|(field, _)| field)
    }
}
