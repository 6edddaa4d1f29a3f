from .run import Run


def sensitivity(run: Run) -> None:
    pass
