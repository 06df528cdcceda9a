//! What a request and a run's rows make of the search: the beliefs, the constraints, and the rows that have been run.

use std::f64::consts::{SQRT_2, TAU};

use statrs::function::erf::erfc;

use super::belief::{Belief, moments, penalties};
use super::constraint::Constraint;
use super::domain::Domain;
use super::{Goal, Request};
use crate::data::{Table, row_key};
use crate::error::{Result, refuse};
use crate::fit::fit;
use crate::options::{Device, Options};
use crate::store::Run;

/// A training row satisfies a constraint that it misses by this share of its terms, as rounded inputs do.
const ROUNDED: f64 = 1e-3;
/// The nats that a row loses if it is more likely than not to lie where runs fail. The response stays unknown there, so its expected
/// improvement alone would never fall.
const FAILURE_NATS: f64 = 1e6;

/// That some expected response, times a sign, is at most a level.
struct Limit {
    belief: Belief,
    sign: f64,
    level: f64,
}

impl Limit {
    /// Its log probability at each of some rows.
    fn logs(&self, rows: &[f64]) -> Result<Vec<f64>> {
        let draws = self.belief.gaussians(rows)?;
        let log = |point: usize| {
            let [mean, sd] = moments(&draws, point);
            let z = self.sign * (self.level - mean) / sd.max(f64::EPSILON);
            if z > -30.0 { (erfc(-z / SQRT_2) / 2.0).ln() } else { -0.5 * (z * z + TAU.ln()) - (-z).ln() }
        };
        Ok((0..draws[0].means.len()).map(log).collect())
    }
}

pub struct Problem {
    /// The run of the response, or a new fit of it without its penalties.
    pub run: Run,
    pub belief: Belief,
    pub domain: Domain,
    limits: Vec<Limit>,
    works: Option<Limit>,
    /// The rows that have a result, and each one's number in its file if that is known.
    pub trained: Vec<f64>,
    pub numbers: Vec<usize>,
    pub failed: Vec<f64>,
    /// Whether a row that is run again gives the same response.
    pub is_repeatable: bool,
    pub notes: Vec<String>,
}

impl Problem {
    pub fn new(whole: &Run, request: &Request) -> Result<Self> {
        let mut run = request.target.as_deref().map_or_else(|| Ok(whole.clone()), |name| whole.output(name))?;
        run.check_one_output()?;
        let mut domain = Domain::new(&run, &request.bounds)?;
        let held = whole.held_table().map(|(table, asked)| (table, Options { stop: request.stop.clone(), ..asked }));
        let table_of = |run: &Run| {
            let (table, asked) = held.as_ref()?;
            let is_whole = whole.several().is_none() && table.target == run.target();
            Some((if is_whole { Table::clone(table) } else { table.output_named(run.target())? }, asked))
        };
        let doubted = |run: &Run| {
            table_of(run)
                .map_or_else(|| Belief::of(run.clone()), |(table, asked)| Belief::with_doubt(run, &table, asked))
        };
        let mut limits = Vec::new();
        for (name, sign, level) in response_bounds(whole, &request.subject_to, &mut domain)? {
            let belief = doubted(&whole.output(&name)?)?;
            let Ok(level) = belief.on_scale(level) else {
                refuse!("--subject-to: {level} lies far from every {name:?}")
            };
            limits.push(Limit { belief, sign, level });
        }
        let mut is_repeatable = run.scaling().response_model.noise_free;
        let Some((mut table, asked)) = table_of(&run) else {
            let (belief, trained) = (Belief::of(run.clone())?, run.leader().user_rows().concat());
            let (numbers, failed, notes) = Default::default();
            return Ok(Self {
                run,
                belief,
                domain,
                limits,
                works: None,
                trained,
                numbers,
                failed,
                is_repeatable,
                notes,
            });
        };

        let mut failed = held.iter().flat_map(|(table, _)| table.failed_inputs()).collect::<Vec<f64>>();
        let y = table.column(table.variables.len());
        let penalties = request.goal.sign().map_or(Vec::new(), |sign| penalties(&y, sign));
        let (good, bad): (Vec<usize>, Vec<usize>) = (0..y.len()).partition(|&row| !penalties.contains(&y[row]));
        let mut notes = Vec::new();
        if !bad.is_empty() {
            failed.extend(table.inputs_of(bad.into_iter()));
            table = table.select(&good);
            let threads = Some(rayon::current_num_threads());
            run = fit(
                &table,
                &Options { device: Device::Cpu, adapter: None, gpu_search: false, threads, ..asked.clone() },
                drop,
            )?;
            is_repeatable = run.scaling().response_model.noise_free;
            notes.push(format!(
                "the response {} is taken as a penalty for a run that failed, and left out of the fit",
                penalties[0]
            ));
        }
        let count = failed.len() / table.variables.len();
        let works = (count > 0).then(|| -> Result<Limit> {
            notes.push(format!(
                "{count} of {} runs failed, and the search keeps away from such rows",
                count + table.rows()
            ));
            let belief = Belief::of_failures(&table.of_failures(&failed), asked)?;
            // Runs that fail at random are to rule nothing out.
            let level = belief.on_scale(0.5 * table.rows() as f64 / (table.rows() + count) as f64)?;
            Ok(Limit { belief, sign: -1.0, level })
        });
        let works = works.transpose()?;
        let belief = match request.goal.sign() {
            Some(_) => Belief::with_doubt(&run, &table, asked)?,
            None => Belief::of(run.clone())?,
        };
        let (trained, numbers) = match table.rows() <= run.leader().user_rows().len() {
            true => (table.inputs_of(0..table.rows()), (0..table.rows()).map(|row| table.place(row) + 1).collect()),
            false => (run.leader().user_rows().concat(), Vec::new()),
        };
        let (trained, failed) = (belief.predictor.typical(&trained), belief.predictor.typical(&failed));
        is_repeatable |= replicates_agree(&table);
        Ok(Self { run, belief, domain, limits, works, trained, numbers, failed, is_repeatable, notes })
    }

