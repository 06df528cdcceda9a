//! One sheet of a workbook, as the CSV that it would be saved as with full digits and ISO dates.

use std::io::Cursor;
use std::panic::catch_unwind;

use calamine::{Data, Reader, SheetType, SheetVisible, open_workbook_auto_from_rs};

use super::listed;
use super::source::unreadable;
use crate::error::{Result, refuse};

/// The `wanted` sheet, by its name or its number, or else the first that shows anything. A note says so if there are others.
pub fn as_csv(bytes: &[u8], wanted: Option<&str>, name: &str) -> Result<(Vec<u8>, Option<String>)> {
    // The decoder panics on some kinds of damage.
    catch_unwind(|| convert(bytes, wanted, name))
        .unwrap_or_else(|_| refuse!("cannot read {name}: the workbook is damaged"))
}

fn convert(bytes: &[u8], wanted: Option<&str>, name: &str) -> Result<(Vec<u8>, Option<String>)> {
    let Ok(mut workbook) = open_workbook_auto_from_rs(Cursor::new(bytes)) else {
        refuse!(
            "{name} is an archive, or a workbook that is damaged or has a password; unpack it, or save the table as CSV"
        )
    };
    let sheets = workbook.sheets_metadata().to_vec();
    let names: Vec<&str> = sheets.iter().map(|sheet| sheet.name.as_str()).collect();
    let shown =
        sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet);
    let candidates: Vec<&str> = match wanted {
        None => shown.map(|sheet| sheet.name.as_str()).collect(),
        Some(wanted) if names.contains(&wanted) => vec![wanted],
        Some(wanted) => match wanted.parse().ok().and_then(|number: usize| names.get(number.checked_sub(1)?)) {
            Some(sheet) => vec![sheet],
            None => refuse!("--sheet: {name} has no sheet {wanted:?}, only {}", listed(&names)),
        },
    };
    for &sheet in &candidates {
        let cells = workbook.worksheet_range(sheet).map_err(unreadable(name))?;
        let Some((first_row, _)) = cells.start() else { continue };
        let mut csv = csv::Writer::from_writer(vec![b'\n'; first_row as usize]);
        cells.rows().try_for_each(|row| csv.write_record(row.iter().map(text))).map_err(unreadable(name))?;
        let note = (candidates.len() > 1)
            .then(|| format!("the sheet {sheet:?} is read; --sheet chooses among {}", listed(&names)));
        return Ok((csv.into_inner().map_err(unreadable(name))?, note));
    }
    Ok((Vec::new(), None))
}

fn text(cell: &Data) -> String {
    match cell {
        Data::DateTime(moment) if let Some(at) = moment.as_datetime().filter(|_| moment.is_datetime()) => {
            match at.time() {
                time if (0.0..1.0).contains(&moment.as_f64()) => time.to_string(),
                chrono::NaiveTime::MIN => at.date().to_string(),
                _ => at.to_string(),
            }
        }
        // OpenDocument writes a time of day as a duration.
        Data::DurationIso(_) if let Some(time) = calamine::DataType::as_time(cell) => time.to_string(),
        _ => cell.to_string(),
    }
}
