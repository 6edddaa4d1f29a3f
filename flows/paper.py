from .run import Run


def paper(run: Run) -> None:
    pass