    /// For each of some rows, the log probability that it works and keeps to the bounds on the responses.
    pub fn log_feasible(&self, rows: &[f64]) -> Result<Vec<f64>> {
        let mut logs = self.log_within_limits(rows)?;
        for (log, own) in logs.iter_mut().zip(self.works.as_ref().map_or(Ok(Vec::new()), |own| own.logs(rows))?) {
            *log += if own < 0.5f64.ln() { own - FAILURE_NATS } else { own };
        }
        Ok(logs)
    }

    fn log_within_limits(&self, rows: &[f64]) -> Result<Vec<f64>> {
        let mut logs = vec![0.0; rows.len() / self.domain.dim()];
        for limit in &self.limits {
            logs.iter_mut().zip(limit.logs(rows)?).for_each(|(log, own)| *log += own);
        }
        Ok(logs)
    }

    /// Which of some rows probably satisfy all the constraints, and so may be the best one.
    pub fn eligible(&self, rows: &[f64]) -> Result<Vec<bool>> {
        let is_eligible = |(row, log): (&[f64], f64)| {
            log >= 0.5f64.ln() && self.domain.constraints.iter().all(|own| own.holds(row, ROUNDED))
        };
        Ok(rows.chunks(self.domain.dim()).zip(self.log_within_limits(rows)?).map(is_eligible).collect())
    }
}

impl Goal {
    /// 1 for a maximum, and −1 for a minimum.
    pub(super) fn sign(self) -> Option<f64> {
        [(Self::Min, -1.0), (Self::Max, 1.0)].into_iter().find(|own| own.0 == self).map(|own| own.1)
    }
}

/// Gives the `domain` those constraints that are on its inputs. Returns the others, each as a response, a sign and a level.
fn response_bounds(run: &Run, texts: &[String], domain: &mut Domain) -> Result<Vec<(String, f64, f64)>> {
    let (d, mut bounds) = (domain.dim(), Vec::new());
    let responses = if run.several().is_some() { run.outputs() } else { vec![run] };
    let names = [run.inputs(), responses.iter().map(|own| own.target().to_owned()).collect()].concat();
    for constraint in texts.iter().map(|text| Constraint::parse(text, &names)).collect::<Result<Vec<_>>>()?.concat() {
        let (text, terms) = (&constraint.text, Vec::from_iter(constraint.terms()));
        let is_number = |j: usize| {
            run.scaling().variables.get(j).is_none_or(|own| own.levels.is_empty() && !own.date && !own.identifier)
        };
        if let Some(&(j, _)) = terms.iter().find(|own| !is_number(own.0)) {
            refuse!(
                "--subject-to {text:?}: {:?} is no number to reckon with; --bounds chooses among its values",
                names[j]
            );
        }
        match terms[..] {
            [.., (j, _)] if j < d => domain.constraints.push(constraint),
            [(j, own)] if !constraint.is_equality => {
                bounds.push((names[j].clone(), own.signum(), constraint.bound / own))
            }
            _ => refuse!("--subject-to {text:?}: a response takes only a bound of its own, as in cost<=5"),
        }
    }
    Ok(bounds)
}

/// Whether some inputs were run more than once, and always with the same response. Whole numbers agree by chance.
fn replicates_agree(table: &Table) -> bool {
    let mut first = std::collections::HashMap::new();
    let agrees = |row: usize| {
        let inputs = table.row(row).iter().zip(&table.variables).filter(|(_, own)| !own.identifier);
        table.response(*first.entry(row_key(inputs.map(|(&value, _)| value))).or_insert(row)) == table.response(row)
    };
    let are_whole = (0..table.rows()).all(|row| table.response(row).fract() == 0.0);
    (0..table.rows()).all(agrees) && first.len() < table.rows() && !are_whole
}
