"""Recheck a model or a proof against the data, with no solver and no stored figure."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, validate_data

from linsep.blocks.passes import Steps
from linsep.blocks.recognise import as_source
from linsep.blocks.source import Source
from linsep.blocks.training import BlockSet
from linsep.certificates.binary import BinaryObjective
from linsep.certificates.certificate import Certificate, Problem, Status, combine, relative_gap
from linsep.certificates.duals import dual_coefficients, restored, support, user_rows
from linsep.certificates.in_blocks import BlockProblem, recomputed_parts
from linsep.certificates.joint import JointObjective
from linsep.certificates.separation.result import Separability
from linsep.certificates.unpenalised import UnpenalisedObjective
from linsep.inputs.features import check_features_for
from linsep.inputs.schemes import Split, splits
from linsep.inputs.training_set import TrainingSet, check_labels, training_set
from linsep.inputs.two_class import two_class_rows
from linsep.matrix.storage import as_matrix
from linsep.runtime.arrays import Floats, Ints
from linsep.runtime.workers import Workers, start_workers

OTHER_ROWS = "The dual point speaks of rows that this data does not have."
OUT_OF_RANGE = "The dual point is out of range for this data and these weights."

# An upper and a lower bound for each problem.
Bounds = list[tuple[float, float]]


@dataclass(frozen=True)
class Verification:
    """`certificate` holds the figures as recomputed. A proof of separability has none."""

    ok: bool
    reason: str
    certificate: Certificate | None = None

    @property
    def objective(self) -> float | None:
        return None if self.certificate is None else self.certificate.objective

    @property
    def lower_bound(self) -> float | None:
        return None if self.certificate is None else self.certificate.lower_bound

    @property
    def gap(self) -> float | None:
        return None if self.certificate is None else self.certificate.gap

    def __bool__(self) -> bool:
        return self.ok


class _Refuted(Exception):
    """The evidence is not even about this data, so there are no figures to give."""


def verify(
    model_or_proof: Any, X: Any, y: Any, sample_weight: Any = None, tol: float | None = None
) -> Verification:
    """Check that a model is within `tol` of the optimum on X and y, or that a proof holds on them.

    The rows must be in their training order. `tol` defaults to the model's own. A `Pipeline` is
    checked on what its earlier steps make of X. A method with no certificate is a `ValueError`.
    """
    if tol is not None and not 0 <= tol < 1:
        raise ValueError(f"tol must be at least 0 and below 1, not {tol!r}.")
    if isinstance(model_or_proof, Separability):
        return Verification(*_check_proof(model_or_proof, X, y, sample_weight))
    model, X = _last_step(model_or_proof, X)
    try:
        return _verify_model(model, X, y, sample_weight, model.tol if tol is None else tol)
    except _Refuted as refusal:
        return Verification(False, str(refusal))


def _check_proof(proof: Separability, X: Any, y: Any, sample_weight: Any) -> tuple[bool, str]:
    from linsep.certificates.separation.check import check_proof
    from linsep.certificates.separation.in_blocks import check_proof_in_blocks

    by_class = proof.scheme and f'Verifying a proof with scheme="{proof.scheme}"'
    if (source := as_source(X, y, sample_weight, by_class)) is None:
        return check_proof(proof, X, y, sample_weight)
    with start_workers(None) as workers:
        return check_proof_in_blocks(proof, BlockSet(source, workers))


def _last_step(model: Any, X: Any) -> tuple[Any, Any]:
    if isinstance(model, Pipeline):
        return _last_step(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    if hasattr(model, "fit"):
        check_is_fitted(model)
    if hasattr(model, "best_estimator_"):
        return _last_step(model.best_estimator_, X)
    if not hasattr(model, "certificate_"):
        raise ValueError(
            f"{type(model).__name__} has no certificate to verify. SoftMarginSVM, HardMarginSVM, "
            "LogisticRegression and the results of separability have one."
        )
    return model, X


def _verify_model(model: Any, X: Any, y: Any, sample_weight: Any, tol: float) -> Verification:
    claimed = model.certificate_
    with start_workers(model.n_threads) as workers, np.errstate(all="ignore"):
        if source := as_source(X, y, sample_weight, _needs_all_rows(claimed.problem)):
            problem, bounds = _bounds_in_blocks(model, source, workers)
        else:
            problem, bounds = _bounds_in_memory(model, X, y, sample_weight, workers)
    pairs = zip(claimed.parts, bounds, strict=True)
    certificate = combine([_judged(claim, problem, *own, tol) for claim, own in pairs])
    gap = f"{certificate.gap:.1e}"
    if not certificate.certified:
        reason = f"On this data the model is proved only within {gap} of the optimum, not {tol:g}."
        return Verification(False, reason, certificate)
    if not _support_matches(model):
        reason = "support_ and dual_coef_ are not the dual point that the certificate holds."
        return Verification(False, reason, certificate)
    return Verification(True, f"The model is within {gap} of the optimum.", certificate)


def _judged(
    claim: Certificate, problem: Problem, upper: float, lower: float, tol: float
) -> Certificate:
    gap = relative_gap(upper, lower)
    status: Status = "certified" if gap <= tol else "unverified"
    return replace(
        claim, problem=problem, objective=upper, lower_bound=lower, gap=gap, status=status
    )


def _needs_all_rows(problem: Problem) -> str | None:
    if problem.multi_class == "joint":
        return 'Verifying a model with multi_class="joint"'
    is_unpenalised = problem.loss == "logistic" and math.isinf(problem.C)
    return "Verifying a model with C=inf" if is_unpenalised else None


def _require_same_classes(found: np.ndarray, expected: np.ndarray) -> None:
    if found.tolist() != expected.tolist():
        raise _Refuted(f"The data has classes {found.tolist()}, the model {expected.tolist()}.")


def _stated_problem(model: Any, training: TrainingSet) -> Problem:
    """The problem that the model's parameters state, which its certificate must speak of too."""
    _require_same_classes(training.classes, model.classes_)
    model._check_parameters()
    problem, claimed = model._problem(training), model.certificate_.problem
    for name, value in vars(problem).items():
        if name != "class_weights" and value != getattr(claimed, name):
            raise _Refuted(
                f"The model has {name} {value!r}, its certificate {getattr(claimed, name)!r}."
            )
    if training.classes.size > 2 and model._scheme != problem.multi_class:
        raise _Refuted("The model predicts by another multi-class scheme than it was fitted by.")
    return problem


