"""Text becomes a tree, by precedence climbing. Operators bind as in R; see its help page `Syntax`.

Formulas, the expressions in them, conditions and hypotheses all share this one grammar. What a
tree means is for its reader to say.
"""

import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from glmfit.errors import FormulaError

MOST_NESTING = 50
MOST_DEPTH = 200  # of the tree, in which a + b + c counts as nested too

# From the loosest to the tightest. Python's own spellings bind as they do in Python.
LADDER = (
    (";",),
    ("=",),
    ("~",),
    ("|", "||", "or"),
    ("&", "&&", "and"),
    ("prefix !", "prefix not"),
    ("==", "!=", "<", "<=", ">", ">=", "in", "not in"),
    ("+", "-"),
    ("*", "/", "%", "//"),
    ("%in%", "%%", "%/%"),
    (":",),
    ("prefix +", "prefix -", "prefix ~"),
    ("^", "**"),
)
PRECEDENCE = {symbol: rung for rung, symbols in enumerate(LADDER, 1) for symbol in symbols}
POWER = PRECEDENCE["^"]
CLOSERS = {"(": ")", "[": "]", "{": "}"}

STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
# Anything that is not ASCII punctuation or space may be part of a name, and so may . and _.
LETTER = r"[^\x00-\x2d\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x7f\s]"
TOKEN = re.compile(
    rf"""\s*(?:(?P<quoted>`[^`]*`|Q\(\s*{STRING}\s*\))|(?P<string>[ru]?{STRING})
    |(?P<number>(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!{LETTER}))
    |(?P<name>{LETTER}+(?:::{LETTER}+(?=\s*\())?)
    |(?P<symbol>%in%|%/%|%%|\*\*|//|&&|\|\||[=!<>]=|\S))""",
    re.VERBOSE | re.DOTALL,
)


class Node(NamedTuple):
    """What stands in `source[start:end]`. A token is a node with no parts.

    | kind | text | parts |
    |---|---|---|
    | name, quoted, number, string, symbol | as typed | |
    | infix | the first of `operators` | operands, joined by operators of one precedence |
    | prefix | the operator | its operand |
    | group | `(` or `{` | what is inside |
    | list, dict | | items; or keys and values by turns |
    | call, index | | the owner, then the arguments |
    | attribute | such as `.dt.year` | the owner |
    | slice | | its bounds, each of which may be of the kind `empty` |
    """

    kind: str
    text: str
    start: int
    end: int
    parts: tuple[Node, ...] = ()
    operators: tuple[str, ...] = ()

    def joins(self, symbol: str) -> bool:
        """Whether these are operands joined by that operator, or by others of its precedence."""
        return self.kind == "infix" and PRECEDENCE[self.text] == PRECEDENCE[symbol]


def token_at(source: str, position: int) -> Node | None:
    if not (match := TOKEN.match(source, position)):
        return None
    kind = match.lastgroup or ""
    return Node(kind, match[kind], match.start(kind), match.end())


def tokenize(source: str) -> Iterator[Node]:
    position = 0
    while token := token_at(source, position):
        yield token
        position = token.end


def excerpt(text: str) -> str:
    """Quoted for a message, and cut short if it is long."""
    return repr(text if len(text) <= 200 else text[:200] + "...")


def too_deep(source: str) -> FormulaError:
    return FormulaError(
        f"{excerpt(source)} chains more than {MOST_DEPTH} operations. Compute it as a column."
    )


