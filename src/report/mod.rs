//! One HTML page about a run, with no script and nothing to fetch. Each section has a file.

mod bench;
mod chains;
mod checks;
mod effects;
mod forecast;
mod hidden;
mod importance;
mod network;
mod outputs;
mod overview;
mod plot;
mod progress;
mod reasons;
mod residuals;
mod text;
mod varied;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::error::Result;
use crate::posterior::{Overview, Score, Summary};
use crate::store::Run;
use crate::text::{counted, sentence};

/// Whatever a name holds, the browser runs nothing and fetches nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

impl Run {
    /// The kind of [`OutputFile`](crate::OutputFile) that `dhgp report` writes.
    pub const REPORT: &str = "a report";

    /// What to tell whoever shares the page.
    pub fn report_note(&self) -> String {
        format!(
            "the report shows values from up to {}; share it as you would the data",
            counted(self.checks().checks.len().max(self.leader().some_rows().count()), "training row")
        )
    }

    /// The page of `dhgp report`. An input is active in a draw when its Sobol index exceeds `threshold`.
    ///
    /// ```
    /// # let run = dhgp::Run::open("tests/fixtures/format-1/run")?;
    /// let page = run.report(dhgp::Summary::ACTIVE_THRESHOLD)?;
    /// assert!(page.starts_with("<!DOCTYPE html>"));
    /// # Ok::<(), dhgp::Error>(())
    /// ```
    pub fn report(&self, threshold: f64) -> Result<String> {
        self.page(threshold, None)
    }

    /// The same page, with the `score` of its only response on a test table of this `name`.
    pub fn report_with_score(&self, threshold: f64, name: &str, score: &Score) -> Result<String> {
        self.check_one_output()?;
        self.page(threshold, Some((name, score)))
    }

    fn page(&self, threshold: f64, test: Option<(&str, &Score)>) -> Result<String> {
        let summary = &Summary::new(self, threshold)?;
        let title = format!(
            "{}{}",
            summary.target,
            self.leader().record.table.as_ref().map_or(String::new(), |table| format!(" in {table}"))
        );
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="color-scheme" content="light dark";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    link rel="icon" href="data:,";
                    title { (title) " · dhgp" }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    header {
                        h1 { (title) }
                        p { "from " (counted(summary.inputs.len(), "input")) " and " (counted(summary.rows, "row")) }
                    }
                    (self.sections(summary, threshold, test)?)
                    footer {
                        "Fitted by dhgp " (self.leader().record.version) " on " (summary.device) " in " (format!("{:.1}", summary.seconds))
                        " s, with " code { (summary.flags) }
                        p { (sentence(&self.report_note())) }
                    }
                }
            }
        };
        Ok(page.into_string())
    }

    fn sections(&self, summary: &Summary, threshold: f64, test: Option<(&str, &Score)>) -> Result<Markup> {
        if self.several().is_some() {
            return outputs::sections(self, summary, threshold);
        }
        let ranked = ranked(summary);
        Ok(html! {
            (overview::section(summary, &Overview::new(self, summary, None)?.responses[0].1))
            @if let Some((name, score)) = test { (checks::test_scores(name, score)) }
            (checks::section(self, summary)?)
            (forecast::section(self)?)
            (importance::section(summary, &ranked, threshold)?)
            (effects::section(self, summary, &ranked)?)
            (reasons::section(self)?)
            (residuals::section(self, summary, &ranked)?)
            (progress::section(self)?)
            (overview::members(summary))
            (overview::details(summary))
            (network::section(self.leader(), summary, &ranked)?)
            (hidden::section(self, summary)?)
            (network::depths(self.leader(), summary)?)
            (chains::section(self.leader(), summary)?)
        })
    }
}

/// The inputs' indices by falling importance: those that are probably active, and the others.
struct Ranked {
    active: Vec<usize>,
    inactive: Vec<usize>,
}

fn ranked(summary: &Summary) -> Ranked {
    let mut order: Vec<usize> = (0..summary.inputs.len()).collect();
    order.sort_by(|&a, &b| summary.inputs[b].importance.total_cmp(&summary.inputs[a].importance));
    let (active, inactive) = order.into_iter().partition(|&input| summary.inputs[input].active > 0.5);
    Ranked { active, inactive }
}

fn section(title: &str, caption: &str, plots: &[Markup]) -> Markup {
    html! { section { h2 { (title) } p { (caption) } div.plots { @for plot in plots { (plot) } } } }
}
