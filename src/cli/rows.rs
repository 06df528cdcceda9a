//! The rows on their way through a predictor: which are complete, which are unusual, and the columns of their results.

use std::iter::once;

use dhgp::{Error, Explanation, Predictor};

use super::args::Predict;

pub const COLUMNS: [&str; 7] = ["mean", "sd", "lower", "upper", "y_sd", "y_lower", "y_upper"];

/// A table of results, with a row for each row to predict.
#[derive(Clone, Copy, PartialEq)]
pub enum Results {
    Predictions,
    /// So many joint draws.
    Draws(usize),
    Slopes,
    Nodes,
    /// A base, each input's share, and each share's error.
    Explanations,
}

/// A column of results. If it has `levels`, its cells are indices into those.
#[derive(Clone)]
pub struct Heading {
    pub name: String,
    pub levels: Vec<String>,
    /// Whether it holds a share's sampling error, which a file leaves out so that its rows add up.
    pub is_error: bool,
}

impl Heading {
    fn new(name: String) -> Self {
        Self { name, levels: Vec::new(), is_error: false }
    }
}

impl Results {
    /// The outputs whose columns stand side by side, each with its name. Classes are joined in the predictions and in their explanations.
    fn parts<'a, 'b>(self, predictor: &'a Predictor<'b>) -> Vec<(&'a str, &'a Predictor<'b>)> {
        let is_joined = matches!(self, Self::Predictions | Self::Explanations) && predictor.run().classes().is_some();
        let has_columns =
            |own: &&Predictor| !matches!(self, Self::Nodes) || !own.outputs().is_empty() || own.nodes().is_ok();
        let outputs = predictor.outputs().iter().filter(|_| !is_joined).filter(has_columns);
        outputs.map(|own| (own.run().target(), own)).collect()
    }

    /// The rows to take at once. Explanations are slow, and Ctrl-C is to be heard between two blocks.
    pub fn block_rows(self, predictor: &Predictor) -> usize {
        if self == Self::Explanations { 32 } else { predictor.block_rows() }
    }

    /// It refuses what the run or the flags rule out.
    pub fn headings(self, predictor: &Predictor, args: &Predict) -> Result<Vec<Heading>, Error> {
        let mut all = Vec::new();
        for (output, own) in self.parts(predictor) {
            let has_outputs = !self.parts(own).is_empty();
            let named = |own: Heading| Heading {
                name: if has_outputs { own.name } else { format!("{}[{output}]", own.name) },
                ..own
            };
            all.extend(self.headings(own, args)?.into_iter().map(named));
        }
        if !all.is_empty() {
            return Ok(all);
        }
        let run = predictor.run();
        let names: Vec<String> = match (self, run.classes()) {
            (Self::Predictions, Some(classes)) => {
                all.push(Heading { levels: classes.to_vec(), ..Heading::new("class".into()) });
                classes.iter().map(|class| format!("p[{class}]")).collect()
            }
            (Self::Predictions, None) if args.mean_only => vec![COLUMNS[0].into()],
            (Self::Predictions, None) => {
                predictor.predict_with(&[], &[], &args.quantiles, args.above.as_slice())?;
                let more = args.quantiles.iter().map(|at| format!("q{at}")).chain(args.above.map(|_| "p_above".into()));
                COLUMNS.into_iter().map(String::from).chain(more).collect()
            }
            (Self::Draws(count), _) => {
                predictor.draws(&[], count)?;
                (1..=count).map(|draw| format!("{}{draw}", args.draws_of)).collect()
            }
            (Self::Slopes, _) => {
                let numeric = run.inputs().into_iter().enumerate().filter(|(input, _)| run.is_numeric(*input));
                numeric.flat_map(|(_, name)| [format!("slope[{name}]"), format!("slope_sd[{name}]")]).collect()
            }
            (Self::Explanations, classes) => {
                let named = |suffix: String| {
                    let shares = run.inputs().into_iter().map(move |name| Heading::new(name + &suffix));
                    shares.clone().chain(shares.map(|own| Heading { is_error: true, ..own }))
                };
                let with_base = |suffix: String| once(Heading::new(format!("base{suffix}"))).chain(named(suffix));
                let suffixes =
                    classes.map_or(vec![String::new()], |all| all.iter().map(|own| format!("[{own}]")).collect());
                return Ok(suffixes.into_iter().flat_map(with_base).collect());
            }
            (Self::Nodes, _) => {
                predictor.nodes()?.iter().flat_map(|name| [name.clone(), format!("sd[{name}]")]).collect()
            }
        };
        if names.is_empty() {
            return Err(Error::Input("--gradients-out needs a numeric input, and the run has none".into()));
        }
        all.extend(names.into_iter().map(Heading::new));
        Ok(all)
    }

