"""Compiles CUDA C with NVRTC, through the disk cache. It needs no card."""

from typing import Any

from cuda.bindings import nvrtc

from keenflow.core import errors
from keenflow.jit import cache

# A user's product and sum are rounded separately, as on the CPU. Subnormal numbers are kept.
_OPTIONS = ("--fmad=false", "--ftz=false", "--std=c++17")


def _checked(answer: tuple[Any, ...]) -> Any:
    code, *results = answer
    if code != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise errors.InternalError(None, None, f"NVRTC failed with {code.name}")
    return results[0] if len(results) == 1 else results


def version() -> tuple[int, int]:
    major, minor = _checked(nvrtc.nvrtcVersion())
    return major, minor


def machine_code(source: str, architecture: str) -> bytes:
    """A cubin for an architecture such as `sm_90`."""
    options = [f"--gpu-architecture={architecture}", *_OPTIONS]
    key = cache.key_of(source, *options, str(version()))
    code = cache.load(key)
    if code is None:
        code = _compiled(source, [option.encode() for option in options])
        cache.store(key, code)
    return code


def _compiled(source: str, options: list[bytes]) -> bytes:
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"keenflow.cu", 0, [], []))
    try:
        (result,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if result != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = bytearray(_checked(nvrtc.nvrtcGetProgramLogSize(program)))
            _checked(nvrtc.nvrtcGetProgramLog(program, log))
            message = f"NVRTC failed with {result.name}: {log[:-1].decode(errors='replace')}"
            raise errors.InternalError(None, None, message)
        code = bytearray(_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, code))
        return bytes(code)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
