//! The cells of an .xlsx, .xlsb or .xls file.

use std::collections::BTreeMap;
use std::io::Cursor;

use calamine::{Data, Dimensions, Reader, SheetType, SheetVisible, Sheets, Style, Xls, Xlsb, Xlsx};
use quick_xml::events::Event;

use super::grid::{Grid, Place};
use super::{Book, attribute, with_xml};
use crate::data::read::duration::clock_text;
use crate::data::read::source::{UNCALCULATED, unreadable};
use crate::error::Result;

/// Excel counts days from 1900. A column that never gets this far holds times, which may pass 24:00.
const FIRST_DATE: f64 = 32.0;

struct Excel<'a> {
    bytes: &'a [u8],
    name: &'a str,
    book: Sheets<Cursor<&'a [u8]>>,
}

pub fn open<'a>(bytes: &'a [u8], name: &'a str) -> Option<Box<dyn Book + 'a>> {
    let file = || Cursor::new(bytes);
    let book = (Xls::new(file()).map(Sheets::Xls).ok())
        .or_else(|| Xlsx::new(file()).map(Sheets::Xlsx).ok())
        .or_else(|| Xlsb::new(file()).map(Sheets::Xlsb).ok())?;
    Some(Box::new(Excel { bytes, name, book }))
}

/// A sheet while it is read. Some cells' meaning depends on the rest of their column.
struct Cells {
    grid: Grid,
    /// By column: its cells that may be times or dates, with their days; or `None` once one is a date.
    times: BTreeMap<u32, Option<Vec<(u32, f64)>>>,
    /// By column: the rows of its formulas; or `None` once one has a result that is no placeholder.
    formulas: BTreeMap<u32, Option<Vec<u32>>>,
}

fn gather<T>(columns: &mut BTreeMap<u32, Option<Vec<T>>>, column: u32, item: Option<T>) {
    let items = columns.entry(column).or_insert(Some(Vec::new()));
    match (items.as_mut(), item) {
        (Some(items), Some(item)) => items.push(item),
        _ => *items = None,
    }
}

impl Cells {
    fn put(&mut self, place: Place, value: &Data) -> Result<()> {
        let text = match value {
            Data::DateTime(moment) if moment.is_duration() => clock_text(86_400.0 * moment.as_f64()),
            Data::DateTime(moment) => {
                let days = moment.as_f64();
                gather(&mut self.times, place.1, (0.0..FIRST_DATE).contains(&days).then_some((place.0, days)));
                match moment.as_datetime() {
                    Some(at) if (0.0..1.0).contains(&days) => at.time().to_string(),
                    Some(at) if at.time() == chrono::NaiveTime::MIN => at.date().to_string(),
                    Some(at) => at.to_string(),
                    None => days.to_string(),
                }
            }
            _ => value.to_string(),
        };
        self.grid.put(place, &text)
    }

    fn put_formula(&mut self, (row, column): Place, is_placeholder: bool) {
        gather(&mut self.formulas, column, is_placeholder.then_some(row));
    }

    fn finish(mut self, merged: Vec<Dimensions>) -> Result<Grid> {
        for (column, times) in self.times {
            for (row, days) in times.into_iter().flatten() {
                self.grid.put((row, column), &clock_text(86_400.0 * days))?;
            }
        }
        for (column, rows) in self.formulas {
            rows.into_iter().flatten().try_for_each(|row| self.grid.put((row, column), UNCALCULATED))?;
        }
        self.grid.merged = merged.into_iter().map(|range| range.start..=range.end).collect();
        Ok(self.grid)
    }
}

