"""Records TensorFlow's answers to the op records and the probes, and the FunctionDefs it writes.

    python -m tests.record [family or topic ...]

It needs TensorFlow; `make record` runs it in the environment that has it. See `tests.ops.samples`
and `tests.probing` for how to write what it records.
"""

import functools
import importlib
import os
import subprocess
import sys

from tests import answers, probing, signatures
from tests.formats import recording
from tests.loading import recording as loading
from tests.ops import schemas
from tests.ops.running import SIGNATURES, Run, differentiable
from tests.ops.samples import Bad
from tests.probing import attempt


def _failed(result):
    return isinstance(result, Exception)


def _note(key, text, error=None):
    cause = " ".join(str(error).split())[:200] if error else ""
    print(f"  {key}: {text} {type(error).__name__ if error else ''} {cause}".rstrip())


def _answer_bad(tf, case, start):
    run = start()
    results = {"eager": attempt(run.outputs, *run.inputs)}
    if case.sample.traced:
        run = start()
        results["traced"] = attempt(run.call_staged, run.outputs)
    if not _failed(results["eager"]) and not case.sample.differs:
        _note(case.key, "TensorFlow accepts this bad input")
    return {mode: answers.error_class(tf, x) if _failed(x) else None for mode, x in results.items()}


def _answer_sample(tf, case, start):
    run = start()
    outputs = attempt(run.outputs, *run.inputs)
    answer = {"outputs": answers.encode(tf, outputs)}
    if _failed(outputs):
        if not case.sample.differs:
            _note(case.key, "TensorFlow rejects this sample:", outputs)
        return answer

    weights = run.weights(outputs, "first")
    if weights and differentiable(run.inputs):
        for part in ("first", "second")[: case.order]:
            run = start()
            gradients = attempt(getattr(run, part), weights, *run.inputs)
            if _failed(gradients):
                _note(case.key, f"no {part} gradient to check against:", gradients)
                break
            answer[part] = answers.encode(tf, gradients)

    if case.leading and case.sample.traced:
        for signature in SIGNATURES:
            run = start()
            trace = attempt(run.staged(run.outputs, signature)[0].get_concrete_function)
            if not _failed(trace):
                answer[signature] = run.static_shapes
            elif signature == "static":
                _note(case.key, "TensorFlow cannot trace this sample:", trace)
        if "first" in answer and "any_rank" in answer:
            function, _ = run.staged(functools.partial(run.first, weights), "any_rank")
            answer["any_rank_first"] = not _failed(attempt(function.get_concrete_function))
    return answer


def _answer_family(tf, module):
    schemas.save(tf, module)
    found = {}
    for record in module.RECORDS:
        for case in record.cases():
            differs = case.sample.differs
            start = functools.partial(Run, tf, case, differs and differs.instead)
            answer = _answer_bad if isinstance(case.sample, Bad) else _answer_sample
            found[case.key] = answer(tf, case, start)
    return found


def _answer_topic(tf, module):
    found = {}
    for key, probe in probing.probes(module.__name__).items():
        result = attempt(probe, tf)
        if _failed(result):
            _note(key, "raises", result)
        found[key] = answers.encode(tf, result)
    return found


def main(wanted):
    # Definitions come first, since TensorFlow numbers its functions as it makes them.
    folders = {"definitions": recording.answer, "records": _answer_family, "probes": _answer_topic}
    folders["exported"] = loading.answer
    jobs = [
        (name, answer)
        for folder, answer in folders.items()
        for name in probing.module_names(folder)
        if not wanted or name.rpartition(".")[2] in wanted
    ]
    unknown = set(wanted) - {"signatures"} - {name.rpartition(".")[2] for name, _ in jobs}
    if unknown:
        sys.exit(f"No family or topic is named {', '.join(sorted(unknown))}")
    modules = [(importlib.import_module(name), answer) for name, answer in jobs]

    # One thread and no oneDNN, so that the answers depend less on the machine.
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0", CUDA_VISIBLE_DEVICES="")
    tf = importlib.import_module("tensorflow")
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.get_logger().setLevel("ERROR")
    if not wanted or "signatures" in wanted:
        signatures.save(tf)
    for module, answer in modules:
        topic, cpus = module.__name__.rpartition(".")[2], getattr(module, "LOGICAL_CPUS", 1)
        if cpus > 1 and list(wanted) != [topic]:
            # TensorFlow can split its CPU only before its first op.
            subprocess.run([sys.executable, "-m", "tests.record", topic], check=True)
            continue
        if cpus > 1:
            (cpu,) = tf.config.list_physical_devices("CPU")
            parts = [tf.config.LogicalDeviceConfiguration()] * cpus
            tf.config.set_logical_device_configuration(cpu, parts)
        print(module.__name__)
        answers.save(module, answer(tf, module))


if __name__ == "__main__":
    main(sys.argv[1:])
