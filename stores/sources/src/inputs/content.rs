//! One part's bytes: decompressed, recognised and, if they are text, in UTF-8.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Write};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use lockstep_plan::{Error, Format, ReadOptions, Result};

use super::parts::{Origin, Part};
use super::{check_wanted, xml};
use crate::source::Labelled;
use lockstep_storage::damage::damaged;
use lockstep_storage::{Location, PinnedFile};

const HEAD_BYTES: u64 = 512;
const BUFFER: usize = 256 << 10;
const COMPRESSED: [&str; 4] = ["gz", "gzip", "zst", "zstd"];
const EXTENSIONS: [(Format, &[&str]); 5] = [
    (Format::Csv, &["csv", "tsv", "psv", "tab"]),
    (Format::Parquet, &["parquet", "parq", "pq"]),
    (Format::JsonLines, &["jsonl", "ndjson", "json"]),
    (Format::Excel, &["xlsx", "xlsm", "xlsb", "xls", "ods"]),
    (Format::Xml, &["xml"]),
];

type Stream = Box<dyn Read>;

pub(super) struct Content<'a> {
    part: &'a Part,
    format: Format,
    stream: Stream,
    /// The part's own file, if it can be read where it lies.
    in_place: Option<&'a PinnedFile>,
}

impl<'a> Content<'a> {
    pub fn open(part: &'a Part, options: &ReadOptions) -> Result<Self> {
        let label = &part.label;
        let failed = |error| Error::io(label, &error);
        let (mut head, mut stream, mut in_place) = match &part.origin {
            Origin::File(file) => {
                let open = file.open()?;
                let head = open.read(0..HEAD_BYTES)?.to_vec();
                let rest = open.reader(head.len() as u64);
                (head.clone(), Box::new(Cursor::new(head).chain(rest)) as Stream, Some(file))
            }
            once => {
                let stream: Stream = match once {
                    Origin::Pipe => Box::new(File::open(label).map_err(failed)?),
                    _ => Box::new(io::stdin()),
                };
                let (head, stream) = peek(stream).map_err(failed)?;
                (head, stream, None)
            }
        };
        if let Some(compression) = Compression::of(&head, label)? {
            (head, stream) = compression.undo(stream, label).and_then(peek).map_err(failed)?;
            in_place = None;
        }
        let format = format_of(&head, label, options.format);
        if head.is_empty() && format != Format::JsonLines {
            return Err(empty(label));
        }
        if matches!(format, Format::Csv | Format::JsonLines | Format::Xml) {
            let declared = (format == Format::Xml).then(|| xml::declared_encoding(&head)).flatten();
            let named = options.encoding.as_deref().map(encoding_named).transpose()?;
            let marked = Encoding::for_bom(&head).map(|(encoding, _)| encoding);
            let other = marked.or(named).or(declared).filter(|encoding| *encoding != UTF_8);
            in_place = in_place.filter(|_| other.is_none());
            // UTF-8 passes through unchecked, so that readers can name the line of a bad byte.
            let mut decoder = DecodeReaderBytesBuilder::new();
            decoder.encoding(other).utf8_passthru(true).strip_bom(true);
            stream = Box::new(decoder.build(stream));
        }
        Ok(Self { part, format, stream, in_place })
    }

    pub fn format(&self) -> Format {
        self.format
    }

    pub fn into_reader(self) -> impl BufRead + use<> {
        BufReader::with_capacity(BUFFER, self.stream)
    }

    /// A plain file that can be read at any offset: the part's own, or a copy at `scratch`.
    pub fn into_file(self, scratch: &Location) -> Result<Labelled> {
        let part = self.part;
        if let Some(file) = self.in_place {
            return Ok(part.held_in(file.clone()));
        }
        let (mut reader, mut copy) = (self.into_reader(), scratch.create()?);
        loop {
            check_wanted(&part.stop)?;
            let bytes = reader.fill_buf().map_err(|error| Error::io(&part.label, &error))?;
            if bytes.is_empty() {
                return Ok(part.held_in(copy.finish()?));
            }
            copy.write_all(bytes).map_err(|error| Error::io(scratch, &error))?;
            let copied = bytes.len();
            reader.consume(copied);
        }
    }
}

/// A stream's first bytes, and the whole stream.
fn peek(mut stream: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    stream.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

#[derive(Clone, Copy)]
enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    fn of(head: &[u8], label: &str) -> Result<Option<Self>> {
        let tool = match head {
            [0x1f, 0x8b, ..] => return Ok(Some(Self::Gzip)),
            // Parallel compressors open with a frame that readers skip.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                return Ok(Some(Self::Zstd));
            }
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => "bzip2",
            [0xfd, b'7', b'z', b'X', b'Z', ..] => "xz",
            _ => return Ok(None),
        };
        Err(Error::input(format!("{label} is compressed with {tool}, not gzip or zstd"))
            .hint(format!("pipe it through `{tool} -dc` and name it `-`")))
    }

    fn undo(self, stream: Stream, label: &str) -> io::Result<Stream> {
        let decoder: Stream = match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(stream)),
            Self::Zstd => Box::new(zstd::Decoder::new(stream)?),
        };
        Ok(Box::new(Decompressed { decoder, label: label.to_owned() }))
    }
}

/// Reports a decoder's complaints as bad input, which is never retried.
struct Decompressed {
    decoder: Stream,
    label: String,
}

impl Read for Decompressed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).map_err(|error| {
            let from_storage = error.get_ref().is_some_and(|inner| inner.is::<Error>());
            if from_storage || error.raw_os_error().is_some() {
                return error;
            }
            io::Error::other(damaged(&self.label, error))
        })
    }
}

/// A file name without its extensions, and the format that they stand for.
pub(super) fn split_name(name: &str) -> (&str, Option<Format>) {
    let among = |known: &[&str], found| known.iter().any(|k| k.eq_ignore_ascii_case(found));
    let name = match name.rsplit_once('.') {
        Some((stem, extension)) if among(&COMPRESSED, extension) => stem,
        _ => name,
    };
    let Some((stem, extension)) = name.rsplit_once('.') else { return (name, None) };
    let known = EXTENSIONS.iter().find(|(_, known)| among(known, extension));
    (stem, known.map(|(format, _)| *format))
}

fn format_of(head: &[u8], label: &str, asked: Option<Format>) -> Format {
    if head.starts_with(b"PAR1\x15") {
        return Format::Parquet;
    }
    if head.starts_with(b"PK\x03\x04") || head.starts_with(b"\xd0\xcf\x11\xe0") {
        return Format::Excel;
    }
    asked.or(split_name(label).1).unwrap_or_else(|| {
        let mut signs = head.iter().filter(|byte| byte.is_ascii_graphic());
        match (signs.next(), signs.next()) {
            (Some(b'{'), _) | (Some(b'['), Some(b'{')) => Format::JsonLines,
            (Some(b'<'), _) => Format::Xml,
            _ => Format::Csv,
        }
    })
}

fn encoding_named(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        Error::input(format!("unknown encoding `{label}`"))
            .hint("give --encoding a WHATWG label, such as windows-1252, shift_jis or utf-16le")
    })
}

pub(super) fn empty(label: &str) -> Error {
    Error::input(format!("{label} is empty")).hint("check that the export finished")
}

pub(super) fn not_utf8(place: impl Display) -> Error {
    Error::input(format!("{place}: the text is not UTF-8"))
        .hint("name its encoding, as in --encoding windows-1252")
}
