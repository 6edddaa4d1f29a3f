from .run import Run


def ingest(run: Run) -> None:
    pass
