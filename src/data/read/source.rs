//! A file's bytes: from a path or from standard input, unpacked, decoded, and with every line ended by one LF.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use infer::archive;

use super::{Format, workbook};
use crate::error::{Error, Result, refuse};
use crate::memory;

/// The most bytes in a line, or in a row of several lines.
pub const LONGEST_ROW: usize = 32 << 20;
/// A workbook is held whole, at some twenty times the size of its file.
const LARGEST_WORKBOOK: u64 = 256 << 20;
/// The memory that splitting takes for each byte of a line, if all of them are separators.
const BYTES_TO_SPLIT: usize = 16;
/// The first bytes of a file, which tell its kind.
const SIGNATURE_BYTES: usize = 512;
/// The bytes that tell the encoding, from the first that is not ASCII.
const ENCODING_BYTES: usize = 1 << 18;
/// The detector's hint to take Windows-1252 in doubt is a top-level domain of Western Europe.
const WESTERN: &[u8] = b"fr";

type Signature = fn(&[u8]) -> bool;

/// Other kinds of file.
const FOREIGN: [(Signature, &str); 10] = [
    (archive::is_tar, "a tar archive"),
    (archive::is_7z, "a 7z archive"),
    (archive::is_rar, "a RAR archive"),
    (archive::is_zst, "packed with zstd"),
    (archive::is_xz, "packed with xz"),
    (archive::is_bz2, "packed with bzip2"),
    (archive::is_lz4, "packed with lz4"),
    (archive::is_sqlite, "an SQLite database"),
    (|start| start.starts_with(b"\x93NUMPY"), "a NumPy array"),
    (|start| start.starts_with(b"ARROW1"), "an Arrow file"),
];

/// How other kinds of text begin, without spaces and capitals.
const MARKUP: [(&str, &str); 8] = [
    ("[{", "JSON"),
    ("[[", "JSON"),
    ("{\"", "JSON"),
    ("<?xml", "XML"),
    ("<!doctype", "HTML"),
    ("<html", "HTML"),
    ("<table", "HTML"),
    ("%pdf-", "a PDF"),
];
const REMEDY: &str = "save the table as CSV, which may be gzipped, as Parquet or as a workbook";

pub type Stream = Box<dyn Read + Send + Sync>;

/// What a workbook's CSV has in place of a formula without a saved result. No text holds this noncharacter.
pub const UNCALCULATED: &str = "\u{fdd0}";

pub enum Source {
    Text(Text),
    Workbook(Workbook),
    Parquet(File),
}

/// One sheet of a workbook.
#[derive(Default)]
pub struct Workbook {
    pub csv: Vec<u8>,
    /// By column, whether its numbers are shown as percentages.
    pub percentages: Vec<bool>,
    pub notes: Vec<String>,
}

pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() }
}

pub fn unreadable<E: std::fmt::Display>(name: &str) -> impl Fn(E) -> Error {
    move |error| Error::Input(format!("cannot read {name}: {error}"))
}

/// Puts bytes back before the rest of a stream.
fn unread(bytes: &[u8], stream: &mut Stream) {
    *stream = Box::new(Cursor::new(bytes.to_vec()).chain(std::mem::replace(stream, Box::new(io::empty()))));
}

/// The next `count` bytes of a stream, which keeps them.
fn peek(stream: &mut Stream, count: usize) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    stream.take(count as u64).read_to_end(&mut start)?;
    unread(&start, stream);
    Ok(start)
}

