"""Which top-level statements of a script start workers, and which belong under a guard.

A spawned worker imports the script. It must not get to a statement that starts workers or does
harm when repeated, and it must get to all that sets up the globals that its own code reads.
"""

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property

from devport.errors import CannotFix
from devport.semantic.bindings import assigned_value
from devport.semantic.branches import is_under_main
from devport.semantic.calls import is_method
from devport.semantic.names import called_word
from devport.syntax.tree import (
    Declaration,
    Function,
    Module,
    blocks_in,
    class_of,
    function_of,
    last_identifier,
    module_of,
    parent,
    scope_of,
    top_statement_of,
    walk,
)
from devport_codemods.analysis.heuristics import is_gpu_flag, names_gpu
from devport_codemods.analysis.syntax import is_loaded, lookup, of_type
from devport_codemods.analysis.workers.execution import (
    Effect,
    Execution,
    evaluated,
    functions_passed_on,
)
from devport_codemods.analysis.workers.launches import Kind, Launch, Launches
from devport_codemods.analysis.workers.payloads import code_in
from devport_codemods.analysis.workers.shared_state import (
    changed_by,
    changed_outside,
    variables_among,
)
from devport_codemods.data import processes
from devport_codemods.data.torch_api import called

# A worker calls these on an object that it was sent, without naming them.
IMPLICIT = ("__getitem__", "__getitems__", "__iter__", "__call__", "run")


