"""One variable of a formula, such as `I(x^2)`, read as R or Python. Nothing is run."""

import ast
import keyword
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from glmfit.errors import FormulaError

MOST_NESTING = 50
MOST_DEPTH = 200  # of the syntax tree, in which a + b + c is nested too
COLUMN = "_column_"

STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
# Anything that is not ASCII punctuation or space may be part of a name.
SYMBOLS = r"\x00-\x2d\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x7f\s"
NAME = rf"[^{SYMBOLS}0-9][^{SYMBOLS}]*"
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
TOKEN = re.compile(
    rf"""Q\(\s*(?P<q>{STRING})\s*\)|`(?P<quoted>[^`]*)`|(?P<string>{STRING})
    |(?P<range>\d+:\d+(?![\w.\]]))|(?P<number>{NUMBER})L?|(?P<name>{NAME})
    |(?P<operator>%in%|%%|%/%|&&?|\|\|?|!=?|\^|\s+|.)""",
    re.VERBOSE | re.DOTALL,
)
# R binds & and | more loosely than comparisons, as Python does `and` and `or`.
OPERATORS = {
    "^": "**",
    "%in%": " in ",
    "%%": "%",
    "%/%": "//",
    "&": " and ",
    "&&": " and ",
    "|": " or ",
    "||": " or ",
    "!": " not ",
}
RELABELLERS = ("factor", "as.factor", "ordered", "relevel", "C")
PYTHON_WORDS = ("and", "or", "not", "in", "True", "False", "None")
# The pandas attributes that a formula may use. None of them can reach a file or run other code.
METHODS = frozenset(
    """abs astype between clip cumsum diff eq fillna ge gt isin isna isnull le lt map mask max mean
    median min ne notna notnull pow quantile rank replace round shift std sum var where
    str contains endswith len lower slice startswith strip title upper
    dt day dayofweek dayofyear days day_name hour minute month month_name quarter total_seconds
    weekday year""".split()
)
NODES = (
    ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.Compare, ast.Call, ast.keyword, ast.Attribute,
    ast.Subscript, ast.Slice, ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Load,
    ast.operator, ast.boolop, ast.unaryop, ast.cmpop,
)  # fmt: skip

FIRST_COLUMN = ast.Name(f"{COLUMN}0")


@dataclass(frozen=True)
class Expression:
    """In `tree`, the k-th of `columns` is named `_column_k`. Equal however they were spaced."""

    text: str = field(compare=False)
    columns: tuple[str, ...]
    tree: ast.expr = field(compare=False)
    key: str

    @classmethod
    def column(cls, name: str) -> "Expression":
        return cls(name, (name,), FIRST_COLUMN, "")

    @classmethod
    def read(cls, text: str, names: Collection[str]) -> "Expression":
        """`names` are the columns of the data."""
        columns: list[str] = []
        source = "".join(_rewrite(token, names, columns) for token in TOKEN.finditer(text))
        try:
            tree = ast.parse(f"({source})", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise FormulaError(
                f"Cannot read {text!r}: {getattr(error, 'msg', 'it is too complex')}. "
                "Put a column name with spaces or symbols in backticks."
            ) from None
        _check(tree, text, 0)
        if isinstance(tree, ast.Name) and columns:
            return cls(text.strip("`"), (columns[0],), tree, "")
        return cls(text, tuple(columns), tree, ast.dump(tree))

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
    if isinstance(node, ast.Name) and not node.id.startswith(COLUMN):
        return node.id.removesuffix("_") if keyword.iskeyword(node.id[:-1]) else node.id
    return None


def _rewrite(token: re.Match[str], names: Collection[str], columns: list[str]) -> str:
    def column(name: str) -> str:
        if name not in columns:
            columns.append(name)
        return f"{COLUMN}{columns.index(name)}"

    kind = token.lastgroup or ""
    text = token[kind]
    if kind in ("q", "quoted"):
        return column(ast.literal_eval(text) if kind == "q" else text)
    if kind == "range":
        return f"seq({text.replace(':', ',')})"
    if kind != "name":
        return OPERATORS.get(text, text)
    following = token.string[token.end() :].lstrip()
    if following.startswith("=") and not following.startswith("=="):
        return text.replace(".", "_").lower()
    if text in PYTHON_WORDS and text not in names:
        return text
    # The longest dotted prefix that is a column: Sepal.Length.mean is a method of Sepal.Length.
    parts = text.split(".")
    for length in range(len(parts) - following.startswith("("), 0, -1):
        if (name := ".".join(parts[:length])) in names:
            return ".".join([column(name), *parts[length:]])
    if text.startswith(COLUMN):
        return column(text)
    return ".".join([parts[0] + "_" * keyword.iskeyword(parts[0]), *parts[1:]])


def _check(node: ast.AST, text: str, depth: int) -> None:
    if depth > MOST_DEPTH:
        raise FormulaError(
            f"{text[:40]}... chains more than {MOST_DEPTH} operations. Compute it as a column."
        )
    is_attribute = isinstance(node, ast.Attribute)
    if isinstance(node, ast.Attribute) and not dotted_name(node) and node.attr not in METHODS:
        raise FormulaError(
            f"{text!r} uses .{node.attr}, which a formula cannot. Move it into a function of your "
            "own, or compute it as a column."
        )
    if not isinstance(node, NODES) or (is_attribute and getattr(node, "attr", "").startswith("_")):
        raise FormulaError(
            f"{text!r} uses Python that a formula cannot: {ast.unparse(node)!r}. "
            "Move it into a function, or compute it as a column."
        )
    for child in ast.iter_child_nodes(node):
        _check(child, text, depth + 1)
