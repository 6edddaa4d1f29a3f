from .run import Run


def attribution(run: Run) -> None:
    pass
