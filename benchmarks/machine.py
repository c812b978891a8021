"""The machine that the figures come from."""

import os
import platform
import re
from pathlib import Path


def describe():
    cpu = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpu)
    extensions = {"avx2": "AVX2", "avx512f": "AVX-512", "asimd": "NEON"}
    words = set(cpu.split())
    facts = [
        model[1] if model else "an unnamed CPU",
        f"{len(os.sched_getaffinity(0))} cores",
        *(name for flag, name in extensions.items() if flag in words),
        f"{platform.system()} on {platform.machine()}",
    ]
    if "hypervisor" in words:
        facts.append("in a virtual machine")
    return ", ".join(facts)
