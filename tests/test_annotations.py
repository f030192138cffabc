"""Annotations are evaluated on demand: by `inspect.signature`, and when Dask pickles a closure."""

import ast
import inspect
import pkgutil
from importlib import import_module
from typing import ParamSpec

import pytest

import glmfit
from glmfit.api.fit import Fit

MODULES = [module.name for module in pkgutil.walk_packages(glmfit.__path__, "glmfit.")]


@pytest.mark.parametrize("name", MODULES)
def test_every_annotation_can_be_evaluated(name):
    module = import_module(name)
    nodes = list(ast.walk(ast.parse(inspect.getsource(module))))
    own = {node.name: object for node in nodes if isinstance(node, ast.TypeVar | ast.ClassDef)}
    own = {key: x for key, x in own.items() if key not in vars(module)} | {"Fit": Fit}
    own |= {node.name: ParamSpec(node.name) for node in nodes if isinstance(node, ast.ParamSpec)}
    annotations = [node.value for node in nodes if isinstance(node, ast.TypeAlias)]
    annotations += [node.annotation for node in nodes if isinstance(node, ast.arg | ast.AnnAssign)]
    annotations += [node.returns for node in nodes if isinstance(node, ast.FunctionDef)]
    failures = []
    for text in {ast.unparse(annotation) for annotation in annotations if annotation}:
        try:
            eval(text, vars(module), own)
        except (AttributeError, NameError, TypeError) as error:
            failures.append(f"{text}: {error}")
    assert not failures
