"""Labelled results, and the selection of their rows."""

from skdual._containers.attribution import Attribution
from skdual._containers.axis import Axis, require_same_order
from skdual._containers.groups import name_index, partition, resolve_groups
from skdual._containers.labels import (
    as_index,
    label_columns,
    label_text,
    label_writer,
    labelled_table,
)
from skdual._containers.timeline import Timeline
from skdual._containers.weights import WeightMatrix, largest

__all__ = [
    "Attribution",
    "Axis",
    "Timeline",
    "WeightMatrix",
    "as_index",
    "label_columns",
    "label_text",
    "label_writer",
    "labelled_table",
    "largest",
    "name_index",
    "partition",
    "require_same_order",
    "resolve_groups",
]
