from .run import Run


def conditionals(run: Run) -> None:
    pass
