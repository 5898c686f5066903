import ast
import subprocess
import sys
from pathlib import Path

import taxi_assets

PACKAGE = Path(taxi_assets.__file__).parent
# As in docs/reference/development.md. Each imports only those after it.
LAYERS = [
    *("cli", "definitions", "runs", "defs", "report", "operations", "upgrades", "stages"),
    *("warehouse", "sources", "geography", "readers", "ledger", "contracts", "runtime"),
    *("sql", "settings", "storage", "months", "errors"),
]


def layers_imported_by(path):
    """Late imports and those for type checking count too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "taxi_assets" and name[1:])


def test_imports_run_one_way():
    upward = [
        f"{path.relative_to(PACKAGE)} imports {imported}"
        for path in PACKAGE.rglob("*.py")
        if (layer := path.relative_to(PACKAGE).with_suffix("").parts[0]) != "__init__"
        for imported in layers_imported_by(path)
        if LAYERS.index(imported) < LAYERS.index(layer)
    ]

    assert upward == []


def test_a_ledger_is_created_and_opened_without_alembic(site):
    script = """
import sys
from taxi_assets.cli.options import settings_for
from taxi_assets.warehouse.delta.opening import open_ledger_to_write
for _ in ("new", "current"):
    open_ledger_to_write(settings_for(demo=False)).close()
print("alembic" in sys.modules)
"""

    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
    assert (site.data / "warehouse" / "ledger.sqlite").exists()
