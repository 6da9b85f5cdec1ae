"""XMLBIF 0.3, as JavaBayes, Weka, pgmpy and aGrUM write it. Version 0.2 is read too."""

from collections.abc import Sequence
from functools import partial
from xml.etree import ElementTree

from gpubn._formats import markup
from gpubn._formats.declarations import (
    Entry,
    Family,
    Node,
    assemble,
    flat_table,
    table_of,
    unsupported,
)
from gpubn._formats.export import Dialect, Exported
from gpubn._formats.markup import Element, add
from gpubn._network.model import Model

DIALECT = Dialect(name=markup.PLAIN_TEXT, state=markup.PLAIN_TEXT, comment="<!-- {} -->")


def read(content: bytes) -> Model:
    network = markup.parse(content, "bif").only("network")
    nodes = [_node(variable) for variable in network.every("variable")]
    return assemble(nodes, [_family(each) for each in network.every("definition", "probability")])


def write(variables: Sequence[Exported]) -> str:
    root = ElementTree.Element("BIF", VERSION="0.3")
    network = add(root, "NETWORK")
    add(network, "NAME", "unknown")
    for variable in variables:
        declaration = add(network, "VARIABLE", TYPE="nature")
        add(declaration, "NAME", variable.name)
        for state in variable.states:
            add(declaration, "OUTCOME", state)
    for variable in variables:
        definition = add(network, "DEFINITION")
        add(definition, "FOR", variable.name)
        for parent in variable.parents:
            add(definition, "GIVEN", parent)
        add(definition, "TABLE", " ".join(variable.rows()))
    return markup.document(root)


def _node(variable: Element) -> Node:
    name = variable.only("name").content
    kinds = [variable.get("type", "nature"), *(each.content for each in variable.every("type"))]
    for kind in map(str.lower, kinds):
        if kind not in ("nature", "chance", "discrete"):
            raise unsupported(name, kind, variable.line)
    return Node(name, _texts(variable, "outcome", "value"), variable.line)


def _family(definition: Element) -> Family:
    if definition.tag == "probability":  # Version 0.2, which lists a table as BIF does.
        entries = [_entry(each) for each in definition.every("table", "default", "entry")]
        make_table = partial(table_of, entries, definition.line)
    else:
        table = definition.only("table")
        make_table = partial(flat_table, table.content, table.line)
    child = definition.only("for").content
    return Family(child, _texts(definition, "given"), definition.line, make_table)


def _entry(element: Element) -> Entry:
    if element.tag == "table":
        return Entry("table", (), element.content, element.line)
    numbers = element.only("table").content
    if element.tag == "default":
        return Entry("default", (), numbers, element.line)
    return Entry("row", _texts(element, "value"), numbers, element.line)


def _texts(element: Element, *tags: str) -> tuple[str, ...]:
    return tuple(each.content for each in element.every(*tags))