class Parser:
    """`names` are the columns, one of which may be called `not`.

    Among a formula's terms, braces quote an expression. Within an expression they hold a dict.
    """

    def __init__(
        self, source: str, tokens: Iterator[Node], names: Collection[str], in_expression: bool
    ) -> None:
        self._source, self._names, self._in_expression = source, names, in_expression
        self._tokens, self._end = tokens, Node("end", "", len(source), len(source))
        self._last, self._next = self._end, next(tokens, self._end)
        self._open: list[Node] = []
        self._depth = 0

    def tree(self) -> Node:
        node = self._expression()
        self._expect("")
        return node

    def trees(self) -> list[Node]:
        """Several, with commas between."""
        nodes = [self._expression()]
        while self._accept(","):
            nodes.append(self._expression())
        self._expect("")
        return nodes

    def _expression(self, floor: int = 0, ranges: bool = True) -> Node:
        """As far as operators bind tighter than `floor`. A colon ends it unless `ranges`."""
        self._depth += 1
        if self._depth > MOST_DEPTH:
            raise too_deep(self._source)
        node = self._operand(ranges)
        while (rung := self._precedence(ranges)) > floor:
            parts, operators = [node], []
            while self._precedence(ranges) == rung:
                operators.append(self._operator())
                # Only powers group from the right.
                parts.append(self._expression(rung - (rung == POWER), ranges))
            node = Node("infix", operators[0], node.start, parts[-1].end, (*parts,), (*operators,))
        self._depth -= 1
        return node

    def _precedence(self, ranges: bool) -> int:
        symbol = self._next.text
        if self._next.kind == "quoted" or (symbol == ":" and not ranges):
            return 0
        return PRECEDENCE.get("not in" if symbol == "not" else symbol, 0)

    def _operator(self) -> str:
        symbol = self._take().text
        if symbol == "not":
            self._expect("in")
            return "not in"
        return symbol

    def _operand(self, ranges: bool) -> Node:
        token = self._next
        is_symbol = token.kind == "symbol" or (token.text == "not" and "not" not in self._names)
        if is_symbol and (rung := PRECEDENCE.get(f"prefix {token.text}")):
            self._take()
            operand = self._expression(rung, ranges)
            return Node("prefix", token.text, token.start, operand.end, (operand,))
        if token.kind == "end" or (is_symbol and token.text not in CLOSERS):
            raise self._unexpected()
        node = self._bracketed() if is_symbol else self._take()
        while True:
            if self._next.text == "(" and node.kind not in ("number", "group"):
                kind, text, parts = "call", "", self._items(True, self._argument)
            elif self._next.text == "[":
                kind, text, parts = "index", "", self._items(True, self._subscript)
            elif self._next.kind == "name" and self._next.text[0] == "." != self._next.text:
                kind, text, parts = "attribute", self._take().text, ()
            else:
                return node
            node = Node(kind, text, node.start, self._last.end, (node, *parts))

    def _bracketed(self) -> Node:
        opener = self._next
        if opener.text == "{" and self._in_expression:
            kind, parts = "dict", self._items(True, self._entry)
        else:
            parts = self._items(self._in_expression or opener.text != "(", self._argument)
            has_comma = len(parts) != 1 or "," in self._source[parts[0].end : self._last.end]
            kind = "list" if opener.text == "[" or has_comma else "group"
        return Node(kind, opener.text, opener.start, self._last.end, parts)

    def _items(self, in_expression: bool, item: Callable[[], list[Node]]) -> tuple[Node, ...]:
        """What stands between the next bracket and its mate."""
        self._open.append(self._take())
        if len(self._open) > MOST_NESTING:
            raise FormulaError(
                f"The formula nests brackets more than {MOST_NESTING} deep. Compute the inner "
                "part as a column."
            )
        outside, self._in_expression = self._in_expression, in_expression
        closer, items = CLOSERS[self._last.text], []
        while self._next.text != closer:
            items += item()
            if not self._accept(","):
                break
        self._expect(closer)
        self._open.pop()
        self._in_expression = outside
        return tuple(items)

    def _argument(self) -> list[Node]:
        return [self._expression()]

    def _entry(self) -> list[Node]:
        key = self._expression(ranges=False)
        self._expect(":")
        return [key, self._expression()]

    def _subscript(self) -> list[Node]:
        bounds: list[Node] = []
        while not bounds or (len(bounds) < 3 and self._accept(":")):
            at, is_empty = self._next.start, self._next.text in (":", "]")
            bounds.append(Node("empty", "", at, at) if is_empty else self._expression(ranges=False))
        if len(bounds) == 1:
            return bounds
        return [Node("slice", "", bounds[0].start, bounds[-1].end, tuple(bounds))]

    def _take(self) -> Node:
        self._last, self._next = self._next, next(self._tokens, self._end)
        return self._last

    def _accept(self, symbol: str) -> bool:
        return self._next.text == symbol and bool(self._take())

    def _expect(self, symbol: str) -> None:
        if not self._accept(symbol):
            raise self._unexpected()

    def _unexpected(self) -> FormulaError:
        source, rest = excerpt(self._source), self._source[self._next.start :]
        if self._next.text in ("'", '"', "`"):
            return FormulaError(f"In {source}, the quote at {excerpt(rest)} is never closed.")
        if self._open and not rest:
            opened = excerpt(self._source[self._open[-1].start :])
            return FormulaError(f"In {source}, the bracket at {opened} is never closed.")
        return FormulaError(
            f"Cannot read {source} at {excerpt(rest) if rest else 'its end'}: an operator, a name "
            "or a bracket is missing or out of place. Put a name with spaces or symbols in "
            "backticks."
        )
