# %% [markdown]
# # Recommendation as linked matrices
#
# Purchases are a sparse block of items × users. The items' attributes are a second block, linked to
# it by the items. The data is Amazon Beauty (McAuley et al., SIGIR 2015, by way of S3-Rec).

# %%
import os
import time

import matplotlib.pyplot as plt
import pandas as pd

import linkedmf as lmf
from linkedmf import recommend as rec

USERS = 1500 if os.environ.get("LINKEDMF_QUICK") else None
lines = lmf.datasets.fetch("beauty/Beauty.txt").read_text().splitlines()[:USERS]
table = pd.DataFrame(
    [(u, i) for u, *items in map(str.split, lines) for i in items], columns=["user", "item"]
)
tags = pd.read_json(
    lmf.datasets.fetch("beauty/Beauty_item2attributes.json"), typ="series", convert_axes=False
)
tags = tags.rename_axis("item").to_frame("attribute")
data = rec.interactions(table, item_features=tags)
print(data)

# %% [markdown]
# ## Every model, on the purchases alone
#
# Each is at its defaults, and is tested on a fifth of each user's items. `PMF` and `FM` are made
# for ratings, and rank data this sparse poorly.

# %%
train, test = rec.split(rec.interactions(table), by="user")
rows = {}
for model in (
    rec.Popularity,
    rec.EVB,
    rec.PMF,
    rec.FM,
    rec.BPR,
    rec.LightFM,
    rec.DirectAU,
    rec.NCF,
):
    start = time.perf_counter()
    fitted = model().fit(train)
    seconds = time.perf_counter() - start
    rows[model.__name__] = {
        **rec.evaluate(fitted, test, k=20)[["recall", "ndcg"]],
        "seconds": seconds,
    }
alone = pd.DataFrame(rows).T
print(alone.round(3))

# %% [markdown]
# ## What the linked block gains
#
# The same split has the attributes now. Then a tenth of the items are new: no one has bought them,
# and they are ranked among themselves. Without attributes, that is a tie.

# %%
new = table["item"].drop_duplicates().sample(frac=0.1, random_state=0)
old, later = (table[table["item"].isin(new) == is_new] for is_new in (False, True))
linked, held = rec.split(data, by="user")
gains = {}
for model in (rec.EVB, rec.LightFM, rec.FM):
    cold = model().fit(rec.interactions(old, item_features=tags))
    gains[model.__name__] = {
        "purchases alone": alone.loc[model.__name__, "recall"],
        "with attributes": rec.evaluate(model().fit(linked), held, k=20)["recall"],
        "new items": rec.evaluate(cold, rec.interactions(later), k=20, items=new)["recall"],
    }
gains = pd.DataFrame(gains).T
print(gains.round(3))
print(f"A random order of the new items would score {20 / len(new):.3f}.")

# %% [markdown]
# Where items have purchases, these attributes add next to nothing. They are what ranks a new item.

# %%
ax = plt.subplots(figsize=(6, 3), layout="constrained")[1]
gains.plot.bar(ax=ax, rot=0, ylabel="recall in the first 20")
