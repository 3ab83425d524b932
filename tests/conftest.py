"""Set-up for all tests. It runs before anything imports Regraft."""

import os

from hypothesis import HealthCheck, settings

from tools import core

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

if core.built_files():
    core.refresh()

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("soak", settings.get_profile("seeded"), derandomize=False)
settings.load_profile("seeded")
