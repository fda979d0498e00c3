//! Fair representations. The folders follow a fit:
//!
//! `config` + `training_set` → `constrained` | `weighted` | `tune` → `model` → `report`

pub(crate) mod config;
mod constrained;
pub(crate) mod fit;
pub(crate) mod guide;
pub(crate) mod model;
pub(crate) mod objective;
mod report;
mod trained;
pub(crate) mod training_set;
mod tune;
pub(crate) mod weighted;

pub use config::params::LfrParams;
pub use config::settings::{Constrained, LfrSettings, Method, Weighted};
pub use model::LfrModel;
pub use model::apply::Predictions;
pub use model::frontier::{Candidate, ScorePoint};
pub use model::reasons::Reason;
pub use objective::terms::{Term, Terms};
pub use report::{AttributeFit, LfrFit};
pub use tune::{Selection, TuneParams, Tuned};

pub(crate) use config::LfrConfig;
pub(crate) use model::LfrParameters;
pub(crate) use model::apply::Scorer;
use trained::{Limits, Trained};
pub(crate) use training_set::TrainingSet;
use training_set::duplicates::Duplication;
