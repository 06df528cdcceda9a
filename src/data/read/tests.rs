//! Whole files: every spelling of a table gives the same numbers, or a message that says why not.

use std::io::Write;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::*;
use crate::data::{Scaling, Table, Variable};
use crate::error::Result;
use crate::testing::rng;

const CLEAN: &str = "größe,b,y\n1,0.5,2\n2,-3,1.25\n4,1500,7\n";
const VALUES: [f64; 9] = [1.0, 0.5, 2.0, 2.0, -3.0, 1.25, 4.0, 1500.0, 7.0];
const PARQUET: &[u8] = include_bytes!("../../../tests/fixtures/tables/pandas.parquet");

fn file(bytes: &[u8]) -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn read_with(bytes: impl AsRef<[u8]>, set: impl FnOnce(&mut Format, &mut Selection)) -> Result<Table> {
    let (mut format, mut selection) = Default::default();
    set(&mut format, &mut selection);
    Table::read(file(bytes.as_ref()).path(), &format, &selection)
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Table> {
    read_with(bytes, |_, _| {})
}

fn rows(bytes: impl AsRef<[u8]>, inputs: &[Variable]) -> Result<Vec<f64>> {
    let table = Table::new(&["x"], &[0.0, 1.0], "y", &[0.0, 1.0])?;
    let identity = Scaling::identity(&table, table.variables.clone());
    let maps = vec![identity.inputs[0].clone(); inputs.iter().map(Variable::width).sum()];
    let scaling = Scaling { variables: inputs.to_vec(), inputs: maps, header: names("größe b y"), ..identity };
    RowReader::open(Source::File(file(bytes.as_ref()).path()), &Format::default(), &[&scaling], Vec::new(), &[])?
        .read(usize::MAX)
}

impl Table {
    fn inputs(&self) -> Vec<&str> {
        self.variables.iter().map(|variable| variable.name.as_str()).collect()
    }
}

fn names(words: &str) -> Vec<String> {
    words.split_whitespace().map(String::from).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} not in {message}");
}

