"""Running a program on a Dask cluster. Dask schedules, retries and moves everything."""

from typing import Any

from regraft.errors import MissingExtraError


def import_distributed() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise MissingExtraError(
            f"running on a cluster needs Dask ({error}). "
            "Install it with: pip install dask distributed"
        ) from None
    return distributed
