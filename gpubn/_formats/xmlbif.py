"""XMLBIF 0.3, as JavaBayes, Weka, pgmpy and aGrUM write it."""

from functools import partial
from xml.etree import ElementTree

from gpubn._formats import markup
from gpubn._formats.draft import Family, Node, assemble, flat_table, unsupported
from gpubn._formats.listed import listed
from gpubn._formats.markup import Element, add
from gpubn._formats.source import FormatError
from gpubn._formats.spelling import Spelling
from gpubn._network.model import Model

SPELLING = Spelling(name=markup.PLAIN_TEXT, state=markup.PLAIN_TEXT, comment="<!-- {} -->")


def read(content: bytes) -> Model:
    network = markup.parse(content, "bif").only("network")
    if old := network.every("probability"):
        raise FormatError("<probability> is not part of XMLBIF 0.3. Save as 0.3.", old[0].line)
    nodes = [_node(variable) for variable in network.every("variable")]
    return assemble(nodes, [_family(definition) for definition in network.every("definition")])


def write(model: Model) -> str:
    root = ElementTree.Element("BIF", VERSION="0.3")
    network = add(root, "NETWORK")
    add(network, "NAME", "unknown")
    variables = listed(model)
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
    if (kind := variable.get("type", "nature").lower()) not in ("nature", "chance", "discrete"):
        raise unsupported(name, kind, variable.line)
    return Node(name, tuple(state.content for state in variable.every("outcome")), variable.line)


def _family(definition: Element) -> Family:
    table = definition.only("table")
    parents = tuple(parent.content for parent in definition.every("given"))
    make_table = partial(flat_table, table.content, table.line)
    return Family(definition.only("for").content, parents, definition.line, make_table)