fn spellings() -> Vec<Vec<u8>> {
    let german = CLEAN.replace(',', ";").replace('.', ",");
    let texts = [
        CLEAN.to_owned(),
        german.replace("1500", "1.500,00"),
        german.replace(';', "\t"),
        german.replace(';', " "),
        CLEAN.replace(',', " | "),
        CLEAN.replace(',', ",\t"),
        CLEAN.replace(',', "  \t "),
        CLEAN.replace('ö', "o\u{308}"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\r\n\r\n,,,\r\n"),
        format!("sep=;\n{german}"),
        format!("Trial 7, second half;;\n;;\n{german}"),
        format!("Trial, by day, 2024\n\n{CLEAN}"),
        format!("# made by a script\n# {}", CLEAN.replace(',', " ")),
        "\u{feff}\"größe\", \"b\" ,\"y\"\n1, .5,\"2\"\n+2,−3.0,1.25\n4,\"1,500\",7E0".to_owned(),
        "größe,b,y\n1,\"0,5\",2\n2,-3,\"1,25\"\n4,1500,7\n".to_owned(),
        ",größe,b,y\n0,1,0.5,2\n1,2,-3,1.25\n2,4,1500,7\n".to_owned(),
        "\"größe\" \"b\" \"y\"\n\"row 1\" 1 0.5 2\n\"row 2\" 2 -3 1.25\n\"row 3\" 4 1500 7\n".to_owned(),
        "größe,b,y\n$1,50%,2\n$2,(300%),1.25\n$4,150000%,7\n".to_owned(),
    ];
    let wide = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{german}").encode_utf16().flat_map(bytes).collect();
    let others = [
        wide(u16::to_le_bytes),
        wide(u16::to_be_bytes),
        encoding_rs::WINDOWS_1252.encode(CLEAN).0.into(),
        gzip(CLEAN.as_bytes()),
    ];
    texts.map(String::into_bytes).into_iter().chain(others).collect()
}

#[test]
fn every_spelling_gives_the_clean_table_to_fit_and_to_predict() {
    for bytes in spellings() {
        let text = String::from_utf8_lossy(&bytes);
        let table = read(&bytes).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert!(
            table.inputs() == ["größe", "b"] && table.target == "y" && table.values == VALUES,
            "{text:?}: {table:?}"
        );
        assert_eq!(rows(&bytes, &table.variables).unwrap(), [1.0, 0.5, 2.0, -3.0, 4.0, 1500.0], "{text:?}");
    }
}

#[cfg(feature = "parquet")]
mod parquet_files {
    use super::*;

    /// tests/fixtures/tables/make.py writes it.
    const TYPED: &[u8] = include_bytes!("../../../tests/fixtures/tables/typed.parquet");

    fn typed(inputs: &str, categorical: &str) -> Result<Table> {
        read_with(TYPED, |_, chosen| {
            chosen.inputs = names(inputs);
            chosen.categorical = names(categorical);
        })
    }

    #[test]
    fn parquet_gives_what_its_text_gives() {
        let expected = read(
            "n,x,small,price,kind,on,y\n1,0.1,0.1,1.50,b,true,2\n2,1e-300,2.5,-2.25,a,false,1\n4,1.234,3,10,b,true,7\n",
        )
        .unwrap();
        for bytes in [PARQUET.to_vec(), gzip(PARQUET)] {
            let whole = read(&bytes).unwrap();
            assert!(
                whole.variables[1].date
                    && whole.variables.iter().any(|each| each.name == "gap" && each.imputed.is_some())
            );
            assert_refused(
                read_with(&bytes, |_, chosen| chosen.missing = Missing::Error),
                &["row 2", "\"gap\"", "missing"],
            );
            let table = read_with(&bytes, |_, chosen| chosen.ignore = names("day gap")).unwrap();
            assert_eq!((&table.variables, &table.values), (&expected.variables, &expected.values));
        }
    }

    #[test]
    fn a_named_index_is_no_response_and_nanoseconds_are_a_date() {
        let bytes = include_bytes!("../../../tests/fixtures/tables/indexed.parquet");
        assert!(read(bytes).unwrap().variables.iter().any(|input| input.name == "when" && input.date));
        let table = read_with(bytes, |_, chosen| chosen.ignore = names("when")).unwrap();
        assert!(table.inputs() == ["x"] && table.target == "y", "{table:?}");
        let table = read_with(bytes, |_, chosen| chosen.inputs = names("plot")).unwrap();
        assert_eq!(table.row(0), [11.0, 2.0]);
    }

    /// The constants are from runs that version 0.1.0 fitted to these columns.
    #[test]
    fn numbers_and_levels_keep_the_fingerprints_of_earlier_runs() {
        let table = typed("single half price key answer", "").unwrap();
        assert_eq!(table.row(0), [0.1, 0.099975586, 1.1, 2f64.powi(53), 1.0, 1.5]);
        assert_eq!(table.fingerprint(), 1875904594);
        let all = "single half price key answer day stamp";
        let table = typed(all, all).unwrap();
        assert_eq!(table.variables[3].levels, names("7 9007199254740992 9007199254740993"));
        assert_eq!(table.fingerprint(), 409595375);
        let levels = rows(TYPED, &table.variables).unwrap();
        assert_eq!(levels[7..14], [1.0, 3.0, 0.0, 2.0, 0.0, 2.0, 2.0]);
    }

    #[test]
    fn text_stays_text_and_only_a_null_is_missing() {
        assert_eq!(typed("region", "").unwrap().variables[0].levels, ["(missing)", "EU", "NA"]);
        let table = read_with(TYPED, |_, chosen| {
            chosen.inputs = names("region");
            chosen.missing = Missing::Drop;
        });
        let table = table.unwrap();
        assert!(table.variables[0].levels == ["EU", "NA"] && table.rows() == 5, "{table:?}");
        assert_eq!(format!("{:?}", rows(TYPED, &table.variables).unwrap()), "[1.0, 0.0, 1.0, 0.0, NaN, 1.0]");

        let mut codes = typed("code", "").unwrap().variables;
        assert_eq!(codes[0].levels, ["001", "020", "300"]);
        assert_eq!(rows(TYPED, &codes).unwrap(), [0.0, 1.0, 2.0, 0.0, 1.0, 2.0]);
        codes[0].levels = names("1 20 300");
        assert!(rows(TYPED, &codes).unwrap()[0].is_nan());
        assert_eq!(rows(TYPED, &[Variable::numeric("code")]).unwrap()[..3], [1.0, 20.0, 300.0]);
    }

    #[test]
    fn columns_that_hold_no_numbers_are_refused_by_name() {
        for (name, cause) in [("list", "lists"), ("struct", "structs"), ("until", "date"), ("day", "date")] {
            assert_refused(rows(TYPED, &[Variable::numeric(name)]), &[&format!("{name:?}"), cause]);
        }
        assert_eq!(typed("day stamp", "").unwrap().row(1), [19000.0, 1e9 / 86400.0, 2.5]);
        assert!(
            read(TYPED)
                .unwrap()
                .notes()
                .iter()
                .any(|note| note.ends_with("\"struct\" holds lists, maps or structs, and is left out"))
        );
        assert_refused(typed("list", "list"), &["\"list\"", "lists"]);
        assert_eq!(typed("until", "until").unwrap().variables[0].levels[1], i64::MAX.to_string());
    }

    #[test]
    fn a_flipped_bit_fails_its_pages_checksum_unless_the_column_is_unused() {
        let mut bytes = TYPED.to_vec();
        let value = memchr::memmem::find(&bytes, &1234.5f64.to_le_bytes()).unwrap();
        bytes[value + 7] ^= 0x80;
        assert_refused(read_with(&bytes, |_, chosen| chosen.inputs = names("single")), &["checksum"]);
        assert_refused(rows(&bytes, &[Variable::numeric("y")]), &["checksum"]);
        assert_eq!(rows(&bytes, &[Variable::numeric("single")]).unwrap()[..2], [0.1, 1e-7]);
    }
}

#[cfg(not(feature = "parquet"))]
#[test]
fn parquet_needs_its_feature() {
    assert_refused(read(PARQUET), &["Parquet", "feature"]);
}

#[test]
fn columns_in_memory_give_what_their_text_gives() {
    let text = |cells: &str| Column::Text(cells.split(',').map(|cell| (cell != "-").then(|| cell.into())).collect());
    let columns = [
        ("a", Column::Numbers(vec![1.0, 2.0, f64::NAN, 4.0, 5.0, 6.0, 7.0])),
        ("y", Column::Numbers(vec![0.5, 0.25, 0.0, 2.0, 3.0, 4.0, 5.0])),
        ("small", Column::Float32(vec![0.1; 7])),
        ("on", Column::Booleans(vec![Some(true), Some(false), Some(true), None, Some(false), Some(true), Some(true)])),
        ("code", text("01,NA,01,01,-,NA,01")),
        ("dose", Column::Numbers(vec![1.0, 2.5, 1.0, 1.0, 1.0, 10.0, 1.0])),
    ];
    let mut selection = Selection { target: Some("y".into()), categorical: names("dose"), ..Selection::default() };
    selection.missing = Missing::Error;
    assert_refused(Table::from_columns(columns.clone(), &selection), &["row 3", "\"a\"", "missing"]);
    selection.missing = Missing::Drop;
    let table = Table::from_columns(columns, &selection).unwrap();
    let csv = "a,small,on,code,dose,y\n1,0.1,yes,01,1,0.5\n2,0.1,no,NA,2.5,0.25\n6,0.1,yes,NA,10,4\n7,0.1,yes,01,1,5\n";
    let expected = read_with(csv, |format, chosen| {
        format.missing = Some(Vec::new());
        chosen.categorical = names("code dose");
    });
    let expected = expected.unwrap();
    assert_eq!((&table.variables, &table.values), (&expected.variables, &expected.values));
    assert!(table.notes()[0].contains("3 of 7 rows") && table.place(2) == 5, "{table:?}");

    let beside_y = |name: &str, column| {
        Table::from_columns([(name, column), ("y", Column::Numbers(vec![1.0, 2.0]))], &Selection::default())
    };
    assert_refused(beside_y("a", Column::Numbers(vec![1.0])), &["\"y\" has 2 rows", "\"a\" has 1"]);
    assert_refused(beside_y("a", Column::Numbers(vec![1.0, f64::INFINITY])), &["row 2", "\"a\"", "finite"]);
    assert_refused(beside_y("y", text("u,v")), &["more than one", "\"y\""]);
    assert_refused(Table::from_columns(Vec::<(String, _)>::new(), &Selection::default()), &["needs an input"]);
}

/// A Python class must be both.
const _: fn() = || {
    fn is_send_and_sync<T: Send + Sync>() {}
    is_send_and_sync::<Table>();
    is_send_and_sync::<RowReader>();
};

/// More ASCII than any sample holds.
fn ascii_rows() -> String {
    "plain,1\nplain,2\n".repeat(40_000)
}

#[test]
fn the_encoding_is_found_and_named_wherever_its_first_byte_is() {
    for (encoding, words) in [
        (encoding_rs::WINDOWS_1251, "длина ширина масса"),
        (encoding_rs::WINDOWS_1253, "μήκος πλάτος μάζα"),
        (encoding_rs::SHIFT_JIS, "温度 圧力 収率"),
        (encoding_rs::WINDOWS_1252, "µg µm 20°C"),
        (encoding_rs::WINDOWS_1252, "élève naïve größe"),
        (encoding_rs::UTF_8, "длина größe 温度"),
    ] {
        let words = names(words);
        let early = format!("{}\n1,2,3\n4,5,6\n", words.join(","));
        let late = format!("c,y\n{}{},3\n", ascii_rows(), words.join(",3\n"));
        let [early, late] = [early, late].map(|text| read(encoding.encode(&text).0).unwrap());
        assert!(early.inputs() == words[..2] && early.target == words[2], "{early:?}");
        assert!(words.iter().all(|word| late.variables[0].levels.contains(word)), "{:?}", late.variables);
        for table in [early, late] {
            let named = table.notes().iter().any(|note| note.contains(encoding.name()));
            assert_eq!(named, encoding != encoding_rs::UTF_8, "{:?}", table.notes());
        }
    }
}

#[test]
fn a_currency_in_every_row_is_windows_1252() {
    for sign in ['£', '¥', '€'] {
        let text = (1..=500).fold("a,y\n".to_owned(), |text, row| text + &format!("{sign}{row},1\n"));
        assert_eq!(read(encoding_rs::WINDOWS_1252.encode(&text).0).unwrap().row(499), [500.0, 1.0]);
    }
}

#[test]
fn bytes_of_another_encoding_are_refused_where_they_are_used() {
    let mixed = [format!("größe,y\n{}", ascii_rows()).as_bytes(), b"gr\xfcn,3\n"].concat();
    assert_refused(read(&mixed), &["line 80002", "\"größe\"", "not valid UTF-8"]);
    let with = |bytes: &[u8], label: &str| {
        read_with(bytes, |format, chosen| {
            format.encoding = Some(label.into());
            chosen.inputs = names("a");
        })
    };
    assert_refused(with(b"a,\xfc,y\n1,2,3\n4,5,6\n", "utf-8"), &["line 1", "not valid UTF-8"]);
    assert_refused(with(b"a,y\nu,1\n\x81,2\n", "shift_jis"), &["line 3", "not valid Shift_JIS"]);
    assert_eq!(with(b"a,b,y\n1,\xfc,3\n4,v,6\n", "utf-8").unwrap().values, [1.0, 3.0, 4.0, 6.0]);
    assert_eq!(read("\u{fffd}C,y\n1,2\n3,4\n").unwrap().inputs(), ["\u{fffd}C"]);
}

#[test]
fn names_and_rows_that_look_alike_are_told_apart() {
    let table = read("the site\tx\ty\nplot 7\t1\t2\nplot 7\t2\t3\nplot 7\t3\t5\n").unwrap();
    assert_eq!(table.variables[0].levels, ["plot 7"]);
    for text in ["\"x\"\n\"1\" 250\n\"2\" 300\n", "x\n1 250\n2 300\n"] {
        assert_eq!(rows(text, &[Variable::numeric("x")]).unwrap(), [250.0, 300.0]);
    }
    for text in ["group,400,410,420\na,0.5,1,2\na,0.1,3,4\n", "0,1\n0.5,2\n0.1,3\n", "0,1,2\n5,1,2\n7,3,4\n"] {
        assert_refused(read(text), &["line 1", "--header"]);
    }
    assert_eq!(rows("0.5,3\n0,1\n2,4\n", &["0", "1"].map(Variable::numeric)).unwrap().len(), 6);
}

#[test]
fn a_table_without_a_header_keeps_its_first_row_and_says_so() {
    let body = CLEAN.split_once('\n').unwrap().1;
    let table = read(body).unwrap();
    assert!(table.values == VALUES && table.target == "column3" && table.notes()[0].contains("--header"), "{table:?}");
    let inputs = ["b", "größe"].map(Variable::numeric);
    assert_eq!(rows(body, &inputs).unwrap()[..2], [0.5, 1.0]);
    assert_eq!(rows("5,6\n", &inputs).unwrap(), [5.0, 6.0]);
    assert_refused(rows("5,6,7,8\n", &inputs), &["no header", "4 columns"]);
    assert_eq!(read(format!("0,1,2\n{body}")).unwrap().inputs(), ["0", "1"]);
    assert_eq!(rows("b\n1,5\n2,5\n", &inputs[..1]).unwrap(), [1.5, 2.5]);
}

#[test]
fn what_is_ambiguous_names_the_flag_that_settles_it() {
    type Flag = fn(&mut Format, &mut Selection);
    let late = format!("a\ty\n{}1,234\t2\n", "1\t2\n".repeat(1500));
    let misprint = format!("a\ty\n1,5\t2\n{}", "1.234\t2\n".repeat(20));
    assert_refused(read(misprint), &["line 3", "--decimal"]);
    let cases: [(&str, &[&str], Flag, f64); 7] = [
        ("a;y\n1;2\n1.234;3\n", &["line 3", "--decimal"], |format, _| format.decimal = Some(Decimal::Comma), 1234.0),
        (&late, &["line 1502", "--decimal"], |format, _| format.decimal = Some(Decimal::Comma), 1.234),
        ("400,410,420\n0.5,1,2\n0.1,3,4\n", &["line 1", "--header"], |format, _| format.header = Some(true), 0.1),
        ("Trial,seven\na,y\n1,2\n3,4\n", &["lines 1 and 2", "--skip 1"], |format, _| format.skip = Some(1), 3.0),
        ("Trial\n1,2\n3,4\n", &["line 1", "--header"], |format, _| format.header = Some(false), 3.0),
        ("a,y\n1,2\n2,2\n3+,4\n", &["line 4", "--categorical"], |_, chosen| chosen.categorical = vec!["a".into()], 2.0),
        (
            "a\0,\0y\0\n\x001\0,\x002\0\n\x003\0,\x004\0",
            &["--encoding"],
            |format, _| format.encoding = Some("utf-16le".into()),
            3.0,
        ),
    ];
    for (text, words, flag, last) in cases {
        assert_refused(read(text), words);
        let table = read_with(text, flag).unwrap();
        assert_eq!(table.row(table.rows() - 1)[0], last, "{words:?}");
    }
}

#[test]
fn a_bad_cell_is_named_wherever_it_stands_and_retypes_nothing() {
    for (row, bad) in
        [0, 1, 700, 1999].into_iter().flat_map(|row| ["1.2.3", "abc", "2,5", "7%", "inf"].map(|bad| (row, bad)))
    {
        let mut lines = vec!["0.5\t1".to_owned(); 2000];
        lines[row] = format!("{bad}\t1");
        // The first cell sets the unit, so the second is the one that differs.
        let line = if (row, bad) == (0, "7%") { 4 } else { row + 3 };
        assert_refused(
            read(format!("Title\r\na\ty\r\n{}", lines.join("\r\n"))),
            &[&format!("line {line}, column \"a\"")],
        );
    }
}

#[test]
fn words_become_categories_and_truths_but_identifiers_do_not() {
    let table = read(
        "c,s,on,y\nred,M,Yes,1\nblue,F,no,2\nNone,F,NO,3\nred,M,no,4\nred,M,yes,5\nblue,F,no,true\n"
            .replace("true", "6"),
    )
    .unwrap();
    assert_eq!(table.variables[0].levels, ["None", "blue", "red"]);
    assert_eq!([table.row(0), table.row(2)], [[2.0, 1.0, 1.0, 1.0], [0.0, 0.0, 0.0, 3.0]]);
    assert_eq!(rows("on,s,c\nTRUE,f,Blue\n0,M,None\n", &table.variables).unwrap(), [1.0, 0.0, 1.0, 0.0, 1.0, 0.0]);
    assert!(rows("on,s,c\nTRUE,F,green\n", &table.variables).unwrap()[0].is_nan());

    let column = |rows: usize, cell: &dyn Fn(usize) -> String| {
        read((0..rows).fold("a,y\n".to_owned(), |text, row| text + &format!("{},{row}\n", cell(row))))
    };
    assert_refused(column(9, &|row| format!("P{row}")), &["no input left", "\"a\"", "identifier"]);
    assert_refused(column(260_000, &|row| format!("P{row}")), &["over 250000 different texts"]);
    assert_eq!(column(900, &|row| format!("P{}", row / 9)).unwrap().variables[0].levels.len(), 100);
    assert_eq!(
        column(3000, &|row| if row < 2000 { "" } else { "late" }.into()).unwrap().variables[0].levels,
        ["(missing)", "late"]
    );
    assert_refused(column(90, &|row| if row == 50 { "7" } else { "u" }.into()), &["line 52", "number among words"]);
    assert_refused(column(90, &|row| format!("2024-02-{}", 1 + row / 3)), &["line 89", "not a date"]);
    assert_refused(
        column(90, &|row| ["loam", "Loam.", "clay"][row % 3].into()),
        &["\"Loam.\" and \"loam\"", "--categorical"],
    );
    assert_eq!(rows("ON,S,c\nno,F,red\n", &table.variables).unwrap(), [2.0, 0.0, 0.0]);
    assert_eq!(read("a,y\n1,low\n2,high\n").unwrap().levels, ["high", "low"]);
    assert_eq!(read("a,y\n1,low\n2,high\n3,none\n").unwrap().levels, ["high", "low", "none"]);
}

#[test]
fn rows_that_are_left_out_are_counted_and_take_their_levels_with_them() {
    let text = "id,c,a,y\n1,u,1,1\n2,w,,2\n3,v,-999.0,3\n4,v,2,4\n5,u,3,5\n";
    let table = read_with(text, |format, chosen| {
        (format.missing, chosen.missing, chosen.inputs) =
            (Some(vec!["-999".into()]), Missing::Drop, vec!["a".into(), "c".into()]);
    });
    let table = table.unwrap();
    assert!(table.variables[0].levels == ["u", "v"] && table.notes()[0].contains("2 of 5 rows"), "{table:?}");
    assert_eq!([0, 1, 2].map(|row| table.place(row)), [0, 3, 4]);
}

#[test]
fn the_limits_and_other_kinds_of_file_get_a_clear_refusal() {
    assert_refused(read(gzip(&vec![b'1'; 33 << 20])), &["longer than the limit"]);
    assert_refused(read((0..100_001).map(|j| format!("x{j},")).collect::<String>()), &["columns, and the limit"]);
    assert_refused(read(format!("a,y\n1,2\n3,\"4\n{}", "5,6\n".repeat(9 << 20))), &["line 3", "limit", "quote"]);
    assert_refused(read(b"PK\x03\x04rest"), &["workbook"]);
    assert_refused(read(b"BZh11AY&SY\x01\x02"), &["bzip2"]);
    assert_refused(read(gzip(&[&[0; 257][..], b"ustar\0"].concat())), &["tar archive"]);
    assert_eq!(read("BZh9,y\n1,2\n3,4\n").unwrap().inputs(), ["BZh9"]);
    let packed = gzip(CLEAN.as_bytes());
    assert_refused(read(&packed[..packed.len() - 4]), &["cannot read"]);
}

#[test]
fn no_damage_to_a_file_causes_a_panic_or_a_value_that_is_not_finite() {
    let mut rng = rng(0);
    let mut files = spellings();
    let mut read_well = 0;
    files.extend([PARQUET.to_vec(), b"c,on,y\nred,yes,1\nblue,no,2\nred,no,3\nred,no,\n".to_vec()]);
    let inputs = ["größe", "b"].map(Variable::numeric);
    for _ in 0..20_000 {
        let mut bytes = files.choose(&mut rng).unwrap().clone();
        for _ in 0..rng.random_range(1..4) {
            let (at, byte) =
                (rng.random_range(0..=bytes.len()), *b",;\t \n\r\"#.-e09%()\0\xff\xe2".choose(&mut rng).unwrap());
            let end = bytes.len().min(at + [0, 1, 1, 8, 200].choose(&mut rng).unwrap());
            bytes.splice(at..end, rng.random_bool(0.7).then_some(byte));
        }
        let table = read_with(&bytes, |format, chosen| {
            (format.skip, format.header) =
                (rng.random_bool(0.1).then(|| rng.random_range(0..6)), rng.random_bool(0.1).then(|| rng.random()));
            chosen.missing = [Missing::Auto, Missing::Drop][rng.random_range(0..2)];
        });
        if let Ok(table) = table {
            let inputs =
                |row| table.row(row).iter().zip(&table.variables).flat_map(|(&value, variable)| variable.expand(value));
            assert!(
                (0..table.rows()).flat_map(inputs).all(f64::is_finite)
                    && table.column(table.variables.len()).iter().all(|y| y.is_finite())
            );
            read_well += 1;
        }
        assert!(rows(&bytes, &inputs).unwrap_or_default().iter().all(|value| !value.is_infinite()));
    }
    assert!(read_well > 1000, "{read_well}");
}
