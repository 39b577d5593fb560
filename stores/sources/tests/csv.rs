//! The CSV reader returns what was written, or says where the file is wrong.

use fastrand::Rng;
use lockstep_plan::{ErrorKind, ReadOptions};
use lockstep_sources::Boundaries;
use lockstep_sources::source::{Pair, Side, Source};
use lockstep_sources::vectors::{Instructions, Vectorized, portable, with_best_instructions};

use crate::files::{Folder, Row, by_id, rows};

fn as_text() -> ReadOptions {
    ReadOptions { text: true, ..ReadOptions::default() }
}

/// Quotes a value if it must, and now and then if it need not.
fn field(value: Option<&str>, delimiter: char, random: &mut Rng) -> String {
    let Some(value) = value else { return String::new() };
    let must =
        value.is_empty() || value.starts_with('"') || value.contains([delimiter, '\r', '\n']);
    if must || random.bool() {
        format!("\"{}\"", value.replace('"', "\"\""))
    } else {
        value.to_owned()
    }
}

#[test]
fn any_rows_survive_any_dialect() {
    let folder = Folder::default();
    for seed in 0..400 {
        let mut random = Rng::with_seed(seed);
        let delimiter = random.choice([',', ';', '\t', '|']).unwrap();
        let end = random.choice(["\n", "\r\n", "\r"]).unwrap();
        let pieces =
            ["a", "é", " ", ",", ";", "\n", "\r", "plain text that fills a word of bits", "\""];
        let pieces = &pieces[..pieces.len() - usize::from(random.bool())];
        let mut text = random.choice(["", "\u{feff}", "A title\n\n"]).unwrap().to_owned();
        text += &["id", "a", "b"].join(&delimiter.to_string());
        let mut written = Vec::<Row>::new();
        for id in 0..random.usize(0..40) {
            let mut value = || {
                (random.u8(0..5) > 0).then(|| {
                    (0..random.u8(0..5)).map(|_| *random.choice(pieces).unwrap()).collect()
                })
            };
            let row = vec![Some(id.to_string()), value(), value()];
            let fields: Vec<_> =
                row.iter().map(|value| field(value.as_deref(), delimiter, &mut random)).collect();
            let blank =
                random.choice(["", "", "", end, &format!("{end}{delimiter}")]).unwrap().to_owned();
            text += &format!("{blank}{end}{}", fields.join(&delimiter.to_string()));
            written.push(row);
        }
        text += random.choice(["", end]).unwrap();
        let pair =
            folder.alone(&text, &as_text()).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(rows(&pair, Side::New).unwrap(), written, "seed {seed}: {text:?}");
    }
}

#[test]
fn no_bytes_cause_a_panic() {
    let folder = Folder::default();
    let mut refused = 0;
    for seed in 0..1500 {
        let mut random = Rng::with_seed(seed);
        let noise = (0..random.usize(0..150))
            .map(|_| *random.choice(b"\"\",,\n\r0123-./:eT \xff").unwrap());
        let bytes: Vec<_> = b"id,v\n".iter().copied().chain(noise).collect();
        if let Err(error) =
            folder.alone(&bytes, &ReadOptions::default()).and_then(|pair| rows(&pair, Side::New))
        {
            assert!(error.kind == ErrorKind::Input && error.message.contains("new.csv"), "{error}");
            refused += 1;
        }
    }
    assert!(refused > 1000);
}

#[test]
fn a_fault_is_named_by_the_line_that_an_editor_shows() {
    let cases: [(&[u8], &str); 7] = [
        (b"id,v\r\n1,\"a\r\nb\"\r\n\r\n2\r\n", "line 5: 1 field, but the header has 2"),
        (b"id,v\r1,a\r2,b,c\r", "line 3: 3 fields, but the header has 2"),
        (b"id,v\n1,a\n2,\"b\n3,c\n", "line 3: a quote is never closed"),
        (b"id,v\n1,\"say \"hi\" now\"\n", "line 2: text follows a closing quote"),
        (b"id,v\n1,Z\xfcrich\n", "line 2: byte 0xFC is not UTF-8"),
        (b"Title\nid,v, V\n", "line 2: the column name `V` is repeated"),
        (b"\n,,\n", "new.csv is empty"),
    ];
    for (bytes, expected) in cases {
        let error = Folder::default().alone(bytes, &as_text()).unwrap_err();
        assert!(error.message.ends_with(expected), "{error}");
    }
}

#[test]
fn a_split_that_starts_inside_quotes_is_noticed_and_mended() {
    // Each value holds lines that read as good records, so no guess can tell.
    let value = format!("\"{}\"", "7,inner\n".repeat(5000));
    let text = (0..130).fold("id,v\n".to_owned(), |text, id| text + &format!("{id},{value}\n"));
    let folder = Folder::default();
    let source = folder.csv("new.csv", text, &as_text()).unwrap();
    let pair = Pair::new(Source::empty("old"), source, &as_text(), &by_id()).unwrap();
    assert!(!pair.is_guessed() || rows(&pair, Side::New).is_err());
    assert_eq!(rows(&pair.fully_profiled().unwrap(), Side::New).unwrap().len(), 130);
}

#[test]
fn a_file_that_is_rewritten_while_pinned_is_a_conflict() {
    let folder = Folder::default();
    let pair = folder.alone("id\n1\n", &as_text()).unwrap();
    std::fs::write(folder.location("new.csv").as_str(), "id\n1\n2\n").unwrap();
    assert_eq!(rows(&pair, Side::New).unwrap_err().kind, ErrorKind::Conflict);
}

#[test]
fn too_many_columns_are_refused() {
    let header = (0..10_000).fold("id".to_owned(), |header, n| header + &format!(",c{n}"));
    let error = Folder::default().alone(header, &as_text()).unwrap_err();
    assert!(error.message.ends_with("10001 columns, and the limit is 10000"), "{error}");
}

#[test]
fn every_set_of_instructions_finds_the_same_fields() {
    struct Search<'a>(&'a [u8], bool);
    impl Vectorized for Search<'_> {
        type Output = Option<Boundaries>;

        fn run(self, instructions: impl Instructions) -> Self::Output {
            Boundaries::find(instructions, self.0, b',', self.1).ok()
        }
    }
    for seed in 0..3000 {
        let mut random = Rng::with_seed(seed);
        let pieces =
            ["a", "é", ",", "\n", "\r\n", ",\"x,\n\"\"\",", "some text that is longer", "\""];
        let pieces = &pieces[..pieces.len() - random.usize(..3)];
        let text: String =
            (0..random.usize(..80)).map(|_| *random.choice(pieces).unwrap()).collect();
        let (bytes, last) = (text.as_bytes(), random.bool());
        let portable = Search(bytes, last).run(portable);
        assert_eq!(with_best_instructions(Search(bytes, last)), portable, "seed {seed}");
        // Past the last whole record, the definition lists nothing.
        if last {
            assert_eq!(Boundaries::one_by_one(bytes, b',', last).ok(), portable, "seed {seed}");
        }
    }
}
