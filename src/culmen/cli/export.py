"""`culmen export`."""

from pathlib import Path

from culmen.atomic import replacing
from culmen.cli import console
from culmen.export.equation import equation
from culmen.export.sql import to_sql
from culmen.files.writers import check_outputs, refuse_table_names
from culmen.model import file


def run(
    path: Path, form: str, dialect: str, table: str, certainty: float, output: Path | None
) -> None:
    model = file.load(path)
    check_outputs([output], [path])
    refuse_table_names([output])
    text = to_sql(model, table, dialect) if form == "sql" else str(equation(model, certainty))
    data = (text.rstrip("\n") + "\n").encode()
    if output is not None:
        with replacing(output) as draft:
            draft.write_bytes(data)
        console.tell(f"Wrote {output}.")
    else:
        console.emit(data)
