//! The rows that `--validate-by` holds out together.

use std::collections::BTreeMap;

use super::Table;
use crate::error::{Result, refuse};
use crate::stats::{distinct, quantile};

/// The column's sorted values are cut into about this many equally full blocks, which are dealt out to the folds in turn.
const BLOCKS: usize = 20;
/// The cells that space is cut into: the second number if each of those still has `CELL_ROWS`.
const CELLS: [usize; 2] = [16, 64];
const CELL_ROWS: usize = 100;
const FOLDS: usize = 5;
/// The least share of the rows that a fit without any one fold has.
const MIN_LEFT: f64 = 0.1;

#[derive(Clone, Debug)]
pub struct Blocks {
    /// The column's name.
    pub name: String,
    /// Each row's block.
    pub of_rows: Vec<u8>,
}

impl Blocks {
    /// Those of the columns of these `names`. One column has the values `key`, and several are inputs of the `table`.
    pub fn of(table: &Table, names: &[String], key: &[f64]) -> Result<Self> {
        let column = |name: &String| match table.variables.iter().position(|own| own.name == *name) {
            _ if names.len() == 1 => Ok(key.to_vec()),
            Some(j) if table.variables[j].is_numeric() && table.variables[j].imputed.is_none() => Ok(table.column(j)),
            _ => refuse!("--validate-by: blocks of space take numeric inputs without gaps, which {name:?} is not"),
        };
        let columns = names.iter().map(column).collect::<Result<Vec<_>>>()?;
        Self::new(&names.join(","), &columns.iter().map(Vec::as_slice).collect::<Vec<_>>())
    }

    /// From each row's value in one column or, for blocks of space, in several. Equal values share a block.
    fn new(name: &str, columns: &[&[f64]]) -> Result<Self> {
        let mut cells = columns[0].to_vec();
        let mut count = BLOCKS;
        if columns.len() > 1 {
            let all = CELLS[usize::from(cells.len() >= CELLS[1] * CELL_ROWS)];
            cut_into_cells(columns, (0..cells.len()).collect(), [1, all], &mut cells);
            // Each cell is to be a block, unless it is nearly empty.
            count = all + all / 4;
        }
        let values = &cells;
        let mut order: Vec<usize> = (0..values.len()).collect();
        order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
        let mut of_rows = vec![0; values.len()];
        let mut block = 0;
        let mut before = 0;
        for equal in order.chunk_by(|&a, &b| values[a] == values[b]) {
            equal.iter().for_each(|&row| of_rows[row] = block);
            let passed = |rows: usize| rows * count / values.len();
            block += u8::from(passed(before + equal.len()) > passed(before));
            before += equal.len();
        }
        let blocks = Self { name: name.to_owned(), of_rows };
        let left = |fold: usize| (0..values.len()).filter(|&row| blocks.fold(row) != fold).count() as f64;
        if (0..blocks.folds()).any(|fold| left(fold) < (MIN_LEFT * values.len() as f64).max(2.0)) {
            refuse!(
                "--validate-by: column {name:?} has the same value in nearly every row, so too few are left without it"
            );
        }
        Ok(blocks)
    }

    pub fn folds(&self) -> usize {
        self.of_rows.iter().max().map_or(0, |&last| FOLDS.min(usize::from(last) + 1))
    }

    pub fn fold(&self, row: usize) -> usize {
        usize::from(self.of_rows[row]) % FOLDS
    }
}

