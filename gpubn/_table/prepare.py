"""Forwards."""

from dataclasses import dataclass, replace
from typing import Any

from gpubn._notes import announce
from gpubn._table.schema import NO_SCHEMA
from gpubn._table.transform import fit_transform


@dataclass(frozen=True)
class Prepared:  # FORWARD
    dataset: Any
    rows = property(lambda self: self.dataset.source.rows)
    group = property(lambda self: self.dataset.group)

    @property
    def cut_by(self) -> Any:
        dataset = self.dataset
        return {str(x.name): dataset.options for x in dataset.variables if x.cuts is not None}

    @property
    def binned(self) -> Any:
        kept = {name: self.dataset.source.kept[name].load() for name in self.cut_by}
        return kept if self.rows is None else {k: v.take(self.rows) for k, v in kept.items()}


def prepare(sheet: Any, options: Any, known: Any = (), earlier: Any = NO_SCHEMA) -> Prepared:
    dataset = fit_transform(sheet, options, earlier.with_variables(known))
    announce(dataset.notes)
    recipe = replace(dataset.recipe, constraints=earlier.constraints, local=earlier.local)
    return Prepared(replace(dataset, recipe=recipe))
