//! The part of a checkpoint that holds one chain and its tuning.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::State;
use crate::density::{GaussianSite, Scheme};
use crate::linalg::Cholesky;
use crate::random::Stream;
use crate::sampler::adapt::{HmcParameters, curvature, sites};
use crate::sampler::mask::InclusionMask;
use crate::sampler::mass_matrix::MassMatrix;
use crate::sampler::snapshot::ChainSnapshot;
use crate::store::schema::Tally;
use crate::store::stored::{Stored, stored, stored_newtype};

stored! {
    struct Chain for ChainSnapshot {
        state: State => state,
        seating: Mask => mask,
        rng: Stream => rng,
        log_density: f64 => log_density,
        log_conditional: Option<f64> => log_conditional,
        dynamics: Vec<Hmc> => hmc,
        tally: Tally => counts,
    }

    struct Hmc for HmcParameters {
        curvature: Curvature => curvature,
        metric: Mass => mass_matrix,
        guides: Vec<Site> => sites,
        log_step: f64 => log_step,
    }

    struct Mass for MassMatrix {
        dense: Vec<usize> => dense,
        factor: Factor => factor,
        diagonal: Vec<(usize, f64)> => diagonal,
    }

    struct Curvature for curvature::Curvature {
        mode: SchemeName => scheme,
        dense: Vec<usize> => dense,
        frozen: Vec<usize> => inactive,
        sum: Matrix => sum,
        alpha: f64 => alpha,
        weight: f64 => weight,
        guided: Option<(SiteEstimator, Matrix)> => non_centred,
        felt: (Matrix, f64) => gradient_products,
    }

    struct SiteSums for sites::SiteSums {
        sums: [Site; 2] => expansions,
        clipped: f64 => clipped,
        log_link: f64 => log_bandwidth,
        weight: f64 => weight,
    }

    struct Site for GaussianSite {
        precision: Matrix => precision,
        pull: Vec<f64> => precision_mean,
        links: (f64, f64) => bandwidth_bounds,
    }
}

stored_newtype!(Mask(Vec<Vec<bool>>) for InclusionMask, |mask| mask.0.clone(), InclusionMask);
stored_newtype!(SiteEstimator(Vec<SiteSums>) for sites::SiteEstimator, |sums| Stored::store(&sums.0), |sums| sites::SiteEstimator(sums.restore()));
stored_newtype!(Factor(Matrix) for Cholesky, |factor| Matrix::store(&factor.lower().to_owned()), |lower| Cholesky::from_lower(lower.restore()));
stored_newtype!(
    /// The columns of a square matrix.
    Matrix(Vec<Vec<f64>>) for Mat<f64>,
    |matrix| (0..matrix.ncols()).map(|j| matrix.col_as_slice(j).to_vec()).collect(),
    |columns| Mat::from_fn(columns.len(), columns.len(), |i, j| columns[j].get(i).copied().unwrap_or(f64::NAN))
);

#[derive(Serialize, Deserialize)]
enum SchemeName {
    Collapsed,
    Joint,
}

impl Stored for SchemeName {
    type Live = Scheme;

    fn store(live: &Scheme) -> Self {
        match live {
            Scheme::Collapsed => Self::Collapsed,
            Scheme::Joint => Self::Joint,
        }
    }

    fn restore(self) -> Scheme {
        match self {
            Self::Collapsed => Scheme::Collapsed,
            Self::Joint => Scheme::Joint,
        }
    }
}
