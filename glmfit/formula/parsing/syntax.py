"""One variable of a formula, such as `I(x^2)`, as a Python syntax tree. Nothing is run."""

import ast
import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from glmfit.errors import FormulaError
from glmfit.formula.parsing.grammar import MOST_DEPTH, Node, Parser, excerpt, tokenize, too_deep

COLUMN = "_column_"
FIRST_COLUMN = ast.Name(f"{COLUMN}0")

PREFIXES = {"+": ast.UAdd(), "-": ast.USub(), "~": ast.Invert(), "!": ast.Not(), "not": ast.Not()}
ARITHMETIC = {
    "+": ast.Add(), "-": ast.Sub(), "*": ast.Mult(), "/": ast.Div(),
    "^": ast.Pow(), "**": ast.Pow(), "%%": ast.Mod(), "%": ast.Mod(),
    "%/%": ast.FloorDiv(), "//": ast.FloorDiv(),
}  # fmt: skip
COMPARISONS = {
    "==": ast.Eq(), "!=": ast.NotEq(), "<": ast.Lt(), "<=": ast.LtE(), ">": ast.Gt(),
    ">=": ast.GtE(), "in": ast.In(), "not in": ast.NotIn(),
}  # fmt: skip
LITERALS = {"True": True, "False": False, "None": None}
R_PACKAGES = ("base", "stats", "splines")  # whose functions are built in
RELABELLERS = ("factor", "as.factor", "ordered", "relevel", "C")
# The pandas attributes that a formula may use. None of them can reach a file or run other code.
METHODS = frozenset(
    """abs astype between clip cumsum diff eq fillna ge gt isin isna isnull le lt map mask max mean
    median min ne notna notnull pow quantile rank replace round shift std sum var where
    str contains endswith len lower slice startswith strip title upper
    dt day dayofweek dayofyear days day_name hour minute month month_name quarter total_seconds
    weekday year""".split()
)


@dataclass(frozen=True)
class Expression:
    """In `tree`, the k-th of `columns` is named `_column_k`. Equal however they were spaced.

    `text` names it, and `source` is what was read. They differ where 0.1.1 had another spelling.
    """

    text: str = field(compare=False)
    columns: tuple[str, ...]
    tree: ast.expr = field(compare=False)
    key: str
    source: str = field(default="", compare=False)

    @classmethod
    def column(cls, name: str) -> Expression:
        return cls(name, (name,), FIRST_COLUMN, "")

    @classmethod
    def read(cls, text: str, names: Collection[str]) -> Expression:
        """`names` are the columns of the data."""
        return cls.of(Parser(text, tokenize(text), names, in_expression=True).tree(), text, names)

    @classmethod
    def of(cls, node: Node, source: str, names: Collection[str]) -> Expression:
        """From a part of the tree of `source`."""
        translator = _Translator(source, names)
        tree, text = translator.tree(node, 0), source[node.start : node.end]
        columns = tuple(translator.columns)
        if isinstance(tree, ast.Name) and columns:
            return cls(text.strip("`"), columns, tree, "", text)
        return cls(text, columns, tree, ast.dump(tree), text)

    @property
    def is_column(self) -> bool:
        return not self.key

    @property
    def relabels(self) -> bool:
        """Whether this is a column, or a factor of one that keeps its values as the levels."""
        node = self.tree
        while isinstance(node, ast.Call) and dotted_name(node.func) in RELABELLERS and node.args:
            if len(node.args) > 2 or any(option.arg == "labels" for option in node.keywords):
                return False
            node = node.args[0]
        return isinstance(node, ast.Name)

    def calls(self, function: str) -> bool:
        return isinstance(self.tree, ast.Call) and dotted_name(self.tree.func) == function


def dotted_name(node: ast.expr) -> str | None:
    """The name that a node such as `np.log` spells, unless it starts from a column."""
    if isinstance(node, ast.Attribute):
        owner = dotted_name(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) and not node.id.startswith(COLUMN) else None


def column_uses(tree: ast.AST) -> int:
    """How many times it names a column."""
    return sum(isinstance(node, ast.Name) and not dotted_name(node) for node in ast.walk(tree))


