//! The cells of an .ods file. calamine would hold every empty cell up to the farthest one, and does not say which are merged.

use std::collections::HashSet;
use std::io::BufRead;

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::grid::{Grid, Place};
use super::{Book, attribute, with_xml};
use crate::data::read::duration::{clock_text, duration};
use crate::data::read::source::{UNCALCULATED, unreadable};
use crate::error::{Result, refuse};

/// The most rows and columns that a spreadsheet has.
const LIMITS: Place = (1 << 24, 1 << 14);

struct OpenDocument<'a> {
    bytes: &'a [u8],
    name: &'a str,
    sheets: Vec<(String, bool)>,
}

/// `None` for any other kind of file.
pub fn open<'a>(bytes: &'a [u8], name: &'a str) -> Result<Option<Box<dyn Book + 'a>>> {
    let sheets = with_xml(bytes, "content.xml", |xml| list(xml, name)).transpose()?;
    Ok(sheets.filter(|sheets| !sheets.is_empty()).map(|sheets| Box::new(OpenDocument { bytes, name, sheets }) as _))
}

fn list(xml: &mut Reader<impl BufRead>, name: &str) -> Result<Vec<(String, bool)>> {
    let (mut sheets, mut hidden, mut style) = (Vec::new(), HashSet::new(), None);
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        match xml.read_event_into(&mut buffer).map_err(unreadable(name))? {
            Event::Start(element) => match element.name().as_ref() {
                "style:style" => style = attribute(&element, "style:name"),
                "style:table-properties" if attribute(&element, "table:display").as_deref() == Some("false") => {
                    hidden.extend(style.take());
                }
                "table:table" => {
                    let is_hidden =
                        attribute(&element, "table:style-name").is_some_and(|style| hidden.contains(&style));
                    sheets.push((attribute(&element, "table:name").unwrap_or_default(), !is_hidden));
                }
                _ => {}
            },
            Event::Eof => return Ok(sheets),
            _ => {}
        }
    }
}

impl Book for OpenDocument<'_> {
    fn sheets(&self) -> Vec<(String, bool)> {
        self.sheets.clone()
    }

    fn grid(&mut self, sheet: &str) -> Result<Grid> {
        with_xml(self.bytes, "content.xml", |xml| read(xml, sheet, self.name)).unwrap_or(Ok(Grid::new(self.name)))
    }
}

fn count(element: &BytesStart, name: &str) -> u32 {
    attribute(element, name).and_then(|count| count.parse().ok()).unwrap_or(1).max(1)
}

fn read(xml: &mut Reader<impl BufRead>, sheet: &str, name: &str) -> Result<Grid> {
    let mut grid = Grid::new(name);
    let mut is_inside = false;
    // The rows that the current element stands for, and its next column.
    let (mut rows, mut column) = (0..0u32, 0u32);
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        let element = match xml.read_event_into(&mut buffer).map_err(unreadable(name))? {
            Event::Start(element) => element,
            Event::End(element) if is_inside && element.name().as_ref() == "table:table" => return Ok(grid),
            Event::Eof => refuse!("cannot read {name}: the workbook is damaged"),
            _ => continue,
        };
        match element.name().as_ref() {
            "table:table" => is_inside = attribute(&element, "table:name").unwrap_or_default() == sheet,
            "table:table-row" if is_inside => {
                (rows, column) = (rows.end..rows.end.saturating_add(count(&element, "table:number-rows-repeated")), 0);
            }
            "table:table-cell" | "table:covered-table-cell" if is_inside => {
                let columns = column..column.saturating_add(count(&element, "table:number-columns-repeated"));
                column = columns.end;
                let text = value(&element, paragraphs(xml, &element, name)?);
                if text.trim().is_empty() {
                    continue;
                }
                if rows.end > LIMITS.0 || columns.end > LIMITS.1 {
                    refuse!("{name} has a cell past the limit of {} rows and {} columns", LIMITS.0, LIMITS.1);
                }
                let is_percent = attribute(&element, "office:value-type").as_deref() == Some("percentage");
                for place in rows.clone().flat_map(|row| columns.clone().map(move |column| (row, column))) {
                    grid.put(place, &text)?;
                    if is_percent {
                        grid.mark_percentage(place);
                    }
                }
                let [down, across] =
                    ["table:number-rows-spanned", "table:number-columns-spanned"].map(|span| count(&element, span) - 1);
                let end = (rows.start.saturating_add(down), columns.start.saturating_add(across));
                grid.merged.extend((down > 0 || across > 0).then_some((rows.start, columns.start)..=end));
            }
            _ => {}
        }
    }
}

/// Reads to the end of a `cell`. Returns the text that it shows, if it has any paragraph.
fn paragraphs(xml: &mut Reader<impl BufRead>, cell: &BytesStart, name: &str) -> Result<Option<String>> {
    let mut text: Option<String> = None;
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        match (xml.read_event_into(&mut buffer).map_err(unreadable(name))?, &mut text) {
            (Event::End(element), _) if element.name() == cell.name() => return Ok(text),
            (Event::Eof, _) => refuse!("cannot read {name}: the workbook is damaged"),
            (Event::Start(element), shown) => match (element.name().as_ref(), shown) {
                ("text:p", shown @ None) => *shown = Some(String::new()),
                ("text:p" | "text:line-break", Some(shown)) => shown.push('\n'),
                ("text:tab", Some(shown)) => shown.push('\t'),
                ("text:s", Some(shown)) => {
                    shown.extend(std::iter::repeat_n(' ', count(&element, "text:c").min(LIMITS.1) as usize))
                }
                (other, _) if other.starts_with("text:") => {}
                // Such as a comment or a picture.
                _ => _ = xml.read_to_end_into(element.name(), &mut Vec::new()).map_err(unreadable(name))?,
            },
            (Event::Text(part), Some(shown)) => shown.push_str(&part.xml10_content()),
            (Event::GeneralRef(entity), Some(shown)) => {
                shown.push_str(&unescape(&format!("&{};", &*entity)).map_err(unreadable(name))?);
            }
            _ => {}
        }
    }
}

/// A cell's value as text. Only one without a typed value counts as what it has `shown`.
fn value(cell: &BytesStart, shown: Option<String>) -> String {
    let of = |name: &str| attribute(cell, name).filter(|value| !value.is_empty());
    let number = || Some(of("office:value")?.parse::<f64>().ok()?.to_string());
    let time = || Some(clock_text(duration(&of("office:time-value")?)?.value));
    let truth = || Some(of("office:boolean-value")?.to_lowercase());
    let is_error = of("calcext:value-type").as_deref() == Some("error");
    let typed = || {
        number().or_else(time).or_else(truth).or_else(|| of("office:date-value")).or_else(|| of("office:string-value"))
    };
    let is_uncalculated = of("table:formula").is_some() && of("office:value-type").as_deref() != Some("string");
    (if is_error { None } else { typed() })
        .or(shown)
        .unwrap_or_else(|| if is_uncalculated { UNCALCULATED } else { "" }.into())
}
