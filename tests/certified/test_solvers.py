"""Each solver on its own, against Clarabel. In a fit, a later one would hide its failure."""

import math
from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np
import pytest
import scipy.sparse as sp

from linsep import verify
from linsep.certificates.certificate import Problem
from linsep.certificates.objective import objective_of
from linsep.certificates.penalty import Penalty
from linsep.data.schemes import splits
from linsep.data.storage import as_matrix
from linsep.data.training_set import training_set
from linsep.runtime.budget import Budget
from linsep.solvers import active_set, hessians, systems
from linsep.solvers.active_set import ActiveSetNewton
from linsep.solvers.driver import certify
from linsep.solvers.dual_descent import dual_descent
from linsep.solvers.interior_point import interior_point
from linsep.solvers.kept_hessian import kept_hessian
from linsep.solvers.newton import Newton
from linsep.solvers.preconditioners import by_diagonal, by_some_rows
from linsep.solvers.proximal_newton import proximal_newton
from linsep.solvers.quasi_newton import quasi_newton
from linsep.solvers.reductions import thinned
from linsep.solvers.request import Progress, Request, origin
from tests.certified.oracle import optimum, random_constraints, random_problem
from tests.datasets import many_levels, table
from tests.support import LOSSES, data_file, estimator

C = 0.3


def objective_for(X, y, weights, loss, l1_ratio=0.0, intercept="free"):
    training, matrix = training_set(X, y, weights), as_matrix(X, intercept)
    is_joint = training.classes.size > 2
    problem = Problem(loss, C, l1_ratio, intercept, "joint" if is_joint else "ovr", ())
    penalty = Penalty.of(problem, slice(None), matrix.width)
    return objective_of(problem, penalty, training, matrix, [] if is_joint else splits(2, "ovr"))[0]


@cache
def data(n_classes):
    X, y, weights = random_problem(0, 250, 12, n_classes)
    X = X / X.std(axis=0) / 2
    return X * (np.abs(X) > 0.2), y, weights


@cache
def best(loss, n_classes, l1_ratio):
    return optimum(*data(n_classes), loss, C, l1_ratio)


def by_multipliers(method):
    return lambda objective, request: method(objective, request, origin(objective)).candidates()


SOLVERS = {
    "newton": by_multipliers(Newton),
    "active set": by_multipliers(ActiveSetNewton),
    "interior point": interior_point,
    "descent": lambda objective, request: dual_descent(objective, request, lambda _: math.inf),
    "quasi-newton": quasi_newton,
    "proximal newton": proximal_newton,
    "kept hessian": kept_hessian,
}
HINGES = [("hinge", 2), ("squared_hinge", 2)]
SMOOTH = [("squared_hinge", 2), ("logistic", 2), ("logistic", 3)]
EVERY = [("hinge", 2), ("hinge", 3), *SMOOTH]
CASES = [
    (solver, *loss, l1_ratio, storage)
    for solver, losses, ratios in [
        ("newton", EVERY, (0, 0.5, 1)),
        ("active set", HINGES, (0, 0.5, 1)),
        ("interior point", [*HINGES, ("hinge", 3)], (0, 0.5, 1)),
        ("descent", EVERY, (0,)),
        ("quasi-newton", SMOOTH, (0,)),
        ("proximal newton", SMOOTH, (0.5, 1)),
        ("kept hessian", SMOOTH[:2], (0, 0.5, 1)),
    ]
    for loss in losses
    for l1_ratio in ratios
    for storage in (sp.csr_array, np.asarray)
] + [("descent", *loss, 0.5, sp.csr_array) for loss in EVERY]


@pytest.mark.parametrize(("solver", "loss", "n_classes", "l1_ratio", "storage"), CASES)
def test_it_reaches_the_optimum(solver, loss, n_classes, l1_ratio, storage):
    X, y, weights = data(n_classes)
    objective = objective_for(storage(X), y, weights, loss, l1_ratio)
    request = Request(1e-6, Budget(max_steps=50_000))
    found = certify(objective, SOLVERS[solver](objective, request), request)
    assert found.status == "certified"
    assert found.objective == pytest.approx(best(loss, n_classes, l1_ratio), rel=1.02e-6)


@pytest.mark.parametrize("intercept", ["free", "penalized", "none"])
@pytest.mark.parametrize("storage", [sp.csr_array, np.asarray])
def test_the_compiled_steps_reach_the_multipliers_of_the_general_ones(storage, intercept):
    X, y, weights = data(2)
    objective = objective_for(storage(X), y, weights, "hinge", intercept=intercept)
    request = Request(1e-6, Budget(), exact=True)
    plain, compiled = (next(SOLVERS[name](objective, request)) for name in ("newton", "active set"))
    assert compiled.theta == pytest.approx(plain.theta, abs=1e-8)
    assert compiled.dual == pytest.approx(plain.dual, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("loss", "n_classes"), SMOOTH)
