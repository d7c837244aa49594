"""The input of `mmtrain predict --input`, as a data set type reads it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class PredictionInput:
    """What a data set's class method `read_input(path, **its_config_arguments)` returns.

    Attributes:
        dataset: An item `(input,)` for each row that has no problem, in order.
        columns: The names of the input's columns.
        rows: Every row of the input, as text. They are written back beside the predictions.
        problems: Why a row gets no prediction, by its index in `rows`.
    """

    dataset: Any
    columns: list[str]
    rows: list[list[str]]
    problems: dict[int, str] = field(default_factory=dict)
