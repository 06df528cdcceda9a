//! One sheet of a workbook, as the CSV that it would be saved as with full digits and ISO dates.
//!
//! `excel` and `open_document` read the cells that hold anything into a `grid`, which lays them out.

mod excel;
mod grid;
mod open_document;

use std::io::{BufReader, Cursor, Read};
use std::panic::catch_unwind;

use zip::ZipArchive;

use super::listed;
use super::source::Workbook;
use crate::error::{Result, refuse};
use grid::Grid;

/// A workbook of either family.
trait Book {
    /// Each sheet's name, and whether it is a worksheet that is not hidden.
    fn sheets(&self) -> Vec<(String, bool)>;

    fn grid(&mut self, sheet: &str) -> Result<Grid>;
}

/// The `wanted` sheet, by its name or its number, or else the first that shows anything. A note says so if there are others.
pub fn as_csv(bytes: &[u8], wanted: Option<&str>, name: &str) -> Result<Workbook> {
    // The decoder panics on some kinds of damage.
    catch_unwind(|| convert(bytes, wanted, name))
        .unwrap_or_else(|_| refuse!("cannot read {name}: the workbook is damaged"))
}

fn convert(bytes: &[u8], wanted: Option<&str>, name: &str) -> Result<Workbook> {
    let Some(mut book) = open_document::open(bytes, name)?.or_else(|| excel::open(bytes, name)) else {
        refuse!(
            "{name} is an archive, or a workbook that is damaged or has a password; unpack it, or save the table as CSV"
        )
    };
    let sheets = book.sheets();
    let names: Vec<&str> = sheets.iter().map(|(sheet, _)| sheet.as_str()).collect();
    let candidates: Vec<&str> = match wanted {
        None => sheets.iter().filter(|(_, is_shown)| *is_shown).map(|(sheet, _)| sheet.as_str()).collect(),
        Some(wanted) if names.contains(&wanted) => vec![wanted],
        Some(wanted) => match wanted.parse().ok().and_then(|number: usize| names.get(number.checked_sub(1)?)) {
            Some(sheet) => vec![sheet],
            None => refuse!("--sheet: {name} has no sheet {wanted:?}, only {}", listed(&names)),
        },
    };
    for &sheet in &candidates {
        let mut workbook = book.grid(sheet)?.into_csv()?;
        if !workbook.csv.is_empty() {
            let note = format!("the sheet {sheet:?} is read; --sheet chooses among {}", listed(&names));
            workbook.notes.extend((candidates.len() > 1).then_some(note));
            return Ok(workbook);
        }
    }
    Ok(Workbook::default())
}

/// Calls `read` on an XML file within an archive, if there is one.
fn with_xml<T>(
    archive: &[u8],
    file: &str,
    read: impl FnOnce(&mut quick_xml::Reader<BufReader<&mut dyn Read>>) -> T,
) -> Option<T> {
    let mut archive = ZipArchive::new(Cursor::new(archive)).ok()?;
    let mut file = archive.by_name(file).ok()?;
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(&mut file as &mut dyn Read));
    reader.config_mut().expand_empty_elements = true;
    Some(read(&mut reader))
}

fn attribute(element: &quick_xml::events::BytesStart, name: &str) -> Option<String> {
    let found = element.try_get_attribute(name).ok()??;
    found.normalized_value(quick_xml::XmlVersion::Implicit1_0).ok().map(String::from)
}
