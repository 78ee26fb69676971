"""GridSafe's worlds. Importing this package registers them with Gymnasium."""

from gridsafe.errors import GridSafeError, InputError
from gridsafe.registry import EnvSpec, register

__all__ = ["EnvSpec", "GridSafeError", "InputError", "register"]
