"""The ``bptrans`` command."""

import json
import sys
from collections.abc import Callable

import typer

from napari_bptrans.cli import exchanging, labelling, learning, lesions
from napari_bptrans.errors import BPTransError

app = typer.Typer(
    help="Label colonoscopy polyps with BP-Trans. A research tool, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "open": labelling.open_viewer,
    "segment": labelling.segment,
    "status": labelling.status,
    "sources": labelling.sources,
    "lesions": lesions.lesions,
    "export": exchanging.export,
    "import": exchanging.import_dataset,
    "report": exchanging.report,
    "overlay": exchanging.overlay,
    "finetune": learning.finetune,
    "models": learning.models,
    "evaluate": learning.evaluate,
    "train": learning.train,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        app(arguments, prog_name="bptrans")
    except (BPTransError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        if "--json" in arguments:
            typer.echo(json.dumps({"error": str(error)}))
        sys.exit(1)
