"""Runs trials in a process of their own, under a cap on memory and on each one's time.

A crash or a hang is then reported as the trial that caused it.
"""

import itertools
import multiprocessing
import os
import resource
import signal
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor

_MOST_BYTES = 6 << 30
_SECONDS_PER_TRIAL = 20
_FORKING = multiprocessing.get_context("fork")


def _run(trials, pipe, folder, describes):
    os.chdir(folder)
    os.environ.update(KEENFLOW_COLLECTIVE_TIMEOUT="0.001", KEENFLOW_CACHE_DIR=f"{folder}/cache")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(1, 2)
    resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    warnings.filterwarnings("error", "keenflow interprets")
    try:
        for subject, fault_of in trials():
            if describes:
                pipe.send((False, str(subject)))
            signal.alarm(_SECONDS_PER_TRIAL)
            if fault := fault_of(subject):
                pipe.send((True, f"{fault}\n    {subject}"))
    except Exception as error:
        pipe.send((True, f"the test itself failed: {error!r}"))
    # An ordinary exit would wait for the parent's threads.
    os._exit(0)


def _messages(trials, describes):
    (ours, theirs), messages = _FORKING.Pipe(duplex=False), []
    with tempfile.TemporaryDirectory() as folder:
        process = _FORKING.Process(target=_run, args=(trials, theirs, folder, describes))
        process.start()
        while process.is_alive() or ours.poll():
            messages += [ours.recv()] if ours.poll(0.01) else []
    return messages, process.exitcode


def faults_of(trials):
    """`trials()` gives the same pairs each time: a subject, and what says its fault or None."""
    messages, status = _messages(trials, describes=False)
    faults = [text for _, text in messages]
    if status:
        # Describing each trial first is slow, so only a second run does that.
        described, again = _messages(trials, describes=True)
        last = [described[-1][1] if again and described else "but not in a second run"]
        end = "hung" if status == -signal.SIGALRM else f"ended with {status}"
        faults.insert(0, "\n    ".join([f"it {end}", *last]))
    return faults


def report(groups):
    """Runs the trials of each name, and prints their first faults. Gives how many have any."""
    failing = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for name, faults in zip(groups, pool.map(faults_of, groups.values()), strict=True):
            failing += bool(faults)
            kinds = {fault[:30]: fault for fault in faults}
            for fault in itertools.islice(kinds.values(), 10):
                print(f"{name} ({len(faults)}): {fault}", flush=True)
    return failing
