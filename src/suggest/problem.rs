//! What a request and a run's rows make of the search: the beliefs, the constraints, and the rows that have been run.

use std::f64::consts::{SQRT_2, TAU};

use statrs::function::erf::erfc;

use super::belief::{Belief, moments, penalties};
use super::constraint::Constraint;
use super::domain::Domain;
use super::{Goal, Request};
use crate::data::{Table, listed, row_key};
use crate::error::{Result, refuse};
use crate::fit::fit;
use crate::options::{Device, Noise, Options};
use crate::store::Run;

/// A training row satisfies a constraint that it misses by this share of its terms, as rounded inputs do.
const ROUNDED: f64 = 1e-3;
/// The nats that a row loses if it is more likely than not to lie where runs fail. The response stays unknown there, so its expected
/// improvement alone would never fall.
const FAILURE_NATS: f64 = 1e6;
/// So does a row whose nearest success is not within this share of the distance to its nearest failure. The smooth belief hardly moves
/// for one more failure, while this bisects the way to the edge.
const NEARER: f64 = 0.8;

/// That some expected response, times a sign, is at most a level.
struct Limit {
    belief: Belief,
    sign: f64,
    level: f64,
}

impl Limit {
    /// Its log probability at each of some rows.
    fn logs(&self, rows: &[f64]) -> Result<Vec<f64>> {
        let draws = self.belief.gaussians(self.belief.draws, rows)?;
        let log = |point: usize| {
            let [mean, sd] = moments(&draws, point);
            let z = self.sign * (self.level - mean) / sd.max(f64::EPSILON);
            if z > -30.0 { (erfc(-z / SQRT_2) / 2.0).ln() } else { -0.5 * (z * z + TAU.ln()) - (-z).ln() }
        };
        Ok((0..draws[0].means.len()).map(log).collect())
    }
}

/// Whether a row that is run again gives the same response.
#[derive(Clone, Copy, PartialEq)]
pub enum Replicates {
    Agree,
    Differ,
    /// What the fit takes for noise may be a rough function.
    Unknown,
}

impl Replicates {
    fn of(run: &Run, held: Option<(&Table, &Options)>) -> Self {
        let has_link = run.leader().record.model.likelihood.has_link();
        match held {
            _ if run.scaling().response_model.noise_free => Self::Agree,
            Some((table, asked)) if !has_link && !matches!(asked.noise, Noise::Known(_)) => replicates(table),
            _ => Self::Differ,
        }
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
    pub replicates: Replicates,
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
        let Some((mut table, asked)) = table_of(&run) else {
            let (belief, trained) = (Belief::of(run.clone())?, run.leader().user_rows().concat());
            let ((numbers, failed, notes), replicates) = (Default::default(), Replicates::of(&run, None));
            return Ok(Self { run, belief, domain, limits, works: None, trained, numbers, failed, replicates, notes });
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
            let (belief, share) = Belief::of_failures(&run, &table.inputs_of(0..table.rows()), &failed)?;
            // Runs that fail at random are to rule nothing out.
            Ok(Limit { belief, sign: -1.0, level: 0.5 * share })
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
        let replicates = Replicates::of(&run, Some((&table, asked)));
        Ok(Self { run, belief, domain, limits, works, trained, numbers, failed, replicates, notes })
    }

    /// For each of some rows, the log probability that it works and keeps to the bounds on the responses.
    pub fn log_feasible(&self, rows: &[f64]) -> Result<Vec<f64>> {
        let mut logs = self.log_within_limits(rows)?;
        let Some(works) = &self.works else { return Ok(logs) };
        let [points, worked, failed] = [rows, &self.trained, &self.failed].map(|own| self.points(own));
        let width = self.run.scaling().inputs.len();
        for ((log, own), point) in logs.iter_mut().zip(works.logs(rows)?).zip(points.chunks(width)) {
            let distance = |other: &[f64]| other.iter().zip(point).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
            let [worked, failed] =
                [&worked, &failed].map(|all| all.chunks(width).map(distance).fold(f64::MAX, f64::min));
            *log += if own < 0.5f64.ln() || worked > NEARER * failed { own - FAILURE_NATS } else { own };
        }
        Ok(logs)
    }

    /// Some rows as the model's inputs, one after another.
    pub fn points(&self, rows: &[f64]) -> Vec<f64> {
        self.run.scaling().points(rows).rows(rows.len() / self.domain.dim())
    }

    fn log_within_limits(&self, rows: &[f64]) -> Result<Vec<f64>> {
        let mut logs = vec![0.0; rows.len() / self.domain.dim()];
        for limit in &self.limits {
            logs.iter_mut().zip(limit.logs(rows)?).for_each(|(log, own)| *log += own);
        }
        Ok(logs)
    }

    /// A note of how likely some suggested rows are to keep to the bounds on the responses, if there are any.
    pub fn chances(&self, rows: &[f64]) -> Result<Option<String>> {
        if self.limits.is_empty() {
            return Ok(None);
        }
        let logs = self.log_within_limits(rows)?;
        let each = listed(&Vec::from_iter(logs.iter().map(|log| format!("{:.0}%", 100.0 * log.exp()))));
        let doubt = if logs.iter().all(|&log| log < 0.5f64.ln()) { "; the bounds may be out of reach" } else { "" };
        Ok(Some(format!("each suggestion's probability of keeping to the bounds on responses is {each}{doubt}")))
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

/// What the rows with equal inputs show. Whole numbers agree by chance.
fn replicates(table: &Table) -> Replicates {
    let mut first = std::collections::HashMap::new();
    let agrees = |row: usize| {
        let inputs = table.row(row).iter().zip(&table.variables).filter(|(_, own)| !own.identifier);
        table.response(*first.entry(row_key(inputs.map(|(&value, _)| value))).or_insert(row)) == table.response(row)
    };
    let are_whole = (0..table.rows()).all(|row| table.response(row).fract() == 0.0);
    match (0..table.rows()).all(agrees) {
        false => Replicates::Differ,
        true if first.len() < table.rows() && !are_whole => Replicates::Agree,
        true => Replicates::Unknown,
    }
}