def test_quasi_newton_steps_keep_to_bounds(loss, n_classes, seed):
    (X, y, weights), (_, bounds, _) = data(n_classes), random_constraints(seed, 250, 12)
    free = objective_for(X, y, weights, loss)
    lower, upper = np.append(bounds[0], -np.inf), np.append(bounds[1], np.inf)
    objective = replace(free, penalty=replace(free.penalty, lower=lower, upper=upper))
    request = Request(1e-6, Budget(max_steps=100))
    found = certify(objective, quasi_newton(objective, request), request)
    assert found.status == "certified"
    assert found.objective == pytest.approx(optimum(X, y, weights, loss, C, bounds=bounds), 1.02e-6)
    assert found.objective > 1.001 * best(loss, n_classes, 0)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_reviews_outside_the_kernel_reach_the_same_optimum(monkeypatch, loss):
    monkeypatch.setattr(active_set, "LARGE_PASS", 0)
    X, y, weights = random_problem(3, 1501, 3)
    offset = np.random.default_rng(0).normal(size=1501)
    objective = replace(objective_for(X, y, weights, loss), offsets=offset[None])
    request = Request(1e-6, Budget())
    method = ActiveSetNewton(objective, request, origin(objective))
    found = certify(objective, method.candidates(), request)
    assert found.status == "certified" and method._state["n_in_play"] < 1501
    assert found.objective == pytest.approx(optimum(X, y, weights, loss, C, offset=offset), 1.02e-6)


@pytest.mark.parametrize(("loss", "n_classes"), [("squared_hinge", 2), ("logistic", 3)])
def test_an_l1_fit_beside_a_raw_income_is_proved_in_few_steps(loss, n_classes):
    X, y, _ = random_problem(0, 20_000, 8, n_classes)
    X[:, 0] = 1e6 * (X[:, 0] - X[:, 0].min()) / X[:, 0].std()
    model = estimator(loss, C=10, l1_ratio=1, max_iter=40).fit(X, y)
    assert model.certificate_.certified and "newton" in model.certificate_.solver
    assert verify(model, X, y).ok


@pytest.mark.parametrize("loss", ["squared_hinge", "logistic"])
def test_an_l1_fit_of_word_counts_that_separate_is_proved_in_few_steps(loss):
    rng = np.random.default_rng(0)
    X = sp.csr_array(rng.poisson(3 / np.arange(3, 3003), (800, 3000)).astype(float))
    y = X @ rng.normal(size=3000) + rng.logistic(size=800) > 0
    assert estimator(loss, C=100, l1_ratio=1, max_iter=150).fit(X, y).certificate_.certified


def hessian(Z, curvature):
    if len(curvature) == 1:
        return Z.T @ (curvature.T * Z)
    pairs = zip(curvature.T, Z, strict=True)
    return sum(np.kron(np.diag(a) - np.outer(a, a) / a.sum(), np.outer(z, z)) for a, z in pairs)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("system", [systems.Direct, systems.AmongColumns, systems.AmongRows])
def test_each_system_gives_the_newton_step(monkeypatch, system, n_classes):
    monkeypatch.setattr(systems, "COLUMN_ACCURACY", 1e-20)
    monkeypatch.setattr(systems, "LENT_CURVATURE", 0)
    monkeypatch.setattr(systems, "ROW_ACCURACY", 1e-20)
    X, y, weights = data(n_classes)
    objective, rng = objective_for(sp.csr_array(X), y, weights, "hinge"), np.random.default_rng(1)
    curvature = rng.random((objective.shape[0], 250)) + 0.1
    diagonal, target = 1 + rng.random(objective.shape), rng.normal(size=objective.shape)
    if n_classes > 2:  # As a smooth penalty has them.
        diagonal[:], target = diagonal[0], target - target.mean(axis=0)
    whole = hessian(objective.matrix.to_array(np.arange(250)), curvature) + np.diag(
        diagonal.ravel()
    )
    step = system(objective, curvature, diagonal, Budget()).solve(target)
    assert step.direction.ravel() == pytest.approx(np.linalg.solve(whole, target.ravel()), abs=1e-8)


