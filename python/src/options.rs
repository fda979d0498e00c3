//! Reads a dictionary of parameters into the engine's options. `None` leaves a default alone.

use std::sync::Arc;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// What serde expects, in Python's words.
const EXPECTED: [(&str, &str); 4] = [
    ("f64", "a number"),
    ("usize", "a whole number from 0"),
    ("u64", "a whole number from 0"),
    ("a boolean", "True or False"),
];

/// NumPy's scalars count as Python's. Whatever has no such form becomes an object, which no option takes.
fn plain(value: &Bound<'_, PyAny>) -> Value {
    let finite = |number: f64| serde_json::Number::from_f64(number).map(Value::from);
    let list = |all: Vec<Bound<'_, PyAny>>| all.iter().map(plain).collect();
    (value.extract::<bool>().map(Value::from).ok())
        .or_else(|| value.extract::<u64>().map(Value::from).ok())
        .or_else(|| value.extract::<f64>().ok().and_then(finite))
        .or_else(|| value.extract::<String>().map(Value::from).ok())
        .or_else(|| value.extract().ok().map(list))
        .unwrap_or_else(|| Map::new().into())
}

fn refusal(name: &str, value: &Bound<'_, PyAny>, error: &serde_json::Error) -> PyErr {
    let error = error.to_string();
    let expected = error.rsplit("expected ").next().unwrap_or_default();
    let expected = EXPECTED.iter().find(|pair| pair.0 == expected).map_or(expected, |pair| pair.1);
    let message = format!("{name} must be {expected}, not {value:?}");
    // A number of the wrong sign or with a fraction is a bad value, not a bad type.
    match value.extract::<f64>().is_ok() || error.starts_with("unknown variant") {
        true => PyValueError::new_err(message),
        false => PyTypeError::new_err(message),
    }
}

/// The options of a `T` that the dictionary has. It ignores the others.
pub fn read<T: DeserializeOwned>(options: &Bound<'_, PyDict>) -> PyResult<T> {
    let mut given = Map::new();
    for (name, value) in options.iter().filter(|(_, value)| !value.is_none()) {
        // Each is tried alone, so that a fault can name its parameter.
        let name: String = name.extract()?;
        let one = Map::from_iter([(name.clone(), plain(&value))]);
        T::deserialize(&one).map_err(|error| refusal(&name, &value, &error))?;
        given.extend(one);
    }
    T::deserialize(given).map_err(|error| PyValueError::new_err(error.to_string()))
}

/// A model, a table or triplets that the dictionary holds under this name.
pub fn input<T: Input>(options: &Bound<'_, PyDict>, name: &str) -> PyResult<Option<Arc<T>>> {
    let value = options.get_item(name)?.filter(|value| !value.is_none());
    value.map(|value| T::read(&value)).transpose()
}

pub trait Input {
    fn read(value: &Bound<'_, PyAny>) -> PyResult<Arc<Self>>;
}
