"""Rewrites a function so that its control flow calls `_flow`, and its local names are `Slot`s.

    if x > 0:            def then():
        y = x                y.value = x.value
                         flow.if_(x.value > 0, then)

Every line keeps its number, so errors, faults and dumps name the user's source.
"""

import ast
import copy
import importlib
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import CellType, CodeType, FunctionType
from typing import Any, NoReturn, TypeVar

from ._source import Definition, class_around, definition_of, nested_code
from ._source import Unsuitable as Unsuitable

Node = TypeVar("Node", bound=ast.AST)
Statements = list[ast.stmt]

_FLOW, _FRAME, _ITEM = "_kiln_flow", "_kiln_frame", "_kiln_item"
_SCOPES = ast.FunctionDef | ast.Lambda
_REFUSED: dict[Any, tuple[str, str]] = {
    ast.Try | ast.TryStar: ("try", "test the condition with if, or assert it"),
    ast.Yield | ast.YieldFrom: ("yield", "write the results to an Out"),
    ast.Await | ast.AsyncFunctionDef: ("async code", "make it a plain function"),
    ast.Import | ast.ImportFrom: ("an import", "move it to the top of the file"),
    ast.ClassDef: ("a class", "define it outside"),
    ast.Global: ("global", "read the name without declaring it, and write results to an Out"),
    ast.Match: ("match", "write if and elif"),
}
# These look at the frame that calls them.
_INTROSPECTIVE = {"super", "locals", "eval", "exec"}


def _at(place: ast.stmt | ast.expr, node: Node) -> Node:
    """Gives the new parts of `node` the first line of `place`."""
    for part in ast.walk(node):
        if isinstance(part, ast.stmt | ast.expr | ast.arg) and not hasattr(part, "lineno"):
            part.lineno = part.end_lineno = place.lineno
            part.col_offset = part.end_col_offset = place.col_offset
    return node


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _call(owner: str, method: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(_name(owner), method, ast.Load()), list(arguments), [])


def _parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def _later(value: ast.expr) -> ast.Lambda:
    return ast.Lambda(_parameters(), value)


def _compared(left: ast.expr, op: ast.cmpop, right: ast.expr) -> ast.expr:
    if not isinstance(op, ast.Is | ast.IsNot):
        return ast.Compare(left, [op], [right])
    same = _call(_FLOW, "is_", left, right)
    return same if isinstance(op, ast.Is) else ast.UnaryOp(ast.Not(), same)


def _parameter_names(node: Definition) -> list[str]:
    own = node.args
    every = (*own.posonlyargs, *own.args, own.vararg, *own.kwonlyargs, own.kwarg)
    return [parameter.arg for parameter in every if parameter]