    /// Their cells in each of a block's complete rows. So many rows came `before` the block.
    pub fn cells(
        self,
        predictor: &Predictor,
        args: &Predict,
        block: &Complete,
        before: usize,
    ) -> Result<Vec<Vec<f64>>, Error> {
        let parts = self.parts(predictor).into_iter().map(|(_, own)| self.cells(own, args, block, before));
        let side_by_side =
            |all: Vec<Vec<f64>>, own: Vec<Vec<f64>>| all.into_iter().zip(own).map(|(a, b)| [a, b].concat()).collect();
        if let Some(all) = parts.collect::<Result<Vec<_>, _>>()?.into_iter().reduce(side_by_side) {
            return Ok(all);
        }
        let Complete { values: x, given, .. } = block;
        // Yes or no and classes have no noise for a weight to scale.
        let given = if predictor.run().takes_given() { &given[..] } else { &[] };
        Ok(match self {
            Self::Predictions if predictor.run().classes().is_some() => {
                let with_class = |own: Vec<f64>| {
                    let likeliest = (0..own.len()).rev().max_by(|&a, &b| own[a].total_cmp(&own[b])).unwrap_or(0);
                    [vec![likeliest as f64], own].concat()
                };
                predictor.probabilities(x)?.into_iter().map(with_class).collect()
            }
            Self::Predictions if args.mean_only => {
                predictor.means(x, given)?.into_iter().map(|mean| vec![mean]).collect()
            }
            Self::Predictions => {
                let rows = predictor.predict_with(x, given, &args.quantiles, args.above.as_slice())?.into_iter();
                rows.map(|(row, more)| {
                    [vec![row.mean, row.sd, row.lower, row.upper, row.y_sd, row.y_lower, row.y_upper], more].concat()
                })
                .collect()
            }
            Self::Draws(count) if args.draws_of == "y" => predictor.observations(x, given, count, before)?,
            Self::Draws(count) => predictor.draws(x, count)?,
            Self::Slopes => {
                let rows = predictor.gradients(x)?.into_iter();
                rows.map(|row| row.into_iter().flatten().flat_map(|slope| [slope.mean, slope.sd]).collect()).collect()
            }
            Self::Explanations => {
                let cells = |own: Explanation| once(own.base).chain(own.shares).chain(own.errors);
                predictor.explain(x, given)?.into_iter().map(|row| row.into_iter().flat_map(cells).collect()).collect()
            }
            Self::Nodes => {
                let rows = predictor.hidden(x)?.into_iter();
                rows.map(|row| row.into_iter().flat_map(|node| [node.mean, node.sd]).collect()).collect()
            }
        })
    }
}

/// The rows of a block that lack neither a response nor an exposure.
pub struct Complete {
    /// Whether each row is one of them.
    pub whole: Vec<bool>,
    pub values: Vec<f64>,
    pub given: Vec<f64>,
}

impl Complete {
    /// From rows of `d` values, of which the first are so many `inputs`, and what is `given` for each, if anything is.
    pub fn new(rows: &[f64], d: usize, inputs: usize, given: &[f64]) -> Self {
        let is_whole =
            |(row, values): (usize, &[f64])| !values[inputs..].iter().chain(given.get(row)).any(|value| value.is_nan());
        let whole: Vec<bool> = rows.chunks(d).enumerate().map(is_whole).collect();
        let kept = |values: &[f64], width: usize| {
            values.chunks(width).zip(&whole).filter(|(_, whole)| **whole).flat_map(|(row, _)| row).copied().collect()
        };
        Self { values: kept(rows, d), given: kept(given, 1), whole }
    }
}

/// The rows so far, and those that have a far input or one between two values.
#[derive(Default)]
pub struct Unusual {
    pub rows: usize,
    tallies: [Tally; 2],
}

#[derive(Default)]
struct Tally {
    count: usize,
    /// The first such row, and that input.
    first: Option<(usize, usize)>,
}

impl Unusual {
    pub fn count(&mut self, predictor: &Predictor, Complete { whole, values, .. }: &Complete) {
        let inputs = values.chunks(predictor.run().inputs().len()).map(|row| predictor.unusual_inputs(row));
        let places = (self.rows + 1..).zip(whole).filter(|(_, whole)| **whole);
        for ((row, _), inputs) in places.zip(inputs) {
            for (tally, input) in self.tallies.iter_mut().zip(inputs) {
                tally.count += usize::from(input.is_some());
                tally.first = tally.first.or(input.map(|input| (row, input)));
            }
        }
        self.rows += whole.len();
    }

    pub fn warnings(&self, inputs: &[String]) -> impl Iterator<Item = String> {
        let causes = [
            ("far outside the training range", "Their predictions rest more on the prior than on the data"),
            (
                "between the only two training values",
                "The data say nothing of a curve there, so their intervals may be far too narrow",
            ),
        ];
        self.tallies.iter().zip(causes).filter_map(|(Tally { count, first }, (place, consequence))| {
            let (row, input) = (*first)?;
            Some(format!(
                "{count} of {} rows lie {place}, first row {row} in column {:?}. {consequence}",
                self.rows, inputs[input]
            ))
        })
    }
}