class Script:
    """This is the top level of a file, without what is under a guard already."""

    def __init__(self, module: Module, launches: Launches) -> None:
        self._module = module
        self._launches = launches
        self._body = [statement for statement in module.tree.body if not _is_guard(statement)]
        self._own_launches = self._find_launches()
        self._sent = [value for launch in self._own_launches for value in launches.sent_by(launch)]
        self._execution = Execution(launches.symbols, frozenset(self._sent))
        self._nodes: dict[ast.stmt, list[ast.AST]] = {}
        self._changed: dict[ast.stmt, list[ast.AST]] = {}
        self._written: dict[ast.stmt, set[str]] = {}

    @cached_property
    def _starts(self) -> dict[ast.AST, bool]:
        """The expressions at which workers may start, each with whether they surely do."""
        found = (start for launch in self._own_launches for start in self._launches.starts(launch))
        return dict(sorted(found, key=lambda start: start[1]))

    @cached_property
    def _starters(self) -> list[ast.stmt]:
        body = self._body if self._starts else []
        return [top for top in body if not self._starts.keys().isdisjoint(self._run_by(top))]

    def sure_starts(self) -> Iterator[tuple[ast.stmt, ast.AST]]:
        """The expressions that start workers on import, each with its top-level statement."""
        for statement in self._starters:
            for node in filter(self._starts.get, self._run_by(statement)):
                if self._execution.surely_runs(statement, node):
                    yield statement, node

    def to_guard(self, starter: ast.stmt) -> list[ast.stmt]:
        """The statements to put under a guard, given one that starts workers."""
        body = self._body
        starters = [other for other in body if other is starter or other in self._starters]
        needed = self._needed(starters)
        others = (other for other in body[: body.index(starters[0])] if other not in needed)
        cut = body.index(next(filter(self._effect, others), starters[0]))
        guarded: list[ast.stmt] = []
        missing: set[str] = set()
        for statement in (other for other in body[cut:] if other not in needed):
            is_inert = _is_definition(statement) and statement not in starters
            if not is_inert or self._reads(statement) & missing:
                guarded.append(statement)
                missing |= self._bound_by(statement)
        self._refuse_other_values(needed, guarded)
        return guarded

    def _find_launches(self) -> list[Launch]:
        """Those that the script runs, and those in the files from which it may import a loader."""
        execution = Execution(self._launches.symbols)
        run = {node for statement in self._body for node in execution.nodes_run_by(statement)}
        reached = {module_of(node).path for node in run if isinstance(node, ast.Call)}
        project = self._launches.project
        aliases = of_type(ast.alias, run)
        reached.update(path for alias in aliases for path in project.files_imported_by(alias))
        paths = reached.intersection(self._launches.files_in_program(self._module.path))
        found = self._launches.in_files(sorted(paths))
        return [launch for launch in found if launch.call in run or not function_of(launch.call)]

    def _needed(self, starters: list[ast.stmt]) -> set[ast.stmt]:
        """The statements that give the workers' code its globals, and its process its settings."""
        set_up = self._body[: self._body.index(starters[0])]
        repeatable = [top for top in set_up if self._effect(top) is not Effect.HARMFUL]
        nodes = list(self._worker_nodes(set_up))
        words, settings = set(map(last_identifier, nodes)), []
        for statement in self._body[: self._body.index(starters[-1]) + 1]:
            changed = self._changed_outside(statement)
            if changed and statement in repeatable:
                settings.append(statement)
            elif read := sorted(changed & words):
                raise CannotFix(f"the workers need `{read[0]}`, which is set as the script runs")
        own = [node for node in nodes if module_of(node) is self._module]
        if any(names_gpu(word) or word == "load" for word in map(last_identifier, own)):
            # Another fix in this round may make the workers' code read such a variable.
            settings += filter(_sets_a_device, repeatable)
        needed = self._with_writers(settings, set(self._globals_in(own)), starters)
        # A loader seeds its own workers.
        are_seeded = all(launch.kind is Kind.LOADER for launch in self._own_launches)
        repeated = [node for statement in needed for node in self._run_by(statement)]
        if any(map(_is_draw, repeated if are_seeded else repeated + nodes)):
            seedings = [top for top in repeatable if any(map(_is_seeding, self._run_by(top)))]
            needed |= self._with_writers(seedings, set(), starters)
        return needed

    def _with_writers(
        self, statements: list[ast.stmt], names: set[str], starters: list[ast.stmt]
    ) -> set[ast.stmt]:
        """These statements, and all that set what they read or one of these globals."""
        candidates = self._body[: self._body.index(starters[-1]) + 1]
        needed, pending = set(statements), sorted(names.union(*map(self._reads, statements)))
        for name in pending:
            writers = [candidate for candidate in candidates if name in self._writes(candidate)]
            if self._is_set_only_under_guard(name) or not writers:
                continue
            span = candidates[candidates.index(writers[0]) : candidates.index(writers[-1]) + 1]
            if any(statement in starters for statement in span):
                raise CannotFix(f"the workers need `{name}`, which is set as the script runs")
            for writer in writers:
                if self._effect(writer) is Effect.HARMFUL:
                    line = writer.lineno
                    raise CannotFix(f"the workers need `{name}`, and must not repeat line {line}")
                needed.add(writer)
                pending += sorted(self._reads(writer).difference(pending))
        return needed

    def _changed_outside(self, statement: ast.stmt) -> set[str]:
        if _is_definition(statement):
            return set()
        script, symbols = self._module, self._launches.symbols
        named = (changed_outside(node, script, symbols) for node in self._run_by(statement))
        return set(variables_among(self._changed_by(statement), script, symbols)).union(*named)

    def _changed_by(self, statement: ast.stmt) -> list[ast.AST]:
        if statement not in self._changed:
            self._changed[statement] = changed_by(self._run_by(statement), self._launches)
        return self._changed[statement]

    def _is_set_only_under_guard(self, name: str) -> bool:
        return all(map(is_under_main, self._module.scope.bindings.get(name, [])))

    def _worker_nodes(self, set_up: list[ast.stmt]) -> Iterator[ast.AST]:
        """All that a worker may run.

        Any data set in this file counts, sent or not, and so does a function that is passed on.
        """
        roots = code_in(self._sent, self._launches)
        for node in (node for statement in set_up for node in evaluated(statement)):
            roots += [node] if isinstance(node, ast.Lambda) else functions_passed_on(node)
        classes = self._module.find(ast.ClassDef)
        roots += [c for c in classes if any(last_identifier(m) in IMPLICIT[:4] for m in c.body)]
        roots += [c for c in classes if "Process" in map(last_identifier, c.bases)]
        for root in roots:
            if isinstance(root, Declaration) and not function_of(root) and not class_of(root):
                yield root
            members = walk(root) if isinstance(root, ast.ClassDef) else [root]
            functions = [member for member in members if member is root or is_method(member)]
            for function in functions:
                if isinstance(function, ast.ClassDef) or last_identifier(function) == "__init__":
                    continue
                for node in self._execution.nodes_run_by(function, is_called=True):
                    yield node
                    named = self._launches.symbols.declarations(node) if _is_read(node) else []
                    roots += [c for c in named if isinstance(c, ast.ClassDef) and c not in roots]
            if isinstance(root, ast.ClassDef):
                line = self._launches.symbols.mro(root)
                roots += [base for base in line if base not in roots]

    def _refuse_other_values(self, needed: set[ast.stmt], guarded: list[ast.stmt]) -> None:
        """A forked worker gets the parent's random values, and a spawned one draws its own."""
        seeded: set[str] = set()
        for statement in self._body:
            calls = list(of_type(ast.Call, self._run_by(statement)))
            drawn = set(map(_generator, filter(_is_draw, calls)))
            if statement in guarded:
                seeded -= drawn
                continue
            seeded |= {g for c in calls if _is_seeding(c) for g in _seeded_by(c)}
            if statement in needed and (drawn - seeded or any(map(_is_never_the_same, calls))):
                source = f"line {statement.lineno}, which it needs"
                raise CannotFix(f"each worker would get other values from {source}")

    def _run_by(self, statement: ast.stmt) -> list[ast.AST]:
        if statement not in self._nodes:
            self._nodes[statement] = self._execution.nodes_run_by(statement)
        return self._nodes[statement]

    def _effect(self, statement: ast.stmt) -> Effect:
        effect = max(map(self._execution.effect_of, self._run_by(statement)), default=Effect.NONE)
        return Effect.NONE if _is_definition(statement) and effect is Effect.UNKNOWN else effect

    def _globals_in(self, nodes: Iterable[ast.AST]) -> Iterator[str]:
        for node in nodes:
            name = last_identifier(node) if isinstance(node, ast.Name | Declaration) else ""
            if name and scope_of(node).owner(name) is self._module.scope:
                yield name

    def _reads(self, statement: ast.stmt) -> set[str]:
        return set(self._globals_in(filter(_is_read, self._run_by(statement))))

    def _bound_by(self, statement: ast.stmt) -> set[str]:
        bindings = self._module.scope.bindings.items()
        return {n for n, found in bindings if statement in map(top_statement_of, found)}

    def _writes(self, statement: ast.stmt) -> set[str]:
        """The globals that it binds, or whose objects it changes."""
        if statement not in self._written:
            nodes, own = self._run_by(statement), set(evaluated(statement))
            changed = self._changed_by(statement)
            names = [name for name in of_type(ast.Name, nodes) if not is_loaded(name)]
            names += [
                n for n in of_type(ast.Name, changed) if not any(of_type(ast.alias, lookup(n)))
            ]
            is_any = "exec" in map(called, own) or "globals" in map(called, changed)
            bindings = self._module.scope.bindings.items()
            bound = {name for name, found in bindings if is_any or not own.isdisjoint(found)}
            self._written[statement] = bound | set(self._globals_in(names))
        return self._written[statement]


