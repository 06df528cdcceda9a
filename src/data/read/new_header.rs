//! Finds a run's columns in the header of new rows.

use std::collections::{HashMap, HashSet};

use super::sheet::Sheet;
use super::{Format, Source, cell, listed};
use crate::data::Precedent;
use crate::error::{Result, refuse};

/// The columns that `suggest` writes after a row's inputs.
const SUGGESTED: [&str; 3] = ["acquisition", "mean", "sd"];

/// Opens rows that have the `needed` columns among those of these `names`. Without names of their own they have all of those, or the `header`'s.
pub fn named(
    source: Source,
    format: &Format,
    precedent: Precedent,
    needed: &[String],
    names: &[String],
    header: &[String],
) -> Result<Sheet> {
    let mut sheet = match source {
        Source::File(path) => Sheet::open(path, format, needed, precedent)?,
        Source::Columns(columns) => Sheet::of_columns(columns)?,
    };
    if !sheet.has_header {
        let Some(order) = [names, header].into_iter().find(|order| order.len() == sheet.header.len()) else {
            refuse!(
                "{} has no header, and {} columns. It needs names, or the run's {} inputs in their order: {}",
                sheet.name,
                sheet.header.len(),
                names.len(),
                listed(names)
            );
        };
        sheet.header = order.to_vec();
        sheet.notes.push(format!("its columns are taken to be {}", listed(order)));
    }
    // A run's own column may be called as one of those results is, and is then the other of that name.
    let is_suggested = |three: &[String]| three == SUGGESTED && !header.windows(3).any(|own| own == SUGGESTED);
    if let Some(first) = sheet.header.windows(3).rposition(is_suggested) {
        sheet.header[first..][..3].iter_mut().filter(|name| names.contains(name)).for_each(String::clear);
    }
    adopt_names(&mut sheet, names);
    Ok(sheet)
}

/// Each of the `names` that no column has exactly goes to the only spare one that differs in its capitals, or by the apostrophe that
/// keeps it a text in a spreadsheet.
pub fn adopt_names(sheet: &mut Sheet, names: &[String]) {
    let present: HashSet<_> = sheet.header.iter().cloned().collect();
    let wanted: HashSet<_> = names.iter().collect();
    let mut spare = HashMap::<_, Vec<usize>>::new();
    for (place, name) in sheet.header.iter().enumerate().filter(|(_, name)| !wanted.contains(name)) {
        spare.entry(cell::unguarded(name).to_uppercase()).or_default().push(place);
    }
    for name in names.iter().filter(|name| !present.contains(*name)) {
        if let Some(&[place]) = spare.remove(&name.to_uppercase()).as_deref() {
            let own = std::mem::replace(&mut sheet.header[place], name.clone());
            sheet
                .notes
                .extend((cell::unguarded(&own) != name).then(|| format!("column {own:?} is taken to be {name:?}")));
        }
    }
}
