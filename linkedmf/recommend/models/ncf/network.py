"""The network of neural collaborative filtering, and its gradients."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from linkedmf.linalg.arrays import Array, Namespace, namespace
from linkedmf.linalg.kernels.products import singles


class Network(NamedTuple):
    """logit = output · [user ∘ item, tower(user, item), 1].

    The first `product` coordinates of the two vectors are multiplied, which is GMF. The others go
    side by side through layers with ReLU, which is the MLP. Either part may be absent.

    Attributes
    ----------
    layers
        Each is (inputs + 1, outputs), with its biases in the last row.
    output
        One row.
    """

    product: int
    layers: Sequence[Array]
    output: Array

    @classmethod
    def random(cls, product: int, widths: Sequence[int], rng: np.random.Generator) -> "Network":
        """Return a network to start from. `widths` begins with that of the tower's input."""
        layers = [
            singles(np.pad(rng.normal(0, (2 / a) ** 0.5, (a, b)), ((0, 1), (0, 0))))
            for a, b in pairwise(widths)
        ]
        top = [rng.normal(0, width**-0.5, width) for width in widths[-1:]]
        return cls(product, layers, singles(np.concatenate([np.ones(product), *top, [0]])[None]))

    @classmethod
    def joined(cls, gmf: "Network", mlp: "Network", mix: float) -> "Network":
        """Return the network whose logit is mix · gmf's + (1 − mix) · mlp's."""
        first, second = mix * gmf.output, (1 - mix) * mlp.output
        second[:, -1] += first[:, -1]
        return cls(gmf.product, mlp.layers, singles(np.hstack([first[:, :-1], second])))

    def on(self, xp: Namespace) -> "Network":
        """Return the network on a device."""
        return Network(self.product, list(map(xp.asarray, self.layers)), xp.asarray(self.output))

    def halves(self, users: Array, items: Array) -> tuple[Array, Array]:
        """Return the users' and the items' shares of the first layer's input."""
        first, width = self.layers[0], users.shape[1] - self.product
        of_users = users[:, self.product :] @ first[:width, :] + first[-1, :]
        return of_users, items[:, self.product :] @ first[width:-1, :]

    def tower(self, first: Array) -> list[Array]:
        """Return each layer's output, from the first one's input, which is overwritten."""
        outputs = [_rectified(first)]
        for layer in self.layers[1:]:
            values = outputs[-1] @ layer[:-1, :]
            values += layer[-1, :]
            outputs.append(_rectified(values))
        return outputs

    def logits(self, users: Array, items: Array) -> tuple[Array, list[Array]]:
        """Return the logit of each pair of rows, and the layers' outputs."""
        product, weights = self.product, self.output[0, :]
        logits = (users[:, :product] * items[:, :product]) @ weights[:product] + weights[-1]
        if not self.layers:
            return logits, []
        of_users, of_items = self.halves(users, items)
        outputs = self.tower(of_users + of_items)
        return logits + outputs[-1] @ weights[product:-1], outputs

    def gradients(
        self, users: Array, items: Array, labels: Array
    ) -> tuple[Array, Array, list[Array]]:
        """Return the summed cross-entropy's gradients: in users, in items, in layers and output."""
        xp, product, weights = namespace(users), self.product, self.output[0, :]
        logits, outputs = self.logits(users, items)
        slopes = 0.5 + 0.5 * xp.tanh(logits / 2) - labels  # the array API has no logistic function
        by_product = slopes[:, None] * weights[:product]
        by_user, by_item = [by_product * items[:, :product]], [by_product * users[:, :product]]
        tops = [users[:, :product] * items[:, :product], *outputs[-1:]]
        by_output = [*(slopes @ top for top in tops), xp.sum(slopes, keepdims=True)]
        found = [xp.concat(by_output)[None, :]]
        if outputs:
            inputs = [xp.concat([users[:, product:], items[:, product:]], axis=1), *outputs[:-1]]
            back, ones = slopes[:, None] * weights[product:-1], xp.ones_like(slopes)[None, :]
            for layer, given, output in [*zip(self.layers, inputs, outputs, strict=True)][::-1]:
                back *= xp.astype(output > 0, back.dtype)
                found.insert(0, xp.concat([given.T @ back, ones @ back]))
                back = back @ layer[:-1, :].T
            by_user.append(back[:, : back.shape[1] // 2])
            by_item.append(back[:, back.shape[1] // 2 :])
        return xp.concat(by_user, axis=1), xp.concat(by_item, axis=1), found


def _rectified(values: Array) -> Array:
    xp = namespace(values)
    return np.maximum(values, 0, out=values) if xp is np else xp.maximum(values, 0.0)
