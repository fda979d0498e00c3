//! Reads a dictionary of options into the engine's builders. `None` leaves a default alone.

use std::time::Duration;

use fairmetric::{Encoding, RunOptions};
use pyo3::conversion::FromPyObjectOwned;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde::de::value::{Error as ChoiceError, StrDeserializer};

/// A kind of value that an option can hold.
pub trait Setting: Sized {
    fn read(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Self>;
}

fn extract<'py, T: FromPyObjectOwned<'py>>(
    name: &str,
    value: &Bound<'py, PyAny>,
    expected: &str,
) -> PyResult<T> {
    value.extract().map_err(|_| {
        let message = format!("{name} must be {expected}, not {value:?}");
        // A number of the wrong sign or with a fraction is a bad value, not a bad type.
        match value.extract::<f64>() {
            Ok(_) => PyValueError::new_err(message),
            Err(_) => PyTypeError::new_err(message),
        }
    })
}

macro_rules! plain_settings {
    ($($type:ty = $expected:literal;)+) => {
        $(impl Setting for $type {
            fn read(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Self> {
                extract(name, value, $expected)
            }
        })+
    };
}

plain_settings! {
    bool = "True or False";
    f64 = "a number";
    u64 = "a whole number from 0";
    usize = "a whole number from 0";
    String = "a string";
    Vec<f64> = "a list of numbers";
    Vec<usize> = "a list of whole numbers from 0";
    Vec<String> = "a list of strings";
}

macro_rules! choice_settings {
    ($($type:ident),+) => {
        $(impl Setting for fairmetric::$type {
            fn read(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Self> {
                let text = String::read(name, value)?;
                serde::Deserialize::deserialize(StrDeserializer::<ChoiceError>::new(&text)).map_err(
                    |error| {
                        let problem = error.to_string().replacen("variant", "value", 1);
                        PyValueError::new_err(format!("{name}: {problem}"))
                    },
                )
            }
        })+
    };
}

choice_settings!(
    Alphas,
    Device,
    Distance,
    Fairness,
    Form,
    Guidance,
    LossScale,
    MetricKind,
    MetricLoss,
    Mode,
    OneMeans,
    Prior,
    Sampling,
    Scale,
    TripletFormat,
    Selection,
    Solver
);

impl Setting for Duration {
    fn read(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Self> {
        let seconds: f64 = extract(name, value, "a number of seconds")?;
        Self::try_from_secs_f64(seconds).map_err(|_| {
            PyValueError::new_err(format!("{name} must be a number of seconds, not {seconds}"))
        })
    }
}

pub fn get<T: Setting>(options: &Bound<'_, PyDict>, name: &str) -> PyResult<Option<T>> {
    let value = options.get_item(name)?.filter(|value| !value.is_none());
    value.map(|value| T::read(name, &value)).transpose()
}

/// Calls each of a builder's methods whose option of the same name is given.
macro_rules! configure {
    ($builder:expr, $options:expr; $($name:ident $(: $type:ty)?),+ $(,)?) => {{
        let mut builder = $builder;
        $(if let Some(value) = $crate::options::get$(::<$type>)?($options, stringify!($name))? {
            builder = builder.$name(value);
        })+
        builder
    }};
}
pub(crate) use configure;

pub fn encoding(options: &Bound<'_, PyDict>) -> PyResult<Encoding> {
    Ok(configure!(Encoding::new(), options;
        features: Vec<String>, ignore: Vec<String>, categorical: Vec<String>, missing: Vec<String>,
        scale, bins, min_category_rows))
}

pub fn run(options: &Bound<'_, PyDict>) -> PyResult<RunOptions> {
    Ok(configure!(RunOptions::new(), options;
        device, adapter: String, gpu_memory, seed, solver, sample, max_iter, tol, max_time))
}
