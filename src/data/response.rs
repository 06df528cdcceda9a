//! What a table says about each response besides its value, and what a fit made of that.

use super::Points;

/// The columns that are neither inputs nor the response: their names, or their values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Auxiliary<T> {
    pub weights: Option<T>,
    /// Known standard deviations of the noise.
    pub noise: Option<T>,
    /// Exposures, or their logarithms.
    pub offset: Option<T>,
}

impl<T> Auxiliary<T> {
    /// Each one that there is, with its flag.
    pub fn listed(&self) -> impl Iterator<Item = (&'static str, &T)> {
        let all = [("--weights", &self.weights), ("--noise-column", &self.noise), ("--offset", &self.offset)];
        all.into_iter().filter_map(|(flag, column)| Some((flag, column.as_ref()?)))
    }

    /// In the order of `listed`.
    pub fn map<U>(&self, mut change: impl FnMut(&T) -> U) -> Auxiliary<U> {
        let [weights, noise, offset] =
            [&self.weights, &self.noise, &self.offset].map(|column| column.as_ref().map(&mut change));
        Auxiliary { weights, noise, offset }
    }
}

/// The responses of the shuffled rows, in the user's units.
pub struct Responses {
    pub y: Vec<f64>,
    pub auxiliary: Auxiliary<Vec<f64>>,
    /// Each row's index among those of the file.
    pub places: Vec<u32>,
    /// Any linear part at each row, from other rows. It is on the scale of the response's transform or link.
    pub linear: Option<Vec<f64>>,
}

/// A response of two levels. Both lists have the event last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event {
    /// What a table holds for them: their numbers, or their indices among the sorted texts.
    pub codes: [f64; 2],
    /// What they count as in a prediction.
    pub predicted: [f64; 2],
}

impl Event {
    /// What a response of the table counts as in a prediction.
    pub fn observed(self, y: f64) -> f64 {
        self.predicted[usize::from(y == self.codes[1])]
    }

    pub fn of_probability(self, probability: f64) -> f64 {
        self.predicted[0] + probability * (self.predicted[1] - self.predicted[0])
    }
}

/// How the noise varies with the inputs: the logarithm of its variance is a sum of Gaussian kernels, within bounds.
#[derive(Clone, Debug, PartialEq)]
pub struct VaryingNoise {
    /// The model's inputs that it depends on, each with its bandwidth.
    pub inputs: Vec<(usize, f64)>,
    /// Along those, knot after knot.
    pub knots: Vec<f64>,
    pub weights: Vec<f64>,
    pub level: f64,
    pub bounds: [f64; 2],
    /// The mean of the variance over the rows that it was fitted to.
    pub mean: f64,
}

impl VaryingNoise {
    pub fn kernels(&self, points: &Points, point: usize) -> impl Iterator<Item = f64> {
        self.knots.chunks(self.inputs.len().max(1)).map(move |knot| {
            let gaps = self.inputs.iter().zip(knot).map(|(&(j, bandwidth), z)| bandwidth * (points.at(point, j) - z));
            (-gaps.map(|gap| gap * gap).sum::<f64>()).exp()
        })
    }

    /// The variance at a point, over σ².
    pub fn at(&self, points: &Points, point: usize) -> f64 {
        let sum: f64 = self.kernels(points, point).zip(&self.weights).map(|(kernel, weight)| kernel * weight).sum();
        (self.level + sum).max(self.bounds[0]).min(self.bounds[1]).exp()
    }
}

/// How a fit takes the response, besides its map and its likelihood.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResponseModel {
    /// The sorted texts of a response that has them, unless they mean true and false.
    pub levels: Vec<String>,
    /// Its words for false and true, if they do.
    pub truths: Vec<String>,
    pub event: Option<Event>,
    pub columns: Auxiliary<String>,
    /// Whether the offset's column holds logarithms.
    pub logarithmic_offset: bool,
    /// If a weight or a known noise sets each row's precision: the value at which that is 1, and the value of a new row that
    /// gives none.
    pub precision_from: Option<[f64; 2]>,
    pub varying: Option<VaryingNoise>,
    /// Whether the response has no noise. σ is then a nugget, or on a large table what the knots miss.
    pub noise_free: bool,
    /// The least and the greatest response that there can be. Predictions put what lies beyond an end at that end.
    pub bounds: [Option<f64>; 2],
    /// What was chosen and why, for the summary.
    pub reason: String,
}

impl ResponseModel {
    /// The nearest response within the bounds.
    pub fn bounded(&self, y: f64) -> f64 {
        y.clamp(self.bounds[0].unwrap_or(f64::NEG_INFINITY), self.bounds[1].unwrap_or(f64::INFINITY))
    }

    /// The column that a prediction depends on, besides the inputs.
    pub fn given(&self) -> Option<&String> {
        let Auxiliary { weights, noise, offset } = &self.columns;
        offset.as_ref().or(weights.as_ref().or(noise.as_ref()).filter(|_| self.precision_from.is_some()))
    }

    /// Whether the rows differ in their noise.
    pub fn has_precisions(&self) -> bool {
        self.precision_from.is_some() || self.varying.is_some()
    }

    /// A row's noise variance over σ², from its value in that column.
    pub fn given_variance(&self, given: Option<f64>) -> f64 {
        /// A new row may have no noise at all, which no density could be taken under.
        const LEAST: f64 = 1e-20;
        match self.precision_from {
            Some([unit, usual]) if self.columns.noise.is_some() => (given.unwrap_or(usual) / unit).powi(2).max(LEAST),
            Some([unit, usual]) => unit / given.filter(|&weight| weight > 0.0).unwrap_or(usual),
            None => 1.0,
        }
    }

    /// The same, with what the inputs of a point add.
    pub fn variance(&self, points: &Points, point: usize, given: Option<f64>) -> f64 {
        self.given_variance(given) * self.varying.as_ref().map_or(1.0, |varying| varying.at(points, point))
    }

    /// The same for a row that gives no value, on average over the inputs.
    pub fn usual_variance(&self) -> f64 {
        self.given_variance(None) * self.varying.as_ref().map_or(1.0, |varying| varying.mean)
    }

    /// The logarithm of a row's exposure, from its value in that column.
    pub fn offset(&self, given: Option<f64>) -> f64 {
        let logarithm = |value: f64| if self.logarithmic_offset { value } else { value.max(f64::MIN_POSITIVE).ln() };
        given.filter(|_| self.columns.offset.is_some()).map_or(0.0, logarithm)
    }
}
