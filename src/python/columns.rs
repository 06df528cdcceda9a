//! Numbers and texts between Python and Rust.

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::Column;

/// From a list of each column's name, kind and values. Numbers are copied once, from their buffer.
pub struct Columns(pub Vec<(String, Column)>);

impl FromPyObject<'_, '_> for Columns {
    type Error = PyErr;

    fn extract(list: Borrowed<PyAny>) -> PyResult<Self> {
        let column = |(name, kind, values): (String, String, Bound<PyAny>)| {
            let column = match kind.as_str() {
                "text" => Column::Text(values.extract()?),
                "booleans" => Column::Booleans(values.extract()?),
                "float32" => Column::Float32(PyBuffer::get(&values)?.to_vec(list.py())?),
                "integers" => Column::Integers(values.extract()?),
                "durations" => Column::Durations(PyBuffer::get(&values)?.to_vec(list.py())?),
                "dates" => {
                    let (days, zone): (Bound<PyAny>, Option<String>) = values.extract()?;
                    let days = PyBuffer::get(&days)?.to_vec(list.py())?;
                    match zone {
                        Some(zone) => Column::ZonedDates(days, zone),
                        None => Column::LocalDates(days),
                    }
                }
                _ => Column::Numbers(PyBuffer::get(&values)?.to_vec(list.py())?),
            };
            Ok((name, column))
        };
        list.extract::<Vec<_>>()?.into_iter().map(column).collect::<PyResult<_>>().map(Self)
    }
}

/// Becomes a buffer for `numpy.frombuffer`.
pub struct Numbers(pub Vec<f64>);

impl<'py> IntoPyObject<'py> for Numbers {
    type Target = PyByteArray;
    type Output = Bound<'py, PyByteArray>;
    type Error = std::convert::Infallible;

    fn into_pyobject(self, py: Python<'py>) -> Result<Self::Output, Self::Error> {
        Ok(PyByteArray::new(py, bytemuck::cast_slice(&self.0)))
    }
}
