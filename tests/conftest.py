"""Property tests draw the same examples on every run, and have no time limit."""

from hypothesis import HealthCheck, settings

settings.register_profile(
    "culmen",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("culmen")
