//! The likelihoods that are not Gaussian. Each has a file of the same few functions, and one in shaders/deviance.wgsl.
//!
//! They see f through the linear predictor η, which is f itself under Student-t.

use super::{bernoulli, negative_binomial, poisson, student};
use crate::data::Observed;

/// The shaders know them by these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Student = 1,
    Bernoulli = 2,
    Poisson = 3,
    NegativeBinomial = 4,
}

/// What a family works out from its parameter once, for all the rows.
pub type Constants = [f64; 3];

/// A family with a value of its parameter.
#[derive(Clone, Copy, Debug)]
pub struct Conditioned {
    pub family: Family,
    pub constants: Constants,
}

/// The part of one row's log likelihood that depends on η, and its derivatives.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub value: f64,
    /// In η.
    pub slope: f64,
    /// Minus the second derivative in η, or something positive where that is not.
    pub curvature: f64,
    /// In the parameter.
    pub parameter: f64,
}

impl Terms {
    /// Those of a row that counts so many times.
    pub(super) fn times(self, weight: f64) -> Self {
        let Self { value, slope, curvature, parameter } = self;
        Self {
            value: weight * value,
            slope: weight * slope,
            curvature: weight * curvature,
            parameter: weight * parameter,
        }
    }
}

macro_rules! of_family {
    ($family:expr, $function:ident($($argument:expr),*)) => {
        match $family {
            Family::Student => student::$function($($argument),*),
            Family::Bernoulli => bernoulli::$function($($argument),*),
            Family::Poisson => poisson::$function($($argument),*),
            Family::NegativeBinomial => negative_binomial::$function($($argument),*),
        }
    };
}

impl Family {
    pub const ALL: [Self; 4] = [Self::Student, Self::Bernoulli, Self::Poisson, Self::NegativeBinomial];

    /// The families with a link are also those of whole numbers.
    pub fn has_link(self) -> bool {
        self != Self::Student
    }

    pub fn has_parameter(self) -> bool {
        matches!(self, Self::Student | Self::NegativeBinomial)
    }

    pub fn given(self, parameter: f64) -> Conditioned {
        let constants = match self {
            Self::Student => student::constants(parameter),
            Self::NegativeBinomial => negative_binomial::constants(parameter),
            Self::Bernoulli | Self::Poisson => [0.0; 3],
        };
        Conditioned { family: self, constants }
    }

    /// The family of a new response, in a row of this weight. Without a link, a weight is a precision.
    pub fn in_row(self, parameter: f64, weight: f64) -> Conditioned {
        self.given(if self.has_link() { parameter } else { parameter - 0.5 * weight.ln() })
    }
}

impl Conditioned {
    #[inline]
    pub fn terms(self, y: f64, predictor: f64, weight: f64) -> Terms {
        of_family!(self.family, terms(y, predictor, weight, self.constants))
    }

    /// The terms of a training row at this f, with the derivatives in f.
    #[inline]
    pub fn at(self, observed: &Observed, row: usize, f: f64) -> Terms {
        let terms = self.terms(observed.y[row], observed.predictor(row, f), observed.weight(row));
        let unit = observed.unit();
        Terms { slope: unit * terms.slope, curvature: unit * unit * terms.curvature, ..terms }
    }

    /// What `terms` leaves out of a response's log density, and its derivative in the parameter.
    pub fn normaliser(self, y: f64) -> [f64; 2] {
        of_family!(self.family, normaliser(y, self.constants))
    }

    /// The sums of those over the first `rows`, up to a constant.
    pub fn normalisers(self, observed: &Observed, rows: usize) -> [f64; 2] {
        let add = |sums: [f64; 2], &(y, weight): &(f64, f64)| {
            let own = self.normaliser(y);
            [sums[0] + weight * own[0], sums[1] + weight * own[1]]
        };
        match self.family {
            Family::Student => add([0.0; 2], &(0.0, rows as f64)),
            Family::NegativeBinomial => observed.frequencies(rows).iter().fold([0.0; 2], add),
            Family::Bernoulli | Family::Poisson => [0.0; 2],
        }
    }

    pub fn log_density(self, y: f64, predictor: f64) -> f64 {
        self.terms(y, predictor, 1.0).value + self.normaliser(y)[0]
    }

    /// The mean and the variance of a response.
    pub fn moments(self, predictor: f64) -> [f64; 2] {
        of_family!(self.family, moments(predictor, self.constants))
    }

    /// The probability of a response of at most `y`. Under a link, that is a whole number.
    pub fn cdf(self, y: f64, predictor: f64) -> f64 {
        if y < 0.0 && self.family.has_link() {
            return 0.0;
        }
        of_family!(self.family, cdf(y, predictor, self.constants))
    }
}