def _is_read(node: ast.AST) -> bool:
    is_updated = isinstance(parent(node), ast.AugAssign)
    return isinstance(node, ast.Name) and (is_updated or not isinstance(node.ctx, ast.Store))


def _is_guard(statement: ast.stmt) -> bool:
    is_choice = isinstance(statement, ast.If) and not statement.orelse
    return is_choice and is_under_main(next(blocks_in(statement))[0])


def _sets_a_device(statement: ast.stmt) -> bool:
    names = of_type(ast.Name, evaluated(statement))
    targets = [name for name in names if isinstance(name.ctx, ast.Store)]
    values = (called(assigned_value(target) or target) for target in targets)
    return "torch.device" in values or any(is_gpu_flag(target.id) for target in targets)


def _is_definition(statement: ast.stmt) -> bool:
    match statement:
        case ast.Try() | ast.If() if any(
            isinstance(node, ast.Import | ast.ImportFrom) for node in statement.body
        ):
            inside = (other for block in blocks_in(statement) for other in block)
            return all(_is_definition(inner) or isinstance(inner, ast.Pass) for inner in inside)
        case ast.Expr(value=ast.Constant()):
            return True
    return isinstance(statement, Function | ast.ClassDef | ast.Import | ast.ImportFrom)


def _generator(call: ast.Call) -> str:
    return called(call).partition(".")[0]


def _is_draw(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and bool(processes.RANDOM.fullmatch(called(node)))


def _is_seeding(call: ast.AST) -> bool:
    if not isinstance(call, ast.Call):
        return False
    is_global = "." in called(call) and ".cuda." not in called(call)
    return is_global and called_word(call) in processes.SEEDING and bool(call.args or call.keywords)


def _seeded_by(call: ast.Call) -> list[str]:
    is_all = called_word(call) == "seed_everything"
    return ["random", "numpy", "torch"] if is_all else [_generator(call)]


def _is_never_the_same(call: ast.Call) -> bool:
    is_unseeded = not call.args and not call.keywords
    if is_unseeded and processes.OWN_GENERATOR.fullmatch(called(call)):
        return True
    return bool(processes.NEVER_THE_SAME.fullmatch(called(call)))
