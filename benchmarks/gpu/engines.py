"""The engines on a GPU. All run in the caller's environment, in full float32."""

import os
import sys
from dataclasses import dataclass

from benchmarks.engines import Engine


@dataclass(frozen=True)
class GpuEngine(Engine):
    @property
    def python(self):
        return sys.executable

    def prepare(self, framework):
        return _PREPARERS[self.framework](framework)


def _keenflow(tf):
    if not tf.config.list_logical_devices("GPU"):
        sys.exit("keenflow has found no GPU")
    tf.config.experimental.enable_tensor_float_32_execution(False)
    return tf.test.experimental.sync_devices


def _torch(torch):
    torch.set_default_device("cuda")
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return torch.cuda.synchronize


def _jax(jax):
    # It would take most of the card from the other engines.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax.config.update("jax_default_device", jax.devices("gpu")[0])
    jax.config.update("jax_default_matmul_precision", "highest")
    return lambda: None


_PREPARERS = {
    "keenflow": _keenflow,
    "torch": _torch,
    "jax": _jax,
    "cupy": lambda cupy: cupy.cuda.Stream.null.synchronize,
}

KEENFLOW = GpuEngine("keenflow", "keenflow", "keenflow", "tf_api", eager=True, compiler="function")
CUPY = GpuEngine("cupy", "CuPy", "cupy", "cupy_api", eager=True)
TRAINERS = (
    GpuEngine("torch-eager", "PyTorch eager", "torch", "torch_api", eager=True),
    GpuEngine("torch-compile", "torch.compile", "torch", "torch_api", compiler="cuda-graphs"),
    GpuEngine("jax-jit", "jax.jit", "jax", "jax_api", compiler="jit"),
)