/// A note on a column that looks like a subject, unless the table has blocks: it has many values of a few rows each, and is
/// named like one or fixes another input that would not be fixed by chance.
pub fn subject_note(table: &Table) -> Option<String> {
    const NAMES: [&str; 10] =
        ["subject", "patient", "participant", "person", "customer", "user", "household", "animal", "student", "id"];
    const MIN_SUBJECTS: usize = 15;
    const CHECKED_ROWS: usize = 5000;
    const MAX_INPUTS: usize = 200;
    let (rows, d) = (table.rows().min(CHECKED_ROWS), table.variables.len().min(MAX_INPUTS));
    let column = |j: usize| (0..rows).map(|row| table.row(row)[j]).collect::<Vec<_>>();
    let counts: Vec<usize> = (0..d).map(|j| distinct(&column(j)).len()).collect();
    let is_subject = |&j: &usize| {
        let (variable, values) = (&table.variables[j], column(j));
        let has_labels = !variable.date && !variable.identifier && values.iter().all(|value| value.fract() == 0.0);
        let name = variable.name.to_lowercase();
        let fixes = |other: usize| {
            let mut seen = BTreeMap::new();
            let is_fixed =
                |row: usize| *seen.entry(values[row] as i64).or_insert(table.row(row)[other]) == table.row(row)[other];
            let is_alike = other != j && 2 * counts[other] > counts[j] && counts[other] <= counts[j];
            if !(is_alike && (0..rows).all(is_fixed)) {
                return false;
            }
            // An input that only rises or falls with it is the same measurement on another scale.
            let in_order: Vec<f64> = seen.into_values().collect();
            !table.variables[other].is_numeric() || !(in_order.is_sorted() || in_order.iter().rev().is_sorted())
        };
        let is_named = name.split(|letter: char| !letter.is_alphabetic()).any(|word| NAMES.contains(&word));
        has_labels && (MIN_SUBJECTS..=rows / 2).contains(&counts[j]) && (is_named || (0..d).any(fixes))
    };
    let name = &table.variables[(0..d).filter(|_| table.blocks.is_none()).find(is_subject)?].name;
    Some(format!(
        "column {name:?} looks like a subject with several rows. The reported error is for new rows of known subjects; \
         --validate-by gives that for new subjects"
    ))
}

/// Numbers `all` the `cells` of a k-d tree, which halves the `rows` of the cell `number` along each column in turn.
fn cut_into_cells(columns: &[&[f64]], rows: Vec<usize>, [number, all]: [usize; 2], cells: &mut [f64]) {
    if number >= all || rows.is_empty() {
        return rows.into_iter().for_each(|row| cells[row] = number as f64);
    }
    let column = columns[number.ilog2() as usize % columns.len()];
    let median = quantile(&mut rows.iter().map(|&row| column[row]).collect::<Vec<_>>(), 0.5);
    let (low, high) = rows.into_iter().partition(|&row| column[row] <= median);
    cut_into_cells(columns, low, [2 * number, all], cells);
    cut_into_cells(columns, high, [2 * number + 1, all], cells);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_of_time_and_whole_subjects_stay_together() {
        let days = Blocks::new("day", &[&(0..200).rev().map(f64::from).collect::<Vec<_>>()]).unwrap();
        assert!((0..200).all(|row| usize::from(days.of_rows[row]) == (199 - row) / 10) && days.folds() == 5);
        let subjects = Blocks::new("subject", &[&(0..90).map(|row| f64::from(row % 3)).collect::<Vec<_>>()]).unwrap();
        assert!((0..90).all(|row| subjects.fold(row) == row % 3) && subjects.folds() == 3);
        assert!(Blocks::new("site", &[&[7.0; 50]]).is_err());
    }

    #[test]
    fn a_number_that_fixes_another_is_a_subject_unless_that_is_only_its_other_scale() {
        let note = |other: fn(f64) -> f64| {
            let x: Vec<f64> = (0..100).map(|row| f64::from(row / 4)).flat_map(|own| [own, other(own)]).collect();
            subject_note(&Table::new(&["a", "b"], &x, "y", &[0.0; 100]).unwrap())
        };
        assert!(note(f64::sin).is_some() && note(f64::sqrt).is_none());
    }

    #[test]
    fn space_is_cut_into_squares() {
        let [east, north] = [|row| row % 16, |row| row / 16]
            .map(|of: fn(u32) -> u32| (0..256).map(of).map(f64::from).collect::<Vec<_>>());
        let blocks = Blocks::new("east,north", &[&east, &north]).unwrap();
        let square = |row: usize| (row % 16 / 4, row / 64);
        assert!(
            (0..256).all(|a| (0..256).all(|b| (square(a) == square(b)) == (blocks.of_rows[a] == blocks.of_rows[b])))
        );
        let [east, north] = [|row| row % 80, |row| row / 80]
            .map(|of: fn(u32) -> u32| (0..6400).map(of).map(f64::from).collect::<Vec<_>>());
        let blocks = Blocks::new("east,north", &[&east, &north]).unwrap().of_rows;
        let corner = |row: usize| row % 80 / 10 * 10 + row / 800 * 800;
        assert!((0..6400).all(|row| blocks[row] == blocks[corner(row)]) && blocks.iter().max() == Some(&63));
    }
}
