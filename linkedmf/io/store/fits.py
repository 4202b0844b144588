"""A fit in a saved file: its sets with their families and means, and its modules."""

from functools import partial
from typing import NoReturn

import numpy as np

from linkedmf.core.errors import InputError
from linkedmf.core.grid.axis import Axis
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS, Support
from linkedmf.core.preprocess import depth, families, logistic
from linkedmf.core.preprocess.preparation import Preparation
from linkedmf.core.result import projection
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.factors import StoredFactors
from linkedmf.core.result.model import Model
from linkedmf.core.result.module import Module, on_whole_axis
from linkedmf.core.result.solution import Convergence, ShrinkageRule, Solution, SolverOptions
from linkedmf.io.store.grids import read_axes, read_blocks, write_axes, write_blocks
from linkedmf.io.store.kinds import Kind, check_constants
from linkedmf.io.store.tree import Tree
from linkedmf.io.store.version1 import migrate_fit
from linkedmf.linalg.storage.chunked import Chunked


def constants() -> dict[str, float]:
    """Return the constants that a loaded fit takes from the code, by their names in a file."""
    return {
        "depth_log_scale_limit": depth.MOST_LOG_SCALE,
        "empty_library_count": families.EMPTY_LIBRARY,
        "log2_limit": families.HIGHEST_LOG,
        "logit_limit": logistic.MOST_LOGIT,
        "absolute_ridge_floor": projection.ABSOLUTE_RIDGE_FLOOR,
        "relative_ridge_floor": projection.RELATIVE_RIDGE_FLOOR,
    }


def write_fit(fit: Decomposition, *, data: bool = True) -> Tree:
    """Return the tree of a fit, with or without the values that it was fitted to."""
    tree, convergence, solver = write_axes(fit.data.axes), fit.convergence, fit.solution.solver
    for i, row_set in enumerate(tree["row_sets"]):
        row_set |= _write_row_set(fit, i)
    tree |= {
        "method": fit.method,
        "settings": fit.settings,
        "notes": np.array(fit.notes, object),
        "constants": constants(),
        "convergence": {
            "converged": convergence.converged,
            "cycles": convergence.cycles,
            "change": convergence.change,
            "objective": np.array(convergence.objective, float),
        },
        "solver": solver and _write_solver(solver),
        "logit_steps": fit.model.logit_steps,
        "logit_damping": fit.model.logit_damping,
        "modules": [_write_module(fit, module) for module in fit.modules],
        "factors": fit.factors.stored()._asdict(),
        "summary": fit.summary(),
        "informed": fit.informed.to_numpy(bool),
    }
    if data:
        pseudo_data = fit.pseudo_data and write_blocks(fit.pseudo_data)
        return tree | {"data": write_blocks(fit.data), "pseudo_data": pseudo_data}
    observed = np.array([[block is not None for block in row] for row in fit.data.blocks])
    return tree | {"data_left_out": {"blocks": observed, "dtype": fit.data.dtype.name}}


def read_fit(tree: Tree) -> Decomposition:
    """Undo `write_fit`."""
    check_constants(tree["constants"], constants(), "`fitted`, `transform` and imputed values")
    axes, ending, solver = read_axes(tree), tree["convergence"], tree.get("solver")
    objective = tuple(map(float, ending.get("objective", ())))
    solution = Solution(
        _read_model(tree, axes),
        Convergence(ending["converged"], ending["cycles"], ending["change"], objective),
        tuple(tree["notes"]),
        solver and _read_solver(solver, tree),
    )
    pseudo_data, factors = tree.get("pseudo_data"), tree.get("factors")
    fit = Decomposition(
        read_blocks(axes, tree["data"]) if "data" in tree else _left_out(axes, tree),
        solution,
        method=tree["method"],
        settings=tree["settings"],
        preparation=_read_preparation(tree["row_sets"], axes[ROWS]),
        pseudo_data=pseudo_data and read_blocks(axes, pseudo_data),
        summary=tree.get("summary"),
        informed=tree.get("informed"),
        factors=factors and StoredFactors(factors["weights"], factors["variance_explained"]),
    )
    order = list(map(_support, tree["modules"]))
    fit.modules.sort(key=lambda module: order.index(module.support))
    for module, stored in zip(fit.modules, tree["modules"], strict=True):
        if "loadings" in stored:  # version 1 had only the factors
            module.restore(stored["loadings"], stored["scores"], stored["singular_values"])
    return fit


def _write_solver(solver: SolverOptions) -> Tree:
    listed = solver.modules and [
        {"row_sets": np.array(rows), "col_sets": np.array(cols)} for rows, cols in solver.modules
    ]
    return {
        "center": solver.center,
        "noise": solver.noise,
        "shrinkage": solver.shrinkage.value,
        "modules": listed,
        "tol": solver.tol,
        "max_cycles": solver.max_cycles,
        "max_rank": solver.max_rank,
    }


def _read_solver(solver: Tree, tree: Tree) -> SolverOptions:
    # A file that does not list the modules that were on offer allows those that were found.
    listed = solver.get("modules", tree["modules"]) or ()
    return SolverOptions(
        solver["center"],
        solver["noise"],
        ShrinkageRule(solver["shrinkage"]),
        tuple(map(_support, listed)) or None,
        tuple(row_set["family"]["name"] for row_set in tree["row_sets"]),
        **{name: solver[name] for name in ("tol", "max_cycles", "max_rank") if name in solver},
    )


