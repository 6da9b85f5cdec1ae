"""The library's messages in the words of a shell: flags for keywords, and commands for calls."""

import re

# What the commands have registered: their names, and the keywords that they take as flags.
COMMANDS: set[str] = set()
KEYWORDS: set[str] = set()

_QUOTED = r"""'[^'\n]*'|"[^"\n]*\""""
# Quoted text is the user's own, and is matched only so that it is passed over.
_PYTHON = re.compile(
    rf"""(?<!\S)(?:{_QUOTED}|(?:Network|gpubn)\.(?P<call>[a-z_]+)
    |(?P<keyword>[a-z_]+)
     (?:(?P<equals>=)(?P<value>{_QUOTED}|\[[0-9, ]*\]|True|False|[0-9.]*[0-9])?)?
    )(?=[.,;:]?(?:\s|$))""",
    re.VERBOSE,
)
_OPPOSITES = {"--day-first": "--month-first"}


def in_shell_words(message: str) -> str:
    return _PYTHON.sub(_translated, message)


def _translated(found: re.Match[str]) -> str:
    call, keyword, value = found.group("call", "keyword", "value")
    if call in COMMANDS:
        return f"gpubn {_dashed(call)}"
    if keyword not in KEYWORDS or not (found["equals"] or "_" in keyword):
        return found[0]
    flag = f"--{_dashed(keyword)}"
    if value in (None, "True"):
        return flag
    if value == "False":
        return _OPPOSITES.get(flag, f"--no-{_dashed(keyword)}")
    if value.startswith("["):  # The last comma tells a list of one from a count.
        value = "".join(f"{item}," for item in re.findall("[0-9]+", value)) or "''"
    word = value.strip("'\"")
    return f"{flag} {word if word.isalnum() else value}"


def _dashed(name: str) -> str:
    return name.replace("_", "-")
