//! The choices that select one form of each model.

use crate::options::choice;

choice! {
    /// What a fair representation is trained to release.
    Mode {
        /// Predict from each row's memberships in all prototypes
        #[default]
        Soft = "soft",
        /// Release only the nearest prototype's number, which a certificate can cover
        Code = "code",
    }
}

choice! {
    /// Among whom the groups must be treated alike.
    Fairness {
        /// Among everyone: equal rates of positive decisions
        #[default]
        Parity = "parity",
        /// Among those whose label is positive: equal true positive rates
        Opportunity = "opportunity",
        /// Among those of each label: equal true and false positive rates
        Odds = "odds",
    }
}

choice! {
    /// What a code within a gap is placed among.
    Guidance {
        /// The probabilities of each group and label, from cross-fitted boosted trees
        #[default]
        Trees = "trees",
        /// The features themselves: plain prototypes
        None = "none",
    }
}

choice! {
    /// The distance from a row to a prototype.
    Distance {
        /// The weighted sum of squared differences
        #[default]
        Squared = "squared",
        /// Its square root
        Euclidean = "euclidean",
    }
}

choice! {
    /// The feature weights inside the distance.
    Alphas {
        /// One learned set for everyone
        #[default]
        Shared = "shared",
        /// One learned set per group; applying the model then needs the sensitive column
        PerGroup = "per-group",
        /// All 1
        Fixed = "fixed",
    }
}

choice! {
    /// Whether the reconstruction and prediction losses are normalised.
    LossScale {
        /// Normalised, so that weights carry over between tables
        #[default]
        Mean = "mean",
        /// Summed over rows, as in Zemel et al.
        Sum = "sum",
    }
}

choice! {
    /// The form of a learned metric's matrix.
    MetricKind {
        /// One weight per feature
        #[default]
        Diagonal = "diagonal",
        /// A projection to a few dimensions
        LowRank = "low-rank",
        /// Any positive semidefinite matrix
        Full = "full",
    }
}

choice! {
    /// What a comparison costs a metric.
    MetricLoss {
        /// By how much it misses a margin of 1
        #[default]
        Hinge = "hinge",
        /// Its negative log-probability under a logistic model of the distances
        Logistic = "logistic",
        /// The same with heavy tails, so that wrong answers do less harm; not convex
        TSte = "t-ste",
    }
}

choice! {
    /// What the penalty draws a metric towards.
    Prior {
        /// The zero metric: what the comparisons do not need is dropped
        #[default]
        None = "none",
        /// The Euclidean distance of the columns as given: for embeddings
        Identity = "identity",
    }
}

choice! {
    /// What a metric for search maps.
    Side {
        /// Queries and documents alike, which gains the most
        #[default]
        Both = "both",
        /// The queries alone, so that an index of the documents stays as it is
        Query = "query",
    }
}

choice! {
    /// Where the map of a metric for search comes from.
    MapKind {
        /// It was learned from the relevant pairs
        #[default]
        Learned = "learned",
        /// Nothing clearly beat the untouched vectors
        Identity = "identity",
        /// Nothing of its rank clearly beat the documents' principal components
        PrincipalComponents = "principal-components",
    }
}

choice! {
    /// A way to release rows. An audit's certificate covers only [`Form::Code`] and [`Form::OneHot`].
    Form {
        /// The nearest prototype's number
        #[default]
        Code = "code",
        /// A prototype's number, drawn at random from the memberships
        Drawn = "drawn",
        /// The membership in each prototype
        Memberships = "memberships",
        /// The features as the prototypes rebuild them, in original units
        Reconstruction = "reconstruction",
        /// The code as a column of 0 or 1 for each prototype, for a later model to learn from
        OneHot = "one-hot",
    }
}