def _read_model(tree: Tree, axes: tuple[Axis, Axis]) -> Model:
    row_sets, factors, penalties, rotations = tree["row_sets"], {}, {}, {}
    for module in sorted(tree["modules"], key=lambda module: module["fitted_order"]):
        support = _support(module)
        left = on_whole_axis(module["left_factor"], axes[ROWS], support.rows)
        factors[support] = left, on_whole_axis(module["right_factor"], axes[COLS], support.cols)
        if shrinkage := module.get("shrinkage"):
            relief = shrinkage["relief"], shrinkage["full_count"], shrinkage["count_margin"]
            penalties[support] = projection.Penalty(shrinkage["ridge"], *relief)
        if "rotation" in module:
            rotations[support] = module["rotation"]
    return Model(
        modules=factors,
        means=[r["means"].T.copy() for r in row_sets],
        noise_sd=[r["noise_sd"].T.copy() for r in row_sets],
        widths=axes[COLS].sizes,
        score_means=[r["unshrunk_means"].T.copy() for r in row_sets],
        penalties=penalties,
        curvatures={i: r["curvature"] for i, r in enumerate(row_sets) if "curvature" in r},
        rotations=rotations,
        weights=[r.get("weight", 1.0) for r in row_sets],
        logit_steps=tree["logit_steps"],
        logit_damping=tree["logit_damping"],
    )


def _write_row_set(fit: Decomposition, i: int) -> Tree:
    model, preparation = fit.model, fit.preparation
    family, trend = preparation.families[i], preparation.families[i].trend
    row_set = {
        "means": model.means[i].T,
        "unshrunk_means": model.score_means[i].T,
        "noise_sd": model.noise_sd[i].T,
        "size_factors": preparation.sizes[i],
        "family": {
            "name": family.name,
            "offset": family.offset,
            "reference": family.reference,
            "median_of_ratios": family.by_ratio,
            "outlier_limits": family.outlier_limits,
            "depth_trend": trend
            and {
                "means": trend.means,
                "bins": trend.bins,
                "shifts": trend.shifts,
                "log_spreads": trend.spreads,
                "size_factor_range": np.array(trend.limits),
            },
        },
    }
    if model.weights:
        row_set["weight"] = model.weights[i]
    if i in model.curvatures:
        row_set["curvature"] = model.curvatures[i]
    if (kept := preparation.kept[i]) is not None:
        row_set |= {"all_features": preparation.rows.labels[i], "kept": kept}
    return row_set


def _read_preparation(row_sets: list[Tree], rows: Axis) -> Preparation:
    given = tuple(r["all_features" if "kept" in r else "features"] for r in row_sets)
    return Preparation(
        Axis(ROWS, rows.names, given),
        [_read_family(r["family"]) for r in row_sets],
        [r.get("kept") for r in row_sets],
        np.array([r["size_factors"] for r in row_sets]),
    )


def _read_family(family: Tree) -> families.Family:
    if trend := family["depth_trend"]:
        arrays = trend["means"], trend["bins"], trend["shifts"], trend["log_spreads"]
        trend = depth.DepthTrend(*arrays, tuple(trend["size_factor_range"]))
    scale = family["offset"], family["reference"], family["median_of_ratios"]
    return families.Family(family["name"], *scale, trend, family["outlier_limits"])


def _write_module(fit: Decomposition, module: Module) -> Tree:
    model, support, (rows, cols) = fit.model, module.support, fit.data.axes
    left, right = model.modules[support]
    stored = {
        "row_sets": np.array(support.rows),
        "col_sets": np.array(support.cols),
        "loadings": module.loading_values,
        "scores": module.score_values,
        "singular_values": module.singular_values,
        "left_factor": left[:, rows.within(support.rows)].T,
        "right_factor": right[:, cols.within(support.cols)].T,
        "fitted_order": list(model.modules).index(support),
    }
    if support in model.rotations:
        stored["rotation"] = model.rotations[support]
    if penalty := model.penalties.get(support):
        stored["shrinkage"] = {
            "ridge": penalty.ridge,
            "relief": penalty.relief,
            "full_count": penalty.fullest,
            "count_margin": penalty.margin,
        }
    return stored


def _support(module: Tree) -> Support:
    return Support.of(module["row_sets"].tolist(), module["col_sets"].tolist())


def _left_out(axes: tuple[Axis, Axis], tree: Tree) -> LinkedMatrices:
    """Return a grid with labels, whose blocks raise an error when their values are read."""
    observed, dtype = tree["data_left_out"]["blocks"], np.dtype(tree["data_left_out"]["dtype"])

    def block(i: int, j: int) -> Chunked | None:
        shape = axes[ROWS].sizes[i], axes[COLS].sizes[j]
        return Chunked(shape, dtype, _refuse) if observed[i, j] else None

    return LinkedMatrices.build(axes, block)


def _refuse(*_: object) -> NoReturn:
    raise InputError(
        "This needs the fit's data, but the fit was saved with data=False, which leaves them out. "
        "Load a file that was saved with its data, or fit again."
    )


FIT = Kind(Decomposition, write_fit, read_fit, migrate_fit, 1, partial(write_fit, data=False))
