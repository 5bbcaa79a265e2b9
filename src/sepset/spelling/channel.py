"""How words get mistyped: rules over substrings (Brill and Moore), and the weights that rank what they find."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError
from sepset.spelling.letters import LONGEST_PIECE
from sepset.spelling.ranking import FEATURES

DOUBTS = 11


@dataclasses.dataclass(eq=False)
class Channel:
    """A rule costs -ln P(typed piece | intended piece). `doubts` weigh whether an unknown word is right."""

    intended: list[str]
    typed: list[str]
    costs: Floats
    weights: Floats
    doubts: Floats

    def state(self) -> dict[str, Any]:
        places = np.flatnonzero(self.weights)
        rules = {"intended": self.intended, "typed": self.typed, "costs": self.costs.tolist()}
        weights = {"places": places.tolist(), "weights": self.weights[places].tolist()}
        return rules | weights | {"doubts": self.doubts.tolist()}

    @staticmethod
    def restored(state: Mapping[str, Any]) -> "Channel":
        costs, doubts = (np.array(state[name], np.float64) for name in ("costs", "doubts"))
        weights, pieces = np.zeros(FEATURES), [*state["intended"], *state["typed"]]
        weights[state["places"]] = state["weights"]
        sizes = costs.shape == (len(state["intended"]),) == (len(state["typed"]),) and doubts.shape == (DOUBTS,)
        short = max(map(len, pieces), default=0) <= LONGEST_PIECE and max("".join(pieces), default="") <= "\uffff"
        if not (sizes and short and (costs >= 0.1).all() and abs(np.hstack([costs, weights, doubts])).max() < 1e6):
            raise ModelError("the channel's rules and weights do not match, or are out of range")
        return Channel(list(state["intended"]), list(state["typed"]), costs, weights, doubts)
