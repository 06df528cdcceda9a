//! Finds a text among the levels of a run's category.

use std::collections::HashMap;

use super::cell;

/// Above this, float64 does not tell whole numbers apart.
const EXACT_INTEGERS: f64 = 9e15;

#[derive(PartialEq, Eq, Hash)]
enum Alias {
    Text(String),
    /// A number's bits, so that 3.0 is the code 3.
    Code(u64),
}

/// Other ways to write each level. `None` for one that two levels share.
#[derive(Default)]
pub struct Aliases(Option<HashMap<Alias, Option<usize>>>);

fn aliases(text: &str) -> impl Iterator<Item = Alias> {
    let code = cell::first_number(text).filter(|code| code.abs() < EXACT_INTEGERS);
    [Alias::Text(cell::folded(cell::unguarded(text)))]
        .into_iter()
        .chain(code.map(|code| Alias::Code((code + 0.0).to_bits())))
}

impl Aliases {
    /// The index of a text among the sorted `levels`, or of the only one that differs from it as [`cell::folded`] allows or by the
    /// apostrophe that keeps it a text in a spreadsheet. Unless it is `typed`, also of the only one of the same number.
    pub fn find(&mut self, levels: &[String], text: &str, typed: bool) -> Option<f64> {
        let alike = || {
            let known = self.0.get_or_insert_with(|| {
                let mut known = HashMap::new();
                for (index, level) in levels.iter().enumerate() {
                    for alias in aliases(level) {
                        known.entry(alias).and_modify(|shared| *shared = None).or_insert(Some(index));
                    }
                }
                known
            });
            aliases(text).take(if typed { 1 } else { 2 }).find_map(|alias| *known.get(&alias)?)
        };
        levels.binary_search_by(|level| level.as_str().cmp(text)).ok().or_else(alike).map(|level| level as f64)
    }
}
