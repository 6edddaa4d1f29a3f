from .run import Run


def simulate(run: Run) -> None:
    pass
