//! A file's bytes: from a path or from standard input, unpacked, decoded, and with every line ended by one LF.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::error::{Error, Result, refuse};

/// In bytes.
const LONGEST_LINE: usize = 32 << 20;
/// How other kinds of file begin.
const FOREIGN: [(&[u8], &str); 7] = [
    (b"PK\x03\x04", "a ZIP archive or a workbook"),
    (b"\xd0\xcf\x11\xe0", "a workbook"),
    (b"\x28\xb5\x2f\xfd", "packed with zstd"),
    (b"\xfd7zXZ", "packed with xz"),
    (b"BZh9", "packed with bzip2"),
    (b"\x93NUMPY", "a NumPy array"),
    (b"ARROW1", "an Arrow file"),
];

pub type Stream = Box<dyn Read + Send>;

pub enum Source {
    Text(Stream),
    Parquet(File),
}

pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() }
}

pub fn unreadable<E: std::fmt::Display>(name: &str) -> impl Fn(E) -> Error {
    move |error| Error::Input(format!("cannot read {name}: {error}"))
}

/// The first bytes, and the whole stream again.
fn peek(mut stream: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let mut start = Vec::new();
    stream.by_ref().take(8).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(stream))))
}

pub fn open(path: &Path, encoding: Option<&str>) -> Result<Source> {
    let name = name(path);
    let known = |label: &str| {
        let unknown =
            || Error::Input(format!("--encoding {label} is unknown; try utf-16le, windows-1250 or shift_jis"));
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(unknown)
    };
    let (encoding, failed) = (encoding.map(known).transpose()?, unreadable::<io::Error>(&name));
    let piped = path == Path::new("-");
    let stream: Stream = if piped { Box::new(io::stdin()) } else { Box::new(File::open(path).map_err(&failed)?) };
    let (mut start, mut stream) = peek(stream).map_err(&failed)?;
    let packed = start.starts_with(b"\x1f\x8b");
    if packed {
        (start, stream) = peek(Box::new(MultiGzDecoder::new(stream))).map_err(&failed)?;
    }
    if let Some((_, kind)) = FOREIGN.iter().find(|(magic, _)| start.starts_with(magic)) {
        refuse!("{name} is {kind}; save the table as CSV, which may be gzipped, or as Parquet");
    }
    // PAR1 could also be a column's name, which no control byte would follow.
    if start.starts_with(b"PAR1")
        && start.get(4).is_some_and(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
    {
        let seekable = !piped && !packed && path.is_file();
        return if seekable { File::open(path) } else { spooled(stream) }.map(Source::Parquet).map_err(failed);
    }
    let decoded = DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(stream);
    Ok(Source::Text(Box::new(Lines { inner: decoded, after_return: false, length: 0 })))
}

/// Parquet is read from its end, so a stream goes to a temporary file first.
fn spooled(mut stream: Stream) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut stream, &mut file)?;
    file.rewind().map(|()| file)
}

/// Turns CRLF and CR into LF, and fails on an endless line.
struct Lines<R> {
    inner: R,
    after_return: bool,
    /// Of the unfinished line.
    length: usize,
}

impl<R: Read> Read for Lines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (read, mut kept) = (self.inner.read(buffer)?, 0);
            if self.after_return || memchr::memchr(b'\r', &buffer[..read]).is_some() {
                for index in 0..read {
                    let byte = buffer[index];
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += usize::from(!(self.after_return && byte == b'\n'));
                    self.after_return = byte == b'\r';
                }
            } else {
                kept = read;
            }
            self.length = memchr::memrchr(b'\n', &buffer[..kept]).map_or(self.length + kept, |end| kept - end - 1);
            if self.length > LONGEST_LINE {
                return Err(io::Error::other(format!("a line is longer than the limit of {} MiB", LONGEST_LINE >> 20)));
            }
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}
