"""Values on their way to a CSV file, where a spreadsheet must not run any as a formula."""

from duckdb import DuckDBPyRelation

_FORMULA_STARTS = "-+=@\t\r"


def exact_values(result: DuckDBPyRelation) -> list[str]:
    """SQL for each column. By position, since names can repeat. Hashes become hex."""
    return [
        f"lower(hex(#{at}))" if kind.id == "blob" else f"#{at}"
        for at, kind in enumerate(result.types, 1)
    ]


def inert_text(text: str) -> str:
    """SQL that puts an apostrophe before what would be a formula."""
    starts = ", ".join(str(ord(character)) for character in _FORMULA_STARTS)
    is_formula = f"ord({text}) IN ({starts}) AND try_cast({text} AS DOUBLE) IS NULL"
    return f"if({is_formula}, '''' || {text}, {text})"


def inert_name(name: str) -> str:
    return f"'{name}" if name[:1] in _FORMULA_STARTS else name