class _Translator:
    def __init__(self, source: str, names: Collection[str]) -> None:
        self._source, self._names = source, names
        self.columns: dict[str, int] = {}

    def tree(self, node: Node, depth: int) -> ast.expr:
        is_nested = node.kind == "infix" and not (node.joins("|") or node.joins("&"))
        depth += len(node.operators) if is_nested else node.kind != "group"
        if depth > MOST_DEPTH:
            raise too_deep(self._source)
        match node.kind:
            case "name":
                return self._name(node, depth)
            case "quoted" if node.text[0] == "`":
                return self._column(node.text[1:-1])
            case "quoted":
                return self._column(self._string(node.text[2:-1].strip(), node))
            case "string":
                return ast.Constant(self._string(node.text, node))
            case "number":  # a long identifier must stay exact
                is_whole = node.text.isdigit() and len(node.text) < 40
                return ast.Constant(int(node.text) if is_whole else float(node.text))
            case "empty":
                return ast.Constant(None)
            case "call":
                return self._call(node, depth)
            case "attribute":
                names = node.text[1:].split(".")
                owner = self.tree(node.parts[0], depth + len(names) - 1)
                return self._attributes(owner, names, node)
        parts = [self.tree(part, depth) for part in node.parts]
        match node.kind:
            case "group":
                return parts[0]
            case "prefix":
                return ast.UnaryOp(PREFIXES[node.text], parts[0])
            case "infix":
                return self._infix(node, parts)
            case "list":
                return ast.List(parts)
            case "dict":
                return ast.Dict([*parts[::2]], parts[1::2])
            case "slice":
                return ast.Slice(parts[0], parts[1], parts[2] if parts[2:] else None)
            case "index" if len(parts) == 2:
                return ast.Subscript(parts[0], parts[1])
        raise self._refusal(node, "Give it one index")

    def _infix(self, node: Node, operands: list[ast.expr]) -> ast.expr:
        if node.joins("|") or node.joins("&"):
            return ast.BoolOp(ast.Or() if node.joins("|") else ast.And(), operands)
        left, *others = operands
        if node.joins("=="):
            return ast.Compare(left, [COMPARISONS[symbol] for symbol in node.operators], others)
        for symbol, right in zip(node.operators, others, strict=True):
            if symbol in ARITHMETIC:
                left = ast.BinOp(left, ARITHMETIC[symbol], right)
            elif symbol == "%in%":
                left = ast.Compare(left, [ast.In()], [right])
            elif symbol == ":":
                left = ast.Call(ast.Name("seq"), [left, right], [])
            else:
                advice = "To compare, write ==" if symbol == "=" else f"Remove the {symbol}"
                raise self._refusal(node, advice)
        return left

    def _call(self, node: Node, depth: int) -> ast.expr:
        callee, *given = node.parts
        is_named = callee.kind == "name"
        function = self._name(callee, depth, True) if is_named else self.tree(callee, depth)
        arguments, options = [], {}
        for argument in given:
            if argument.operators == ("=",) and argument.parts[0].kind == "name":
                option = argument.parts[0].text.replace(".", "_").lower()
                if option in options:
                    raise self._refusal(node, f"Give {argument.parts[0].text}= only once")
                options[option] = self.tree(argument.parts[1], depth + 1)
            else:
                arguments.append(self.tree(argument, depth))
        return ast.Call(function, arguments, [ast.keyword(k, v) for k, v in options.items()])

    def _name(self, node: Node, depth: int, is_called: bool = False) -> ast.expr:
        package, _, text = node.text.rpartition("::")
        if package and package not in R_PACKAGES:
            raise self._refusal(node, "Of R's packages, only base, stats and splines are known")
        parts = text.split(".")
        if depth + len(parts) > MOST_DEPTH:
            raise too_deep(self._source)
        # The longest dotted prefix that is a column: Sepal.Length.mean is a method of Sepal.Length.
        for length in range(len(parts) - is_called, 0, -1):
            if (name := ".".join(parts[:length])) in self._names:
                return self._attributes(self._column(name), parts[length:], node)
        if text in LITERALS:
            return ast.Constant(LITERALS[text])
        if text[0].isdigit():
            with suppress(ValueError):  # R's 10L, and Python's 1_000
                return ast.Constant(int(text.removesuffix("L"), 0))
            with suppress(ValueError):  # 1e3L, and 1_000.5
                return ast.Constant(float(text.removesuffix("L")))
        if text.startswith(COLUMN) or not all(parts):
            return self._column(text)
        return self._attributes(ast.Name(parts[0]), parts[1:], node)

    def _column(self, name: str) -> ast.expr:
        return ast.Name(f"{COLUMN}{self.columns.setdefault(name, len(self.columns))}")

    def _attributes(self, owner: ast.expr, names: list[str], node: Node) -> ast.expr:
        for name in names:
            if name.startswith("_") or not (name in METHODS or dotted_name(owner)):
                raise FormulaError(
                    f"{excerpt(self._source[node.start : node.end])} uses .{name}, which a formula "
                    "cannot. Move it into a function of your own, or compute it as a column."
                )
            owner = ast.Attribute(owner, name)
        return owner

    def _string(self, literal: str, node: Node) -> str:
        if literal[0] == "r" or "\\" not in literal:
            return literal.lstrip("ru")[1:-1]
        try:
            with warnings.catch_warnings(action="ignore"):  # as in a pattern such as '\d'
                return str(ast.literal_eval(literal))
        except SyntaxError, ValueError:
            raise self._refusal(node, "Double its backslashes") from None

    def _refusal(self, node: Node, advice: str) -> FormulaError:
        part = excerpt(self._source[node.start : node.end])
        return FormulaError(f"Cannot read {part} in {excerpt(self._source)}. {advice}.")