def _within(node: ast.AST, stops: Any) -> Iterator[ast.AST]:
    """The nodes under this one, but not those under one that `stops`."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, stops):
            yield from _within(child, stops)


def _assigned(node: ast.FunctionDef) -> set[str]:
    """Its local names, but for those of its comprehensions."""
    parts = list(_within(node, _SCOPES | ast.comprehension))
    parts += [x.target for x in _within(node, _SCOPES) if isinstance(x, ast.NamedExpr)]
    names = {x.id for x in parts if isinstance(x, ast.Name) and not isinstance(x.ctx, ast.Load)}
    names |= {x.name for x in parts if isinstance(x, ast.FunctionDef)}
    return names - {name for x in parts if isinstance(x, ast.Nonlocal) for name in x.names}


def _may_jump(node: ast.stmt) -> bool:
    """Whether the statement after it may be skipped."""
    inner = () if isinstance(node, _SCOPES) else _within(node, _SCOPES)
    return any(isinstance(part, ast.Return | ast.Break | ast.Continue) for part in inner)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, file: str) -> None:
        self._file = file
        self._slots: frozenset[str] = frozenset()
        self._numbers = itertools.count()

    def refuse(self, node: Any, what: str, remedy: str) -> NoReturn:
        raise Unsuitable(f"{self._file}:{node.lineno}: a kernel cannot hold {what}; {remedy}")

    def visit(self, node: ast.AST) -> Any:
        for kinds, (what, remedy) in _REFUSED.items():
            if isinstance(node, kinds):
                self.refuse(node, what, remedy)
        new = super().visit(node)
        if isinstance(node, ast.stmt | ast.expr):
            return [_at(node, x) for x in new] if isinstance(new, list) else _at(node, new)
        return new

    @contextmanager
    def _with_slots(self, slots: frozenset[str]) -> Iterator[None]:
        outer, self._slots = self._slots, slots
        yield
        self._slots = outer

    def _statements(self, statements: Sequence[ast.stmt]) -> Statements:
        new: Statements = []
        for i, statement in enumerate(statements):
            may_jump = _may_jump(statement)
            rewritten = self.visit(statement)
            new += rewritten if isinstance(rewritten, list) else [rewritten]
            if may_jump and (rest := statements[i + 1 :]):
                body = self._body(rest)
                call = ast.Expr(_call(_FRAME, "rest", _name(body.name)))
                return [*new, _at(rest[0], body), _at(rest[0], call)]
        return new

    def _body(self, statements: Sequence[ast.stmt], *parameters: str) -> ast.FunctionDef:
        name = f"_kiln_body_{next(self._numbers)}"
        body = self._statements(statements)
        return ast.FunctionDef(name, _parameters(*parameters), body, [])

    def _compound(
        self, call: ast.Call, *bodies: Sequence[ast.stmt], parameters: Sequence[str] = ()
    ) -> Statements:
        """Adds a function for each body to the call's arguments. The first has the parameters."""
        functions = [
            self._body(body, *(() if i else parameters)) for i, body in enumerate(bodies) if body
        ]
        call.args += [_name(function.name) for function in functions]
        return [*functions, ast.Expr(call)]

    def _test(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp):
            return _at(node, self._joined(node, [self._test(value) for value in node.values]))
        return _at(node, _call(_FLOW, "truth", self.visit(node)))

    def function(self, node: ast.FunctionDef) -> ast.FunctionDef:
        """With its own frame and slots. Its decorators and defaults are left to the caller."""
        parameters = _parameter_names(node)
        others = sorted(_assigned(node) - set(parameters))
        start: Statements = [ast.Assign([ast.Name(_FRAME, ast.Store())], _call(_FLOW, "Frame"))]
        for name in parameters + others:
            initial = [_name(name)] if name in parameters else []
            slot = _call(_FRAME, "slot", ast.Constant(name), *initial)
            start.append(ast.Assign([ast.Name(name, ast.Store())], slot))
        with self._with_slots(self._slots | {*parameters, *others}):
            body = self._body(node.body)
        node.body = [*start, body, ast.Return(_call(_FRAME, "run", _name(body.name)))]
        node.returns = None
        for parameter in ast.walk(node.args):
            if isinstance(parameter, ast.arg):
                parameter.annotation = None
        return _at(node, node)

    def _visit_defaults(self, own: ast.arguments) -> None:
        own.defaults = [self.visit(value) for value in own.defaults]
        own.kw_defaults = [value and self.visit(value) for value in own.kw_defaults]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Statements:
        self._visit_defaults(node.args)
        node.decorator_list = [self.visit(decorator) for decorator in node.decorator_list]
        slot = ast.Attribute(_name(node.name), "value", ast.Store())
        node.name = f"_kiln_own_{node.name}"
        return [self.function(node), ast.Assign([slot], _name(node.name))]

    def visit_Lambda(self, node: ast.Lambda) -> ast.Lambda:
        self._visit_defaults(node.args)
        if any(isinstance(part, ast.NamedExpr) for part in _within(node, _SCOPES)):
            self.refuse(node, ":= within a lambda", "write a def")
        with self._with_slots(self._slots - set(_parameter_names(node))):
            node.body = self.visit(node.body)
        return node

    def _comprehension(self, node: Any) -> ast.AST:
        first = self.visit(node.generators[0].iter)
        node.generators[0].iter = _at(node, ast.Constant(None))
        targets = [part for loop in node.generators for part in ast.walk(loop.target)]
        with self._with_slots(self._slots - {x.id for x in targets if isinstance(x, ast.Name)}):
            self.generic_visit(node)
        node.generators[0].iter = first
        return node  # type: ignore[no-any-return]

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self._slots:
            return ast.Attribute(_name(node.id), "value", node.ctx)
        if node.id in _INTROSPECTIVE:
            self.refuse(node, f"{node.id}()", "move that code to a helper")
        return node

    def _visit_part(self, node: ast.Subscript | ast.Attribute) -> ast.AST:
        root = node.value
        while isinstance(root, ast.Subscript | ast.Attribute):
            root = root.value
        self.generic_visit(node)
        if (
            isinstance(node.ctx, ast.Store)
            and isinstance(root, ast.Name)
            and root.id in self._slots
        ):
            node.value = _call(_FLOW, "target", _name(root.id), node.value)
        return node

    visit_Subscript = visit_Attribute = _visit_part

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        return _call(node.target.id, "assign", self.visit(node.value))

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        if node.value is None:
            return ast.Pass()
        return ast.Assign([self.visit(node.target)], self.visit(node.value))

    def visit_Nonlocal(self, node: ast.Nonlocal) -> ast.stmt:
        if not self._slots.issuperset(node.names):
            self.refuse(node, "an assignment to a name outside it", "write results to an Out")
        return ast.Pass()

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = _call(_FLOW, "callee", node.func)
        return node

    def _joined(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        method = "and_" if isinstance(node.op, ast.And) else "or_"
        whole = values.pop()
        while values:
            whole = _call(_FLOW, method, values.pop(), _later(whole))
        return whole

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return self._joined(node, [self.visit(value) for value in node.values])

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return _call(_FLOW, "not_", self._test(node.operand))
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        sides = (_later(self.visit(side)) for side in (node.body, node.orelse))
        return _call(_FLOW, "choose", self._test(node.test), *sides)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        return self._chained(node.left, node.ops, node.comparators)

    def _chained(self, left: ast.expr, ops: list[ast.cmpop], others: list[ast.expr]) -> ast.expr:
        """`a < b < c`, which computes b once."""
        if len(ops) == 1:
            return _compared(left, ops[0], others[0])
        first = _compared(_name("_kiln_left"), ops[0], _name("_kiln_right"))
        rest = _later(self._chained(_name("_kiln_right"), ops[1:], others[1:]))
        both = ast.Lambda(
            _parameters("_kiln_left", "_kiln_right"), _call(_FLOW, "and_", first, rest)
        )
        return ast.Call(both, [left, others[0]], [])

    def visit_If(self, node: ast.If) -> Statements:
        return self._compound(_call(_FLOW, "if_", self._test(node.test)), node.body, node.orelse)

    def visit_While(self, node: ast.While) -> Statements:
        call = _call(_FRAME, "while_", _later(self._test(node.test)))
        return self._compound(call, node.body, node.orelse)

    def visit_For(self, node: ast.For) -> Statements:
        body = [_at(node, ast.Assign([node.target], _name(_ITEM))), *node.body]
        call = _call(_FRAME, "for_", self.visit(node.iter))
        return self._compound(call, body, node.orelse, parameters=[_ITEM])

    def visit_With(self, node: ast.With) -> Statements:
        first, *others = node.items
        body: Statements = [_at(node, ast.With(others, node.body))] if others else node.body
        if first.optional_vars:
            body = [_at(node, ast.Assign([first.optional_vars], _name(_ITEM))), *body]
        call = _call(_FLOW, "with_", self.visit(first.context_expr))
        return self._compound(call, body, parameters=[_ITEM])

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        message = self.visit(node.msg) if node.msg else ast.Constant(ast.unparse(node.test))
        return ast.Expr(_call(_FLOW, "assert_", self._test(node.test), _later(message)))

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        self.generic_visit(node)
        node.exc = node.exc and _call(_FLOW, "raised", node.exc)
        return node

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        value = self.visit(node.value) if node.value else ast.Constant(None)
        return ast.Expr(_call(_FRAME, "return_", value))

    def visit_Break(self, node: ast.Break) -> ast.stmt:
        return ast.Expr(_call(_FRAME, "break_"))

    def visit_Continue(self, node: ast.Continue) -> ast.stmt:
        return ast.Expr(_call(_FRAME, "continue_"))


def _renamed(code: CodeType, outer: str) -> CodeType:
    """A traceback then names the user's functions, and not the pieces that they were cut into."""
    name = (
        outer if code.co_name.startswith("_kiln_body") else code.co_name.removeprefix("_kiln_own_")
    )
    inner = tuple(_renamed(x, name) if isinstance(x, CodeType) else x for x in code.co_consts)
    return code.replace(co_name=name, co_qualname=name, co_consts=inner)


def _compiled(function: FunctionType) -> CodeType:
    code = function.__code__
    node = copy.deepcopy(definition_of(function))
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    rewriter = _Rewriter(code.co_filename)
    inner: ast.stmt
    if isinstance(node, ast.FunctionDef):
        node.decorator_list, node.name = [], f"_kiln_own_{node.name}"
        inner = rewriter.function(node)
    else:
        inner = ast.Expr(rewriter.visit(node))
    # Within this function, the names of the closure stay free.
    outer = ast.FunctionDef("outer", _parameters(_FLOW, *code.co_freevars), [inner], [])
    # Within a class of the same name, private names are mangled as they were. "_" mangles none.
    owner = ast.ClassDef(class_around(code) or "_", [], [], [outer], [])
    module = compile(
        ast.Module([_at(node, owner)], []), code.co_filename, "exec", dont_inherit=True
    )
    return _renamed(list(nested_code(module))[3], code.co_name)


# By code and file, since equal code may come from two files. Rewritten code maps to itself.
_known: dict[tuple[CodeType, str], CodeType | Unsuitable] = {}


def outcome(code: CodeType) -> CodeType | Unsuitable | None:
    """Its rewritten form or the reason that it has none, if `rewritten` has met it."""
    return _known.get((code, code.co_filename))


def rewritten(function: FunctionType) -> FunctionType:
    """It has the same globals, closure and defaults. Raises Unsuitable."""
    code = function.__code__
    key = code, code.co_filename
    if key not in _known:
        try:
            own = _compiled(function)
        except Unsuitable as error:
            _known[key] = error
        else:
            _known.update({(inner, code.co_filename): inner for inner in nested_code(own)})
            _known[key] = own
    known = _known[key]
    if isinstance(known, Unsuitable):
        raise Unsuitable(known.msg)
    if known == code:
        return function
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    cells[_FLOW] = CellType(importlib.import_module("kiln._flow"))
    closure = tuple(cells[name] for name in known.co_freevars)
    new = FunctionType(known, function.__globals__, None, function.__defaults__, closure)
    new.__kwdefaults__ = function.__kwdefaults__
    return new
