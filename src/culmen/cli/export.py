"""`culmen export`."""

from pathlib import Path

from culmen.atomic import replacing
from culmen.cli import arguments, console
from culmen.export.equation import equation
from culmen.export.sql import to_sql
from culmen.files.writers import check_outputs, refuse_table_names
from culmen.model import file


def run(
    path: Path,
    form: str,
    dialect: str,
    table: str,
    certainty: float | None,
    costs: str | None,
    output: Path | None,
) -> None:
    model = file.load(path)
    check_outputs([output], [path])
    refuse_table_names([output])
    if form == "onnx":
        from culmen.export.onnx import to_onnx

        assert output is not None
        to_onnx(model, output)
        console.tell(f"Wrote {output}.")
        return
    if form == "sql":
        text = to_sql(model, table, dialect, certainty, arguments.costs(costs, model.classes))
    else:
        console.offer(rule := equation(model, 0.95 if certainty is None else certainty))
        text = str(rule)
    data = (text.rstrip("\n") + "\n").encode()
    if output is not None:
        with replacing(output) as draft:
            draft.write_bytes(data)
        console.tell(f"Wrote {output}.")
    else:
        console.emit(data)
