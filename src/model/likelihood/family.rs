//! What the likelihoods that are not Gaussian have in common. `mod.rs` lists them.
//!
//! They see f through the linear predictor η, which is f itself under Student-t.

use crate::data::Observed;

/// The values that a response can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// Any number, with η as its centre. The family's parameter is the logarithm of its scale.
    Real,
    /// Yes or no, with η as the log odds.
    Binary,
    /// Whole numbers from 0, with η as the logarithm of their mean.
    Counts,
}

/// All that the rest of the program knows of a family, besides its functions.
pub struct Facts {
    pub support: Support,
    /// How a summary calls it.
    pub description: &'static str,
    /// The constants at a value of its parameter, if it has one.
    pub constants: Option<fn(f64) -> Constants>,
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

/// Declares `Family`, and sends each of its functions to the family's own file.
macro_rules! declare {
    ($($(#[$doc:meta])* $variant:ident = $number:literal, $word:literal, $file:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Family {
            $($variant = $number,)*
        }

        impl Family {
            pub const ALL: [Self; [$($number),*].len()] = [$(Self::$variant),*];

            pub fn facts(self) -> Facts {
                match self {
                    $(Self::$variant => super::$file::FACTS,)*
                }
            }
        }

        impl Conditioned {
            #[inline]
            pub fn terms(self, y: f64, predictor: f64, weight: f64) -> Terms {
                match self.family {
                    $(Family::$variant => super::$file::terms(y, predictor, weight, self.constants),)*
                }
            }

            /// What `terms` leaves out of a response's log density, and its derivative in the parameter.
            pub fn normaliser(self, y: f64) -> [f64; 2] {
                match self.family {
                    $(Family::$variant => super::$file::normaliser(y, self.constants),)*
                }
            }

            /// The mean and the variance of a response.
            pub fn moments(self, predictor: f64) -> [f64; 2] {
                match self.family {
                    $(Family::$variant => super::$file::moments(predictor, self.constants),)*
                }
            }

            /// The probability of a response of at most `y`. Under a link, that is a whole number.
            pub fn cdf(self, y: f64, predictor: f64) -> f64 {
                match self.family {
                    _ if y < 0.0 && self.family.has_link() => 0.0,
                    $(Family::$variant => super::$file::cdf(y, predictor, self.constants),)*
                }
            }
        }
    };
}

super::families!(declare);

impl Family {
    pub fn support(self) -> Support {
        self.facts().support
    }

    /// The families with a link are also those of whole numbers.
    pub fn has_link(self) -> bool {
        self.support() != Support::Real
    }

    pub fn has_parameter(self) -> bool {
        self.facts().constants.is_some()
    }

    pub fn given(self, parameter: f64) -> Conditioned {
        Conditioned { family: self, constants: self.facts().constants.map_or([0.0; 3], |of| of(parameter)) }
    }

    /// The family of a new response, in a row of this weight. Without a link, a weight is a precision.
    pub fn in_row(self, parameter: f64, weight: f64) -> Conditioned {
        self.given(if self.has_link() { parameter } else { parameter - 0.5 * weight.ln() })
    }
}

impl Conditioned {
    /// The terms of a training row at this f, with the derivatives in f.
    #[inline]
    pub fn at(self, observed: &Observed, row: usize, f: f64) -> Terms {
        let terms = self.terms(observed.y[row], observed.predictor(row, f), observed.weight(row));
        let unit = observed.unit();
        Terms { slope: unit * terms.slope, curvature: unit * unit * terms.curvature, ..terms }
    }

    /// The sums of the normalisers over the first `rows`, up to a constant.
    pub fn normalisers(self, observed: &Observed, rows: usize) -> [f64; 2] {
        let add = |sums: [f64; 2], &(y, weight): &(f64, f64)| {
            let own = self.normaliser(y);
            [sums[0] + weight * own[0], sums[1] + weight * own[1]]
        };
        match self.family.support() {
            _ if !self.family.has_parameter() => [0.0; 2],
            Support::Real => add([0.0; 2], &(0.0, rows as f64)),
            Support::Binary | Support::Counts => observed.frequencies(rows).iter().fold([0.0; 2], add),
        }
    }

    pub fn log_density(self, y: f64, predictor: f64) -> f64 {
        self.terms(y, predictor, 1.0).value + self.normaliser(y)[0]
    }
}