@pytest.mark.parametrize("most_terms", [math.inf, 20_000])
def test_a_joint_hessian_by_pairs_is_the_whole_one(most_terms):
    X, _, _ = random_problem(0, 12_000, 11)
    matrix, curvature = as_matrix(X), np.random.default_rng(0).dirichlet(np.ones(6), 12_000).T
    Z, roots = matrix.to_array(np.arange(12_000)), np.sqrt(curvature.sum(axis=0))
    spread = ((curvature / roots).T[:, :, None] * Z[:, None]).reshape(12_000, -1)
    whole = sp.block_diag([hessian(Z, a[None]) for a in curvature]).toarray() - spread.T @ spread
    found = hessians.joint_hessian(matrix, curvature, Budget(), most_terms)
    error = np.linalg.norm(found - whole) / np.linalg.norm(whole)
    assert error < 1e-13 if most_terms == math.inf else 1e-4 < error < 0.1


def test_a_sampled_joint_hessian_keeps_the_curvature_of_rare_categories():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(20_000, 5)), np.eye(20_000, 10)])
    matrix, curvature = as_matrix(X), rng.dirichlet(np.full(4, 9), 20_000).T
    found = hessians.joint_hessian(matrix, curvature, Budget(), most_terms=5000).diagonal()
    whole = (curvature * (1 - curvature)) @ matrix.to_array(np.arange(20_000)) ** 2
    assert found == pytest.approx(whole.ravel(), rel=0.3)


def skewed_levels():
    return many_levels(4000, (1500, 600, 30), is_skewed=True)


def test_the_diagonal_of_sparse_columns_is_the_hessians_own():
    X, y, weights = data(2)
    objective, rng = objective_for(sp.csr_array(X), y, weights, "hinge"), np.random.default_rng(1)
    curvature, diagonal = rng.random((1, 250)) * (X[:, 0] == 0), np.ones(objective.shape)
    whole = hessian(objective.matrix.to_array(np.arange(250)), curvature) + np.eye(13)
    centred = whole - np.outer(whole[-1], whole[-1]) / whole[-1, -1]
    solve = by_diagonal(objective, curvature, diagonal, Budget())
    found = [solve(unit[None])[0] @ unit for unit in np.eye(13)[:-1]]
    assert found == pytest.approx(1 / centred.diagonal()[:-1])


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_steps_by_the_diagonal_reach_the_optimum(loss):
    X, y, weights = data(2)
    objective, request = objective_for(sp.csr_array(X), y, weights, loss), Request(1e-6, Budget())
    method = Newton(objective, request, origin(objective), systems.NearDiagonal)
    found = certify(objective, method.candidates(), request)
    assert found.status == "certified"
    assert found.objective == pytest.approx(best(loss, 2, 0), rel=1.02e-6)


def test_newton_steps_end_once_their_work_is_spent():
    objective = objective_for(*skewed_levels(), None, "hinge")
    steps = []
    for most_work in 1, math.inf:
        request = Request(1e-6, Budget())
        method = Newton(objective, request, origin(objective), systems.NearDiagonal, most_work)
        next(method.candidates())
        steps.append(request.budget.steps)
    assert 0 < 3 * steps[0] < steps[1]


@pytest.mark.parametrize("loss", LOSSES)
def test_skewed_levels_at_a_large_c_need_no_factor(monkeypatch, loss):
    monkeypatch.setattr(hessians, "cholesky", lambda *_: pytest.fail("A Hessian was factored."))
    X, y = many_levels(12_000, (3000, 1000, 30), is_skewed=True)
    model = estimator(loss, C=30).fit(X, y)
    assert "newton" in model.certificate_.solver and verify(model, X, y).ok


def test_at_a_small_c_the_logistic_intercept_settles_in_few_sweeps():
    rng = np.random.default_rng(0)
    X = sp.csr_array(rng.poisson(20 / np.arange(30, 3030), (1000, 3000)).astype(float))
    model = estimator("logistic", C=0.01).fit(X, rng.random(1000) < 0.3)
    assert model.certificate_.solver == "coordinate descent" and model.n_iter_ <= 9


def test_a_method_whose_candidates_are_refused_stops_at_its_rivals_work():
    progress = Progress()
    for gap in 1e-2, 1e-4, 1e-6:
        progress.note(10, gap)
    assert not progress.is_beaten(5e-7, lambda: 20)
    progress.n_refused = 2
    assert progress.is_beaten(5e-7, lambda: 20) and not progress.is_beaten(5e-7, lambda: 40)


def test_proximal_steps_that_cost_more_than_their_rival_hand_over():
    objective = objective_for(*skewed_levels(), None, "squared_hinge", l1_ratio=0.5)
    assert next(proximal_newton(objective, Request(1e-6, Budget())), None)
    request = Request(1e-6, Budget())
    assert not list(proximal_newton(objective, request, rival_work=1)) and request.budget.steps == 1


