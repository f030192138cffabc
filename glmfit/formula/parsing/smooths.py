"""Where smooths stand among a formula's terms: last, and each crossed with its `by`."""

import ast
from collections.abc import Collection
from dataclasses import replace

from glmfit.errors import FormulaError
from glmfit.formula.parsing.grammar import Parser, tokenize
from glmfit.formula.parsing.syntax import Expression, dotted_name
lazy from glmfit.formula.parsing.terms import Formula


def arguments(smooth: Expression) -> tuple[list[Expression], Expression | None]:
    """What is smoothed, and the `by`."""
    source, names = smooth.source, smooth.columns
    call = Parser(source, tokenize(source), names, in_expression=True).tree()
    while call.kind == "group":
        (call,) = call.parts
    smoothed, by = [], None
    for node in call.parts[1:]:
        if node.operators != ("=",):
            smoothed.append(Expression.of(node, source, names))
        elif node.parts[0].text.lower() == "x":
            smoothed.append(Expression.of(node.parts[1], source, names))
        elif node.parts[0].text.lower() == "by":
            by = Expression.of(node.parts[1], source, names)
    return smoothed, by


def with_smooths(formula: Formula, functions: Collection[str]) -> Formula:
    """`functions` are the names that make a smooth, unless the caller has taken them."""
    variables = list(formula.variables)
    others = (formula.response, *formula.offsets, *formula.grouped.labels)
    calls = {
        node: expression
        for expression in (*variables, *others)
        if not expression.is_column
        for node in ast.walk(expression.tree)
        if isinstance(node, ast.Call) and dotted_name(node.func) in functions
    }
    if not calls:
        return formula
    smooths = {v for v, expression in enumerate(variables) if expression.tree in calls}
    crossed = [term for term in formula.terms if len(term) > 1]
    crossed += [term for random in formula.grouped.random for term in random.terms]
    misplaced = [variables[v] for term in crossed for v in smooths.intersection(term)]
    misplaced += [at for call, at in calls.items() if call is not at.tree or at in others]
    if misplaced:
        raise FormulaError(
            f"A smooth is a term by itself, which it is not in {misplaced[0].text}. Add it with +. "
            "For an interaction, write s(x, by=g) or te(x, z)."
        )
    terms = [term for term in formula.terms if smooths.isdisjoint(term)]
    for (v,) in (term for term in formula.terms if not smooths.isdisjoint(term)):
        _, by = arguments(variables[v])
        if formula.response.is_column and formula.response.text in variables[v].columns:
            raise FormulaError(f"{variables[v].text} uses the response. Remove it.")
        if by is not None and not by.columns:
            raise FormulaError(f"In {variables[v].text}, by must be a column of the data.")
        if by is not None and by not in variables:
            variables.append(by)
        terms.append((v,) if by is None else (v, variables.index(by)))
    return replace(formula, variables=tuple(variables), terms=tuple(terms))
