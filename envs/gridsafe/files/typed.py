"""Reading a file that a person typed."""

from pathlib import Path

from gridsafe.errors import InputError


def read_typed(path: str | Path, most_characters: int) -> str:
    """Returns the text without a byte-order mark, and with plain newlines."""
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig") as file:
            text = file.read(most_characters + 1)
    except UnicodeError:
        raise InputError(f"Save {path} as UTF-8.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {str(path)[:200]}: {getattr(error, 'strerror', error)}.") from None
    if len(text) > most_characters:
        raise InputError(f"{path} is too long: the limit is {most_characters:,} characters.")
    return text
