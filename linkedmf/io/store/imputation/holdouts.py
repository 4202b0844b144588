"""A hold-out in a saved file: its three tables and its level, in /extras/holdout."""

from linkedmf.evaluation.result import Holdout
from linkedmf.io.store.imputation.version1 import migrate_holdout
from linkedmf.io.store.kinds import Kind
from linkedmf.io.store.tree import Tree


def write_holdout(result: Holdout) -> Tree:
    """Return the tree of a hold-out."""
    tables = {"blocks": result.blocks, "features": result.features, "cells": result.cells}
    return {"extras": {"holdout": {**tables, "level": result.level}}}


def read_holdout(tree: Tree) -> Holdout:
    """Undo `write_holdout`."""
    group = tree["extras"]["holdout"]
    return Holdout(group["blocks"], group["features"], group["cells"], group["level"])


HOLDOUT = Kind(Holdout, write_holdout, read_holdout, migrate_holdout)
