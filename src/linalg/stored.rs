//! A matrix in a checkpoint: the list of its columns.

use faer::Mat;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

pub fn serialize<S: Serializer>(matrix: &Mat<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq((0..matrix.ncols()).map(|j| matrix.col_as_slice(j)))
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Mat<f64>, D::Error> {
    let columns = Vec::<Vec<f64>>::deserialize(deserializer)?;
    if columns.iter().any(|column| column.len() != columns.len()) {
        return Err(D::Error::custom("a matrix is not square"));
    }
    Ok(Mat::from_fn(columns.len(), columns.len(), |i, j| columns[j][i]))
}
