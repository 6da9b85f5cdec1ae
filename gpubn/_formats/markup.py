"""XML whose elements know their line, and whose entities are never expanded."""

import re
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from gpubn._formats.source import composed, decode
from gpubn._parsing import FormatError

# What XML 1.0 can hold and gives back unchanged: no control character, no blank at either end.
PLAIN_TEXT = r"(?!\s)[^\x00-\x1f\ud800-\udfff\ufffe\uffff]+(?<!\s)"
_DECLARATION = re.compile(rb"\A(?:\xef\xbb\xbf)?(\s*)(<\?xml\s[^>]*>)", re.IGNORECASE)
# aGrUM writes names as they are, one to a line, where XML needs some of their signs escaped.
_AGRUM_TEXT = re.compile(
    rb"^([ \t]*<(NAME|OUTCOME|PROPERTY|FOR|GIVEN|name|parents)>)((?:(?!</|<!).)*)(</\2>[ \t\r]*)$",
    re.MULTILINE,
)
_AGRUM_ID = re.compile(
    rb'^([ \t]*<(state|cpt|node) id=")((?:(?!" \w+=").)*)("(?: /)?>[ \t\r]*)$', re.MULTILINE
)
_SIGN = re.compile(rb'[<"]|&(?!(?:lt|gt|amp|quot|apos|#\w+);)')


class Element(ElementTree.Element):
    """Tags and attribute names are in lower case, without their namespace."""

    line: int

    @property
    def content(self) -> str:
        return composed(self.text or "").strip()

    def every(self, *tags: str) -> list["Element"]:
        """The children that have one of these tags; with none, all of them."""
        return [c for c in self if isinstance(c, Element) and (not tags or c.tag in tags)]

    def only(self, tag: str) -> "Element":
        found = self.every(tag)
        if len(found) != 1:
            raise FormatError(f"<{self.tag}> needs one <{tag}>, but has {len(found)}.", self.line)
        return found[0]

    def attribute(self, name: str) -> str:
        if name not in self.attrib:
            raise FormatError(f"<{self.tag}> has no attribute {name!r}.", self.line)
        return composed(self.attrib[name])


def parse(content: bytes, root: str) -> Element:
    def element(tag: str, attributes: dict[str, str]) -> Element:
        made = Element(_plain(tag), {_plain(name): text for name, text in attributes.items()})
        made.line = parser.parser.CurrentLineNumber
        return made

    parser: Any = DefusedXMLParser(target=ElementTree.TreeBuilder(element_factory=element))
    try:
        parser.feed(_escaped(_DECLARATION.sub(_mended, content)))
        found: Element = parser.close()
    except ElementTree.ParseError as error:
        if not re.match(rb"<\?xml[^>]*encoding=.(?!utf-8)|\xff\xfe|\xfe\xff", content, re.I):
            decode(content)  # Another encoding is the likelier cause, and has its own message.
        reason = expat.ErrorString(error.code)
        raise FormatError(f"the XML is broken: {reason}.", error.position[0]) from None
    except DefusedXmlException:
        raise FormatError(
            "the XML declares an entity, and gpubn never expands those. Write its text in place.",
            parser.parser.CurrentLineNumber,
        ) from None
    except (LookupError, ValueError):
        raise FormatError(
            "the XML's encoding is not read by itself. Give it as encoding=.", 1
        ) from None
    if found.tag != root:
        raise FormatError(
            f"the XML starts with <{found.tag}>, not <{root}>. Check the file's suffix.", found.line
        )
    return found


def add(
    parent: ElementTree.Element, tag: str, text: str | None = None, **attributes: str
) -> ElementTree.Element:
    child = ElementTree.SubElement(parent, tag, attributes)
    child.text = text
    return child


def document(root: ElementTree.Element) -> str:
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _escaped(content: bytes) -> bytes:
    if b"aGrUM" not in content:
        return content

    def escaped(found: re.Match[bytes]) -> bytes:
        return found[1] + _SIGN.sub(lambda sign: b"&#%d;" % ord(sign[0]), found[3]) + found[4]

    return _AGRUM_ID.sub(escaped, _AGRUM_TEXT.sub(escaped, content))


def _mended(declaration: re.Match[bytes]) -> bytes:
    """XMLBIF 0.2 has its declaration in capitals, and a pasted file has blank lines before it."""
    return declaration[2].lower() + declaration[1]


def _plain(name: str) -> str:
    return name.rpartition("}")[2].lower()
