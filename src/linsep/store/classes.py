"""The only classes that a model file can hold.

The names on the left are part of the file format, as are the names of each class's parameters,
fitted attributes and fields. A class may move or be renamed; its name here never changes.
"""

from importlib import import_module

ESTIMATORS = {
    "soft_margin_svm": "linsep.estimators.soft_margin.SoftMarginSVM",
    "hard_margin_svm": "linsep.estimators.hard_margin.HardMarginSVM",
    "logistic_regression": "linsep.estimators.logistic.LogisticRegression",
    "path_cv": "linsep.estimators.path_cv.PathCV",
    "perceptron": "linsep.estimators.perceptron.Perceptron",
    "hinge_sgd": "linsep.estimators.hinge_sgd.HingeSGD",
    "fisher_discriminant": "linsep.estimators.fisher.FisherDiscriminant",
    "least_squares": "linsep.estimators.least_squares.LeastSquaresClassifier",
    "nearest_mean": "linsep.estimators.nearest_mean.NearestMean",
    "table_encoder": "linsep.tables.encoder.TableEncoder",
    "standard_scaler": "sklearn.preprocessing.StandardScaler",
    "polynomial_features": "sklearn.preprocessing.PolynomialFeatures",
    "pipeline": "sklearn.pipeline.Pipeline",
}

# Classes that their constructor's arguments describe in full.
RECORDS = {
    "certificate": "linsep.certificates.certificate.Certificate",
    "problem": "linsep.certificates.certificate.Problem",
    "dual_point": "linsep.certificates.certificate.DualPoint",
    "hyperplane": "linsep.geometry.Hyperplane",
    "separability": "linsep.certificates.separation.result.Separability",
    "witness": "linsep.certificates.separation.result.Witness",
    "deferred_weights": "linsep.certificates.separation.weights.DeferredWeights",
    "number_column": "linsep.tables.summaries.NumberSummary",
    "category_column": "linsep.tables.summaries.CategorySummary",
    "layout": "linsep.tables.options.Layout",
    "choices": "linsep.store.choices.Choices",
    "k_fold": "sklearn.model_selection.KFold",
    "stratified_k_fold": "sklearn.model_selection.StratifiedKFold",
    "group_k_fold": "sklearn.model_selection.GroupKFold",
    "stratified_group_k_fold": "sklearn.model_selection.StratifiedGroupKFold",
    "shuffle_split": "sklearn.model_selection.ShuffleSplit",
    "stratified_shuffle_split": "sklearn.model_selection.StratifiedShuffleSplit",
    "time_series_split": "sklearn.model_selection.TimeSeriesSplit",
    "leave_one_out": "sklearn.model_selection.LeaveOneOut",
    "leave_one_group_out": "sklearn.model_selection.LeaveOneGroupOut",
}

_PATHS = ESTIMATORS | RECORDS
_NAMES = {path.rpartition(".")[2]: name for name, path in _PATHS.items()}


def class_called(name: str) -> type:
    module, _, attribute = _PATHS[name].rpartition(".")
    return getattr(import_module(module), attribute)


def name_of(value: object) -> str | None:
    """None for any other class, a subclass included."""
    name = _NAMES.get(type(value).__name__)
    return name if name and type(value) is class_called(name) else None
