//! The likelihoods that a user may ask for.

use serde::{Deserialize, Serialize};

use crate::model::{Family, families};

macro_rules! declare {
    ($($(#[$doc:meta])* $variant:ident = $number:literal, $word:literal, $file:ident;)*) => {
        /// The distribution of a response given f.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        #[non_exhaustive]
        pub enum Likelihood {
            /// Chosen by the response's type and by held-out rows. Gaussian if the fit is [plain](crate::Options::plain).
            #[default]
            Auto,
            /// Gaussian noise.
            Gaussian,
            $($(#[$doc])* #[serde(rename = $word)] $variant,)*
        }

        impl Likelihood {
            /// Their names as the command line takes them, with bars between.
            pub const NAMES: &str = concat!("auto|gaussian" $(, "|", $word)*);

            pub(crate) fn of(family: Option<Family>) -> Self {
                match family {
                    None => Self::Gaussian,
                    $(Some(Family::$variant) => Self::$variant,)*
                }
            }
        }
    };
}

families!(declare);

impl Likelihood {
    /// `None` for the Gaussian, and for `Auto`.
    pub(crate) fn family(self) -> Option<Family> {
        Family::ALL.into_iter().find(|&family| Self::of(Some(family)) == self)
    }
}
