"""numba's compiler, without the work that these kernels do not need. That halves the wait for a first call.

By default every helper is optimised and turned into machine code, and then again inside each function that calls it.
Here a helper stays as it was lowered, and each kernel is optimised once, together with its helpers.

All of this rests on numba's private classes, so `jit` imports it only on the versions of numba that it lists as tested.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from llvmlite import binding as llvm
from numba.core import caching, codegen, compiler
from numba.core.compiler_machinery import PassManager
from numba.core.runtime import rtsys

# For closures, `with`, array expressions, literal arguments and branches on types.
_UNUSED_PASSES = {
    *("WithLifting", "InlineClosureLikes", "MakeFunctionToJitFunction", "InlineInlinables", "InlineOverloads"),
    *("RewriteSemanticConstants", "DeadBranchPrune", "FindLiterallyCalls", "LiteralUnroll", "NopythonRewrites"),
}


class _KernelLibrary(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":  # a helper: nothing outside calls it, so it may be changed
                function.linkage = "internal"
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = tuning.loop_interleaving = tuning.slp_vectorization = False  # the lanes do that
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        """numba asks for this to give the machine code its Python environment, and there is no such code."""
        return SimpleNamespace(set_env=lambda name, environment: None)


class KernelCompiler(compiler.CompilerBase):
    library: type = _KernelLibrary

    def define_pipelines(self) -> list[Any]:
        state, passes = self.state, PassManager("kernel")
        state.library = self.library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        usual = compiler.DefaultPassBuilder.define_nopython_pipeline(state).passes
        passes.passes = [step for step in usual if step[0].__name__ not in _UNUSED_PASSES]
        passes.finalize()
        return [passes]


class HelperCompiler(KernelCompiler):
    library = _HelperLibrary


# Kernels work in their caller's arrays, so they need no reference counts (_nrt).
KERNEL_OPTIONS = {"pipeline_class": KernelCompiler, "_nrt": False, "no_cfunc_wrapper": True}
HELPER_OPTIONS = KERNEL_OPTIONS | {"pipeline_class": HelperCompiler, "no_cpython_wrapper": True}


class _Cache(caching.FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba's own also imports all that compiling needs, which takes a third of a second."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def with_cache(dispatcher: Any, function: Callable[..., Any]) -> Any:
    """Give a compiled function a cache on disk. That is a RuntimeError if no folder can be written."""
    dispatcher._cache = _Cache(function)
    return dispatcher
