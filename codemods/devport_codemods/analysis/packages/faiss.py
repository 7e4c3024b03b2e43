"""The project as it would run where faiss has no GPU."""

import ast

from devport.semantic.names import argument, qualified, text_of
from devport_codemods.analysis.values.domain import Cause, Value, exactly
from devport_codemods.analysis.values.evaluator import Evaluator
from devport_codemods.analysis.values.interpreter import AbstractInterpreter
from devport_codemods.data.faiss_api import GPU_ONLY
from devport_codemods.data.torch_api import called


class FaissEvaluator(Evaluator):
    def _call(self, call: ast.Call) -> Value:
        if called(call) == "faiss.get_num_gpus":
            return exactly(0, Cause.CHECK)
        is_look_up = called(call) == "hasattr" and call.args and qualified(call.args[0]) == "faiss"
        if is_look_up and GPU_ONLY.fullmatch(text_of(argument(call, None, 1))):
            return exactly(False, Cause.CHECK)
        return super()._call(call)


class FaissInterpreter(AbstractInterpreter):
    def __init__(self, plain: AbstractInterpreter) -> None:
        super().__init__(plain.symbols, plain.solver, plain.machine, plain.falls_back)
        self.value = FaissEvaluator(self)