def test_the_levels_of_a_category_are_eliminated_exactly():
    rng = np.random.default_rng(0)
    levels = sp.csr_array((np.ones(3000), (np.arange(3000), rng.integers(900, size=3000))))
    matrix = as_matrix(sp.hstack([rng.normal(size=(3000, 2)), levels], "csr"))
    assert matrix.disjoint_columns.tolist() == list(range(2, 902))
    curvature, target = rng.random((1, 3000)), rng.normal(size=(1, 903))
    whole = hessian(matrix.to_array(np.arange(3000)), curvature) + np.eye(903)
    assert hessians.inverse_work(matrix) < hessians.factor_work(903)
    found = hessians.inverse_hessian(matrix, curvature, np.ones((1, 903)), Budget()).times(target)
    assert found[0] == pytest.approx(np.linalg.solve(whole, target[0]), abs=1e-10)


def test_twin_columns_at_a_huge_scale_leave_the_steps_finite():
    X, y, _ = random_problem(1, 300, 3)
    objective = objective_for(sp.csr_array(np.tile(X * 1e4, 2)), y, np.full(300, 1e3), "hinge")
    method = ActiveSetNewton(objective, Request(1e-6, Budget()), origin(objective))
    list(islice(method.rounds(), 2))
    assert np.isfinite(method.theta).all() and method.theta.any()


def test_a_sample_keeps_a_rare_class_and_each_total():
    X, _, _ = random_problem(0, 8000, 3)
    y = np.arange(8000) % 1000 == 7
    sample = thinned(objective_for(X, y, None, "hinge"), seed=0).loss
    assert np.count_nonzero(sample.labels) == 8 and sample.labels.size < 1100
    assert np.bincount(sample.labels, sample.costs[0]) == pytest.approx([7992 * C, 8 * C])


def word_counts(n_classes):
    """Short posts, a few very long ones, and two that were also filed under another class."""
    random = np.random.default_rng(0)
    y, lengths = np.arange(400) % n_classes, np.full(400, 30)
    lengths[:2], lengths[2:8] = 150, 5000
    topics = random.dirichlet(np.full(1500, 0.1), n_classes) + 0.3 / np.arange(5, 1505)
    X = random.poisson(lengths[:, None] * topics[y] / topics[y].sum(axis=1, keepdims=True))
    return sp.csr_array(np.vstack([X, X[:2]]).astype(float)), np.append(y, 1 - y[:2])


@pytest.mark.parametrize(
    ("loss", "n_classes", "sweeps"),
    [("squared_hinge", 2, 650), ("logistic", 2, 130), ("logistic", 3, 350)],
)
def test_descent_is_not_held_up_by_long_rows_or_repeated_ones(loss, n_classes, sweeps):
    X, y = word_counts(n_classes)
    objective = objective_for(X, y, np.full(len(y), 30.0), loss)
    request = Request(1e-6, Budget(max_steps=sweeps))
    found = certify(objective, SOLVERS["descent"](objective, request), request)
    assert found.status == "certified"


@pytest.mark.parametrize(("l1_ratio", "steps"), [(0, 150), (1, 65)])
def test_a_softmax_is_not_led_astray_by_rows_that_it_is_sure_of(l1_ratio, steps):
    """Raw columns with heavy tails, and classes of a few rows that nearly separate."""
    X, y = table(data_file("shuttle.parquet").name)
    model = estimator("logistic", C=0.1, l1_ratio=l1_ratio, random_state=0)
    assert model.fit(X[::10], y[::10]).n_iter_ <= steps


def test_a_kept_hessian_stops_once_rounding_hides_its_gap():
    X, y, _ = random_problem(0, 4000, 20)
    assert estimator("squared_hinge", l1_ratio=1).fit(3e3 * X, y).n_iter_ <= 20


def test_a_sampled_hessian_is_near_the_whole_one():
    """Nearly all the curvature is in a hundredth of the rows, which an even sample would miss."""
    X, y, _ = random_problem(0, 40_000, 10)
    objective, diagonal = objective_for(X, y, None, "logistic"), np.ones((1, 11))
    curvature = np.where(X[:, 0] > np.quantile(X[:, 0], 0.99), 1, 1e-3)[None]
    solve = by_some_rows(objective, curvature, diagonal, Budget())
    Z = np.column_stack([X - objective.matrix.centre, np.ones(len(X))])
    hessian = (Z.T * curvature) @ Z + np.eye(11)
    ratios = np.linalg.eigvals(np.vstack([solve(row[None]) for row in hessian])).real
    assert ratios == pytest.approx(1, abs=0.1)
