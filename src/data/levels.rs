//! What the model sees of a category's rare levels, and of one that has many.

use super::{Table, Variable};

/// A level is rare if fewer rows have it than this, and fewer than this share of them.
const RARE_ROWS: usize = 5;
const RARE_SHARE: f64 = 0.01;
/// A category with more levels than this is seen by its levels' intercepts, unless as few are left when the rare ones are pooled.
const MAX_INDICATORS: usize = 50;
/// Pooling may not lose the levels of more than this share of such a category's rows.
const MAX_POOLED_SHARE: f64 = 0.1;

/// The variable of this index, with its rare levels pooled, or with room for the intercept of each level. It has that room in place of any
/// pooling if it `keeps_levels`.
pub fn condensed(table: &Table, index: usize, keeps_levels: bool) -> Variable {
    let variable = table.variables[index].clone();
    if !variable.has_indicators() {
        return variable;
    }
    let mut counts = vec![0; variable.levels.len()];
    (0..table.rows()).for_each(|row| counts[table.row(row)[index] as usize] += 1);
    let is_rare =
        |&level: &usize| counts[level] < RARE_ROWS && (counts[level] as f64) < RARE_SHARE * table.rows() as f64;
    let pooled: Vec<usize> = (0..counts.len()).filter(is_rare).collect();
    let share = pooled.iter().map(|&level| counts[level]).sum::<usize>() as f64 / table.rows() as f64;
    let has_many =
        counts.len() > MAX_INDICATORS && (counts.len() - pooled.len() >= MAX_INDICATORS || share > MAX_POOLED_SHARE);
    let pooled = if pooled.len() > 1 && !has_many { pooled } else { Vec::new() };
    let has_intercepts = has_many || (keeps_levels && !pooled.is_empty());
    Variable { encoding: vec![0.0; if has_intercepts { counts.len() } else { 0 }], pooled, ..variable }
}