/// `usual` is the encoding to take, in place of a guess, if the text is not UTF-8.
pub fn open(path: &Path, format: &Format, usual: Option<&'static Encoding>) -> Result<Source> {
    let name = name(path);
    let known = |label: &str| match Encoding::for_label_no_replacement(label.as_bytes()) {
        Some(encoding) => Ok(encoding),
        None => refuse!("--encoding {label} is unknown; try utf-16le, windows-1250 or shift_jis"),
    };
    let encoding = format.encoding.as_deref().map(known).transpose()?;
    let failed = unreadable::<io::Error>(&name);
    let piped = path == Path::new("-");
    let mut stream: Stream = if piped { Box::new(io::stdin()) } else { Box::new(File::open(path).map_err(&failed)?) };
    let mut start = peek(&mut stream, SIGNATURE_BYTES).map_err(&failed)?;
    let packed = archive::is_gz(&start);
    if packed {
        stream = Box::new(MultiGzDecoder::new(stream));
        start = peek(&mut stream, SIGNATURE_BYTES).map_err(&failed)?;
    }
    if archive::is_zip(&start) || archive::is_msi(&start) {
        let mut bytes = Vec::new();
        stream.take(LARGEST_WORKBOOK + 1).read_to_end(&mut bytes).map_err(&failed)?;
        if bytes.len() as u64 > LARGEST_WORKBOOK {
            refuse!(
                "{name} is larger than the limit of {} MiB for a workbook; save the table as CSV",
                LARGEST_WORKBOOK >> 20
            );
        }
        return workbook::as_csv(&bytes, format.sheet.as_deref(), &name).map(Source::Workbook);
    }
    if format.sheet.is_some() {
        refuse!("--sheet is for a workbook, which {name} is not");
    }
    let bare: Vec<u8> = start.iter().filter(|byte| byte.is_ascii_graphic()).map(u8::to_ascii_lowercase).collect();
    if let Some((_, kind)) = MARKUP.iter().find(|(opening, _)| bare.starts_with(opening.as_bytes())) {
        refuse!("{name} is {kind}; {REMEDY}");
    }
    // A signature such as BZh or PAR1 could also begin a column's name, but text has no control bytes.
    if start.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()) {
        if let Some((_, kind)) = FOREIGN.iter().find(|(signature, _)| signature(&start)) {
            refuse!("{name} is {kind}; {REMEDY}");
        }
        if start.starts_with(b"PAR1") {
            let seekable = !piped && !packed && path.is_file();
            return if seekable { File::open(path) } else { spooled(stream) }.map(Source::Parquet).map_err(failed);
        }
    }
    let mut text = Text { usual: usual.filter(|usual| usual.is_ascii_compatible()), ..Text::new(stream) };
    let wide = usual.filter(|usual| !usual.is_ascii_compatible() && start.contains(&0));
    if let Some(encoding) = Encoding::for_bom(&start).map(|(marked, _)| marked).or(encoding).or(wide) {
        text.decode_as(encoding);
    }
    Ok(Source::Text(text))
}

/// Parquet is read from its end, so a stream goes to a temporary file first.
fn spooled(mut stream: Stream) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut stream, &mut file)?;
    file.rewind().map(|()| file)
}

/// The encoding of a sample, which may end within a character.
fn detected(sample: &[u8], usual: Option<&'static Encoding>) -> &'static Encoding {
    let cut_short = |error: std::str::Utf8Error| sample.len() == ENCODING_BYTES && error.error_len().is_none();
    if str::from_utf8(sample).err().is_none_or(cut_short) {
        return UTF_8;
    }
    if let Some(usual) = usual {
        return usual;
    }
    // The detector is made for prose. It would take a £ in every row for Japanese, and µg beside µm for Chinese. So it
    // gets each word once, and only those with more than one such byte.
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let mut seen = HashSet::new();
    for word in sample.split(|&byte| byte < b'@') {
        if word.iter().filter(|byte| !byte.is_ascii()).count() > 1 && seen.insert(word) {
            detector.feed(&[b" ", word].concat(), false);
        }
    }
    detector.guess(Some(WESTERN), Utf8Detection::Deny)
}

/// A text as UTF-8, with CRLF and CR turned into LF. It fails on an endless line.
pub struct Text {
    stream: Stream,
    /// Unset as long as every byte has been ASCII.
    pub encoding: Arc<OnceLock<&'static Encoding>>,
    usual: Option<&'static Encoding>,
    after_return: bool,
    /// The bytes of the unfinished line.
    length: usize,
    /// The greatest `length` so far.
    longest: usize,
}

impl Text {
    pub fn new(stream: Stream) -> Self {
        Self { stream, encoding: Arc::default(), usual: None, after_return: false, length: 0, longest: 0 }
    }

    /// Decodes the rest of the text. UTF-8 passes as it is, so that a cell that is not valid can be named.
    fn decode_as(&mut self, encoding: &'static Encoding) {
        let mut builder = DecodeReaderBytesBuilder::new();
        builder.encoding((encoding != UTF_8).then_some(encoding)).utf8_passthru(true).strip_bom(true);
        self.stream = Box::new(builder.build(std::mem::replace(&mut self.stream, Box::new(io::empty()))));
        self.encoding.get_or_init(|| encoding);
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.stream.read(buffer)?;
            if self.encoding.get().is_none() && !buffer[..read].is_ascii() {
                unread(&buffer[..read], &mut self.stream);
                let sample = peek(&mut self.stream, ENCODING_BYTES)?;
                self.decode_as(detected(&sample, self.usual));
                continue;
            }
            let mut kept = read;
            if self.after_return || memchr::memchr(b'\r', &buffer[..read]).is_some() {
                kept = 0;
                for index in 0..read {
                    let byte = buffer[index];
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += usize::from(!(self.after_return && byte == b'\n'));
                    self.after_return = byte == b'\r';
                }
            }
            self.length = memchr::memrchr(b'\n', &buffer[..kept]).map_or(self.length + kept, |end| kept - end - 1);
            if self.length > LONGEST_ROW {
                return Err(io::Error::other(format!("a line is longer than the limit of {} MiB", LONGEST_ROW >> 20)));
            }
            memory::check_growth("a very long line", BYTES_TO_SPLIT * self.longest, BYTES_TO_SPLIT * self.length)
                .map_err(io::Error::other)?;
            self.longest = self.longest.max(self.length);
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}