def _checked_planes(model: Any, problem: Problem, training: TrainingSet) -> Floats:
    count = len(splits(training.classes.size, problem.multi_class))
    n_parts = 1 if problem.multi_class == "joint" else count
    shapes = np.shape(model.coef_), np.shape(model.intercept_), len(model.certificate_.parts)
    if shapes != ((count, training.X.shape[1]), (count,), n_parts):
        raise _Refuted("The model does not have one plane and one dual point for each problem.")
    planes = np.column_stack([model.coef_, model.intercept_]).astype(np.float64)
    if not np.isfinite(planes).all():
        raise _Refuted("The model has a weight that is not finite.")
    if problem.intercept == "none" and planes[:, -1].any():
        raise _Refuted("The model has an intercept, but its problem has none.")
    return planes


def _bounds_in_memory(
    model: Any, X: Any, y: Any, sample_weight: Any, workers: Workers
) -> tuple[Problem, Bounds]:
    X = check_features_for(model, X, fitting=False, workers=workers)
    y = check_labels(y, X.shape[0])
    if sample_weight is None and model.class_weight is None:
        _require_same_classes(np.unique(y), model.classes_)
    training = training_set(X, y, sample_weight, model.class_weight)
    problem = _stated_problem(model, training)
    planes, claims = _checked_planes(model, problem, training), model.certificate_.parts
    matrix = as_matrix(training.X, problem.intercept, workers)

    def recompute(
        objective: BinaryObjective | JointObjective, rows: Ints | None, plane: Floats, claim: Any
    ) -> tuple[float, float]:
        dual = claim.dual and restored(claim.dual, user_rows(training, rows), plane.shape[:-1])
        if dual is None:
            raise _Refuted(OTHER_ROWS)
        if not objective.admits(dual):
            raise _Refuted(OUT_OF_RANGE)
        return objective.upper_bound(plane), objective.lower_bound(dual)

    def recompute_pair(job: tuple[Split, Floats, Certificate]) -> tuple[float, float]:
        pair = two_class_rows(training, matrix, job[0])
        if problem.loss == "logistic" and math.isinf(problem.C):
            return UnpenalisedObjective.of(training.X, pair).bounds(job[1])
        return recompute(BinaryObjective.of(problem, pair), pair.rows, *job[1:])

    if problem.multi_class == "joint":
        joint = JointObjective.of(problem, training, matrix)
        return problem, [recompute(joint, None, planes, claims[0])]
    pairs = splits(training.classes.size, problem.multi_class)
    return problem, workers.map(recompute_pair, zip(pairs, planes, claims, strict=True))


def _bounds_in_blocks(model: Any, source: Source, workers: Workers) -> tuple[Problem, Bounds]:
    validate_data(model, source.template, reset=False, skip_check_array=True)
    data = BlockSet(source, workers, model.class_weight, model._intercept())
    problem = _stated_problem(model, data.outline)
    planes = _checked_planes(model, problem, data.outline)

    def recompute(split: Split, plane: Floats, claim: Certificate) -> Steps[tuple[float, float]]:
        own = BlockProblem(problem, split)
        parts = (yield from recomputed_parts(own, plane, claim.dual)) if claim.dual else None
        if parts is None:
            raise _Refuted(OTHER_ROWS)
        if parts.out_of_range:
            raise _Refuted(OUT_OF_RANGE)
        return own.bounds(plane, parts)

    pairs = splits(data.counts.size, problem.multi_class)
    return problem, data.run(list(map(recompute, pairs, planes, model.certificate_.parts)))


def _support_matches(model: Any) -> bool:
    if not hasattr(model, "support_"):
        return True
    if not np.array_equal(model.support_, support(model.certificate_)):
        return False
    return "dual_coef_" not in vars(model) or np.array_equal(
        model.dual_coef_, dual_coefficients(model.certificate_, model._support_labels)
    )
