from typing import Any

from gpubn._regression import samples
from gpubn._regression.samples import Sample as Sample  # FORWARD


class Samples(samples.Samples):
    def __init__(self, design: Any, dataset: Any, intervened_on: list[int]) -> None:
        masks = {x: dataset.intervened != x for x in intervened_on}
        super().__init__(design, dataset.weights, masks)
