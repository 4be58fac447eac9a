"""CatBoost's JSON form, which is the only one that tells its splits."""

import json
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np

#: A model in that form, or a part of one.
Json: TypeAlias = dict[str, Any]


def exported(model: Any, pool: Any = None, *, with_counts: bool = False) -> Json:
    """Return a model's JSON. The counts behind its statistics can be most of the text."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        text = path.read_bytes()
    # The keys are sorted, and the counts come first.
    return dict(json.loads(text if with_counts else b"{" + text[text.index(b'"features_info"') :]))


def loaded(export: Json) -> Any:
    """Return the model that some JSON describes."""
    from catboost import CatBoost

    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        path.write_text(json.dumps(export))
        return CatBoost().load_model(str(path), format="json")


def leaf_order(model: Any, trees: list[Json]) -> Callable[[Json], tuple[str, str]]:
    """Return a function from a split of a non-symmetric tree to its sides, as leaves are numbered.

    A model loaded from JSON numbers them from left to right. In any other, a leaf comes before
    those under its sibling.
    """

    def values(node: Json) -> list[Any]:
        return values(node["left"]) + values(node["right"]) if "split" in node else [node["value"]]

    listed = np.ravel([value for tree in trees for value in values(tree)])
    left_to_right = np.array_equal(listed, model.get_leaf_values())

    def sides(node: Json) -> tuple[str, str]:
        right_first = "split" not in node["right"] and "split" in node["left"] and not left_to_right
        return ("right", "left") if right_first else ("left", "right")

    return sides
