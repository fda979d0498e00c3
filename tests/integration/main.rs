//! The program and the public API, used as their users use them. One binary links faster than many.

mod answers;
mod auto;
mod cases;
mod cautions;
mod commands;
mod constrained;
mod criteria;
mod defaults;
mod devices;
mod drift;
mod evidence;
mod exported_answers;
mod exports;
mod folders;
mod frozen;
mod joined;
mod large;
mod lfr;
mod limits;
mod loans;
mod metric;
mod missing_codes;
mod model_files;
mod neighbours;
mod people;
mod population;
mod quality;
mod rates;
mod reasons;
#[cfg(unix)]
mod safety;
mod support;
mod text_layout;
mod tune;
mod unlabelled;
mod weights;
