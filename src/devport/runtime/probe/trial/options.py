"""Report the options that the program's own parser takes, with their values."""

import contextlib
import functools
import sys

from .. import journal
from ..imports import after_import
from ..patching import before
from ..type_names import TYPE_CHECKING, Any, Callable, Iterator

if TYPE_CHECKING:
    Option = dict[str, object]

MOST_OPTIONS = 2000


def install() -> None:
    after_import("argparse", _watch_argparse)
    after_import("click.core", _watch_click)
    after_import("fire.core", _watch_fire)
    after_import("absl.flags._flagvalues", _watch_absl)
    after_import("hydra._internal.hydra", _watch_hydra)
    after_import("omegaconf.omegaconf", _watch_omegaconf)


def _after(owner: object, name: str, describe: "Callable[..., Iterator[Option]]") -> None:
    """`describe` gets the result, and then the call's positional arguments."""
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def reporting(*arguments: object, **keywords: object) -> object:
        result = original(*arguments, **keywords)
        with contextlib.suppress(Exception):
            options = list(describe(result, *arguments))[:MOST_OPTIONS]
            if options:
                journal.write("options", options=options)
        return result

    is_static = isinstance(vars(owner).get(name), staticmethod)
    setattr(owner, name, staticmethod(reporting) if is_static else reporting)


def _plain(value: object) -> object:
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value[:20]]
    is_plain = value is None or isinstance(value, (bool, int, float))
    return value if is_plain else str(value)[:500]


def _option(names: "list[str]", value: object, **more: object) -> "Option":
    return dict(more, names=list(names), value=_plain(value))


def _watch_argparse(argparse: "Any") -> None:
    def describe(result: "Any", parser: "Any", *_: object) -> "Iterator[Option]":
        values, actions = vars(result[0]), parser._actions
        takes_the_rest = any(a.nargs in (argparse.REMAINDER, argparse.PARSER) for a in actions)
        for action in actions:
            value = values.get(action.dest, action.default)
            if value is argparse.SUPPRESS:
                continue
            yield _option(
                action.option_strings or [action.dest],
                value,
                form={0: "switch", "+": "list", "*": "list"}.get(action.nargs, "value")
                if action.option_strings
                else "positional",
                sets=_plain(action.const),
                choices=_plain(list(action.choices or ())),
                is_required=action.required,
                is_truthy=action.type is bool,
                goes_first=takes_the_rest,
            )

    def on_error(parser: "Any", message: str) -> None:
        with contextlib.suppress(Exception):
            journal.write("options", options=list(describe([argparse.Namespace()], parser)))
        journal.write("usage error", message=str(message))

    before(argparse.ArgumentParser, "error", on_error)
    _after(argparse.ArgumentParser, "_parse_known_args", describe)


def _watch_click(core: "Any") -> None:
    def describe(_: object, command: "Any", context: "Any", *rest: object) -> "Iterator[Option]":
        for parameter in command.params:
            is_switch = getattr(parameter, "is_flag", False)
            form = "switch" if is_switch else "value"
            value = context.params.get(parameter.name)
            yield _option(
                parameter.opts,
                value,
                form=form if isinstance(parameter, core.Option) else "positional",
                sets=_plain(getattr(parameter, "flag_value", None)),
                choices=_plain(list(getattr(parameter.type, "choices", ()))),
                is_required=parameter.required,
                goes_first=hasattr(command, "commands"),
            )
            if parameter.secondary_opts:
                yield _option(parameter.secondary_opts, value, form="switch", sets=False)

    def on_error(error: "Any", *arguments: object, **keywords: object) -> None:
        journal.write("usage error", message=str(error.format_message()))

    before(core.UsageError, "show", on_error)
    _after(core.Command, "parse_args", describe)


def _watch_fire(core: "Any") -> None:
    def describe(_: object, function: "Any", *rest: object) -> "Iterator[Option]":
        import inspect

        for name, parameter in inspect.signature(function).parameters.items():
            default = None if parameter.default is parameter.empty else parameter.default
            yield _option(["--" + name], default, is_default=True)

    _after(core, "_MakeParseFn", describe)


def _watch_absl(module: "Any") -> None:
    def describe(_: object, flags: "Any", *rest: object) -> "Iterator[Option]":
        for flag in flags.flags_by_module_dict().get(sys.argv[0], []):
            yield _option(["--" + flag.name], flag.value)

    _after(module.FlagValues, "__call__", describe)


def _watch_hydra(module: "Any") -> None:
    _after(module.Hydra, "compose_config", lambda config, *_: _overrides(config))


def _watch_omegaconf(module: "Any") -> None:
    """A program takes overrides if it merges a list of them into its configuration."""
    lists: list[object] = []

    def note(result: object, *_: object) -> "Iterator[Option]":
        lists.append(result)
        return iter(())

    def describe(merged: object, *parts: object) -> "Iterator[Option]":
        has_list = any(part is known for part in parts for known in lists)
        return _overrides(merged) if has_list else iter(())

    _after(module.OmegaConf, "from_dotlist", note)
    _after(module.OmegaConf, "merge", describe)


def _overrides(config: object) -> "Iterator[Option]":
    pending = [("", sys.modules["omegaconf"].OmegaConf.to_container(config, resolve=False))]
    for prefix, table in pending:
        for key, value in table.items():
            if not isinstance(value, dict):
                yield _option([prefix + str(key)], value, form="override")
            elif prefix or key != "hydra":
                pending.append((f"{prefix}{key}.", value))
