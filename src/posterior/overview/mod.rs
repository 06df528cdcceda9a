//! A run on one screen, for someone who knows regression and no samplers. The report opens with the same words.

mod doubts;
mod matters;
mod skill;

use std::fmt;
use std::path::Path;

use super::Summary;
use crate::error::Result;
use crate::store::Run;
use crate::text::{counted, shortened};

/// The most characters of a name in a table.
const MAX_NAME: usize = 28;

/// How well a run predicts, what matters in it, and what to doubt. It displays as the text of `dhgp summary`.
#[derive(Clone, Debug)]
pub struct Overview {
    /// Each response's title and parts.
    pub(crate) responses: Vec<(String, [Part; 3])>,
    /// The one command that would help, and what for.
    pub(crate) next: String,
}

#[derive(Clone, Debug, Default)]
pub struct Part {
    pub heading: String,
    /// Its first row names the columns. The first and the last column hold words, and the others figures.
    pub table: Vec<Vec<String>>,
    pub sentences: Vec<String>,
}

impl Overview {
    /// `summary` is that of the `run`. The advice names the run's `folder` in a command, or without a folder names only flags.
    pub fn new(run: &Run, summary: &Summary, folder: Option<&Path>) -> Result<Self> {
        let mut all = Self { responses: Vec::new(), next: doubts::next(run, summary, folder) };
        if summary.classes.is_none() && !summary.outputs.is_empty() {
            for (output, own) in run.outputs().into_iter().zip(&summary.outputs) {
                all.responses.extend(Self::new(output, own, folder)?.responses);
            }
        } else {
            let [inputs, rows] = [counted(summary.inputs.len(), "input"), counted(summary.rows, "row")];
            let parts = [skill::part(run, summary), matters::part(run, summary)?, doubts::part(summary)];
            all.responses.push((format!("{} from {inputs} and {rows}", summary.target), parts));
        }
        Ok(all)
    }
}

fn name(text: &str) -> String {
    shortened(text, MAX_NAME)
}

/// Some names in a sentence, as in "a, b and 3 more".
fn named<'a>(names: impl IntoIterator<Item = &'a String>, most: usize) -> String {
    let mut all = Vec::from_iter(names.into_iter().map(|own| name(own)));
    if all.len() > most {
        let more = format!("{} more", all.drain(most - 1..).count());
        all.push(more);
    }
    match all.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => all.concat(),
    }
}

impl fmt::Display for Overview {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (title, parts) in &self.responses {
            writeln!(out, "{}\n", title.replace(char::is_control, " "))?;
            parts.iter().try_for_each(|part| writeln!(out, "{part}"))?;
        }
        writeln!(out, "Next: {}", self.next)
    }
}

impl fmt::Display for Part {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}", self.heading.replace(char::is_control, " "))?;
        let width = |column: usize| self.table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        for row in &self.table {
            let cell = |(column, text): (usize, &String)| match column == 0 || column + 1 == row.len() {
                true => format!("  {text:<0$}", width(column)),
                false => format!("  {text:>0$}", width(column)),
            };
            writeln!(out, "{}", String::from_iter(row.iter().enumerate().map(cell)).trim_end())?;
        }
        self.sentences.iter().try_for_each(|own| writeln!(out, "  {}", own.replace(char::is_control, " ")))
    }
}
