"""Fair representations and distance metrics for tables, as scikit-learn estimators."""

from fairmetric._audit import audit
from fairmetric._engine import VERSION as _VERSION
from fairmetric._files import load, save
from fairmetric._lfr import FairRepresentation
from fairmetric._measure import measure
from fairmetric._messages import InputNotice, MissedLimitError, ModelWarning
from fairmetric._metric import TripletMetric
from fairmetric._release import release
from fairmetric._report import Audit, ReleaseReport
from fairmetric._retrieval import RetrievalMetric
from fairmetric._tune import NoCandidateError, Tuned, tune

__version__ = _VERSION

__all__ = [
    "Audit",
    "FairRepresentation",
    "InputNotice",
    "MissedLimitError",
    "ModelWarning",
    "NoCandidateError",
    "ReleaseReport",
    "RetrievalMetric",
    "TripletMetric",
    "Tuned",
    "audit",
    "load",
    "measure",
    "release",
    "save",
    "tune",
]
