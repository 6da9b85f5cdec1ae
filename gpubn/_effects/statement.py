"""The sentences that state an effect, and what it assumes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np

from gpubn._effects.adjustment import Alternative
from gpubn._effects.average import Average
from gpubn._effects.findings import Findings
from gpubn._effects.identification import Strategy, in_order
from gpubn._effects.intervals import Contrast
from gpubn._effects.sampled import NOTABLE, percent
from gpubn._effects.study import Study
from gpubn._names import Name, joined
from gpubn._notes import Level, Note

_MAX_STATED, _BALANCED = 8, 0.1
# Beyond these, an E-value only tells of the dose's unit.
_E_VALUES = 1.005, 999


class Words:
    def __init__(self, study: Study) -> None:
        self._study, self._estimand = study, study.estimand
        self._treatment, self._outcome, settings = study.estimand[:3]
        counts_days, state = self._treatment in study.dated and study.has_doses, study.states[-1]
        self._is_dated = self._outcome in study.dated and state is None
        change = f"raising {self._treatment} by one {'day' if counts_days else 'unit'}"
        if values := settings.values:
            spelled = _date if counts_days else "{:.12g}".format
            reference, treated = (spelled(x) if isinstance(x, float) else x for x in values)
            change = f"setting {self._treatment} to {treated} rather than {reference}"
        mean = f"the mean of {self._outcome}{', in days,' * self._is_dated}"
        if study.is_probability:
            mean = f"the probability that {self._outcome} is {1 if state is None else state}"
        self._change, self._subject = change, f"The effect of {change} on {mean}"
        self._is_ratio = study.estimand.contrast != "difference"
        ratio = "a risk ratio" if study.is_probability else "a ratio"
        self._as = {"ratio": f"{ratio} of ", "odds_ratio": "an odds ratio of "}.get(
            study.estimand.contrast, ""
        )

    def decided(self, findings: Findings) -> Iterator[str]:
        if findings.strategy.is_reversed:
            yield (
                f"{self._subject} is {'none' if self._is_ratio else 0}, because the graph makes "
                f"{self._outcome} a cause of {self._treatment}."
            )
            yield "It assumes that the graph is right in that. The rows were not asked."
        elif findings.found.means is None:
            yield f"{self._subject} cannot be estimated, because {self._no_overlap(findings)}."
            yield f"An effect needs rows that are alike but for {self._treatment} (positivity)."
        else:
            yield self._finding(findings)
            yield from self._of_subgroups(findings)
            yield self._method(findings)
            yield self._assumption(findings)

    def undecided(self, orientations: Mapping[tuple[Name, ...], Findings]) -> Iterator[str]:
        yield (
            f"{self._subject} is undecided: it depends on the direction of edges that the data "
            "cannot tell."
        )
        estimated = {key: x for key, x in orientations.items() if not x.strategy.is_reversed}
        for parents, findings in list(estimated.items())[:_MAX_STATED]:
            cause = f"is caused by {joined(parents)}" if parents else "has no cause in the graph"
            yield f"If {self._treatment} {cause}, {self._briefly(findings)}."
        if len(estimated) < len(orientations):
            yield f"If {self._outcome} comes before {self._treatment}, there is no effect."
        if len(estimated) > _MAX_STATED:
            yield f"The table has all {len(orientations)} possibilities."
        both = f"{self._treatment} and {self._outcome}"
        yield f"Each assumes that nothing outside the graph drives both {both}."

    def averaged(self, average: Average, no_path: float, *, is_ruled_out: bool) -> Iterator[str]:
        treatment, outcome, likeliest = self._treatment, self._outcome, average.likeliest
        path = f"directed path from {treatment} to {outcome}"
        paths = f"There is no {path} in {percent(no_path)} of the graphs."
        if no_path < 1e-9:
            paths = f"Every graph has a {path}."
        if average.camps:
            yield from (*self._disagreement(average), paths)
        else:
            if average.is_estimated and no_path >= 0.5 and not is_ruled_out:
                paths += " A weak edge is easily missed, so that does not rule an effect out."
            if (back := average.share_reversed) and len(average.shares) > 1:
                paths += f" In {percent(back)}, {outcome} comes first, which counts as no effect."
            if len(average.shares) == 1 or not average.is_estimated:
                yield from (*self.decided(average), paths)
                return
            yield from (self._finding(average), *self._of_subgroups(average))
            yield f"That is the average over the graphs. {paths}"
        yield (
            f"The likeliest adjustment set stands for {percent(average.shares[likeliest])} of "
            f"the graphs, and gives {self._as}{self._size(likeliest.contrast())}"
            f"{self._for_state}. "
            f"{self._method(likeliest)}"
        )
        yield self._assumption(likeliest)

    def _disagreement(self, average: Average) -> Iterator[str]:
        treatment, outcome = self._treatment, self._outcome
        camps = [x for at, x in enumerate(average.camps) if x.share >= NOTABLE or at < 2]
        sets = [set(x.strategy.adjustment) for x in camps if x.is_estimated]
        disputed = in_order(set().union(*sets) - set.intersection(*sets))
        points = [f"whether {treatment} causes {outcome} or the reverse"] * (len(sets) < len(camps))
        points += ["what to adjust for"] * (len(sets) > 1)
        yield (
            f"{self._subject}{self._whom(average)} is undecided: the graphs disagree on "
            f"{', and on '.join(points)}."
        )
        for camp in camps[:_MAX_STATED]:
            said = f"{outcome} is a cause of {treatment}, so there is no effect"
            if camp.is_estimated:
                said = f"the effect is {self._as}{self._size(camp.contrast())}"
                said += f",{' typically' * (len(camp.shares) > 1)}" * bool(disputed)
                if held := [x for x in disputed if x in camp.strategy.adjustment]:
                    said += f" with {joined(held)} adjusted for"
                if others := [x for x in disputed if x not in held]:
                    said += f" {'but not' if held else 'without adjusting for'} {joined(others)}"
            yield f"In {percent(camp.share)} of the graphs, {said}."
            if camp.is_estimated:
                yield from self._of_subgroups(camp)
        yield (
            f"Their average, {self._as}{self._size(average.contrast())}, only blends these "
            "answers. Tiers that say which columns come first would settle the effect."
        )

    def alternative(self, alternative: Alternative, findings: Findings) -> Note:
        text = f"{alternative.supposition}, {self._briefly(findings)}. Tiers would settle that."
        return Note(text, "direction", Level.DOUBT, alternative.columns)

    def concerning(self, doubt: Note, findings: Findings) -> Note:
        """A doubt about one of several estimates."""
        if doubt.kind != "poor_overlap":
            return doubt
        text = f"{doubt} That concerns the estimate {_adjusted(findings.strategy)}."
        return Note(text, doubt.kind, doubt.level, doubt.columns)

    def _finding(self, findings: Findings) -> str:
        states, whom = self._study.states, self._whom(findings)
        if len(states) > 2:
            places = [*range(len(states))][-_MAX_STATED:]
            sizes = (
                f"{self._as}{self._size(findings.contrast(at))} for {states[at]}" for at in places
            )
            more = " The table has every state." * (len(states) > len(places))
            return (
                f"The effect of {self._change} on the probability of each state of {self._outcome}"
                f"{whom} is {'; '.join(sizes)}.{more}"
            )
        contrast, means = findings.contrast(), findings.pair().asked
        decimals = _decimals(means[1] - means[0], 2 * _error(findings), means[0])
        decimals = max(decimals, 2 * self._study.is_probability)
        before, after = (_date(x) if self._is_dated else _figure(x, decimals) for x in means)
        finding = (
            f"{self._subject}{whom} is {self._as}{self._size(contrast, means[0])}. That takes it "
            f"from {before} to {after}."
        )
        if contrast.low <= (none := int(self._is_ratio)) <= contrast.high:
            finding += f" The interval includes {none}, so there may be no effect."
        return finding

    def _whom(self, findings: Findings) -> str:
        match findings.found.population:
            case "att":
                return f", among the rows with {self._estimand.group(1)} (ATT),"
            case "atc":
                return f", among the rows with {self._estimand.group(0)} (ATC),"
            case "overlap":
                return ", among the rows that could have been in either group (overlap weights),"
        return ""

    def _of_subgroups(self, findings: Findings) -> Iterator[str]:
        if not self._study.subgroups:
            return
        by, labels = self._estimand.by, list(self._study.subgroups.values())
        sizes = (
            f"{self._size(findings.contrast(-1, at))} where {by} is {x}"
            for at, x in enumerate(labels, 1)
        )
        is_short = len(labels) <= _MAX_STATED and len(self._study.states) <= 2
        listed = f"It is {'; '.join(sizes)}." if is_short else f"The table has it by {by}."
        if (chance := findings.interaction()) is None:
            yield listed
            return
        verdict = "differ" if chance < 0.05 else "do not clearly differ"
        said = "p < 0.001" if chance < 0.001 else f"p = {chance:.2g}"
        yield f"{listed} The subgroups {verdict} ({said})."

    def _method(self, findings: Findings) -> str:
        study, strategy = self._study, findings.strategy
        rows = f"{study.n_rows:,} rows"
        if study.n_clusters:
            rows += f" in {study.n_clusters:,} clusters of {self._estimand.cluster}"
        method = " by doubly robust estimation" * bool(strategy.adjustment)
        if strategy.front_door:
            method = f" by the front-door formula through {joined(strategy.front_door)}"
        what = "average effect (ATE)" if findings.found.population == "ate" else "estimate"
        text = f"This {what} comes from {rows}{method}, {_adjusted(strategy)}."
        balance = findings.balance()
        if balance is not None and len(balance) and not study.has_doses:
            before, after = balance.abs().max()
            text += (
                " Weighting takes the largest standardised difference "
                f"from {before:.2f} to {after:.2f}."
            )
            if after > _BALANCED:
                text += (
                    f" That is in {balance['after'].abs().idxmax()}, and is left to the regression."
                )
        return text

    def _assumption(self, findings: Findings) -> str:
        if door := findings.strategy.front_door:
            return (
                f"It assumes that {self._treatment} acts on {self._outcome} in no other way, and "
                f"that nothing unmeasured drives {joined(door)} together with either."
            )
        text = f"It assumes that nothing else drives both {self._treatment} and {self._outcome}."
        e_value, of_limit, robustness = findings.sensitivity()
        if not robustness or of_limit == 1 or len(self._study.states) > 2:
            return text
        share = f"{robustness:.{int(robustness < 0.1)}%}" if robustness > 0.001 else "under 0.1%"
        tied = ""
        if e_value and _E_VALUES[0] < e_value < _E_VALUES[1]:
            tied = f", or be tied to both by a risk ratio of {e_value:.3g} (E-value)"
        return (
            f"{text} To explain the estimate away, such a cause would have to account for "
            f"{share} of their remaining variance (robustness "
            f"value){tied}."
        )

    def _no_overlap(self, findings: Findings) -> str:
        names = joined(findings.found.strongest)
        what = "doses" if self._study.has_doses else "groups"
        return (
            f"the {what} do not overlap: {self._treatment} follows from the adjusted columns, "
            f"above all from {names}"
        )

    @property
    def _for_state(self) -> str:
        """Of an outcome with many states, a single figure is for the last."""
        return f" for {self._study.states[-1]}" if len(self._study.states) > 2 else ""

    def _briefly(self, findings: Findings) -> str:
        if findings.found.means is None:
            return f"there is no estimate, because {self._no_overlap(findings)}"
        size = self._size(findings.contrast(), findings.pair().means[0])
        return (
            f"the effect{self._whom(findings)} is {self._as}{size}{self._for_state}, "
            f"{_adjusted(findings.strategy)}"
        )

    def _size(self, contrast: Contrast, reference: float = 0.0) -> str:
        size, low, high, _ = contrast
        if math.isnan(size):
            return "unknown"
        if self._is_ratio:
            margin = min(size - low, high - size) if math.isfinite(size - low) and size else 0.1
            figures = [_ratio(x, max(_decimals(0.1, margin, 0), 1)) for x in (size, low, high)]
        else:
            decimals = _decimals(size, (high - low) / 2, reference)
            figures = [_figure(x, decimals, "+") for x in (size, low, high)]
        return figures[0] if math.isnan(low) else "{} (95% interval {} to {})".format(*figures)


def _error(findings: Findings) -> float:
    covariance = findings.pair().covariance
    return math.sqrt(max(covariance.trace() - 2 * covariance[0, 1], 0)) / findings.pair().stretch


def _adjusted(strategy: Strategy) -> str:
    names = strategy.adjustment
    return f"adjusted for {joined(names)}" if names else "with no adjustment"


def _decimals(size: float, margin: float, reference: float) -> int:
    """Enough for two digits of the interval's margin, or for three of an estimate without one."""
    scale = margin if margin > 1e-6 * abs(size) else abs(size) / 10
    is_rounding = scale <= 1e-12 * abs(reference)
    return 0 if is_rounding else min(max(1 - math.floor(math.log10(scale)), 0), 15)


def _date(days: float) -> str:
    return str(np.datetime64(round(days), "D"))


def _figure(number: float, decimals: int, sign: str = "") -> str:
    return f"{number:{sign}z,.{decimals}f}"


def _ratio(number: float, decimals: int) -> str:
    if not math.isfinite(number):
        return "infinity"
    return _figure(number, decimals) if number < 1e6 else f"{number:.2g}"
