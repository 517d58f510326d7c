"""Reading a log of numbers, as it was written or as a spreadsheet has saved it again."""

import io
import re
from pathlib import Path

import numpy as np
import pandas
from pandas import DataFrame

from safe_po.ops import Array
from safe_po.system.errors import InputError

MAX_BYTES = 100_000_000
_LONGEST_TITLE = 100  # lines
_REMEDY = "Restore the log, or save it as CSV with its header first and plain numbers below."


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the {MAX_BYTES:,} bytes that a log may have.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Restore it.") from error


def parse_table(content: bytes, path: Path, header: str | None = None) -> DataFrame:
    """`header` names a column of labels in a user's table. Then a title above its line is passed over.

    Such a table keeps each row's line number as its index. A run's own log counts its rows from 0.
    """
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in that encoding.") from error
    text, above, labels = re.sub("\r\n?", "\n", text), 0, {}
    if header:
        above, label = _header_line(text, header, path)
        # A label is marked, or pandas would take one such as NA for an empty cell.
        text, labels = (
            text.split("\n", above)[-1],
            {label: lambda cell: f"={cell.strip()}" if cell.strip() else None},
        )
    # Every log's first column has a plain name, so the separator is the first one in the file.
    separator = found[0] if (found := re.search("[,;\t|]", text)) else ","
    # Spreadsheets that write 1,5 for 1.5 separate cells by another mark.
    has_commas = separator != "," and _has_decimal_commas(text.strip().partition("\n")[2])
    try:
        table = pandas.read_csv(
            io.StringIO(text),
            sep=separator,
            decimal="," if has_commas else ".",
            skipinitialspace=True,
            low_memory=False,
            skip_blank_lines=not header,
            converters=labels,
        )
    except ValueError as error:
        raise InputError(f"{path} is damaged ({str(error).strip()}). {_REMEDY}") from error
    if not isinstance(table.index, pandas.RangeIndex):
        raise InputError(f"{path} has rows with more cells than its first line. {_REMEDY}")
    table = table.dropna(how="all").rename(columns=str.strip)
    table = table.drop(
        columns=[name for name in table if name.startswith("Unnamed: ") and table[name].isna().all()]
    )
    if table.empty:
        raise InputError(f"{path} has no rows of numbers. {_REMEDY}")
    return table.set_axis(table.index + above + 2) if header else table.reset_index(drop=True)


def _header_line(text: str, name: str, path: Path) -> tuple[int, str]:
    """The lines above it, and the name as it is written there."""
    for above, line in enumerate(text.split("\n", _LONGEST_TITLE)[:_LONGEST_TITLE]):
        cells = [cell.lstrip(" ").strip('"') for cell in re.split("[,;\t|]", line)]
        found = [cell for cell in cells if cell.strip().lower() == name]
        if found and any(cell.lower().startswith(("obs", "action", "reward")) for cell in cells):
            return above, found[0]
    raise InputError(
        f"{path} has no header with the columns {name!r} and 'obs.0'. Add one, and save it as CSV."
    )


def _has_decimal_commas(rows: str) -> bool:
    """A label may hold a point too, so the commoner mark decides."""
    return rows.count(",") > rows.count(".")


def column(table: DataFrame, name: str, path: Path, *, whole: bool = True) -> Array:
    """A column of numbers, by its name in any letter case. Unless `whole` is off, each must be finite."""
    names = [name] if name in table else [known for known in table if known.lower() == name.lower()]
    if len(names) != 1:
        raise InputError(f"{path} has no column {name!r} in its first line. Restore the log's header.")
    cells, lines = table[names[0]], table.index + 2
    values = pandas.to_numeric(cells, errors="coerce").to_numpy(np.float64)
    if len(texts := np.flatnonzero(np.isnan(values) & cells.notna())):
        raise InputError(
            f"{path} has {cells.iloc[texts[0]]!r} in row {lines[texts[0]]} of {name!r}, which is not a plain "
            "number. Restore it, or save it with decimal points and no thousands separators."
        )
    if whole and len(gaps := np.flatnonzero(~np.isfinite(values))):
        raise InputError(
            f"{path} has no finite {name!r} in row {lines[gaps[0]]}: it was cut or edited. Restore it."
        )
    return values


def with_episodes(progress: DataFrame, path: Path) -> DataFrame:
    """The rows of batches in which an episode ended. Where episodes run on, the rest have empty cells."""
    return progress[column(progress, "episodes", path) > 0] if "episodes" in progress else progress
