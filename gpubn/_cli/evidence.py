"""Evidence and interventions as they are typed, read with the network's own names at hand."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from gpubn._cli import arguments
from gpubn._errors import GpubnError, warn
from gpubn._names import Name

_States: TypeAlias = dict[str, list[str]]


def evidence(
    texts: Iterable[str] | None, option: str, states: Mapping[Name, Sequence[Name]]
) -> dict[str, object]:
    """NAME=VALUE, repeated or separated by commas. Names and states may hold `=` and `,`.

    A value is a state, a set `a,b`, likelihoods or a policy `a:0.8,b:0.2`, or a range `40..60`.
    """
    spelled = {str(name): list(map(str, own)) for name, own in states.items()}
    found: dict[str, object] = {}
    for text in texts or ():
        for name, value in _settings(text, option, spelled):
            if found.setdefault(name, value) != value:
                raise GpubnError(f"{option} sets {name!r} twice. Give it once.")
    return found


def _settings(text: str, option: str, states: _States) -> Iterator[tuple[str, object]]:
    name, value = _reading(text, option, states)
    if value in states.get(name, ()):
        yield name, value
        return
    first, *rest = arguments.items([text])
    name, value = _reading(first, option, states)
    values = [value]
    for item in rest:
        if "=" in item and not _names_state(item, states.get(name, [])):
            yield name, _value(values, states.get(name, []))
            name, value = _reading(item, option, states)
            values = [value]
        else:
            values.append(item)
    yield name, _value(values, states.get(name, []))


def _reading(text: str, option: str, states: _States) -> tuple[str, str]:
    """The reading that names a variable and one of its states, or else a variable."""
    return max(
        arguments.readings(text, option),
        key=lambda reading: (reading[1] in states.get(reading[0], ()), reading[0] in states),
    )


def _names_state(item: str, states: list[str]) -> bool:
    return item in states or item.rpartition(":")[0] in states


def _value(items: list[str], states: list[str]) -> object:
    """What the comma-separated items after one NAME= stand for. A state's own name comes first."""
    whole = ",".join(items)
    for spelling in (whole, ", ".join(items)):
        if spelling in states:
            return spelling
    if len(items) > 1 and all(item in states for item in items):
        return items
    if weights := _weights(items, states):
        return weights
    if ".." in whole:
        return slice(*map(_end, whole.split("..", 1)))
    # With no word among them, the commas may be those of one number, as in 1,5.
    has_word = any(item in states and not item.isdecimal() for item in items)
    if len(items) == 2 and all(item.isdecimal() for item in items):
        warn(f"{whole!r} is read as one number. For a range, write {'..'.join(items)}.")
    return items if has_word else whole


def _weights(items: list[str], states: list[str]) -> dict[str, float] | None:
    """STATE:NUMBER for each item. If none names a state, it is a raw value such as 08:30."""
    pairs = [item.rpartition(":") for item in items]
    try:
        weights = {state.strip(): float(number) for state, _, number in pairs}
    except ValueError:
        return None
    if weights.keys().isdisjoint(states):
        return None
    if len(weights) < len(items):
        raise GpubnError(f"A state stands twice in {','.join(items)!r}. Give each once.")
    return weights


def _end(text: str) -> float | str | None:
    """One end of a range. What is not a plain number, such as a date, is left as it is typed."""
    try:
        return float(text)
    except ValueError:
        return text.strip() or None
