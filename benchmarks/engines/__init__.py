"""The engines that are compared, and where each one runs."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Engine:
    name: str
    title: str
    framework: str
    """The module that its users import."""
    programs: str
    """The module of this package whose `build` turns a workload into a case."""
    eager: bool = False
    compiler: str | None = None

    @property
    def python(self):
        venv = ".venv" if self.framework == "keenflow" else ".venv-peers"
        return ROOT / venv / "bin" / "python"

    def prepare(self, framework):
        """Sets the framework up in its process. Gives what waits for its queued work."""
        return lambda: None

    def runs(self, row):
        if row.only_tensorflow:
            return self in (KEENFLOW, TENSORFLOW)
        return self.eager or row.compiled

    def compiler_for(self, row):
        return self.compiler if row.compiled else None


KEENFLOW = Engine("keenflow", "keenflow", "keenflow", "tf_api", eager=True, compiler="function")
TENSORFLOW = Engine("tf-eager", "TF eager", "tensorflow", "tf_api", eager=True)
ENGINES = (
    KEENFLOW,
    TENSORFLOW,
    Engine("tf-function", "tf.function", "tensorflow", "tf_api", compiler="function"),
    Engine("tf-xla", "TF XLA", "tensorflow", "tf_api", compiler="xla"),
    Engine("torch-eager", "PyTorch eager", "torch", "torch_api", eager=True),
    Engine("torch-compile", "torch.compile", "torch", "torch_api", compiler="inductor"),
    Engine("jax-eager", "JAX eager", "jax", "jax_api", eager=True),
    Engine("jax-jit", "jax.jit", "jax", "jax_api", compiler="jit"),
)
