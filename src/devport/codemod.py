"""devport as a command of LibCST's own runner: `python -m libcst.tool codemod`."""

import argparse

import libcst as cst
from libcst.codemod import CodemodCommand, CodemodContext

from devport.api import Options, fix_source
from devport.errors import FileError


class Port(CodemodCommand):
    DESCRIPTION = "Port PyTorch code that assumes an NVIDIA GPU, so that it also runs without one."

    @staticmethod
    def add_args(arg_parser: argparse.ArgumentParser) -> None:
        arg_parser.add_argument("--select", help="Run only these rules, with commas.")
        arg_parser.add_argument("--unsafe-fixes", action="store_true", help="Also lift GPU checks.")
        arg_parser.add_argument(
            "--upgrade", action="store_true", help="Also fix version incompatibilities."
        )

    def __init__(
        self,
        context: CodemodContext,
        select: str | None = None,
        unsafe_fixes: bool = False,
        upgrade: bool = False,
    ) -> None:
        super().__init__(context)
        self._options = Options(select=select.split(",")) if select else Options()
        if unsafe_fixes:
            self._options["unsafe_fixes"] = True
        if upgrade:
            self._options["upgrade"] = True

    def transform_module_impl(self, tree: cst.Module) -> cst.Module:
        report = fix_source(tree.bytes, self.context.filename or "stdin.py", **self._options)
        if report.problems:
            raise FileError(report.problems[0].message)
        for left in report.findings:
            self.warn(f"line {left.line}: {left.code} {left.message}")
        return cst.parse_module(report.changes[0].after) if report.changes else tree
