"""Shuffled folds that keep each class's share, and keep each group's rows together."""

import numpy as np

from linsep.report.rows import Rows, positions
from linsep.runtime.arrays import Ints

Fold = tuple[Ints, Ints]  # The rows to train on, and the rows held out.


def make_folds(rows: Rows, count: int, seed: int) -> list[Fold]:
    """Rows of weight 0 take no part."""
    counted = np.flatnonzero(rows.counts)
    labels = positions(rows.y[counted], rows.classes)
    if rows.groups is None:
        _check_enough(labels.size, "rows", count)
        fold_of_row = _deal(labels, count, seed)
    else:
        groups = rows.groups[counted]
        _check_enough(np.unique(groups).size, "groups", count)
        fold_of_row = _deal_groups(labels, groups, count, seed)
    held_out = [fold_of_row == fold for fold in np.unique(fold_of_row)]
    if any(np.unique(labels[~held]).size < 2 for held in held_out):
        cause = "two rows" if rows.groups is None else "rows in two groups"
        raise ValueError(
            f"Holding out a fold leaves one class to train on. Each class needs at least {cause}."
        )
    return [(counted[~held], counted[held]) for held in held_out]


def _check_enough(available: int, noun: str, count: int) -> None:
    if available < count:
        raise ValueError(
            f"{count} folds need at least {count} {noun}, but there are {available}. Lower --cv."
        )


def _deal(labels: Ints, count: int, seed: int) -> Ints:
    """Shuffle, sort by class and deal round. A class smaller than `count` is spread too."""
    shuffled = np.random.default_rng(seed).permutation(labels.size)
    order = shuffled[np.argsort(labels[shuffled], kind="stable")]
    fold_of_row = np.empty_like(order)
    fold_of_row[order] = np.arange(labels.size) % count
    return fold_of_row


def _deal_groups(labels: Ints, groups: np.ndarray, count: int, seed: int) -> Ints:
    """Largest first, each group joins the fold that is shortest of the group's classes."""
    group_of_row = np.unique(groups, return_inverse=True)[1]
    shares = np.zeros((group_of_row.max() + 1, labels.max() + 1))
    np.add.at(shares, (group_of_row, labels), 1 / np.bincount(labels)[labels])
    shuffled = np.random.default_rng(seed).permutation(len(shares))
    held = np.zeros((count, shares.shape[1]))
    fold_of_group = np.empty_like(shuffled)
    for group in shuffled[np.argsort(-shares[shuffled].sum(axis=1), kind="stable")]:
        fold = np.lexsort((held.sum(axis=1), held @ shares[group]))[0]
        fold_of_group[group] = fold
        held[fold] += shares[group]
    return fold_of_group[group_of_row]
