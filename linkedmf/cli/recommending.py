"""The work of `linkedmf recommend`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from linkedmf import recommend as rec
from linkedmf.cli.job import Claim, Outcome
from linkedmf.core.devices import device_namespace
from linkedmf.io.tables.ratings import read_features, read_interactions

MODELS = {name.lower(): getattr(rec, name) for name in rec.__all__}
RECOMMENDATIONS, METRICS = "recommendations.tsv", "metrics.tsv"


def recommend(given: Mapping[str, Any], claim: Claim) -> Outcome:
    """Read the files, evaluate if asked, fit on all the data, and recommend to every user."""
    inputs = [given[name] for name in ("table", "user_features", "item_features")]
    claim([RECOMMENDATIONS, *([METRICS] if given["evaluate"] else [])], inputs)
    device_namespace(given["device"])
    roles = {role: given[role] for role in ("user", "item", "rating", "time") if given[role]}
    table = read_interactions(Path(given["table"]), roles)
    options: dict[str, Any] = {role: role for role in roles}
    for name in ("user_features", "item_features"):
        options[name] = given[name] and read_features(Path(given[name]))
    data = rec.interactions(table, **options)
    model, k = MODELS[given["model"]](seed=given["seed"]), given["k"]
    if hasattr(model, "device"):
        model.device = given["device"]
    kind = "ratings" if "rating" in roles else "implicit data, since no --rating was given"
    shown = [data, f"{type(model).__name__} on {kind}"]
    tables = []
    if given["evaluate"]:
        train, test = rec.split(data, by="user", seed=given["seed"])
        scores = [rec.evaluate(each.fit(train), test, k=k) for each in (model, rec.Popularity())]
        metrics = pd.concat(scores, axis=1).rename_axis("metric")
        tables.append((METRICS, metrics))
        text = metrics.round(4).to_string(na_rep="")
        shown.append(f"Tested on a fifth of each user's items, at k = {k}:\n{text}")
    tables.append(
        (RECOMMENDATIONS, model.fit(data).recommend(k=k, device=given["device"]).set_index("user"))
    )
    return Outcome(shown, tables)