/// Whether a workbook asks to be calculated when it is opened. Programs that write formulas without working them out ask so, and
/// may save 0 as each result.
fn awaits_calculation(bytes: &[u8]) -> bool {
    let asks = with_xml(bytes, "xl/workbook.xml", |xml| {
        loop {
            match xml.read_event_into(&mut Vec::new()) {
                Ok(Event::Start(element)) if element.local_name().as_ref() == "calcPr" => {
                    break matches!(attribute(&element, "fullCalcOnLoad").as_deref(), Some("1" | "true"));
                }
                Ok(Event::Eof) | Err(_) => break false,
                Ok(_) => {}
            }
        }
    });
    asks.unwrap_or(false)
}

/// Whether a style multiplies its number by 100. A sign in quotes or after a backslash does not.
fn is_percent(style: &Style) -> bool {
    let code = style.number_format.as_ref().map_or("", |format| &format.format_code);
    code.split('"').step_by(2).any(|part| part.replace("\\%", "").contains('%'))
}

impl Book for Excel<'_> {
    fn sheets(&self) -> Vec<(String, bool)> {
        let is_shown =
            |sheet: &calamine::Sheet| sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet;
        self.book.sheets_metadata().iter().map(|sheet| (sheet.name.clone(), is_shown(sheet))).collect()
    }

    fn grid(&mut self, sheet: &str) -> Result<Grid> {
        let name = self.name;
        let mut cells = Cells { grid: Grid::new(name), times: BTreeMap::new(), formulas: BTreeMap::new() };
        let merged = match &mut self.book {
            Sheets::Xlsx(book) => {
                let has_placeholders = awaits_calculation(self.bytes);
                let mut reader = book.worksheet_cells_reader(sheet).map_err(unreadable(name))?;
                let percentages: Vec<bool> = reader.styles().iter().map(is_percent).collect();
                while let Some(cell) = reader.next_cell_with_formula_metadata().map_err(unreadable(name))? {
                    let value = Data::from(cell.value);
                    match value {
                        Data::Empty if cell.formula.is_some() => cells.grid.put(cell.pos, UNCALCULATED)?,
                        _ => cells.put(cell.pos, &value)?,
                    }
                    if has_placeholders && cell.formula.is_some() {
                        let is_zero =
                            value == Data::Float(0.0) || matches!(value, Data::DateTime(at) if at.as_f64() == 0.0);
                        cells.put_formula(cell.pos, is_zero);
                    }
                }
                drop(reader);
                if percentages.contains(&true) {
                    let mut reader = book.worksheet_cells_reader(sheet).map_err(unreadable(name))?;
                    while let Some((row, column, style)) = reader.next_style_id().map_err(unreadable(name))? {
                        if percentages[style] {
                            cells.grid.mark_percentage((row, column));
                        }
                    }
                }
                book.merge_cells_by_sheet_name(sheet).map_err(unreadable(name))?
            }
            Sheets::Xlsb(book) => {
                let mut reader = book.worksheet_cells_reader(sheet).map_err(unreadable(name))?;
                while let Some(cell) = reader.next_cell().map_err(unreadable(name))? {
                    cells.put(cell.get_position(), &cell.get_value().clone().into())?;
                }
                drop(reader);
                book.merge_cells_by_sheet_name(sheet).map_err(unreadable(name))?
            }
            Sheets::Xls(book) => {
                let within = |start: Option<Place>, row: usize, column: usize| {
                    let (top, left) = start.unwrap_or_default();
                    (top + row as u32, left + column as u32)
                };
                let values = book.worksheet_range(sheet).map_err(unreadable(name))?;
                for (row, column, value) in values.used_cells() {
                    cells.put(within(values.start(), row, column), value)?;
                }
                let formulas = book.worksheet_formula(sheet).map_err(unreadable(name))?;
                for (row, column, _) in formulas.used_cells() {
                    let place = within(formulas.start(), row, column);
                    cells.put_formula(place, values.get_value(place).is_none_or(|value| value.to_string().is_empty()));
                }
                book.merge_cells_by_sheet_name(sheet).map_err(unreadable(name))?
            }
            Sheets::Ods(_) => Vec::new(),
        };
        cells.finish(merged)
    }
}
